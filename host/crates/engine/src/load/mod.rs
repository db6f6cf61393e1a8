//! From sources to routes: once for the offline commands, and again on each change for `serve`.
//!
//! Loading reads files and compiles, so its futures belong on a thread that may block.

mod attempt;
mod catalog;
mod compose;
mod gate;
mod loader;
mod reload;
mod resources;

pub use catalog::{Catalog, ResourceState};
pub use loader::{Loader, Pass};
pub use reload::{Reloader, StartError};
pub use resources::Generation;

//! This module loads policies from sources: once for offline commands, and on each change for
//! `serve`.
//!
//! A load reads every source and resource once, and tries to make a policy of each definition. What
//! it finds are the `Candidates`, and those that are chosen to serve are `Loaded`.
//!
//! It is the I/O around `tollgate_plan::choose`. It reads files and compiles, so its futures belong
//! on a thread that may block.

mod assess;
mod candidates;
mod current;
mod error;
pub mod followed;
mod last_good;
mod loader;
pub mod outline;
pub mod overlays;
mod pool;
mod reload;
mod resources;
mod select;
mod start;
mod turns;
mod watched;

pub use current::Load;
pub use last_good::record_last_good;
pub use loader::Loader;
pub use reload::Reloader;
pub use resources::Generation;
pub use select::Loaded;
pub use start::{StartError, Tolerance, load_once, load_what_works};
pub use watched::{PolicyObjects, Watched};

//! This module loads policies from sources: once for offline commands, and on each change for
//! `serve`.
//!
//! It is the I/O around `tollgate_plan::choose`. It reads files and compiles, so its futures belong
//! on a thread that may block.

mod assess;
mod error;
mod last_good;
mod loader;
pub mod outline;
mod pool;
mod reload;
mod resources;
mod select;
mod start;
mod survey;
mod turns;
mod watched;

pub use last_good::record_last_good;
pub use loader::{LoadRound, Loader};
pub use reload::Reloader;
pub use resources::Generation;
pub use select::Loaded;
pub use start::{StartError, Tolerance, load_once, load_what_works};
pub use watched::Watched;

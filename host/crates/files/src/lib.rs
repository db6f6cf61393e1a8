//! This crate reads policies and certificates from disk, notices when they change, and writes under
//! the state directory.
//!
//! Every read is remembered, so the next reload is triggered by exactly the files that the last one
//! used. The cost is one `stat` of each file every second.

mod files;
mod stamp;
pub mod state_dir;
mod tree;
mod walk;
mod watcher;
mod writes;

pub use files::{Files, ReadError};
pub use tree::{Tree, inside, is_document};
pub use watcher::Watcher;
pub use writes::Doubt;

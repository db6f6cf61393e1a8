//! The file system: reading policies and certificates, noticing that they have changed, and
//! writing under the state directory.
//!
//! Every read is remembered, so a reload depends on exactly the files that the last one used. The
//! cost is one `stat` of each of them a second.

mod files;
mod stamp;
pub mod state_dir;
mod tree;
mod watcher;
mod writes;

pub use files::{Files, ReadError};
pub use tree::{Tree, inside, is_document};
pub use watcher::Watcher;
pub use writes::Doubt;

//! This crate holds the cluster's objects in memory: a `Store` for each kind, with its indexes.
//!
//! It does no I/O. A watch fills a store in a cluster, and manifests do offline.

mod error;
mod holds;
mod index;
mod object;
mod objects;
mod store;

pub use error::LookupError;
pub use holds::{Earlier, Hold};
pub use index::Field;
pub use object::Object;
pub use objects::Objects;
pub use store::{IndexJob, MAX_STALENESS, Store};

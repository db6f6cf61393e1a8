//! Kubernetes' kinds and schemas as plain data, with no I/O, for guests and the host alike.

#![forbid(unsafe_code)]

mod finding;
mod imported;
mod kinds;
mod schema;

pub use finding::{Finding, nearest};
pub use imported::{Imported, Imports};
pub use kinds::{Kind, Kinds, NoKinds};
pub use schema::{ListType, MapType, OBJECT_META, Schema, Type};

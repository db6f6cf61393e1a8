//! Kubernetes' kinds, schemas and small types, with no I/O, for guests and the host alike.

#![forbid(unsafe_code)]

mod filling;
mod finding;
mod fit;
pub mod image;
mod imported;
mod kinds;
pub mod names;
mod operation;
mod place;
pub mod pointer;
pub mod quantity;
mod schema;
pub mod selector;
pub mod wildcard;

pub use filling::{Filling, fillings};
pub use finding::{Finding, nearest};
pub use fit::Misfit;
pub use imported::{Imported, Imports};
pub use kinds::{Kind, Kinds, NoKinds};
pub use operation::Operation;
pub use place::{Place, Step, is_go_type};
pub use schema::{ListType, MapType, OBJECT_META, Schema, Type};

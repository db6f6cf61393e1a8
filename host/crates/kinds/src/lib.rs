//! This crate is the API model. It knows each kind's group, versions, plural, scope, subresources,
//! schema and defaults, and everything that needs one of those asks it.
//!
//! It does no I/O. `cluster` brings it what an API server says, and `engine` the CRDs among files.

// Each module imports only from those above it.
mod guess;
mod openapi;
mod served;

mod table;

mod definition;
mod discovery;

mod model;

mod rules;
mod sent;

mod for_guests;

pub use discovery::Discovery;
pub use guess::is_misspelt;
pub use model::{Model, Resource};
pub use rules::RuleReport;
pub use sent::{Creation, SentError, with_changes};
pub use served::Served;
pub use table::{ModelError, SNAPSHOT_KIND};
pub use tollgate_kubernetes::{
    Finding, Kind, Kinds, ListType, MapType, OBJECT_META, Schema, Type, nearest,
};

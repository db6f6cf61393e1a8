//! Gatekeeper's mutators: Assign, AssignMetadata, AssignImage and ModifySet.
//!
//! `std:assign` and `std:assign-external` apply them to a request's object. The host applies them
//! to the objects that it generates from a workload, and compares their locations to find those that
//! Gatekeeper would set aside.

#![forbid(unsafe_code)]

mod change;
mod external;
mod location;
mod mutator;
mod plan;
mod target;
mod walk;

pub use external::Provider;
pub use mutator::Mutator;
pub use plan::{Origin, Plan};
pub use target::Target;

/// An error is a sentence for the mutator's author.
type Result<T, E = String> = std::result::Result<T, E>;

//! Rego, v0 and v1, as `opa eval` runs it.
//!
//! [`Modules`] compiles it to flat bytes once, when a policy loads. [`evaluate`] runs those bytes
//! in place, on JSON that is parsed only as far as rules read it. [`admission`] makes a policy of
//! the two.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

// Each module imports only from those above it.
mod error;
mod host;
mod value;

pub mod builtins;
mod code;

pub mod syntax;

mod compile;
mod eval;

pub mod admission;

pub mod fuzz;

pub use compile::{Compiled, Modules, Place, Reads};
pub use error::{Error, Source};
pub use eval::evaluate;
pub use host::{Host, Kind, Provider};
pub use syntax::Version;
pub use value::{Array, Entry, Object, Set, Text, Value};

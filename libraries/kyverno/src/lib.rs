//! The logic of `std:kyverno`: Kyverno's rules, with no tie to any Wasm interface.
//!
//! [`prepare`] checks the rules and compiles their CEL once. [`evaluate`] then reads only the rules
//! for the request's kind. Autogen and the choice of webhook rules are the translator's business.

#![forbid(unsafe_code)]

// Each module imports only from those above it.
mod error;
mod host;
mod json;
mod plan;
mod template;
mod units;
mod wildcard;

mod image;

mod jmespath;
mod pattern;

mod cluster;
mod scope;

mod conditions;
mod context;
mod matching;
mod status;
mod variables;

mod cel;
mod mutate;
mod pod_security;
mod validate;
mod verify;

mod evaluate;
mod prepare;

pub mod fuzz;

pub use error::Error;
pub use evaluate::evaluate;
pub use host::Host;
pub use jmespath::search;
pub use prepare::{Prepared, prepare};

//! CEL as kube-apiserver runs it for admission policies.
//!
//! A [`Compiler`] turns expressions into flat bytes once, when a policy loads. A [`Session`]
//! evaluates those bytes in place for one request, so a fresh Wasm instance has nothing to parse.
//! A [`Checker`] finds, also at load, what cannot work on the schemas of the objects.

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

// Each module imports only from those above it.
mod error;

mod code;
mod scalar;

mod value;

mod host;

mod context;

mod library;

mod syntax;

mod compile;
mod eval;
mod outline;
mod precondition;

mod check;

#[cfg(feature = "fuzz")]
pub mod fuzz;

/// Holds every value of one request, and frees them all at once.
pub use bumpalo::Bump as Arena;
pub use check::{Checker, Type, Wanted};
pub use code::Program;
pub use compile::{ANY_NUMBER, Compiled, Compiler, Scope};
pub use context::{EXPRESSION_COST_LIMIT, MATCH_CONDITIONS_BUDGET, POLICY_BUDGET};
pub use error::{Error, ErrorKind, Result};
pub use eval::Session;
pub use host::{Host, JsonInputs, Lookups};
pub use outline::{Known, Mention, Outline, mentions};
pub use precondition::precondition;
pub use scalar::{Civil, Timestamp};
pub use syntax::{CompileError, Problem};
pub use value::{Access, Decision, Map, Object, Value};

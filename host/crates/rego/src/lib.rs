//! This crate has Rego's values, and the builtins that OPA does not compile into a module.
//!
//! A builtin runs in the host, where neither the guest's deadline nor its memory cap holds. So each
//! one bounds its own work, and is a fault past that bound.

mod builtins;
#[cfg(feature = "fuzz")]
mod fuzz;
mod sprintf;
mod term;

pub use builtins::{Builtin, Call, resolve};
#[cfg(feature = "fuzz")]
pub use fuzz::fuzz;
pub use term::Term;

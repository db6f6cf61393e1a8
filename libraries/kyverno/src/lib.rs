//! Kyverno's policy language, with no tie to any Wasm interface.
//!
//! [`document`] has its types, and is all that the host links. The feature `interpreter` adds the
//! logic of `std:kyverno`. Its `prepare` checks the rules, makes autogen's copies, compiles them
//! and works out their needs. Its `judge` then runs, in place, only the rules for the request's kind.

#![forbid(unsafe_code)]

pub use tollgate_kyverno_document as document;

#[cfg(feature = "interpreter")]
mod interpreter;

#[cfg(feature = "interpreter")]
pub use interpreter::{
    EXCEPTED, Error, Host, Prepared, Usage, evaluate, fuzz, judge, prepare, search,
};

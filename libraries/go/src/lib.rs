//! The text forms of Go's standard library.
//!
//! CEL, Rego and Kyverno are all written in Go, so policies depend on what Go accepts and prints.
//! Each module here covers a case where Rust's usual crate does something else.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod duration;
pub mod printf;
pub mod regex;
pub mod time;
pub mod url;

//! Starts a Go module once, for `tollgate build`, and makes its adapter for WASI.

mod adapter;
mod start;

pub use start::{StartError, Started, start};

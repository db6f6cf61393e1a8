//! The data that every other crate passes around: Policy documents, admission reviews, JSON, and
//! the rule that says which requests reach a policy.
//!
//! The crate does no I/O and has no heavy dependency, so it builds and tests in seconds. For that
//! it writes out the few Kubernetes types that it needs instead of importing them.

pub mod config;
pub mod digest;
pub mod document;
pub mod json;
pub mod kinds;
pub mod matcher;
pub mod review;

/// The largest WebAssembly module, from a file or from a registry.
pub const MAX_MODULE_BYTES: u64 = 128 << 20;

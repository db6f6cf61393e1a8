//! This crate holds the data that the other crates pass around: Policy documents, admission
//! reviews, JSON, and the matcher that says which requests reach a policy.
//!
//! The crate does no I/O and has no heavy dependency, so it builds and tests in seconds. The price
//! is that it defines the few Kubernetes types that it needs instead of importing them.

pub mod config;
pub mod digest;
pub mod document;
pub mod http;
pub mod image;
pub mod json;
pub mod kinds;
pub mod matcher;
pub mod redact;
pub mod review;
pub mod workload;

/// The largest WebAssembly module, from a file or from a registry.
pub const MAX_MODULE_BYTES: u64 = 128 << 20;

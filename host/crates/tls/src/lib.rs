//! This crate holds the serving certificate and the client CA, and can issue certificates.

pub mod authority;
mod crypto;
mod error;
mod identity;
mod serving;
pub mod trust;

pub use crypto::random_bytes;
pub use error::TlsError;
pub use identity::Identity;
pub use serving::{Current, Tls};

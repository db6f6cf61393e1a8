//! This crate pulls verified files from OCI registries, pushes modules and bundles, and answers
//! policies' questions about images. It is the only crate that speaks to registries, or names Sigstore.
//! It has the HTTP client, so it also makes policies' calls to services.
//!
//! Artifacts are kept in the state directory, so a server can restart while its registry is down.

mod artifact;
mod cloud;
mod fetch;
mod follow;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod images;
pub mod layout;
mod push;
mod reference;
mod remote;
mod services;
mod signature;
mod store;

use std::io;
use std::path::PathBuf;

pub use artifact::{Artifact, MAX_BUNDLE_BYTES};
pub use cloud::WorkloadIdentity;
pub use fetch::Fetcher;
pub use follow::{Fetched, Registry, Wait};
pub use images::Images;
pub use push::push;
pub use reference::{OciRef, SCHEME};
pub use remote::{Access, PrivateRegistry};
pub use services::Services;
pub use signature::{CurrentRoot, Keyless, Signers, TufSource};
use tollgate_api::digest::Digest;

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error(
        "expected oci://HOST/REPOSITORY:TAG or oci://HOST/REPOSITORY@sha256:HEX, in lower case"
    )]
    Reference,
    #[error(
        "cannot reach the registry: {0}; for a private CA set --registry-ca, and for plain HTTP --insecure-registry"
    )]
    Unreachable(String),
    /// `Unreachable` for a policy, whose faults anyone who can send a request may read.
    #[error(
        "cannot reach the registry, and Tollgate's log says why; a private address needs --private-registry, a private CA --registry-ca, and plain HTTP --insecure-registry"
    )]
    UnreachableForPolicy,
    #[error(
        "the registry refuses access; check `docker login`, --pull-secret or --workload-identity"
    )]
    Unauthorized,
    #[error("cannot log in by --workload-identity {cloud}: {cause}")]
    Identity { cloud: &'static str, cause: String },
    #[error("the registry has no such artifact")]
    NotFound,
    #[error("the registry failed: {0}")]
    Failed(String),
    #[error("the registry is throttling, and asks for no calls in the next {0} s")]
    Throttled(u64),
    #[error("the registry leads to {0} in plain HTTP; allow that with --insecure-registry")]
    Plain(String),
    #[error("there are more than {0} {1}; delete old ones")]
    TooMany(usize, &'static str),
    #[error("the policy's {0} is unusable: {1}")]
    Trust(String, String),
    #[error("keyless signatures need --trusted-root or --tuf, or a trusted root from the policy")]
    NoRoot,
    #[error("TUF has given no trusted root yet, and /health and the log say why")]
    NoRootYet,
    #[error("cannot refresh the trusted root by TUF: {0}; check --tuf-mirror and --tuf-root")]
    Tuf(String),
    #[error("cannot verify {digest}: {cause}")]
    Unverifiable { digest: Digest, cause: String },
    #[error(
        "the policy wants signatures to be in a transparency log; give --tuf, or --trusted-root with one"
    )]
    NoLog,
    #[error("blob {0} does not match its digest: it is corrupt or was cut short")]
    Corrupt(Digest),
    #[error("cannot get credentials from {}: {cause}", file.display())]
    Credentials { file: PathBuf, cause: String },
    #[error("cannot use {} ({flag}): {cause}", file.display())]
    Option { flag: &'static str, file: PathBuf, cause: String },
    #[error("{0} is not signed; sign it with cosign")]
    Unsigned(Digest),
    #[error("no signature of {digest} is accepted: {reasons}")]
    Untrusted { digest: Digest, reasons: String },
    #[error("it is neither a module nor a bundle: {0}")]
    Layout(String),
    #[error("{0:?} is a link or leads outside the bundle, which may hold only its own plain files")]
    Escape(String),
    #[error("{what} is over the limit of {} MiB", limit >> 20)]
    TooLarge { what: String, limit: u64 },
    #[error("cannot keep it in the state directory: {0}; set --state-dir")]
    Store(#[from] io::Error),
    #[error("it is still being fetched")]
    Pending,
}

impl RegistryError {
    fn option(flag: &'static str, file: &std::path::Path, cause: impl ToString) -> Self {
        Self::Option { flag, file: file.to_owned(), cause: cause.to_string() }
    }
}

/// Assembles an artifact from its manifest alone, without writing to any store.
#[cfg(feature = "fuzz")]
pub fn assemble_unfetched(manifest: &[u8]) -> Result<artifact::Artifact, RegistryError> {
    let store = store::Store("/nonexistent".into());
    artifact::Artifact::assemble(Digest::of(manifest), &artifact::plan(manifest)?, store)
}

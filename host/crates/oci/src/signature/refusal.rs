//! A `Refusal` says why a certificate does not vouch for a signature.

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("its certificate is unreadable, or lacks a subject or an issuer")]
    Certificate,
    #[error("it has no readable {0}, which the trusted root demands")]
    Lacks(&'static str),
    #[error(transparent)]
    Malformed(#[from] sigstore_verify::types::Error),
    #[error(transparent)]
    Invalid(#[from] Box<sigstore_verify::Error>),
}

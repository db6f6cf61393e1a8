//! A `Refusal` says why a signature does not count.

use sigstore_verify::error::{CertificateError, Error, TimestampError, TransparencyLogError};

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("it was made with another key")]
    OtherKey,
    #[error("it was made with another key, or is keyless and no root is trusted")]
    NoRoot,
    #[error("its certificate is unreadable, or lacks a subject or an issuer")]
    Certificate,
    #[error("it has no readable {0}, which the trusted root demands")]
    Lacks(&'static str),
    #[error(transparent)]
    Malformed(#[from] sigstore_verify::types::Error),
    #[error(transparent)]
    Invalid(#[from] Box<Error>),
}

impl Refusal {
    /// Whoever pushes a signature writes much of what its error quotes, so this is cut short.
    pub fn summary(&self) -> String {
        format!("{:.300}", self.to_string())
    }

    /// What the trusted root does not know, if that is why. The signature may then be a good one.
    pub fn unknown(&self) -> Option<String> {
        let Self::Invalid(error) = self else { return None };
        let party = match **error {
            Error::TransparencyLog(
                TransparencyLogError::UnknownLog { .. }
                | TransparencyLogError::LogKeyNotValidAt { .. },
            ) => "transparency log",
            Error::Certificate(
                CertificateError::ChainInvalid(_) | CertificateError::NoValidAuthority { .. },
            ) => "certificate authority",
            Error::Certificate(CertificateError::Sct(_)) => "certificate transparency log",
            Error::Timestamp(
                TimestampError::Invalid(_) | TimestampError::OutsideAuthorityValidity { .. },
            ) => "timestamp authority",
            _ => return None,
        };
        Some(format!(
            "a signature is from a {party} that the trusted root does not know; if Sigstore has \
             rotated it, update the trusted root, or follow it with --tuf"
        ))
    }
}

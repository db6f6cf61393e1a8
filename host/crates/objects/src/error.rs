//! Why a look-up has no answer.

use tollgate_api::config::LookupKind;
use tollgate_api::review::Fault;

#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("{0} is not granted; add it to spec.lookups")]
    NotGranted(LookupKind),
    #[error("a NamespacedPolicy looks up only in its own namespace, {0}")]
    Outside(String),
    #[error("cannot look up {kind}: {reason}")]
    Unavailable { kind: LookupKind, reason: String },
    #[error("cannot look up {0}: its cache is still filling")]
    Filling(LookupKind),
}

impl From<LookupError> for Fault {
    fn from(error: LookupError) -> Self {
        match error {
            LookupError::NotGranted(_) | LookupError::Outside(_) => Self::Error(error.to_string()),
            LookupError::Unavailable { .. } | LookupError::Filling(_) => {
                Self::Unavailable(error.to_string())
            }
        }
    }
}

//! The two ways in which a policy fails: its settings are refused, or a request cannot be judged.
//!
//! An expression that errs is neither. Kubernetes hands that to the policy's `failurePolicy`.

use tollgate_cel::{CompileError, ErrorKind};

/// Why settings are refused. `field` is a path such as `validations[0].expression`.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum SettingsError {
    #[error("{field}: {error}")]
    Expression { field: String, error: CompileError },
    #[error("{}{why}", if field.is_empty() { String::new() } else { format!("{field}: ") })]
    Invalid { field: String, why: String },
}

impl SettingsError {
    pub(crate) fn invalid(field: impl Into<String>, why: impl Into<String>) -> Self {
        Self::Invalid { field: field.into(), why: why.into() }
    }
}

/// Why there is no verdict. The settings' `failurePolicy` does not apply to these.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The bytes did not come from this version of [`crate::prepare`].
    #[error("the bytes are not a prepared CEL policy")]
    Corrupt,
    /// The request is malformed, the host failed or lacks something, or a limit was reached that
    /// Kubernetes does not have.
    #[error("{0}")]
    Unavailable(String),
}

impl Fault {
    /// Passes on an error that Kubernetes could have had too, and makes a fault of any other.
    pub(crate) fn unless_ordinary(error: tollgate_cel::Error) -> Result<tollgate_cel::Error, Self> {
        match error.kind() {
            ErrorKind::Corrupt | ErrorKind::Host | ErrorKind::TooLarge => Err(error.into()),
            _ => Ok(error),
        }
    }
}

impl From<tollgate_cel::Error> for Fault {
    fn from(error: tollgate_cel::Error) -> Self {
        match error.kind() {
            ErrorKind::Corrupt => Self::Corrupt,
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

//! Why an expression or a rule has no result.

use crate::document::Refusal;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Kyverno's JMESPath tells this apart, since most operators take it for null.
    #[error("Unknown key {0:?} in path")]
    Missing(String),
    #[error("{0}")]
    Invalid(String),
    /// The host or a limit failed. Nothing passes over this.
    #[error("{0}")]
    Fault(String),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        invalid(refusal)
    }
}

impl Error {
    /// Kyverno goes by the text, so this holds even after [`Self::during`].
    pub(crate) fn mentions_a_missing_key(&self) -> bool {
        self.to_string().contains("Unknown key")
    }

    /// Says what was being done. The result no longer counts as a missing key.
    pub(crate) fn during(self, what: impl std::fmt::Display) -> Self {
        match self {
            Self::Fault(_) => self,
            other => Self::Invalid(format!("{what}: {other}")),
        }
    }
}

pub fn invalid(why: impl ToString) -> Error {
    Error::Invalid(why.to_string())
}

/// For a CEL function that is given types which it does not take.
pub fn no_overload(function: &str) -> Error {
    invalid(format!("no such overload: {}", function.trim_start_matches('.')))
}

pub fn fault(why: impl ToString) -> Error {
    Error::Fault(why.to_string())
}

/// None for an error that Kyverno would pass over here.
pub fn forgiven<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(fault @ Error::Fault(_)) => Err(fault),
        other => Ok(other.ok()),
    }
}

//! How a builtin ends without a result: as a fault, or as undefined.

use tollgate_rego::syntax;

use crate::nesting::MAX_DEPTH;

/// A fault, which ends the caller's evaluation.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it needs Rego builtins that Tollgate lacks: {0}")]
    Missing(String),
    #[error("it gave a builtin arguments that are no Rego values, or that nest too deeply")]
    Arguments,
    #[error("{0} would go over {MAX_DEPTH} levels deep")]
    TooDeep(&'static str),
    #[error("rego.parse_module would go over {} levels deep", syntax::MAX_DEPTH)]
    ModuleTooDeep,
    #[error("a JSON Schema may have a $ref only to a path within itself")]
    OutsideReference,
    #[error("a regular expression is too large")]
    LargePattern,
}

/// Why a builtin stops early.
pub enum Stop {
    /// OPA has an error here, so the result is undefined.
    Invalid,
    Fault(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

pub fn require(holds: bool) -> Result<(), Stop> {
    if holds { Ok(()) } else { Err(Stop::Invalid) }
}

/// Makes what is invalid undefined, and keeps a fault.
pub fn or_undefined<T>(result: Result<T, Stop>) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Invalid) => Ok(None),
        Err(Stop::Fault(error)) => Err(error),
    }
}

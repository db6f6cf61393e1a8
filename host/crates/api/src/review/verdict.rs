//! One evaluation of one policy ends in a `Verdict` if the policy decided, or else in a `Fault`.

use std::time::Duration;

use crate::json::TreeError;
use crate::json::patch::PatchError;

/// What a guest returned, before the host has checked it or applied the policy's mode.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub allowed: bool,
    pub message: Option<String>,
    /// The parts of the message, where a module gives several.
    pub violations: Vec<String>,
    pub code: Option<u16>,
    /// The status reason of a denial, such as `Invalid`.
    pub reason: Option<String>,
    pub warnings: Vec<String>,
    pub audit_annotations: Vec<(String, String)>,
    /// A JSON Patch, not yet checked.
    pub patch: Option<Vec<u8>>,
}

/// Why a policy failed to decide.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("it trapped: {0}")]
    Trap(String),
    #[error("it passed its deadline of {0:?} (limits.timeout)")]
    Timeout(Duration),
    #[error("it passed the request's deadline")]
    Deadline,
    #[error("the request's deadline passed while it waited for an instance")]
    Overloaded,
    #[error("it passed its memory limit of {0} bytes (limits.memory)")]
    Memory(usize),
    #[error("it exhausted its stack")]
    Stack,
    /// The guest's own report that it broke.
    #[error("{0}")]
    Error(String),
    #[error("its settings are refused: {0}")]
    Settings(String),
    #[error("its output is invalid: {0}")]
    Output(String),
    #[error("its patch does not apply: {0}")]
    Patch(String),
    #[error("the JSON is {}", TreeError::TooDeep)]
    Nesting,
    #[error("it is unavailable: {0}")]
    Unavailable(String),
}

impl Fault {
    /// The metric label.
    pub fn cause(&self) -> &'static str {
        match self {
            Self::Trap(_) => "trap",
            Self::Timeout(_) | Self::Deadline => "deadline",
            Self::Overloaded => "overload",
            Self::Memory(_) => "memory",
            Self::Stack => "stack",
            Self::Error(_) | Self::Settings(_) => "error",
            Self::Output(_) => "output",
            Self::Patch(_) => "patch",
            Self::Nesting => "nesting",
            Self::Unavailable(_) => "unavailable",
        }
    }
}

impl From<TreeError> for Fault {
    fn from(error: TreeError) -> Self {
        match error {
            TreeError::TooDeep => Self::Nesting,
            other => Self::Output(other.to_string()),
        }
    }
}

impl From<PatchError> for Fault {
    fn from(error: PatchError) -> Self {
        match error {
            PatchError::Json(error) => error.into(),
            other => Self::Patch(other.to_string()),
        }
    }
}

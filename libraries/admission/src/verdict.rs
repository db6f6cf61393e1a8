//! What a policy says about a request.

use serde::Deserialize;

/// The outcome of an evaluation. The default allows, and says nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    /// Set if the request is denied.
    pub denial: Option<Denial>,
    /// Each appears once.
    pub warnings: Vec<String>,
    /// Keys have no prefix, since the API server puts the webhook's name before each.
    pub audit_annotations: Vec<(String, String)>,
    /// A JSON Patch against the object, if the request is allowed and the object changed.
    pub patch: Option<Vec<u8>>,
}

/// The status with which a request is denied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    /// For the user.
    pub message: String,
    /// The HTTP status.
    pub code: u16,
    /// The status' `reason`.
    pub reason: Reason,
}

/// The reasons that a validation may give.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[allow(missing_docs, reason = "these are Kubernetes' own")]
pub enum Reason {
    #[default]
    Invalid,
    Forbidden,
    RequestEntityTooLarge,
}

impl Reason {
    /// As a status spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Invalid => "Invalid",
            Self::Forbidden => "Forbidden",
            Self::RequestEntityTooLarge => "RequestEntityTooLarge",
        }
    }

    pub(crate) fn named(name: &str) -> Self {
        let others = [Self::Forbidden, Self::RequestEntityTooLarge];
        others.into_iter().find(|reason| reason.as_str() == name).unwrap_or_default()
    }

    pub(crate) fn code(self) -> u16 {
        match self {
            Self::Invalid => 422,
            Self::Forbidden => 403,
            Self::RequestEntityTooLarge => 413,
        }
    }
}

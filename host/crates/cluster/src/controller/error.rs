//! The controller's errors name the action that failed, and say whether a retry can help.

use std::time::Duration;

use tollgate_files::ReadError;
use tollgate_tls::TlsError;

/// The codes with which the API server, or an admission check on it, refuses what is in an object.
pub(super) const CONTENT_CODES: [u16; 4] = [400, 403, 413, 422];

#[derive(Debug, thiserror::Error)]
pub enum ControllerError {
    #[error("cannot {action}: {}", describe(.cause))]
    Api { action: String, cause: Box<kube::Error> },
    #[error("the API server did not answer in time")]
    Silent,
    #[error("its term as leader is over")]
    Deposed,
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("{object} belongs to the Service {owner}; set --webhook-name")]
    Taken { object: String, owner: String },
    #[error("the webhook for {path} is refused: {cause}")]
    Entry { path: String, cause: String },
}

#[derive(Debug, thiserror::Error)]
#[error("the first reconcile was not done in {limit:?} (--init-timeout): {reason}")]
pub struct InitTimeout {
    pub(super) limit: Duration,
    pub(super) reason: String,
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

impl ControllerError {
    fn code(&self) -> Option<u16> {
        let Self::Api { cause, .. } = self else { return None };
        let kube::Error::Api(status) = &**cause else { return None };
        Some(status.code)
    }

    /// Whether another client wrote first, so that reading again and retrying is enough.
    pub(super) fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether other content might be accepted. A 403 can also mean that a right is missing.
    pub(super) fn may_be_about_content(&self) -> bool {
        self.code().is_some_and(|code| CONTENT_CODES.contains(&code))
    }

    /// Whether the API server refused the object itself, as opposed to this replica or its rights.
    pub(super) fn is_invalid(&self) -> bool {
        matches!(self.code(), Some(400 | 413 | 422)) || matches!(self, Self::Entry { .. })
    }
}

pub(super) trait Doing<T> {
    fn doing(self, verb: &str, object: impl std::fmt::Display) -> Result<T, ControllerError>;
}

impl<T> Doing<T> for kube::Result<T> {
    fn doing(self, verb: &str, object: impl std::fmt::Display) -> Result<T, ControllerError> {
        self.map_err(|cause| ControllerError::Api {
            action: format!("{verb} {object}"),
            cause: cause.into(),
        })
    }
}

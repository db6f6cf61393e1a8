//! The controller's errors name the action that failed, and say whether a retry can help.

use std::time::Duration;

use tollgate_files::ReadError;
use tollgate_plan::hide_tokens;
use tollgate_tls::TlsError;

/// The codes with which the API server, or an admission check on it, refuses what is in an object.
pub(super) const CONTENT_CODES: [u16; 4] = [400, 403, 413, 422];

pub(super) const OWNERS_UNREADABLE: &str = "`descendants` covers no pod of a Deployment or a \
    CronJob, since the server may not get their owners; set the chart's rbac.owners";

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
    #[error("{cause}; name {object} in the chart's rbac.injectInto, or remove its annotation")]
    Uninjectable { object: String, cause: Box<Self> },
    #[error(
        "{0} calls policies with no token, so they do not answer; set --open-paths, or the chart's \
         webhooks.openPaths"
    )]
    Tokenless(String),
    #[error("policy {0}: {OWNERS_UNREADABLE}")]
    Owners(String),
    #[error(
        "{engine} still has webhook configurations ({names}), so it mutates too and Tollgate \
         writes no status for it; remove it as docs/switch/switching.md says"
    )]
    EngineRegistered { engine: &'static str, names: String },
    #[error("cannot tell whether {engine} is gone, and so writes no status for it: {cause}")]
    EngineUnseen { engine: &'static str, cause: String },
    #[error(
        "{engine} left ValidatingAdmissionPolicyBindings ({names}), which enforce its policies as \
         they were then; delete them as docs/switch/switching.md says"
    )]
    GeneratedBindings { engine: &'static str, names: String },
}

#[derive(Debug, thiserror::Error)]
#[error("the first reconcile was not done in {limit:?} (--init-timeout): {reason}")]
pub struct InitTimeout {
    pub(super) limit: Duration,
    pub(super) reason: String,
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => hide_tokens(&status.message),
        other => hide_tokens(&other.to_string()),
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

    /// Whether a create failed because its namespace is gone, or is being deleted.
    pub(super) fn is_about_a_missing_namespace(&self) -> bool {
        self.code() == Some(404) || self.to_string().contains("because it is being terminated")
    }

    pub(super) fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// Whether it concerns one object or policy, so that the leader can do all the rest of its work.
    pub(super) fn is_about_one_object(&self) -> bool {
        matches!(self.code(), Some(400 | 413 | 422))
            || matches!(
                self,
                Self::Entry { .. }
                    | Self::Uninjectable { .. }
                    | Self::Tokenless(_)
                    | Self::Owners(_)
            )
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

#[cfg(test)]
mod tests {
    use kube::core::Status;

    use super::*;

    fn refusal(code: u16, message: &str) -> ControllerError {
        let status = Status { code, message: message.into(), ..Status::default() };
        Err::<(), _>(kube::Error::Api(status.into())).doing("write", "it").unwrap_err()
    }

    #[test]
    fn a_missing_right_holds_up_a_new_leader_but_a_refused_object_does_not() {
        for (code, is_about_one_object) in [(422, true), (413, true), (403, false), (500, false)] {
            assert_eq!(refusal(code, "").is_about_one_object(), is_about_one_object, "{code}");
        }
        let cause = refusal(403, "").into();
        assert!(
            ControllerError::Uninjectable { object: String::new(), cause }.is_about_one_object()
        );
    }

    #[test]
    fn the_api_servers_words_are_given_without_a_token() {
        let error = refusal(422, &format!("Invalid value: /token/{}/a", "a".repeat(32)));
        assert_eq!(error.to_string(), "cannot write it: Invalid value: /token/.../a");
    }
}

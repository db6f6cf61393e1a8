//! This module says why a policy does not load, and classes the cause as pending, unreachable or
//! invalid. Only an invalid policy needs an edit before it can load.

use std::sync::Arc;

use tollgate_api::config::ConfigError;
use tollgate_api::review::Fault;
use tollgate_objects::LookupError;
use tollgate_oci::RegistryError;
use tollgate_plan::{Cause, Failure, WebhookError};
use tollgate_sandbox::ModuleError;

use super::outline;
use crate::policy::PolicyError;
use crate::source::{Definition, ModuleRef, SourceError};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("policy {policy}: module {module}: {cause}")]
    Module { policy: String, module: ModuleRef, cause: Arc<ObtainError> },
    #[error("{}policy {policy}: {cause}", on_line(*line))]
    Policy { policy: String, cause: PolicyError, line: Option<usize>, setting: Box<[String]> },
    #[error("policy {policy}: {cause}")]
    Lookup { policy: String, cause: LookupError },
    #[error(transparent)]
    Webhook(#[from] WebhookError),
}

#[derive(Debug, thiserror::Error)]
pub enum ObtainError {
    #[error(transparent)]
    Fetch(#[from] SourceError),
    #[error(transparent)]
    Load(#[from] ModuleError),
}

impl LoadError {
    pub(super) fn policy(name: &str, cause: impl Into<PolicyError>) -> Self {
        Self::Policy {
            policy: name.to_owned(),
            cause: cause.into(),
            line: None,
            setting: [].into(),
        }
    }

    /// Adds the setting at fault, and its line where the definition is from a file.
    pub(super) fn in_file_of(mut self, definition: &Definition) -> Self {
        if let Self::Policy { cause: PolicyError::Fault(Fault::Settings(why)), setting, .. } =
            &mut self
        {
            *setting = outline::setting_named_in(why, &definition.document.spec.settings).into();
        }
        if let (Self::Policy { cause, line, .. }, Some(place)) = (&mut self, &definition.place) {
            *line = match cause {
                PolicyError::Config(error) => Some(place.of_field(error)),
                PolicyError::Fault(Fault::Settings(why)) => Some(place.of_refusal("settings", why)),
                PolicyError::Conditions(why) => Some(place.of_refusal("matchConditions", why)),
                PolicyError::Findings(findings) => findings
                    .first()
                    .map(|first| place.of_field(&ConfigError::field(&first.field, ""))),
                _ => None,
            };
        }
        self
    }

    fn outline(&self) -> String {
        match self {
            Self::Source(error) => outline::of_source(error),
            Self::Module { policy, module, cause } if let ObtainError::Fetch(error) = &**cause => {
                format!("policy {policy}: module {module}: {}", outline::of_source(error))
            }
            Self::Policy { policy, cause, line, setting } => {
                format!("{}policy {policy}: {}", on_line(*line), outline::of_policy(cause, setting))
            }
            Self::Module { .. } | Self::Lookup { .. } | Self::Webhook(_) => self.to_string(),
        }
    }
}

fn on_line(line: Option<usize>) -> String {
    line.map(|line| format!("line {line}: ")).unwrap_or_default()
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        let cause = match &error {
            LoadError::Source(error) => cause_of(error),
            LoadError::Module { cause, .. } if let ObtainError::Fetch(error) = &**cause => {
                cause_of(error)
            }
            LoadError::Lookup { cause: LookupError::Filling(_), .. } => Cause::Pending,
            LoadError::Lookup { .. } => Cause::Unreachable,
            _ => Cause::Invalid,
        };
        Self { message: error.to_string(), outline: error.outline(), cause }
    }
}

fn cause_of(error: &SourceError) -> Cause {
    use RegistryError::{
        Corrupt, Credentials, Failed, Identity, NoRootYet, NotFound, Pending, Throttled,
        Unauthorized, Unreachable,
    };
    match error {
        SourceError::Registry(error) | SourceError::HeldUp { outage: error, .. } => match **error {
            Pending => Cause::Pending,
            Unreachable(_)
            | Unauthorized
            | NotFound
            | Failed(_)
            | Throttled(_)
            | Corrupt(_)
            | NoRootYet
            | Identity { .. }
            | Credentials { .. } => Cause::Unreachable,
            _ => Cause::Invalid,
        },
        _ => Cause::Invalid,
    }
}

//! What loading found, as the input to [`choose`](crate::choose).
//!
//! A unit is what swaps whole or not at all: one file, one bundle, one bare module or one resource.

use std::fmt;
use std::sync::Arc;

use tollgate_api::config::{Mode, team_of};

use crate::served_tests::Test;
use crate::version::Version;

#[derive(Clone, Debug)]
pub struct Unit {
    pub origin: Origin,
    /// Every policy that it names and that is not gated off, unavailable if it did not load.
    pub versions: Vec<Arc<Version>>,
    pub gated_off: Vec<String>,
    pub tests: Vec<Test>,
    pub failure: Option<Failure>,
    /// Its policies that loaded from a copy because their registry does not answer, each with why.
    pub from_copies: Vec<(Arc<str>, String)>,
    pub fallback: Fallback,
}

/// Names a unit from one load to the next.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// `source` is the position of its SOURCE on the command line.
    Source {
        source: usize,
        name: Arc<str>,
    },
    Resource {
        name: Arc<str>,
        uid: Arc<str>,
    },
    /// Another engine's resource. A namespaced one is named `NAMESPACE/NAME`.
    Followed {
        kind: Arc<str>,
        name: Arc<str>,
        uid: Arc<str>,
        /// Whether a tenant wrote it, so that its failure is no fault of the cluster's.
        is_of_a_team: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub message: String,
    /// The message without anything that may quote a setting, for the health port.
    pub outline: String,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A module or a cache is still on its way.
    Pending,
    /// A registry or the API server does not give what is needed.
    Unreachable,
    /// The unit itself is wrong.
    Invalid,
}

/// What serves for a unit that fails.
#[derive(Clone, Debug)]
pub enum Fallback {
    /// What it defined before.
    Running,
    /// The same, or else its versions as they are, with those that did not load faulting.
    RunningOrFaulting,
    /// The version that a resource's status records, so that all replicas choose alike.
    LastGood {
        /// None if the resource has never loaded.
        version: Option<Arc<Version>>,
        /// Whether the status is about the generation that fails. Until then it may lag.
        is_current: bool,
        /// That of the failing generation, so that `mode: audit` always frees a cluster.
        mode: Option<Mode>,
    },
    /// What the last good version of a followed resource becomes now, since its exceptions may have
    /// changed. It is empty if the resource has never loaded.
    Rebuilt(Vec<Arc<Version>>),
}

impl Origin {
    pub fn is_resource(&self) -> bool {
        !matches!(self, Self::Source { .. })
    }

    /// Whether it is a NamespacedPolicy resource, or a tenant's resource of another engine.
    pub fn is_of_a_team(&self) -> bool {
        match self {
            Self::Source { .. } => false,
            Self::Resource { name, .. } => team_of(name).is_some(),
            Self::Followed { is_of_a_team, .. } => *is_of_a_team,
        }
    }

    pub(crate) fn source(&self) -> Option<usize> {
        match self {
            Self::Source { source, .. } => Some(*source),
            Self::Resource { .. } | Self::Followed { .. } => None,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source { name, .. } => f.write_str(name),
            Self::Resource { name, .. } if self.is_of_a_team() => {
                write!(f, "NamespacedPolicy {name}")
            }
            Self::Resource { name, .. } => write!(f, "Policy {name}"),
            Self::Followed { kind, name, .. } => write!(f, "{kind} {name}"),
        }
    }
}

impl Failure {
    /// For a message that quotes no setting.
    pub fn new(message: impl ToString, cause: Cause) -> Self {
        let message = message.to_string();
        Self { outline: message.clone(), message, cause }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(message, Cause::Invalid)
    }
}

impl Unit {
    /// A resource that was not tried. What runs for it goes on, unless it has been refused.
    pub fn unloaded(origin: Origin, failure: Failure, is_refused: bool) -> Self {
        Self {
            origin,
            versions: Vec::new(),
            gated_off: Vec::new(),
            tests: Vec::new(),
            failure: Some(failure),
            from_copies: Vec::new(),
            fallback: Fallback::LastGood { version: None, is_current: is_refused, mode: None },
        }
    }

    /// What serves if it fails. `running` is what serves for it now. Only a starting replica takes
    /// up a version that faults, since one that already serves would lose requests by it.
    pub(crate) fn fall_back(
        &self,
        running: &[Arc<Version>],
        is_starting: bool,
        has_failed_a_test: bool,
    ) -> Vec<Arc<Version>> {
        match &self.fallback {
            Fallback::RunningOrFaulting if is_starting && running.is_empty() => {
                let refused = |version: &Arc<Version>| {
                    Version::unavailable(version.document(), &version.rules)
                };
                if self.failure.is_some() && !has_failed_a_test {
                    self.versions.clone()
                } else {
                    self.versions.iter().map(refused).collect()
                }
            }
            Fallback::Running | Fallback::RunningOrFaulting => running.to_vec(),
            Fallback::Rebuilt(rebuilt) => {
                let works = |all: &[Arc<Version>]| all.iter().all(|it| it.is_available());
                let is_running_better = works(running) && !(is_starting && running.is_empty());
                if works(rebuilt) || !is_running_better {
                    rebuilt.clone()
                } else {
                    running.to_vec()
                }
            }
            Fallback::LastGood { version: None, is_current: true, .. } => Vec::new(),
            Fallback::LastGood { version, is_current, mode } => {
                let recorded = version.as_ref();
                let running = running.first();
                let order = if *is_current { [recorded, running] } else { [running, recorded] };
                let working = order.into_iter().flatten().find(|version| version.is_available());
                let faulting = recorded.filter(|_| is_starting || running.is_some());
                let in_mode =
                    |version: &Arc<Version>| version.with_mode(mode.unwrap_or(version.spec.mode));
                working.or(faulting).map(in_mode).into_iter().collect()
            }
        }
    }
}

//! This module says which of an engine's resources Tollgate follows in a cluster, and what they
//! become at each stage.
//!
//! A resource is translated as the same document in a file would be. It then gets a name that no
//! other resource can take, its tenant's bounds, its engine's configuration and its stage's mode.

mod gatekeeper;
mod kubewarden;
mod kyverno;
mod policies;
mod stages;

#[cfg(test)]
mod tests;

use tollgate_api::config::PolicySpec;

pub use self::policies::{FollowedPolicy, FollowedTranslator, Translation};
pub use self::stages::{Follow, Stage, StageError};
use crate::{Input, Reason};

pub const FOLLOWABLE: [&dyn Followable; 3] =
    [&gatekeeper::Gatekeeper, &kubewarden::Kubewarden, &kyverno::Kyverno];

/// What a resource is to its engine's policies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Policy,
    Exception,
    /// The code that some of the policies run.
    Template,
    /// It may bear on any of the policies.
    Configuration,
}

/// One object of a built-in kind, in which an engine keeps settings for all its policies. It goes
/// when the engine is uninstalled, so its last version stays in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setup {
    pub api_version: &'static str,
    pub kind: &'static str,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
}

/// An engine whose resources can be served where they are.
pub trait Followable: Sync {
    /// As `--follow` writes it.
    fn name(&self) -> &'static str;

    /// None for a custom kind that is not followed.
    fn role(&self, group: &str, kind: &str) -> Option<Role>;

    fn setup(&self, _follow: &Follow) -> Vec<Setup> {
        Vec::new()
    }

    /// False for a resource that the engine itself passes over.
    fn heeds(&self, _resource: &Input, _follow: &Follow) -> bool {
        true
    }

    /// The kind of the policies that run this template.
    fn defined_kind<'a>(&self, _template: &'a Input) -> Option<&'a str> {
        None
    }

    /// Reads what the engine's [`Setup`] among the resources says of all its policies.
    fn configuration(&self, _resources: &[Input], _follow: &Follow) -> Box<dyn Configuration> {
        Box::new(Unconfigured)
    }

    /// Refuses an object of the engine's [`Setup`] that cannot be honoured.
    fn check_setup(&self, _object: &Input) -> Result<(), Reason> {
        Ok(())
    }

    /// A policy that takes over a webhook by which the engine guards its own configuration.
    /// `live` are the resources that the cluster holds now.
    fn guard(&self, _live: &[&Input], _follow: &Follow) -> Option<(&'static str, PolicySpec)> {
        None
    }
}

pub trait Configuration {
    /// Narrows a policy to the requests that its engine would judge.
    fn apply(&self, spec: &mut PolicySpec);
}

struct Unconfigured;

impl Configuration for Unconfigured {
    fn apply(&self, _spec: &mut PolicySpec) {}
}

pub fn followable(name: &str) -> Option<&'static dyn Followable> {
    FOLLOWABLE.into_iter().find(|engine| engine.name() == name)
}

impl Setup {
    pub fn is(&self, object: &Input) -> bool {
        object.api_version() == self.api_version
            && object.kind() == self.kind
            && object.namespace() == self.namespace
            && object.name() == self.name
    }
}

impl Input {
    /// Empty for a cluster-scoped resource.
    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace").unwrap_or_default()
    }
}

//! A PolicyOverlay changes policies of other sources, so that many clusters can share one bundle.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tollgate_kubernetes::wildcard;

use super::{
    Condition, ConfigError, Exception, Mode, Phase, PolicyDocument, ScopedMode, modes, resource,
    team_of,
};

#[derive(Clone, Debug, PartialEq)]
pub struct PolicyOverlay {
    pub name: String,
    pub spec: OverlaySpec,
}

/// Changes to policies that are defined elsewhere.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OverlaySpec {
    /// Globs of the policies' names. One that names no policy is an error.
    pub policies: Vec<String>,
    /// Replaces their `mode`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// Replaces their `modes`. An empty list removes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modes: Option<Vec<ScopedMode>>,
    /// Turns them off, or on whatever their feature gates say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// A JSON merge patch of their settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Value>,
    /// Added to their exceptions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<Exception>,
}

/// Whether this PolicyOverlay is in force.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverlayStatus {
    /// The generation that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready is true once every replica serves its policies as that generation says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Value>")]
    pub conditions: Vec<Condition>,
    /// The last spec under which its policies loaded, as JSON, for replicas that start later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good: Option<String>,
}

impl PolicyOverlay {
    pub fn parse(document: &Value) -> Result<Self, ConfigError> {
        let (name, spec): (_, OverlaySpec) = resource::parse(document)?;
        if spec.policies.is_empty() {
            return Err(ConfigError::field("spec.policies", "list the names of the policies"));
        }
        let changes_nothing = spec.mode.is_none()
            && spec.modes.is_none()
            && spec.enabled.is_none()
            && spec.settings.is_none()
            && spec.exceptions.is_empty();
        if changes_nothing {
            let cause = "give it one of mode, modes, enabled, settings and exceptions";
            return Err(ConfigError::field("spec", cause));
        }
        if spec.settings.as_ref().is_some_and(|patch| !patch.is_object()) {
            return Err(ConfigError::field("spec.settings", "give the fields to change, as a map"));
        }
        modes::validate(spec.modes.as_deref().unwrap_or_default())?;
        for (index, exception) in spec.exceptions.iter().enumerate() {
            let field = format!("spec.exceptions[{index}]");
            exception.validate().map_err(|cause| ConfigError::field(field, cause))?;
        }
        Ok(Self { name, spec })
    }

    /// A NamespacedPolicy is its team's, and no glob reaches it.
    pub fn names(&self, policy: &str) -> bool {
        self.spec.policies.iter().any(|glob| Self::fits(glob, policy))
    }

    pub fn fits(glob: &str, policy: &str) -> bool {
        team_of(policy).is_none() && wildcard::matches(glob, policy)
    }

    /// Makes every change but `enabled`, which decides whether the policy loads at all.
    pub fn apply(&self, policy: &mut PolicyDocument) {
        let spec = &mut policy.spec;
        spec.overlays.push(self.name.clone());
        if let Some(patch) = &self.spec.settings {
            json_patch::merge(&mut spec.settings, patch);
        }
        // A conversion cannot be skipped, and `policies: ["*"]` must still be of use.
        if spec.phase == Phase::Convert {
            return;
        }
        spec.mode = self.spec.mode.unwrap_or(spec.mode);
        if let Some(modes) = &self.spec.modes {
            spec.modes.clone_from(modes);
        }
        spec.exceptions.extend(self.spec.exceptions.iter().cloned());
    }
}

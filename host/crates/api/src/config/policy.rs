//! A Policy document names a module, its settings and the requests that it judges.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    API_VERSION, AllowExceptions, Capabilities, ConfigError, Exception, Expansion, FailurePolicy,
    Limits, LookupKind, MatchCondition, Mode, Phase, Reinvocation, Rule, ScopedMode, Selector,
    Severity, modes, names, resource, team,
};

const SERVER_PATHS: [&str; 8] =
    ["/", "/health", "/healthz", "/livez", "/metrics", "/policies", "/readyz", "/ui"];

#[derive(Clone, Debug)]
pub struct PolicyDocument {
    pub name: String,
    pub spec: PolicySpec,
}

/// A module, its settings, and the requests that it judges.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PolicySpec {
    /// `std:NAME`, a file relative to this one, or `oci://HOST/REPOSITORY:TAG`.
    pub module: String,
    /// Given to the module, which may refuse them.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub settings: Value,
    /// `validate` (default), `mutate` or `convert`.
    #[serde(default)]
    pub phase: Phase,
    /// Where it is served. Default `/<phase>/<name>`. Policies that share a path form a chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Its place in a chain, lowest first. Ties go by name. Default 0.
    #[serde(default)]
    pub order: i32,
    /// Makes a validator decide nothing itself. Later policies of its chain find its verdict at `request.members.NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// Whether a mutator runs again after a later one changed the object: `IfNeeded` (default) or `Never`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reinvocation_policy: Reinvocation,
    /// `enforce` (default), `warn` or `audit`.
    #[serde(default)]
    pub mode: Mode,
    /// Other modes for some namespaces. The first entry that fits wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub modes: Vec<ScopedMode>,
    /// Whether a fault denies (`Fail`, default) or allows with a warning (`Ignore`). Under `IgnoreOutage` it denies, but a failed call to the server allows.
    #[serde(default)]
    pub failure_policy: FailurePolicy,
    /// As in a webhook configuration. Default: the module's, else everything sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    /// Matches the labels of the new object or the old one.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub object_selector: Selector,
    /// Matches the labels of the object's namespace. A chain must share it.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub namespace_selector: Selector,
    /// Globs of the namespaces to judge. Default all. Cluster-scoped objects are always judged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Globs of the namespaces to leave alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude_namespaces: Vec<String>,
    /// The namespace whose users wrote it. It is sent, and may look up, only what a NamespacedPolicy there would.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// CEL conditions, for any module. One that is false skips the policy; an error is a fault.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_conditions: Vec<MatchCondition>,
    /// Shows a validator what a workload would create, in place of the workload that it matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expansion: Option<Expansion>,
    /// Added to every denial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// How grave a violation is, in reports: `critical`, `high`, `medium`, `low` or `info`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// Groups its results in reports, such as `Pod Security`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
    /// What one evaluation may use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Limits,
    /// The policy loads only under `--feature-gates GATE=true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
    /// The kinds that it may get and list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<LookupKind>,
    /// What it may have the host ask. Default nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub capabilities: Capabilities,
    /// Requests that it passes over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<Exception>,
    /// Where a PolicyException is honoured. Default nowhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_exceptions: Option<AllowExceptions>,
    /// With `false`, `tollgate audit` leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit: Option<bool>,
    /// A candidate that runs on the same requests after they are answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow: Option<Shadow>,
    /// The PolicyOverlays that have changed it. Only `status.lastGood` has this written out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub overlays: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shadow {
    /// Default: the policy's module.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// Replace the policy's settings whole. Default: the policy's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Value>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl PolicySpec {
    /// Whether it is one of Gatekeeper's mutators, which run together until they change nothing.
    pub fn runs_to_a_fixed_point(&self) -> bool {
        matches!(&*self.module, "std:assign" | "std:assign-external")
            && self.phase == Phase::Mutate
            && self.path.is_none()
            && self.tenant.is_none()
            && self.reinvocation_policy == Reinvocation::IfNeeded
    }
}

impl PolicyDocument {
    pub fn parse(document: &Value) -> Result<Self, ConfigError> {
        let (name, spec) = resource::parse(document)?;
        let mut policy = Self { name, spec };
        if policy.spec.namespaces.is_empty() {
            policy.spec.namespaces.extend(policy.spec.tenant.clone());
        }
        policy.validate()?;
        if document["kind"] == "NamespacedPolicy" {
            team::confine(&mut policy, resource::namespace(document)?)?;
        }
        Ok(policy)
    }

    /// Like [`Self::named`], for a full name that may be a NamespacedPolicy's.
    pub fn stored(name: &str, spec: &Value) -> Result<Self, ConfigError> {
        let Some((namespace, name)) = name.split_once('/') else { return Self::named(name, spec) };
        let mut policy = Self::named(name, spec)?;
        team::confine(&mut policy, namespace)?;
        Ok(policy)
    }

    pub fn named(name: &str, spec: &Value) -> Result<Self, ConfigError> {
        Self::parse(
            &serde_json::json!({"apiVersion": API_VERSION, "kind": "Policy", "metadata": {"name": name}, "spec": spec}),
        )
    }

    /// The policy as it would be with its shadow promoted.
    pub fn promoted(&self) -> Option<Self> {
        let mut spec = self.spec.clone();
        let Shadow { module, settings } = spec.shadow.take()?;
        spec.module = module.unwrap_or(spec.module);
        spec.settings = settings.unwrap_or(spec.settings);
        Some(Self { name: self.name.clone(), spec })
    }

    /// Keeps the valid fields of an invalid document, so that the policy can fault on its own path
    /// and requests instead of vanishing.
    pub fn salvage(document: &Value) -> Option<Self> {
        let name = document.pointer("/metadata/name")?.as_str()?;
        let name = &match document["kind"] == "NamespacedPolicy" {
            true => format!("{}/{name}", resource::namespace(document).ok()?),
            false => Some(name).filter(|name| !name.contains('/'))?.to_owned(),
        };
        let mut kept = serde_json::json!({"module": "unknown"});
        for (key, value) in document["spec"].as_object().into_iter().flatten() {
            let mut with_field = kept.clone();
            with_field[key] = value.clone();
            if Self::stored(name, &with_field).is_ok() {
                kept = with_field;
            }
        }
        Self::stored(name, &kept).ok()
    }

    pub fn path(&self) -> String {
        match &self.spec.path {
            Some(path) => format!("/{}", path.strip_prefix('/').unwrap_or(path)),
            None if names::team_of(&self.name).is_some() => {
                format!("/teams/{}/{}", self.spec.phase, self.name)
            }
            None => format!("/{}/{}", self.spec.phase, self.name),
        }
    }

    pub fn validate(&self) -> Result<(), ConfigError> {
        let Self { name, spec } = self;
        let fail = |field: &str, cause: String| Err(ConfigError::field(field, cause));
        if name.len() > 253
            || !name.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !is_segment(name)
        {
            return fail(
                "metadata.name",
                format!(
                    "{name:?} must start with a letter or digit, and hold only those, `-`, `_` and `.`"
                ),
            );
        }
        if spec.module.is_empty() {
            return fail("spec.module", "name a file, std:NAME or an oci:// reference".into());
        }
        let path = self.path();
        if SERVER_PATHS.contains(&path.as_str()) || names::is_shared_path(&path) {
            return fail("spec.path", format!("the server itself uses {path}; choose another"));
        }
        if !path[1..].strip_suffix('/').unwrap_or(&path[1..]).split('/').all(is_segment) {
            return fail(
                "spec.path",
                format!("{path:?} may hold only letters, digits, `-`, `_` and `.` between slashes"),
            );
        }
        if spec.phase == Phase::Convert
            && (spec.mode != Mode::Enforce
                || !spec.modes.is_empty()
                || spec.failure_policy != FailurePolicy::Fail)
        {
            return fail(
                "spec.phase",
                "a conversion cannot be skipped; remove mode, modes and failurePolicy".into(),
            );
        }
        if spec.phase != Phase::Mutate && spec.reinvocation_policy == Reinvocation::Never {
            return fail("spec.reinvocationPolicy", "only a mutator runs twice; remove it".into());
        }
        if spec.member.is_some() && (spec.phase != Phase::Validate || spec.path.is_none()) {
            return fail(
                "spec.member",
                "only a validator that shares a path can be a member".into(),
            );
        }
        if spec.phase == Phase::Convert && spec.shadow.is_some() {
            return fail("spec.shadow", "a converter cannot have a shadow".into());
        }
        if spec.phase == Phase::Convert && !spec.match_conditions.is_empty() {
            return fail(
                "spec.matchConditions",
                "a conversion cannot be skipped; remove them".into(),
            );
        }
        if let Some(tenant) = &spec.tenant
            && (spec.namespaces != [tenant.as_str()] || tenant.contains(['*', '?']))
        {
            let cause = "it names one namespace, and spec.namespaces may name no other";
            return fail("spec.tenant", cause.into());
        }
        if let Some(kind) = spec.lookups.iter().find(|kind| !kind.is_well_formed()) {
            return fail(
                "spec.lookups",
                format!("{kind} is no kind; write one such as Ingress of networking.k8s.io/v1"),
            );
        }
        modes::validate(&spec.modes)?;
        spec.capabilities.validate()?;
        spec.expansion.iter().try_for_each(|expansion| expansion.validate(spec))?;
        for (index, exception) in spec.exceptions.iter().enumerate() {
            exception
                .validate()
                .map_err(|e| ConfigError::field(format!("spec.exceptions[{index}]"), e))?;
        }
        for (index, rule) in spec.rules.iter().enumerate() {
            rule.validate().map_err(|e| ConfigError::field(format!("spec.rules[{index}]"), e))?;
        }
        spec.object_selector
            .validate()
            .map_err(|e| ConfigError::field("spec.objectSelector", e))?;
        spec.namespace_selector
            .validate()
            .map_err(|e| ConfigError::field("spec.namespaceSelector", e))?;
        let allowance = spec.allow_exceptions.clone().unwrap_or_default();
        allowance.max_duration().map_err(|e| ConfigError::field("spec.allowExceptions", e))?;
        for (field, globs) in [
            ("spec.namespaces", &spec.namespaces),
            ("spec.excludeNamespaces", &spec.exclude_namespaces),
            ("spec.allowExceptions.namespaces", &allowance.namespaces),
        ] {
            if let Some(glob) = globs.iter().find(|glob| !names::is_namespace_glob(glob)) {
                return fail(
                    field,
                    format!(
                        "{glob:?} can match no namespace; use up to 63 lower-case letters, digits, `*`, `?` and inner `-`"
                    ),
                );
            }
        }
        spec.limits
            .timeout()
            .and(spec.limits.memory())
            .map_err(|e| ConfigError::field("spec.limits", e))?;
        Ok(())
    }
}

fn is_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..")
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

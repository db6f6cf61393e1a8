//! A NamespacedPolicy is a Policy whose author is not trusted. This module confines one to its
//! namespace, and holds the bounds that the server's flags set.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tollgate_kubernetes::wildcard;

use super::{
    ConfigError, LookupKind, Phase, PolicyDocument, PolicySpec, Reinvocation, Rule, Scope, Selector,
};
use crate::json;
use crate::review::Labels;

const MAX_NAME_BYTES: usize = 63;
const MAX_SPEC_BYTES: usize = 64 << 10;
/// Rules go into the webhook configuration, which all policies share and etcd limits.
const MAX_RULE_BYTES: usize = 4 << 10;
const BYTES_AROUND_A_TARGET: usize = 32;

/// What a cluster's admins govern a namespace with: a group, and the one resource of it that is
/// meant, or None for all. A team that judged these could keep its own rights, and refuse a quota.
pub const KEPT_FROM_TEAMS: [(&str, Option<&str>); 3] =
    [("rbac.authorization.k8s.io", None), ("", Some("resourcequotas")), ("", Some("limitranges"))];
/// The group whose requests no team judges.
pub const CLUSTER_ADMINS: &str = "system:masters";

pub fn is_kept_from_teams(group: &str, resource: &str) -> bool {
    KEPT_FROM_TEAMS.iter().any(|(own, only)| *own == group && only.is_none_or(|it| it == resource))
}

/// What NamespacedPolicies may do. Replicas announce it, so fields may only be added.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TeamBounds {
    /// Globs of `spec.module`.
    pub modules: Vec<String>,
    pub lookups: Vec<LookupKind>,
    pub secrets: bool,
    pub mutators: bool,
    pub timeout: Duration,
    pub memory: usize,
    pub in_a_namespace: usize,
    pub in_all: usize,
}

impl Default for TeamBounds {
    fn default() -> Self {
        Self {
            modules: vec!["std:*".into()],
            lookups: vec![LookupKind::new("", "v1", "ConfigMap")],
            secrets: false,
            mutators: false,
            timeout: Duration::from_secs(1),
            memory: 32 << 20,
            in_a_namespace: 10,
            in_all: 200,
        }
    }
}

/// Gives the policy its full name, and the fields that keep it in its namespace. The result passes
/// through here unchanged, since `status.lastGood` stores it.
pub(super) fn confine(policy: &mut PolicyDocument, namespace: &str) -> Result<(), ConfigError> {
    let PolicyDocument { name, spec } = policy;
    if name.len() > MAX_NAME_BYTES {
        return Err(ConfigError::field("metadata.name", "it may be up to 63 characters long"));
    }
    let own = [(Labels::NAMESPACE_NAME.to_owned(), namespace.to_owned())].into();
    let selector = Selector { match_labels: own, ..Selector::default() };
    let refused = [
        ("path", spec.path.is_some()),
        ("capabilities", spec.capabilities != Default::default()),
        ("namespaces", spec.namespaces.iter().any(|other| other != namespace)),
        ("excludeNamespaces", !spec.exclude_namespaces.is_empty()),
        (
            "namespaceSelector",
            !spec.namespace_selector.is_empty() && spec.namespace_selector != selector,
        ),
        ("allowExceptions", spec.allow_exceptions.is_some()),
        ("modes", !spec.modes.is_empty()),
        ("gate", spec.gate.is_some()),
        ("shadow", spec.shadow.is_some()),
        ("phase", spec.phase == Phase::Convert),
        ("rules", spec.rules.iter().any(|rule| rule.scope == Scope::Cluster)),
    ];
    if let Some((field, _)) = refused.into_iter().find(|(_, is_refused)| *is_refused) {
        let cause = "a NamespacedPolicy judges only its own namespace, and cannot have this";
        return Err(ConfigError::field(format!("spec.{field}"), cause));
    }
    spec.namespaces = vec![namespace.to_owned()];
    spec.namespace_selector = selector;
    // The cluster's mutators then have the last word.
    if spec.phase == Phase::Mutate {
        spec.reinvocation_policy = Reinvocation::Never;
    }
    if json::bytes(spec).len() > MAX_SPEC_BYTES {
        return Err(ConfigError::field("spec", "a NamespacedPolicy may be up to 64 KiB"));
    }
    *name = format!("{namespace}/{name}");
    Ok(())
}

impl TeamBounds {
    /// Checks what can be checked before the module is fetched.
    pub fn check(&self, spec: &PolicySpec) -> Result<(), ConfigError> {
        let is_allowed = |glob: &String| wildcard::matches(glob, &spec.module);
        if !self.modules.iter().any(is_allowed) || spec.module.contains("..") {
            let allowed = self.modules.join(", ");
            return refuse("module", format!("use only {allowed}"), "--team-modules");
        }
        if spec.phase == Phase::Mutate && !self.mutators {
            return refuse("phase", "not mutate".into(), "--team-mutators");
        }
        if spec.limits.asks_for_more_than(self.timeout, self.memory) {
            let timeout = humantime::format_duration(self.timeout);
            let mebibytes = self.memory >> 20;
            let flags = "--team-timeout, --team-memory";
            return refuse("limits", format!("use at most {timeout} and {mebibytes}Mi"), flags);
        }
        Ok(())
    }

    /// Checks the rules and look-ups in force, some of which may come from the module.
    pub fn check_reach(&self, rules: &[Rule], lookups: &[LookupKind]) -> Result<(), ConfigError> {
        let names_secrets =
            |rule: &Rule| rule.covers_group("") && rule.resources.iter().any(|it| it == "secrets");
        if !self.secrets && rules.iter().any(names_secrets) {
            return refuse("rules", "not see Secrets".into(), "--team-secrets");
        }
        if rules.iter().map(expanded_bytes).fold(0, usize::saturating_add) > MAX_RULE_BYTES {
            return Err(ConfigError::field(
                "spec.rules",
                "they name too many resources; use * or split the policy",
            ));
        }
        let is_allowed =
            |kind: &&LookupKind| **kind == LookupKind::namespaces() || self.lookups.contains(kind);
        match lookups.iter().find(|kind| !is_allowed(kind)) {
            Some(kind) => refuse("lookups", format!("not look up {kind}"), "--team-lookups"),
            None if !self.secrets && lookups.iter().any(|kind| kind.is("v1", "Secret")) => {
                refuse("lookups", "not see Secrets".into(), "--team-secrets")
            }
            None => Ok(()),
        }
    }
}

/// A bound on the size of a rule once it is written out for each group, version and resource.
fn expanded_bytes(rule: &Rule) -> usize {
    let lists = [&rule.api_groups, &rule.api_versions, &rule.resources];
    let targets: usize = lists.iter().map(|list| list.len()).product();
    let longest = lists.iter().filter_map(|list| list.iter().map(String::len).max());
    targets.saturating_mul(longest.sum::<usize>() + BYTES_AROUND_A_TARGET)
}

fn refuse(field: &str, bound: String, flag: &str) -> Result<(), ConfigError> {
    let cause =
        format!("a NamespacedPolicy may {bound} here; the platform team sets that with {flag}");
    Err(ConfigError::field(format!("spec.{field}"), cause))
}

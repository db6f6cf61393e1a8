//! This module is the one place that decides whether a request reaches a policy.
//!
//! `serve`, `check`, `test`, `replay` and `audit` all ask a [`Matcher`], so they cannot disagree.
//! The conditions run from the cheapest to the dearest, and the first that fails is the answer.

mod exceptions;
mod globs;
mod lineage;

use std::fmt;

use self::exceptions::Allowance;
pub use self::exceptions::{Cover, Exemption, TeamExemption};
use self::globs::Globs;
pub use self::lineage::Lineage;
use crate::config::{CLUSTER_ADMINS, Disallowed, PolicySpec, Rule, Selector, is_kept_from_teams};
use crate::review::{Labels, Request};

/// The match conditions of one policy, compiled once for many requests.
pub struct Matcher {
    rules: Vec<Rule>,
    namespaces: Globs,
    excluded_namespaces: Globs,
    namespace_selector: Selector,
    object_selector: Selector,
    exemptions: Vec<Exemption>,
    allowance: Allowance,
    /// For a NamespacedPolicy, whether it may be sent Secrets.
    team_sees_secrets: Option<bool>,
}

/// The condition that kept a request from a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("no rule covers this operation on this resource")]
    Rules,
    #[error("the object is not in the NamespacedPolicy's namespace")]
    OtherTeam,
    #[error("a NamespacedPolicy is sent no Secret")]
    Secret,
    #[error("a namespace's own policy is sent no RBAC object, ResourceQuota or LimitRange")]
    KeptFromTeams,
    #[error("a namespace's own policy is sent no request of {CLUSTER_ADMINS}")]
    ClusterAdmin,
    #[error("the namespace is not in spec.namespaces")]
    Namespaces,
    #[error("the namespace is in spec.excludeNamespaces")]
    ExcludeNamespaces,
    #[error("the namespace's labels do not match spec.namespaceSelector")]
    NamespaceSelector,
    #[error("the object's labels do not match spec.objectSelector")]
    ObjectSelector,
}

/// A mismatch, which also names the label at fault. That is sought only when it is shown.
#[derive(Clone, Copy)]
pub struct Unmet<'a> {
    pub mismatch: Mismatch,
    matcher: &'a Matcher,
    request: &'a Request,
}

impl fmt::Display for Unmet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mismatch, matcher, request } = self;
        let label = match mismatch {
            Mismatch::NamespaceSelector => {
                let labels = request.namespace_labels.as_ref();
                labels.and_then(|labels| matcher.namespace_selector.unmet(labels))
            }
            Mismatch::ObjectSelector => {
                let object = request.object.as_ref().or(request.old_object.as_ref());
                let labels = object.and_then(|object| Labels::of(object));
                matcher.object_selector.unmet(&labels.unwrap_or_default())
            }
            _ => None,
        };
        match label {
            Some(label) => write!(f, "{mismatch}: {label}"),
            None => mismatch.fmt(f),
        }
    }
}

impl Matcher {
    /// `rules` are those in force: the spec's, else the module's. With none, every request matches.
    pub fn new(spec: &PolicySpec, rules: &[Rule]) -> Self {
        Self {
            rules: rules.to_vec(),
            namespaces: Globs::new(&spec.namespaces),
            excluded_namespaces: Globs::new(&spec.exclude_namespaces),
            namespace_selector: spec.namespace_selector.clone(),
            object_selector: spec.object_selector.clone(),
            exemptions: spec.exceptions.iter().map(Exemption::new).collect(),
            allowance: Allowance::new(spec.allow_exceptions.as_ref()),
            team_sees_secrets: None,
        }
    }

    /// The same for a NamespacedPolicy, which no request from outside its namespace reaches, nor one
    /// by which the cluster's admins govern that namespace.
    pub fn confined(self, sees_secrets: bool) -> Self {
        Self { team_sees_secrets: Some(sees_secrets), ..self }
    }

    /// Names the first condition that the request does not meet.
    pub fn check<'a>(&'a self, request: &'a Request) -> Result<(), Unmet<'a>> {
        self.first_mismatch(request).map_err(|mismatch| Unmet { mismatch, matcher: self, request })
    }

    /// The same, with nothing borrowed.
    pub fn first_mismatch(&self, request: &Request) -> Result<(), Mismatch> {
        let require = |holds: bool, mismatch| holds.then_some(()).ok_or(mismatch);
        let attributes = &request.attributes;
        require(self.some_rule(|rule| rule.matches(attributes)), Mismatch::Rules)?;
        if let Some(sees_secrets) = self.team_sees_secrets {
            let is_own =
                attributes.is_namespaced() && self.namespaces.match_any([&attributes.namespace]);
            require(is_own, Mismatch::OtherTeam)?;
            require(sees_secrets || !attributes.is_core("secrets"), Mismatch::Secret)?;
            let target = &attributes.resource;
            require(!is_kept_from_teams(&target.group, &target.resource), Mismatch::KeptFromTeams)?;
            let is_admin = attributes.user_info.groups.iter().any(|group| group == CLUSTER_ADMINS);
            require(!is_admin, Mismatch::ClusterAdmin)?;
        }
        // As with a namespace selector, an object in no namespace is never left out.
        if !attributes.namespace.is_empty() {
            let namespace = [&attributes.namespace];
            require(self.namespaces.match_any_or_are_empty(namespace), Mismatch::Namespaces)?;
            require(!self.excluded_namespaces.match_any(namespace), Mismatch::ExcludeNamespaces)?;
        }
        if let Some(labels) = &request.namespace_labels {
            require(self.namespace_selector.matches(labels), Mismatch::NamespaceSelector)?;
        }
        require(self.selects_object(request), Mismatch::ObjectSelector)
    }

    /// The entries of `spec.exceptions`.
    pub fn exemptions(&self) -> &[Exemption] {
        &self.exemptions
    }

    /// Whether `allowExceptions` admits a PolicyException.
    pub fn honours(&self, exemption: &TeamExemption) -> Result<(), Disallowed> {
        self.allowance.check(exemption)
    }

    /// Whether any rule covers this API group. Converters are matched by group alone.
    pub fn covers_group(&self, group: &str) -> bool {
        self.some_rule(|rule| rule.covers_group(group))
    }

    /// Whether the policy asks to see new objects of this resource in this version.
    pub fn covers_creating(
        &self,
        group: &str,
        version: &str,
        resource: &str,
        namespaced: bool,
    ) -> bool {
        self.some_rule(|rule| {
            rule.covers_creating(group, resource, namespaced) && rule.covers_version(version)
        })
    }

    fn some_rule(&self, holds: impl Fn(&Rule) -> bool) -> bool {
        self.rules.is_empty() || self.rules.iter().any(holds)
    }

    fn selects_object(&self, request: &Request) -> bool {
        self.object_selector.is_empty()
            || request.has_labels(|labels| self.object_selector.matches(labels))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{json, review};

    #[test]
    fn it_names_the_condition_that_fails() {
        let envelope = json!({
            "uid": "1", "operation": "CREATE", "namespace": "shop",
            "kind": {"kind": "Pod"}, "resource": {"resource": "pods"},
        });
        let object = br#"{"metadata": {"labels": {"app": "web"}}}"#;
        let body = review::assemble(&json::bytes(&envelope), [Some(object), None]);
        let mut request = Request::scan(&body, None).unwrap();
        request.namespace_labels = Some(Labels([("env".into(), "test".into())].into()).into());
        let rules =
            |resource| json!([{"apiGroups": [""], "resources": [resource], "operations": ["*"]}]);
        let labelled = |key: &str, value| json!({"matchLabels": {key: value}});
        let cases = [
            ("rules", rules("pods"), rules("services"), Mismatch::Rules),
            ("namespaces", json!(["sh*"]), json!(["bank"]), Mismatch::Namespaces),
            ("excludeNamespaces", json!(["bank"]), json!(["sh?p"]), Mismatch::ExcludeNamespaces),
            (
                "namespaceSelector",
                labelled("env", "test"),
                labelled("env", "prod"),
                Mismatch::NamespaceSelector,
            ),
            (
                "objectSelector",
                labelled("app", "web"),
                labelled("app", "db"),
                Mismatch::ObjectSelector,
            ),
        ];
        for (field, met, unmet, mismatch) in cases {
            let check = |value| {
                let spec: PolicySpec =
                    serde_json::from_value(json!({"module": "std:any", field: value})).unwrap();
                Matcher::new(&spec, &spec.rules).first_mismatch(&request)
            };
            assert_eq!((check(met), check(unmet)), (Ok(()), Err(mismatch)));
        }
    }
}

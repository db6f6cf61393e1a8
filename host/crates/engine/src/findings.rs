//! This module holds a loaded policy against the API model, and against what Tollgate registers.
//!
//! The guest finds what is wrong in its settings. What is wrong in the rules and namespaces is found
//! here, whatever the module.

use std::collections::BTreeSet;
use std::sync::Arc;

use tollgate_api::config::{Phase, Rule, is_kept_from_teams};
use tollgate_kinds::{Finding, Model};
use tollgate_plan::{Version, is_never_intercepted};

/// What is known of whether a policy can do what it says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    /// Their fields are whole paths, such as `spec.rules[0].resources[0]`.
    pub findings: Vec<Finding>,
    /// The resources and kinds whose CRDs have yet to arrive.
    pub awaited: Vec<String>,
    /// Whether no request can reach it as things stand.
    pub is_never_called: bool,
}

/// What a policy's guests and rules gave under one edition of the model.
#[derive(Clone, Default)]
pub(crate) struct Assessed {
    /// None until the rules have been checked.
    pub edition: Option<u64>,
    pub of_guests: Vec<Finding>,
    /// The model when the guests were asked. They may have seen a later one.
    pub model_of_guests: Model,
    pub of_matching: Assessment,
    /// All of that, with what its translation found.
    pub whole: Arc<Assessment>,
}

/// What the webhooks that Tollgate registers leave out.
#[derive(Clone, Debug)]
pub struct Interception {
    pub exempt_namespaces: BTreeSet<String>,
}

impl Assessment {
    /// `interception` is None where someone else registers the webhooks, and may send anything.
    pub(crate) fn of_matching(
        version: &Version,
        model: &Model,
        interception: Option<&Interception>,
    ) -> Self {
        // A converter's rules name only its groups.
        if version.spec.phase == Phase::Convert || version.rules.is_empty() {
            return Self::default();
        }
        let report = model.check_rules(&version.rules);
        let mut assessment = Self {
            findings: report.findings,
            awaited: report.awaited,
            is_never_called: !report.is_ever_called,
        };
        let is_of_a_team = version.team().is_some() || version.spec.tenant.is_some();
        let why_unsent = |group: &str, resource: &str| {
            if interception.is_some() && is_never_intercepted(group, resource) {
                Some(format!(
                    "Tollgate never registers for {resource} of {group}, which a cluster needs in \
                     order to recover; guard them with RBAC"
                ))
            } else if is_of_a_team && is_kept_from_teams(group, resource) {
                Some(format!(
                    "a namespace's own policy is never sent {resource}, by which the cluster's \
                     admins govern it; ask them for a Policy"
                ))
            } else {
                None
            }
        };
        if interception.is_some() || is_of_a_team {
            assessment.add_unsent(&version.rules, model, why_unsent);
        }
        // A module's own rules may name the resources of many versions of Kubernetes.
        if version.spec.rules.is_empty() && !assessment.is_never_called {
            assessment.findings.clear();
        }
        if let Some(interception) = interception {
            assessment.add_exempt_namespaces(version, &interception.exempt_namespaces, model);
        }
        assessment.findings = assessment.findings.into_iter().map(|it| it.below("spec")).collect();
        assessment
    }

    /// Adds a finding for each resource of the rules that the API server has, but that is left out.
    fn add_unsent(
        &mut self,
        rules: &[Rule],
        model: &Model,
        why_unsent: impl Fn(&str, &str) -> Option<String>,
    ) {
        let mut is_ever_called = false;
        for (position, rule) in rules.iter().enumerate() {
            for (index, resource) in rule.resources.iter().enumerate() {
                let alone = [Rule { resources: vec![resource.clone()], ..rule.clone() }];
                let served = model.sent_under(&alone).into_iter();
                let reasons: Option<Vec<_>> =
                    served.map(|it| why_unsent(&it.group, &it.resource)).collect();
                match reasons.as_deref() {
                    None => is_ever_called = true,
                    Some([reason, ..]) => {
                        let field = format!("rules[{position}].resources[{index}]");
                        self.findings.push(Finding::new(field, reason));
                    }
                    Some([]) => {}
                }
            }
        }
        self.is_never_called = !is_ever_called;
    }

    fn add_exempt_namespaces(
        &mut self,
        version: &Version,
        exempt: &BTreeSet<String>,
        model: &Model,
    ) {
        let spec = &version.spec;
        let listed = spec.namespaces.iter().enumerate();
        let listed = listed.map(|(index, name)| (format!("namespaces[{index}]"), name.as_str()));
        let selected = spec.namespace_selector.named_namespaces().into_iter();
        let selected = selected.map(|name| ("namespaceSelector".to_owned(), name));
        for named in [listed.collect::<Vec<_>>(), selected.collect()] {
            let unsent: Vec<_> = named.iter().filter(|(_, name)| exempt.contains(*name)).collect();
            for (field, name) in &unsent {
                let fix = match *name {
                    "kube-system" => "set --include-kube-system, or the chart's includeKubeSystem",
                    _ => "it is Tollgate's own, which must stay writable",
                };
                let message = format!("the webhooks leave out the namespace {name}; {fix}");
                self.findings.push(Finding::new(field, message));
            }
            // An object in no namespace is never left out.
            let is_all_namespaced =
                || model.sent_under(&version.rules).iter().all(|served| served.namespaced);
            self.is_never_called |=
                !named.is_empty() && unsent.len() == named.len() && is_all_namespaced();
        }
    }

    /// One line for each finding and for what it waits for, without the quoted expressions.
    pub fn summary(&self) -> Vec<String> {
        self.findings.iter().map(Finding::headline).chain(self.waiting()).collect()
    }

    pub fn waiting(&self) -> Option<String> {
        let awaited = self.awaited.join(", ");
        (!awaited.is_empty()).then(|| format!("it is waiting for the CRD of {awaited}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::version;

    #[test]
    fn rules_and_namespaces_that_no_request_reaches_are_found() {
        let interception = Interception { exempt_namespaces: ["kube-system".to_owned()].into() };
        let webhooks = "validatingwebhookconfigurations";
        for (name, group, resource, namespaces, field, is_never_called) in [
            ("p", "", "pods", json!([]), None, false),
            ("p", "", "pod", json!([]), Some("spec.rules"), true),
            ("p", "example.com", "widgets", json!([]), None, true),
            ("p", "admissionregistration.k8s.io", webhooks, json!([]), Some("spec.rules"), true),
            ("p", "", "pods", json!(["kube-system"]), Some("spec.namespaces"), true),
            ("p", "", "pods", json!(["kube-system", "shop"]), Some("spec.namespaces"), false),
            ("p", "", "resourcequotas", json!([]), None, false),
            ("shop/p", "", "resourcequotas", json!([]), Some("spec.rules"), true),
        ] {
            let rule =
                json!({"apiGroups": [group], "resources": [resource], "operations": ["CREATE"]});
            let version = version(name, json!({"rules": [rule], "namespaces": namespaces}));
            let found = Assessment::of_matching(&version, &Model::default(), Some(&interception));
            let fields: Vec<_> =
                found.findings.iter().filter_map(|it| it.field.split('[').next()).collect();
            assert_eq!(fields, Vec::from_iter(field), "{name} {resource} {namespaces}");
            assert_eq!(found.is_never_called, is_never_called, "{name} {resource} {namespaces}");
            assert_eq!(found.waiting().is_some(), resource == "widgets");
        }
    }
}

//! `Names` relates Tollgate's policies to the names that they have in the peer's answers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tollgate_api::config::{Mode, Phase};
use tollgate_foreign::messages;

use crate::policy::Policy;

#[derive(Default)]
pub struct Names {
    policies: HashMap<Arc<str>, Named>,
    all: HashSet<String>,
}

struct Named {
    policy: Arc<Policy>,
    /// What the peer may call it.
    aliases: Vec<String>,
}

impl Names {
    pub fn of<'a>(policies: impl IntoIterator<Item = &'a Arc<Policy>>) -> Self {
        let mut names = Self::default();
        for policy in policies {
            let aliases = aliases(policy);
            names.all.extend(aliases.iter().cloned());
            names.policies.insert(policy.name.clone(), Named { policy: policy.clone(), aliases });
        }
        names
    }

    pub fn policy(&self, name: &str) -> Option<&Policy> {
        self.policies.get(name).map(|named| &*named.policy)
    }

    pub fn is_known(&self, theirs: &str) -> bool {
        self.all.contains(theirs)
    }

    pub fn are_same(&self, ours: &str, theirs: &str) -> bool {
        self.policies.get(ours).is_some_and(|named| named.aliases.iter().any(|it| it == theirs))
    }

    /// The policy that the peer's name stands for. Of several, the one with the shortest name.
    pub fn ours(&self, theirs: &str) -> Option<&str> {
        let same = self.policies.keys().filter(|ours| self.are_same(ours, theirs));
        same.min_by_key(|ours| (ours.len(), *ours)).map(|ours| &**ours)
    }
}

/// A followed resource is served as `[NAMESPACE/]KIND.NAME[_PART]`. One from a file keeps its name,
/// and where it becomes several Policies, the others add a suffix.
fn aliases(policy: &Policy) -> Vec<String> {
    let (team, name) = match policy.name.split_once('/') {
        Some((team, name)) => (Some(team), name),
        None => (policy.spec.tenant.as_deref(), &*policy.name),
    };
    let mut aliases = vec![name.to_owned()];
    let whole = name.split('_').next().unwrap_or(name);
    aliases.extend(whole.split_once('.').map(|(_kind, name)| name.to_owned()));
    let suffixes: &[&str] = match (policy.spec.phase, policy.spec.mode) {
        (Phase::Mutate, _) => &["-mutate", "-pin"],
        (_, Mode::Enforce) => &[],
        _ => &["-audit"],
    };
    aliases.extend(suffixes.iter().filter_map(|it| name.strip_suffix(it)).map(String::from));
    // The Policy that judges what an ExpansionTemplate generates is `CONSTRAINT.TEMPLATE`.
    if let Some(template) = policy.spec.expansion.as_ref().and_then(|it| it.templates.last()) {
        aliases.extend(name.strip_suffix(&format!(".{}", template.name)).map(String::from));
    }
    let ids: Vec<_> = aliases.iter().flat_map(|it| messages::kubewarden_ids(team, it)).collect();
    aliases.extend(ids);
    aliases
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::policy;

    #[test]
    fn a_policy_is_known_by_the_name_that_its_engine_gives_it() {
        let template = json!({
            "name": "jobs",
            "applyTo": [],
            "templateSource": "spec.template",
            "generatedGVK": {"version": "v1", "kind": "Pod"},
        });
        for (ours, spec, theirs, expected) in [
            ("labels.jobs", json!({"expansion": {"templates": [template]}}), "labels", true),
            ("labels.jobs", json!({}), "labels", false),
            ("labels", json!({}), "labels", true),
            ("labels", json!({}), "label", false),
            ("clusterpolicy.labels", json!({}), "labels", true),
            ("clusterpolicy.a.b_mutate", json!({}), "a.b", true),
            ("shop/policy.labels", json!({}), "labels", true),
            ("labels-audit", json!({"mode": "warn"}), "labels", true),
            ("labels-audit", json!({}), "labels", false),
            ("labels-mutate", json!({"phase": "mutate"}), "labels", true),
            ("labels", json!({}), "clusterwide-labels", true),
            ("shop/admissionpolicy.labels", json!({}), "namespaced-shop-labels", true),
            ("shop/admissionpolicy.labels", json!({}), "namespaced-bank-labels", false),
        ] {
            let names = Names::of([&policy(ours, spec)]);
            assert_eq!(names.ours(theirs), expected.then_some(ours), "{ours} {theirs}");
        }
    }
}

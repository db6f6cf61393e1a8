//! Checks the types in each rule's CEL, against the kinds that the rule itself matches.

use serde_json::json;
use tollgate_admission::Prepared;
use tollgate_kubernetes::{Finding, Kind, Kinds, wildcard};

use crate::document::{Rule, autogen};

/// Where a kind that is written with no group is sought. One that is in none of these is not checked.
const USUAL_GROUPS: [&str; 9] = [
    "",
    "apps",
    "autoscaling",
    "batch",
    "events.k8s.io",
    "networking.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "storage.k8s.io",
];

pub struct Findings<'a> {
    webhook_rules: &'a serde_json::Value,
    model: &'a dyn Kinds,
    of_written: Vec<Finding>,
    of_copies: Vec<Finding>,
    others: Vec<Finding>,
}

impl<'a> Findings<'a> {
    pub fn new(webhook_rules: &'a serde_json::Value, model: &'a dyn Kinds) -> Self {
        Self {
            webhook_rules,
            model,
            of_written: Vec::new(),
            of_copies: Vec::new(),
            others: Vec::new(),
        }
    }

    /// Adds one that is not about types, unless it is there already.
    pub fn add(&mut self, finding: Finding) {
        if !self.others.contains(&finding) {
            self.others.push(finding);
        }
    }

    /// `index` is the place in the settings of the rule, or of the one that it is a copy of.
    pub fn check_rule(&mut self, index: usize, rule: &Rule, cel: &Prepared) {
        let kinds = kinds_of(rule, self.webhook_rules, self.model);
        let found = cel.findings(self.model, kinds.as_deref()).into_iter();
        let is_copy = autogen::is_copy(&rule.name);
        let kept = if is_copy { &mut self.of_copies } else { &mut self.of_written };
        kept.extend(found.map(|finding| finding.below(&format!("rules[{index}].cel"))));
    }

    /// An exception may speak of any of the policy's kinds.
    pub fn check_exception(&mut self, index: usize, number: usize, cel: &Prepared) {
        let kinds = self.model.matched(self.webhook_rules);
        let field = format!("rules[{index}].exceptions[{number}]");
        let found = cel.findings(self.model, kinds.as_deref()).into_iter();
        self.of_written.extend(found.map(|finding| finding.below(&field)));
    }

    /// Autogen's copies repeat each mistake of their original, in words that nobody wrote. So their
    /// findings count only where the originals have none.
    pub fn finish(self) -> Vec<Finding> {
        let mut all = if self.of_written.is_empty() { self.of_copies } else { self.of_written };
        all.extend(self.others);
        all
    }
}

/// The kinds that a rule's objects may have, unless one of them is not known.
pub fn kinds_of(
    rule: &Rule,
    webhook_rules: &serde_json::Value,
    model: &dyn Kinds,
) -> Option<Vec<Kind>> {
    let mut kinds = Vec::new();
    if rule.r#match.takes_any_kind() {
        return None;
    }
    for selector in rule.r#match.kinds() {
        let [_, _, name, sub_resource] = selector.parts();
        if wildcard::has_any(name) {
            return model.matched(webhook_rules);
        }
        let count = kinds.len();
        // Each resource is asked for alone, so that another rule's unknown kind hides nothing.
        for registered in webhook_rules.as_array()? {
            for resource in registered["resources"].as_array()? {
                let own = resource.as_str()?.split_once('/').map_or("", |(_, own)| own);
                if !wildcard::matches(sub_resource, own) {
                    continue;
                }
                let mut single = registered.clone();
                single.as_object_mut()?.insert("resources".into(), json!([resource]));
                if registered["apiGroups"] == json!(["*"]) {
                    single["apiGroups"] = json!(USUAL_GROUPS);
                }
                // A subresource's object has a kind of its own, such as Scale.
                match model.matched(&json!([single])) {
                    found if !own.is_empty() => kinds.extend(found?),
                    found => kinds.extend(found.into_iter().flatten().filter(|it| it.kind == name)),
                }
            }
        }
        if kinds.len() == count {
            return None;
        }
    }
    Some(kinds)
}

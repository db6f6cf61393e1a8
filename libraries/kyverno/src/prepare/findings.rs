//! Checks the types in each rule's CEL, against the kinds that the rule itself matches.

use serde_json::json;
use tollgate_admission::Prepared;
use tollgate_cel::Value;
use tollgate_kubernetes::{Finding, Kind, Kinds};

use crate::json::Json;
use crate::wildcard;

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
}

impl<'a> Findings<'a> {
    pub fn new(webhook_rules: &'a serde_json::Value, model: &'a dyn Kinds) -> Self {
        Self { webhook_rules, model, of_written: Vec::new(), of_copies: Vec::new() }
    }

    /// Checks the CEL of a rule, or else the conditions of one of its exceptions.
    pub fn check(&mut self, index: usize, rule: Value, exception: Option<usize>, cel: &Prepared) {
        let is_copy = rule.at("name").text().starts_with("autogen-");
        let (field, kinds) = match exception {
            None => ("cel".into(), kinds_of(rule, self.webhook_rules, self.model)),
            // Every copy has the same exceptions, which may speak of any of the policy's kinds.
            Some(_) if is_copy => return,
            Some(number) => {
                (format!("exceptions[{number}]"), self.model.matched(self.webhook_rules))
            }
        };
        let field = format!("rules[{index}].{field}");
        let found = cel.findings(self.model, kinds.as_deref());
        let kept = if is_copy { &mut self.of_copies } else { &mut self.of_written };
        kept.extend(found.into_iter().map(|finding| finding.below(&field)));
    }

    /// Autogen's copies repeat each mistake of their original, in words that nobody wrote. So their
    /// findings count only where the originals have none.
    pub fn finish(self) -> Vec<Finding> {
        if self.of_written.is_empty() { self.of_copies } else { self.of_written }
    }
}

/// The kinds that a rule's objects may have, unless one of them is not known.
fn kinds_of(
    rule: Value,
    webhook_rules: &serde_json::Value,
    model: &dyn Kinds,
) -> Option<Vec<Kind>> {
    let mut kinds = Vec::new();
    for selector in super::kinds(rule.at("match")).split('\n') {
        let [_, _, name, sub_resource] = selector.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        if name.contains(['*', '?']) {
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

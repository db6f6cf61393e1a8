//! An `Index` finds the chains of a route that a request could match, without visiting the others.
//!
//! It may name too many, since each policy's matcher still decides. It must never name too few.

use std::collections::HashMap;
use std::sync::Arc;

use tollgate_api::config::{Operator, Phase, PolicySpec};
use tollgate_api::review::Request;

use crate::chain::Chain;

type Positions = Vec<usize>;

#[derive(Default)]
pub struct Index {
    by_resource: HashMap<String, Candidates>,
    for_any_resource: Candidates,
}

/// Each policy is filed under one condition that all its requests meet.
#[derive(Default)]
struct Candidates {
    by_namespace: HashMap<String, Positions>,
    /// By a label's key, then its value.
    by_label: HashMap<String, HashMap<String, Positions>>,
    others: Positions,
}

impl Index {
    pub fn of(chains: &[Arc<Chain>]) -> Self {
        let mut index = Self::default();
        for (position, chain) in chains.iter().enumerate() {
            for policy in &chain.members {
                let named = policy.rules.iter().flat_map(|rule| &rule.resources);
                let mut resources: Vec<_> = named.filter_map(|it| it.split('/').next()).collect();
                resources.sort_unstable();
                resources.dedup();
                if resources.is_empty() || resources.contains(&"*") {
                    index.for_any_resource.add(&policy.spec, position);
                    continue;
                }
                for name in resources {
                    index.by_resource.entry(name.into()).or_default().add(&policy.spec, position);
                }
            }
        }
        index
    }

    /// The positions of the chains, in order.
    pub fn find(&self, request: &Request) -> Positions {
        let mut found = Positions::new();
        let named = self.by_resource.get(&request.attributes.resource.resource);
        for candidates in named.into_iter().chain([&self.for_any_resource]) {
            candidates.find(request, &mut found);
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

impl Candidates {
    fn add(&mut self, spec: &PolicySpec, position: usize) {
        if !spec.namespaces.is_empty() && !spec.namespaces.iter().any(|it| it.contains(['*', '?']))
        {
            for name in &spec.namespaces {
                self.by_namespace.entry(name.clone()).or_default().push(position);
            }
        } else if let Some((key, values)) = required_label(spec) {
            let by_value = self.by_label.entry(key.clone()).or_default();
            values.iter().for_each(|it| by_value.entry(it.clone()).or_default().push(position));
        } else {
            self.others.push(position);
        }
    }

    fn find(&self, request: &Request, found: &mut Positions) {
        found.extend(&self.others);
        match request.attributes.namespace.as_str() {
            // An object in no namespace is never left out.
            "" => found.extend(self.by_namespace.values().flatten()),
            name => found.extend(self.by_namespace.get(name).into_iter().flatten()),
        }
        if !self.by_label.is_empty() {
            request.has_labels(|labels| {
                let filed = labels.0.iter().filter_map(|(key, it)| self.by_label.get(key)?.get(it));
                found.extend(filed.flatten());
                // The old object's labels count too.
                false
            });
        }
    }
}

/// A label that every matching object has, with its possible values. A mutator has none, since
/// another mutator may add the label after the index is asked.
fn required_label(spec: &PolicySpec) -> Option<(&String, &[String])> {
    let selector = Some(&spec.object_selector).filter(|_| spec.phase == Phase::Validate)?;
    let exact = selector.match_labels.iter().map(|(key, it)| (key, std::slice::from_ref(it)));
    let among = selector.match_expressions.iter().filter(|each| each.operator == Operator::In);
    exact.chain(among.map(|each| (&each.key, &each.values[..]))).next()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{policy, request};

    #[test]
    fn it_names_every_chain_that_matches_and_leaves_out_what_it_can() {
        let rules = |resource| json!([{"apiGroups": [""], "resources": [resource], "operations": ["CREATE"]}]);
        let selector = json!({"matchLabels": {"app": "web"}});
        let specs = [
            json!({}),
            json!({"rules": rules("pods")}),
            json!({"rules": rules("*"), "namespaces": ["shop"]}),
            json!({"rules": rules("pods"), "namespaces": ["sh*"]}),
            json!({"rules": rules("pods"), "objectSelector": selector}),
            json!({"rules": rules("pods"), "objectSelector": selector, "phase": "mutate"}),
        ];
        let chains = specs.map(|spec| Arc::new(Chain::of(policy("p", spec))));
        let index = Index::of(&chains);
        for (kind, namespace, app, expected) in [
            ("Pod", "shop", "web", &[0, 1, 2, 3, 4, 5][..]),
            ("Pod", "lab", "db", &[0, 1, 3, 5]),
            ("Secret", "shop", "web", &[0, 2]),
            ("Secret", "lab", "web", &[0]),
            ("Node", "", "web", &[0, 2]),
        ] {
            let request = request(kind, namespace, json!({"metadata": {"labels": {"app": app}}}));
            assert_eq!(index.find(&request), expected, "{kind} {namespace} {app}");
            let mut matching = (0..chains.len()).filter(|at| chains[*at].could_apply(&request));
            assert!(matching.all(|at| expected.contains(&at)));
        }
    }
}

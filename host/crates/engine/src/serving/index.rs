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

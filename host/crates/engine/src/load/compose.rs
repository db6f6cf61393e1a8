//! Deciding what serves next, so that what is broken never replaces what works.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::attempt::{Attempt, LoadError};
use super::catalog::{Catalog, ResourceState};
use super::resources::RESOURCES;
use crate::policy::Policy;
use crate::routes::Routes;

/// A policy, and where it came from.
#[derive(Clone)]
pub struct Entry {
    source: usize,
    origin: String,
    pub policy: Arc<Policy>,
}

impl Attempt {
    fn entry(&self, policy: &Arc<Policy>) -> Entry {
        Entry { source: self.source, origin: self.origin.clone(), policy: policy.clone() }
    }

    fn defined(&self, entry: &Entry) -> bool {
        entry.source == self.source && entry.origin == self.origin
    }

    pub fn message(&self) -> Option<String> {
        self.error.as_ref().map(|error| format!("{}: {error}", self.origin))
    }
}

/// A unit that brings a conflict gets that as its error, and so keeps what it last defined.
pub fn compose(serving: &[Entry], attempts: &mut [Attempt]) -> (Vec<Entry>, Catalog) {
    let mut refused_stand_ins = HashSet::new();
    loop {
        let (entries, stand_ins) = choose(serving, attempts, &refused_stand_ins);
        let conflict = match Routes::new(entries.iter().map(|entry| entry.policy.clone())) {
            Ok(routes) => {
                let catalog = catalog(routes, &entries, attempts);
                return (entries, catalog);
            }
            Err(conflict) => Arc::new(conflict),
        };
        // What is serving has no conflict, so one of the two is new, and each turn drops one.
        if let Some(name) = conflict.between.iter().find(|name| stand_ins.contains(*name)) {
            refused_stand_ins.insert(name.clone());
            continue;
        }
        let brings_it = |attempt: &&mut Attempt| {
            let is_new = |policy: &Arc<Policy>| {
                let before = serving
                    .iter()
                    .filter(|old| attempt.defined(old) && Arc::ptr_eq(&old.policy, policy));
                let now = attempt.policies.iter().filter(|other| Arc::ptr_eq(other, policy));
                now.count() > before.count()
            };
            attempt.error.is_none()
                && attempt
                    .policies
                    .iter()
                    .any(|policy| conflict.between.contains(&policy.name) && is_new(policy))
        };
        let culprit = attempts.iter_mut().rev().find(brings_it);
        culprit.expect("a conflict involves a new policy").error = Some(conflict.into());
    }
}

/// Also returns the names of those that stand in, for a failed unit that had nothing serving.
fn choose(
    serving: &[Entry],
    attempts: &[Attempt],
    refused_stand_ins: &HashSet<Arc<str>>,
) -> (Vec<Entry>, HashSet<Arc<str>>) {
    let (failed, loaded): (Vec<_>, Vec<_>) = attempts.iter().partition(|each| each.error.is_some());
    let mut entries: Vec<Entry> = loaded
        .iter()
        .flat_map(|unit| unit.policies.iter().map(|policy| unit.entry(policy)))
        .collect();
    let defined: HashSet<_> = entries.iter().map(|entry| entry.policy.name.clone()).collect();
    let kept = serving.iter().filter(|old| {
        // A policy goes only when its whole source loads: it may have moved to the broken file.
        let may_have_moved =
            old.source != RESOURCES && failed.iter().any(|unit| unit.source == old.source);
        failed.iter().any(|unit| unit.defined(old))
            || (may_have_moved && !defined.contains(&old.policy.name))
    });
    entries.extend(kept.cloned());

    let mut stand_ins = HashSet::new();
    for unit in failed {
        for policy in &unit.stand_ins {
            let taken = entries.iter().any(|entry| entry.policy.name == policy.name);
            if !taken && !refused_stand_ins.contains(&policy.name) {
                stand_ins.insert(policy.name.clone());
                entries.push(unit.entry(policy));
            }
        }
    }
    (entries, stand_ins)
}

fn catalog(routes: Routes, entries: &[Entry], attempts: &[Attempt]) -> Catalog {
    let error_of = |entry: &Entry| {
        let own = attempts.iter().find(|unit| unit.defined(entry));
        let current =
            own.is_some_and(|unit| unit.policies.iter().any(|p| Arc::ptr_eq(p, &entry.policy)));
        let of_source = || {
            attempts.iter().filter(|unit| unit.source == entry.source).find_map(Attempt::message)
        };
        let message =
            own.and_then(Attempt::message).or_else(|| if current { None } else { of_source() });
        let trouble =
            || Some(own?.troubles().find(|(policy, _)| **policy == *entry.policy.name)?.1);
        Some((entry.policy.name.clone(), message.or_else(trouble)?))
    };
    let resource = |attempt: &Attempt| {
        Some(ResourceState {
            generation: attempt.resource.clone()?,
            error: attempt.error.as_ref().map(ToString::to_string),
            is_pending: attempt.error.as_ref().is_some_and(LoadError::is_pending),
            serving: entries
                .iter()
                .find(|entry| attempt.defined(entry))
                .map(|entry| entry.policy.clone()),
            pinned_module: attempt.pinned_module.clone(),
        })
    };
    let troubles: BTreeSet<_> =
        attempts.iter().flat_map(Attempt::troubles).map(|(_, trouble)| trouble).collect();
    Catalog {
        routes,
        is_complete: attempts.iter().all(|each| each.error.is_none() || each.resource.is_some()),
        resources: attempts.iter().filter_map(resource).collect(),
        errors: attempts.iter().filter_map(Attempt::message).chain(troubles).collect(),
        policy_errors: entries.iter().filter_map(error_of).collect(),
    }
}

//! What the cluster's users have written, and from that alone, which verdicts are right.
//!
//! This is the oracle, so it uses nothing of the planner.

use std::collections::BTreeMap;

use crate::policy::Policy;
use crate::probes::{self, Probes};
use crate::stage::Stage;

/// The files of one source, which reach a pod together as those of a ConfigMap do.
pub type Files = [Vec<Policy>; 2];

#[derive(Default)]
pub struct Wanted {
    pub files: Files,
    pub resources: BTreeMap<String, Policy>,
    /// What may be the last good state of the files, oldest first.
    file_history: Vec<Vec<Policy>>,
    /// The same for each resource, where an empty state is the time before it was created.
    resource_history: BTreeMap<String, Vec<Vec<Policy>>>,
}

/// A probe that may not be denied must be allowed, and likewise for patches.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub must_deny: Probes,
    pub may_deny: Probes,
    pub must_patch: Probes,
    pub may_patch: Probes,
    /// Those that two mutators of one family are for, as between the halves of a rename.
    pub may_patch_twice: Probes,
}

/// Whether every replica can get a module.
pub type Supply<'a> = &'a dyn Fn(&str) -> bool;

impl Bounds {
    /// The bounds while either may be in force.
    pub fn or(self, other: Self) -> Self {
        Self {
            must_deny: self.must_deny & other.must_deny,
            may_deny: self.may_deny | other.may_deny,
            must_patch: self.must_patch & other.must_patch,
            may_patch: self.may_patch | other.may_patch,
            may_patch_twice: self.may_patch_twice | other.may_patch_twice,
        }
    }

    /// These bounds, with the other ones for some probes.
    pub fn except_on(self, probes: Probes, other: Self) -> Self {
        let pick = |own: Probes, theirs: Probes| own & !probes | theirs & probes;
        Self {
            must_deny: pick(self.must_deny, other.must_deny),
            may_deny: pick(self.may_deny, other.may_deny),
            must_patch: pick(self.must_patch, other.must_patch),
            may_patch: pick(self.may_patch, other.may_patch),
            may_patch_twice: pick(self.may_patch_twice, other.may_patch_twice),
        }
    }

    /// The bounds while both are in force.
    fn and(self, other: Self) -> Self {
        let patched_by_both = self.may_patch & other.may_patch;
        Self {
            must_deny: self.must_deny | other.must_deny,
            may_deny: self.may_deny | other.may_deny,
            must_patch: self.must_patch | other.must_patch,
            may_patch: self.may_patch | other.may_patch,
            may_patch_twice: self.may_patch_twice | other.may_patch_twice | patched_by_both,
        }
    }
}

impl Wanted {
    pub fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.files.iter().flatten().chain(self.resources.values())
    }

    /// Call it after each edit.
    pub fn record(&mut self) {
        self.file_history.push(self.files.concat());
        self.resource_history.retain(|name, _| self.resources.contains_key(name));
        for (name, policy) in &self.resources {
            let history = self.resource_history.entry(name.clone()).or_insert(vec![Vec::new()]);
            history.push(vec![policy.clone()]);
        }
    }

    /// Call it at rest, when whatever can load has loaded.
    pub fn forget_history(&mut self, supply: Supply) {
        for history in self.resource_history.values_mut().chain([&mut self.file_history]) {
            if loads(history, supply) {
                history.drain(..history.len() - 1);
            }
        }
    }

    /// The verdicts that are right once the cluster is at rest.
    pub fn bounds(&self, supply: Supply, stage: Option<Stage>) -> Bounds {
        let resources = self.resource_history.iter().map(|(name, history)| {
            // The newest mode applies to whichever generation serves. That of a followed resource
            // does so only if it is the laxer.
            let audits = self.resources[name].at(stage).audits;
            if stage.is_none() {
                return bounds_of(history, Some(audits), supply);
            }
            let staged = |state: &Vec<Policy>| Vec::from_iter(state.iter().map(|it| it.at(stage)));
            let history: Vec<_> = history.iter().map(staged).collect();
            bounds_of(&history, audits.then_some(true), supply)
        });
        resources.fold(bounds_of(&self.file_history, None, supply), Bounds::and)
    }
}

fn loads(history: &[Vec<Policy>], supply: Supply) -> bool {
    let latest = history.last();
    latest.is_some_and(|all| all.iter().all(|each| each.defect.is_none() && supply(&each.module)))
}

/// Edits can follow faster than they load, so when the latest fails, any earlier state may serve.
fn bounds_of(history: &[Vec<Policy>], audits: Option<bool>, supply: Supply) -> Bounds {
    let of_policy = |policy: &Policy, all: &[Policy]| match policy.defect {
        Some(_) if all.iter().any(|it| it.family == policy.family && it.defect.is_none()) => {
            Bounds::default()
        }
        // It never serves, so the other states decide about its family.
        Some(_) => Bounds {
            must_deny: probes::of_family(policy.family),
            must_patch: probes::marked_by(policy.family),
            ..Bounds::default()
        },
        None if audits.unwrap_or(policy.audits) => Bounds::default(),
        None => Bounds {
            must_deny: policy.objections(),
            may_deny: policy.objections(),
            must_patch: policy.patches(),
            may_patch: policy.patches(),
            may_patch_twice: 0,
        },
    };
    let of_state = |all: &Vec<Policy>| {
        all.iter().map(|each| of_policy(each, all)).fold(Bounds::default(), Bounds::and)
    };
    let candidates = if loads(history, supply) { &history[history.len() - 1..] } else { history };
    candidates.iter().map(of_state).reduce(Bounds::or).unwrap_or_default()
}

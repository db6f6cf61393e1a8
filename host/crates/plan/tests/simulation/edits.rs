//! Random edits to the files and the Policy resources.
//!
//! A family stays in files or in resources. Files arrive late, so nothing could tell a replica that
//! a deleted resource is about to turn up in one.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::policy::{BUILT_IN, Defect, Policy, is_in_files, owner_of};
use crate::probes::{FAMILIES, NAMESPACES, RESOURCES};
use crate::wanted::Wanted;

/// The resource that a PolicyTest in the files names, so it is never renamed or deleted.
pub const TESTED_RESOURCE: &str = "tested0";

pub struct Editor {
    /// Each policy is then called on its own path, which cannot change its selector, and where an
    /// edit takes effect at once.
    is_by_hand: bool,
    /// The old halves of renames that were begun by creating the new policy.
    to_delete: Vec<String>,
    /// The families that have been in use since the cluster was last at rest. A new policy takes
    /// another, or it would pass for a later version of the deleted one.
    used: BTreeSet<usize>,
    serial: usize,
    /// How often a new policy mutates, out of four.
    mutators: u8,
    has_teams: bool,
}

impl Editor {
    pub fn new(is_by_hand: bool, rng: &mut Rng) -> Self {
        Self {
            is_by_hand,
            to_delete: Vec::new(),
            used: BTreeSet::new(),
            serial: 0,
            mutators: rng.choice([1, 1, 3]).unwrap(),
            has_teams: !is_by_hand && rng.bool(),
        }
    }

    /// Call it at rest, before the next edits.
    pub fn begin(&mut self, wanted: &Wanted) {
        self.used = wanted.policies().map(|each| each.family).collect();
    }

    pub fn populate(&mut self, wanted: &mut Wanted, rng: &mut Rng) {
        if rng.bool() {
            let policy = Policy { name: TESTED_RESOURCE.into(), ..self.fresh(0, rng) };
            put(wanted, policy, 0);
        }
        for _ in 0..rng.usize(1..=3) {
            self.add(wanted, None, rng);
        }
    }

    pub fn edit(&mut self, wanted: &mut Wanted, rng: &mut Rng) {
        if rng.u8(..3) > 0 && self.finish_rename(wanted) {
            return;
        }
        let is_settled = |each: &&Policy| !self.is_by_hand || !self.to_delete.contains(&each.name);
        let all: Vec<_> = wanted.policies().filter(is_settled).cloned().collect();
        let Some(mut policy) = rng.choice(all) else { return self.add(wanted, None, rng) };
        let old_name = policy.name.clone();
        let is_pinned = policy.name == TESTED_RESOURCE;
        let in_files = is_in_files(policy.family);
        let mut file = usize::from(wanted.files[1].contains(&policy));
        match rng.u8(..17) {
            0 => return self.add(wanted, None, rng),
            1 => return self.add(wanted, Some(Defect::DoesNotLoad), rng),
            2 if !is_pinned => return remove(wanted, &old_name),
            3..=6 if !is_pinned => {
                policy.name = self.name(policy.family, rng);
                file = rng.usize(..2);
                if rng.bool() {
                    self.change(&mut policy, rng);
                }
                if in_files && rng.u8(..3) > 0 {
                    remove(wanted, &old_name);
                    // The same edit may bring an unrelated policy.
                    if rng.u8(..3) == 0 {
                        self.add(wanted, None, rng);
                    }
                } else {
                    self.to_delete.push(old_name);
                }
            }
            7 if in_files => file = 1 - file,
            _ if policy.defect.is_some() && rng.bool() => policy.audits ^= true,
            _ if policy.defect.is_some() && rng.bool() => policy.defect = None,
            8 if in_files || is_pinned => policy.defect = Some(Defect::FailsItsTest),
            8 | 9 => policy.defect = Some(Defect::DoesNotLoad),
            10 if !self.is_by_hand => {
                policy.is_refused ^= true;
                policy.path = policy.path.map(|_| 0);
            }
            _ => (0..rng.usize(1..=2)).for_each(|_| self.change(&mut policy, rng)),
        }
        put(wanted, policy, file);
    }

    /// Makes two or three resources for steady edits: one to delete, and the rest to keep editing.
    pub fn add_resources(&mut self, wanted: &mut Wanted, rng: &mut Rng) -> Vec<Policy> {
        let mut families = self.free_families();
        families.retain(|family| !is_in_files(*family));
        rng.shuffle(&mut families);
        families.truncate(rng.usize(2..=3));
        for family in &families {
            put(wanted, self.fresh(*family, rng), 0);
        }
        wanted.policies().filter(|each| families.contains(&each.family)).cloned().collect()
    }

    /// Gives a resource a new revision, or replaces it with one of a name that was never used.
    pub fn touch(
        &mut self,
        wanted: &mut Wanted,
        policy: &mut Policy,
        renames: bool,
        rng: &mut Rng,
    ) {
        if renames {
            let name = self.name(policy.family, rng);
            self.to_delete.push(std::mem::replace(&mut policy.name, name));
        } else {
            policy.stamp += 1;
        }
        put(wanted, policy.clone(), 0);
    }

    /// False if no rename is under way.
    pub fn finish_rename(&mut self, wanted: &mut Wanted) -> bool {
        self.to_delete.pop().map(|name| remove(wanted, &name)).is_some()
    }

    fn add(&mut self, wanted: &mut Wanted, defect: Option<Defect>, rng: &mut Rng) {
        if let Some(family) = rng.choice(self.free_families()) {
            let is_refused = !self.is_by_hand && rng.u8(..10) == 0;
            put(wanted, Policy { defect, is_refused, ..self.fresh(family, rng) }, rng.usize(..2));
        }
    }

    fn free_families(&self) -> Vec<usize> {
        let is_free = |family: &usize| {
            !self.used.contains(family) && (self.has_teams || owner_of(*family).is_none())
        };
        (1..FAMILIES).filter(is_free).collect()
    }

    fn fresh(&mut self, family: usize, rng: &mut Rng) -> Policy {
        self.used.insert(family);
        let mut policy = Policy::plain(self.name(family, rng), family);
        policy.selects = (rng.u8(..4) == 0).then(|| rng.usize(..2));
        policy.mutates = rng.u8(..4) < self.mutators;
        if rng.bool() {
            policy.module = module(rng);
        }
        (0..rng.usize(..3)).for_each(|_| self.change(&mut policy, rng));
        policy
    }

    /// It starts with any letter, since mutators run in the order of their names.
    fn name(&mut self, family: usize, rng: &mut Rng) -> String {
        self.serial += 1;
        let team = owner_of(family).map(|team| format!("{team}/")).unwrap_or_default();
        format!("{team}{}{family}-{}", rng.lowercase(), self.serial)
    }

    fn change(&self, policy: &mut Policy, rng: &mut Rng) {
        let flaws: [&[usize]; 3] = [&[0], &[1], &[0, 1]];
        let resources = [&RESOURCES[..1], &RESOURCES[1..], &RESOURCES[..]];
        match rng.u8(..11) {
            0 => policy.resources = resources[rng.usize(..3)],
            1 | 2 if !self.is_by_hand => {
                policy.selects = rng.choice([None, Some(0), Some(1)]).flatten();
            }
            3 => policy.excludes = policy.excludes.xor(Some(NAMESPACES[1])),
            4 => policy.fails_open ^= true,
            5 => policy.audits ^= true,
            6 => policy.mutates ^= true,
            7 | 8 => {
                let first = if self.is_by_hand { 2 * policy.family } else { 0 };
                policy.path = rng.choice([None, Some(first), Some(first + 1)]).flatten();
            }
            9 => policy.module = module(rng),
            _ => policy.flaws = flaws[rng.usize(..3)],
        }
    }
}

/// False if nothing was broken.
pub fn mend(wanted: &mut Wanted) -> bool {
    let all = wanted.files.iter_mut().flatten().chain(wanted.resources.values_mut());
    let mut was_broken = false;
    for policy in all {
        was_broken |= policy.defect.take().is_some() | std::mem::take(&mut policy.is_refused);
    }
    was_broken
}

fn module(rng: &mut Rng) -> String {
    match rng.u8(..4) {
        0 => BUILT_IN.into(),
        tag => format!("oci://check:{tag}"),
    }
}

fn put(wanted: &mut Wanted, mut policy: Policy, file: usize) {
    policy.confine();
    remove(wanted, &policy.name);
    if is_in_files(policy.family) {
        wanted.files[file].push(policy);
    } else {
        wanted.resources.insert(policy.name.clone(), policy);
    }
}

pub fn remove(wanted: &mut Wanted, name: &str) {
    wanted.resources.remove(name);
    wanted.files.iter_mut().for_each(|file| file.retain(|policy| policy.name != name));
}

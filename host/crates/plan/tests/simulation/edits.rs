//! Random edits to the files and the Policy resources.
//!
//! A family stays in files or in resources. Files arrive late, so nothing could tell a replica that
//! a deleted resource is about to turn up in one.

use fastrand::Rng;

use crate::policy::{BUILT_IN, Defect, Policy};
use crate::probes::{FAMILIES, NAMESPACES, RESOURCES};
use crate::wanted::Wanted;

/// The resource that a PolicyTest in the files names, so it is never renamed or deleted.
pub const TESTED_RESOURCE: &str = "tested0";

/// Families below this are resources.
const FIRST_IN_FILES: usize = 3;

pub struct Editor {
    /// Each policy is then called on its own path, which cannot change its selector, and where an
    /// edit takes effect at once.
    is_by_hand: bool,
    /// The old halves of renames that were begun by creating the new policy.
    to_delete: Vec<String>,
    serial: usize,
}

impl Editor {
    pub fn new(is_by_hand: bool) -> Self {
        Self { is_by_hand, to_delete: Vec::new(), serial: 0 }
    }

    pub fn populate(&mut self, wanted: &mut Wanted, rng: &mut Rng) {
        if rng.bool() {
            let policy = Policy { name: TESTED_RESOURCE.into(), ..self.fresh(0, rng) };
            put(wanted, policy, 0);
        }
        for _ in 0..rng.usize(1..=2) {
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
        let (old_name, is_pinned) = (policy.name.clone(), policy.name == TESTED_RESOURCE);
        let in_files = policy.family >= FIRST_IN_FILES;
        let mut file = usize::from(wanted.files[1].contains(&policy));
        match rng.u8(..16) {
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
                } else {
                    self.to_delete.push(old_name);
                }
            }
            7 if in_files => file = 1 - file,
            _ if policy.defect.is_some() && rng.bool() => policy.audits ^= true,
            _ if policy.defect.is_some() && rng.bool() => policy.defect = None,
            8 if in_files || is_pinned => policy.defect = Some(Defect::FailsItsTest),
            8 | 9 => policy.defect = Some(Defect::DoesNotLoad),
            _ => (0..rng.usize(1..=2)).for_each(|_| self.change(&mut policy, rng)),
        }
        put(wanted, policy, file);
    }

    /// False if no rename is under way.
    pub fn finish_rename(&mut self, wanted: &mut Wanted) -> bool {
        self.to_delete.pop().map(|name| remove(wanted, &name)).is_some()
    }

    fn add(&mut self, wanted: &mut Wanted, defect: Option<Defect>, rng: &mut Rng) {
        let is_free = |family: &usize| wanted.policies().all(|each| each.family != *family);
        if let Some(family) = rng.choice((1..FAMILIES).filter(is_free).collect::<Vec<_>>()) {
            put(wanted, Policy { defect, ..self.fresh(family, rng) }, rng.usize(..2));
        }
    }

    fn fresh(&mut self, family: usize, rng: &mut Rng) -> Policy {
        let mut policy = Policy::plain(self.name(family, rng), family);
        policy.selects = (rng.u8(..4) == 0).then(|| rng.usize(..2));
        policy.mutates = rng.u8(..4) == 0;
        if rng.bool() {
            policy.module = module(rng);
        }
        (0..rng.usize(..3)).for_each(|_| self.change(&mut policy, rng));
        policy
    }

    /// It starts with any letter, since mutators run in the order of their names.
    fn name(&mut self, family: usize, rng: &mut Rng) -> String {
        self.serial += 1;
        format!("{}{family}-{}", rng.lowercase(), self.serial)
    }

    fn change(&self, policy: &mut Policy, rng: &mut Rng) {
        let (flaws, resources): ([&[usize]; 3], _) =
            ([&[0], &[1], &[0, 1]], [&RESOURCES[..1], &RESOURCES[1..], &RESOURCES[..]]);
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
    all.filter_map(|policy| policy.defect.take()).count() > 0
}

fn module(rng: &mut Rng) -> String {
    match rng.u8(..4) {
        0 => BUILT_IN.into(),
        tag => format!("oci://check:{tag}"),
    }
}

fn put(wanted: &mut Wanted, policy: Policy, file: usize) {
    remove(wanted, &policy.name);
    if policy.family >= FIRST_IN_FILES {
        wanted.files[file].push(policy);
    } else {
        wanted.resources.insert(policy.name.clone(), policy);
    }
}

fn remove(wanted: &mut Wanted, name: &str) {
    wanted.resources.remove(name);
    wanted.files.iter_mut().for_each(|file| file.retain(|policy| policy.name != name));
}

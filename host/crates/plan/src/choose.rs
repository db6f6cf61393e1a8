//! Choosing the version of each policy to serve, so that what is broken never replaces what works.
//!
//! Every unit starts out accepted. One that brings a conflict or fails a test is refused and falls
//! back, and the choice is made again until nothing more is refused.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use crate::errors::errors;
use crate::layout::{Conflict, Layout};
use crate::selection::{Selection, Versions};
use crate::served_tests::{Blame, ByName, Outcome, Suspect, Test, TestResults, TestRun};
use crate::unit::{Cause, Failure, Fallback, Origin, Unit};
use crate::version::Version;

pub enum Choice {
    Made(Box<Selection>),
    /// Run these, record their results, and ask again.
    NeedsTests(Vec<TestRun>),
}

/// `units` are in order of precedence. `is_starting` is true until the replica first serves.
pub fn choose(
    serving: &Selection,
    units: &[impl Borrow<Unit>],
    results: &TestResults,
    is_starting: bool,
) -> Choice {
    let units: Vec<&Unit> = units.iter().map(Borrow::borrow).collect();
    let failures =
        units.iter().filter_map(|unit| Some((unit.origin.clone(), unit.failure.clone()?)));
    let mut chooser = Chooser {
        serving,
        units: &units,
        is_starting,
        failures: failures.collect(),
        displaced: HashSet::new(),
        failed_tests: BTreeSet::new(),
    };
    loop {
        let versions = chooser.versions();
        if let Some((origin, failure)) = chooser.premature_mutator(&versions) {
            chooser.failures.insert(origin, failure);
            continue;
        }
        match Layout::new(versions.values().flatten().cloned()) {
            Err(conflict) => chooser.resolve(&conflict, &versions),
            Ok(layout) => match chooser.apply_tests(&layout, results) {
                Tested::Passed => return Choice::Made(chooser.finish(layout, versions).into()),
                Tested::NeedsTests(runs) => return Choice::NeedsTests(runs),
                Tested::Refused => {}
            },
        }
    }
}

/// What the tests say of one layout.
enum Tested {
    Passed,
    /// A unit has been refused, so the choice must be made again.
    Refused,
    NeedsTests(Vec<TestRun>),
}

/// How readily one side of a conflict gives way. The fields count in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Weakness {
    is_resource: bool,
    is_new: bool,
    /// Whether it serves only because its unit's newer versions do not.
    is_fallback: bool,
    /// That of its unit. None if the unit is gone.
    position: Option<usize>,
}

struct Chooser<'a> {
    serving: &'a Selection,
    units: &'a [&'a Unit],
    is_starting: bool,
    failures: BTreeMap<Origin, Failure>,
    /// Versions that were fallen back on, but that conflict with another.
    displaced: HashSet<(Arc<str>, String)>,
    /// Units that loaded only in part, and of which that part fails a test.
    failed_tests: BTreeSet<Origin>,
}

impl<'a> Chooser<'a> {
    fn units(&self) -> impl Iterator<Item = &'a Unit> + use<'a> {
        self.units.iter().copied()
    }

    fn is_accepted(&self, unit: &Unit) -> bool {
        !self.failures.contains_key(&unit.origin)
    }

    fn fallback(&self, unit: &Unit) -> Vec<Arc<Version>> {
        let has_failed_a_test = self.failed_tests.contains(&unit.origin);
        unit.fall_back(self.serving.of(&unit.origin), self.is_starting, has_failed_a_test)
    }

    /// Whether some replica can be taken to serve the version already.
    fn is_established(&self, unit: &Unit, version: &Arc<Version>) -> bool {
        let is_recorded = match &unit.fallback {
            Fallback::LastGood { version: last, .. } => last.as_ref() == Some(version),
            Fallback::Rebuilt(rebuilt) => rebuilt.contains(version),
            Fallback::Running | Fallback::RunningOrFaulting => false,
        };
        is_recorded || (!self.is_starting && self.serving.of(&unit.origin).contains(version))
    }

    fn versions(&self) -> Versions {
        let accepted = self.units().filter(|unit| self.is_accepted(unit));
        let mut versions: Versions =
            accepted.map(|unit| (unit.origin.clone(), unit.versions.clone())).collect();
        if self.failures.is_empty() {
            return versions;
        }
        let mut taken: HashSet<_> =
            versions.values().flatten().map(|each| each.name.clone()).collect();
        let mut keep = |origin: &Origin, version: Arc<Version>| {
            if !self.displaced.contains(&(version.name.clone(), version.revision.clone())) {
                versions.entry(origin.clone()).or_default().push(version);
            }
        };
        for unit in self.units().filter(|unit| !self.is_accepted(unit)) {
            let running = self.serving.of(&unit.origin);
            for version in self.fallback(unit) {
                // What was serving stays even if its name is taken, so that the newcomer is refused.
                if taken.insert(version.name.clone()) || running.contains(&version) {
                    keep(&unit.origin, version);
                }
            }
        }
        // A policy goes only when its whole source loads: it may have moved to the broken file.
        let broken: HashSet<_> = self.failures.keys().filter_map(Origin::source).collect();
        for (origin, running) in &self.serving.versions {
            if origin.source().is_some_and(|source| broken.contains(&source)) {
                let missing = running.iter().filter(|version| taken.insert(version.name.clone()));
                missing.for_each(|version| keep(origin, version.clone()));
            }
        }
        versions
    }

    /// A file that brings a new mutator, while a failure in its source keeps one that no file names
    /// any more. The two may be the halves of a rename, and would both patch.
    fn premature_mutator(&self, versions: &Versions) -> Option<(Origin, Failure)> {
        let failing = || self.units().filter(|unit| !self.is_accepted(unit));
        let is_mutator_in = |name: &str, all: &[Arc<Version>]| {
            all.iter().any(|version| *version.name == *name && version.mutates())
        };
        for broken in failing().filter(|unit| !unit.origin.is_resource()) {
            let is_of_source = |origin: &Origin| origin.source() == broken.origin.source();
            let files = || self.units().filter(|unit| is_of_source(&unit.origin));
            let is_named = |name: &str| files().any(|unit| is_mutator_in(name, &unit.versions));
            let kept = versions.iter().filter(|(origin, _)| is_of_source(origin));
            let kept = kept.flat_map(|(origin, all)| all.iter().map(move |each| (origin, each)));
            for (origin, old) in kept.filter(|(_, old)| old.mutates() && !is_named(&old.name)) {
                // A file that cannot be parsed has probably not lost its mutator at all.
                let is_unparsed =
                    failing().any(|it| it.origin == *origin && it.versions.is_empty());
                let may_replace_it = |new: &&Arc<Version>| {
                    new.mutates()
                        && (!is_unparsed || new.spec.module == old.spec.module)
                        && !self.serving.versions.values().any(|all| is_mutator_in(&new.name, all))
                };
                for unit in files().filter(|unit| self.is_accepted(unit)) {
                    let Some(new) = unit.versions.iter().find(may_replace_it) else { continue };
                    let message = format!(
                        "mutator {} may replace {}, which stays until {} loads",
                        new.name, old.name, broken.origin
                    );
                    return Some((unit.origin.clone(), Failure::invalid(message)));
                }
            }
        }
        None
    }

    /// Refuses one side: a resource before a file, then what is new before what is established.
    fn resolve(&mut self, conflict: &Conflict, versions: &Versions) {
        let all = versions
            .iter()
            .flat_map(|(origin, versions)| versions.iter().map(move |each| (origin, each)));
        let sides = all.filter(|(_, version)| conflict.between.contains(&version.name));
        let ranked = sides.map(|(origin, version)| {
            let position = self.units().position(|unit| unit.origin == *origin);
            let unit = position.map(|position| self.units[position]);
            let is_brought =
                |unit: &Unit| self.is_accepted(unit) && unit.versions.contains(version);
            let weakness = Weakness {
                is_resource: origin.is_resource(),
                is_new: unit.is_some_and(|unit| !self.is_established(unit, version)),
                is_fallback: !unit.is_some_and(is_brought),
                position,
            };
            (weakness, origin, version)
        });
        let loser = ranked.max_by(|one, other| one.0.cmp(&other.0));
        let (weakness, origin, version) = loser.expect("a conflict has two sides");
        if weakness.is_fallback {
            self.displaced.insert((version.name.clone(), version.revision.clone()));
        } else {
            self.failures.insert(origin.clone(), Failure::invalid(conflict));
        }
    }

    /// The tests in force for a unit. One that is refused keeps those that it had.
    fn tests(&self, unit: &'a Unit) -> &'a [Test] {
        // The tests of a file that lacks only a module still hold for the other units, as on the peers.
        let is_first_try =
            unit.failure.is_some() && !unit.tests.is_empty() && !self.had_loaded(&unit.origin);
        match self.is_accepted(unit) || is_first_try {
            true => &unit.tests,
            false => self.serving.tests.get(&unit.origin).map_or(&[], Vec::as_slice),
        }
    }

    fn had_loaded(&self, origin: &Origin) -> bool {
        self.serving.tests.contains_key(origin) && !self.serving.never_loaded.contains(origin)
    }

    /// Refuses the units to blame for the first failing test that has any.
    fn apply_tests(&mut self, layout: &Layout, results: &TestResults) -> Tested {
        if self.units().all(|unit| self.tests(unit).is_empty()) {
            return Tested::Passed;
        }
        let chosen: ByName =
            layout.placed().map(|(version, _)| (&*version.name, version)).collect();
        let mut failed = Vec::new();
        let mut needed = Vec::new();
        for (holder, unit) in self.units().enumerate() {
            for test in self.tests(unit) {
                let Some(run) = test.run_on(&chosen) else {
                    let unknown = self.unknown_policy(test, &chosen).map(Failure::invalid);
                    failed.extend(unknown.map(|why| (holder, test, why)));
                    continue;
                };
                match results.outcome(&run) {
                    Outcome::NotRun => needed.push(run),
                    Outcome::Passed => {}
                    Outcome::Failed(why) => failed.push((holder, test, why.clone())),
                }
            }
        }
        if !needed.is_empty() {
            return Tested::NeedsTests(needed);
        }
        for (holder, test, why) in failed {
            if let Some(origin) = self.partly_served(test) {
                self.failed_tests.insert(origin);
                return Tested::Refused;
            }
            let mut blamed = match results.blame(test, &chosen, &self.suspects(test)) {
                Blame::Units(units) => units,
                Blame::NeedsRun(run) => return Tested::NeedsTests(vec![run]),
            };
            // With no new version to blame, it is the test that is new.
            if blamed.is_empty() && self.is_accepted(self.units[holder]) {
                blamed.push(holder);
            }
            if !blamed.is_empty() {
                let refusal = |unit: usize| (self.units[unit].origin.clone(), why.clone());
                self.failures.extend(blamed.into_iter().map(refusal));
                return Tested::Refused;
            }
        }
        Tested::Passed
    }

    /// A starting replica serves what it can of a unit that lacks a module, but not past a test.
    fn partly_served(&self, test: &Test) -> Option<Origin> {
        let is_partly_served = |unit: &&Unit| {
            unit.failure.is_some()
                && matches!(unit.fallback, Fallback::RunningOrFaulting)
                && self.serving.of(&unit.origin).is_empty()
                && self.fallback(unit).iter().any(|each| each.is_available() && test.names(each))
        };
        self.units().find(is_partly_served).map(|unit| unit.origin.clone())
    }

    fn suspects(&self, test: &Test) -> Vec<Suspect> {
        let is_suspect = |unit: &Unit| {
            self.is_accepted(unit)
                && unit
                    .versions
                    .iter()
                    .any(|each| test.names(each) && !self.is_established(unit, each))
        };
        let suspects = self.units().enumerate().filter(|(_, unit)| is_suspect(unit));
        suspects
            .map(|(at, unit)| Suspect {
                unit: at,
                brings: unit.versions.clone(),
                fallback: self.fallback(unit),
            })
            .collect()
    }

    /// While any unit fails, the policy that a test names may be in that one.
    fn unknown_policy(&self, test: &Test, chosen: &ByName) -> Option<String> {
        let is_known = |name: &&String| {
            chosen.contains_key(name.as_str())
                || self.units().any(|unit| unit.gated_off.contains(name))
        };
        let all_load = self.failures.keys().all(Origin::is_of_a_team);
        let policy = test.policies.iter().find(|name| all_load && !is_known(name))?;
        Some(format!("PolicyTest {} names the policy {policy}, which no source defines", test.name))
    }

    fn finish(self, layout: Layout, versions: Versions) -> Selection {
        let is_pending = |unit: &&Unit| {
            self.failures.get(&unit.origin).is_some_and(|each| each.cause == Cause::Pending)
        };
        let loading = self.units().filter(is_pending).flat_map(|unit| &unit.versions);
        let has_never_loaded = |origin: &&Origin| {
            !origin.is_resource()
                && !self.had_loaded(origin)
                && (self.is_starting || self.serving.never_loaded.contains(origin))
        };
        Selection {
            tests: self
                .units()
                .filter(|unit| !unit.origin.is_resource() || !self.tests(unit).is_empty())
                .map(|unit| (unit.origin.clone(), self.tests(unit).to_vec()))
                .collect(),
            errors: errors(self.units, &self.failures, &versions),
            loading: loading.map(|version| version.name.clone()).collect(),
            never_loaded: self.failures.keys().filter(has_never_loaded).cloned().collect(),
            failures: self.failures,
            layout,
            versions,
        }
    }
}

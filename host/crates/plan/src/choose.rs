//! Choosing the version of each policy to serve, so that what is broken never replaces what works.
//!
//! Every unit starts out accepted. One that brings a conflict or fails a test is refused and falls
//! back, and the choice is made again until nothing more is refused.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use crate::errors::errors;
use crate::gate::{ByName, Suspect, Test, TestResults, TestRun};
use crate::layout::{Conflict, Layout};
use crate::selection::{Selection, Versions};
use crate::unit::{Cause, Failure, Fallback, Origin, Unit};
use crate::version::Version;

/// `units` are in order of precedence. A replica `is_starting` until it first serves. The error
/// lists the tests to run and record in `results` before asking again.
pub fn choose(
    serving: &Selection,
    units: &[Unit],
    results: &TestResults,
    is_starting: bool,
) -> Result<Selection, Vec<TestRun>> {
    let failures =
        units.iter().filter_map(|unit| Some((unit.origin.clone(), unit.failure.clone()?)));
    let mut choice = Choice {
        serving,
        units,
        is_starting,
        failures: failures.collect(),
        displaced: HashSet::new(),
        failed_tests: BTreeSet::new(),
    };
    loop {
        let versions = choice.versions();
        match Layout::new(versions.values().flatten().cloned()) {
            Err(conflict) => choice.resolve(&conflict, &versions),
            Ok(layout) => {
                if choice.passes_tests(&layout, results)? {
                    return Ok(choice.finish(layout, versions));
                }
            }
        }
    }
}

struct Choice<'a> {
    serving: &'a Selection,
    units: &'a [Unit],
    is_starting: bool,
    failures: BTreeMap<Origin, Failure>,
    /// Versions that were fallen back on, but that conflict with another.
    displaced: HashSet<(Arc<str>, String)>,
    /// Units that loaded only in part, and of which that part fails a test.
    failed_tests: BTreeSet<Origin>,
}

impl Choice<'_> {
    fn is_accepted(&self, unit: &Unit) -> bool {
        !self.failures.contains_key(&unit.origin)
    }

    fn fallback(&self, unit: &Unit) -> Vec<Arc<Version>> {
        let has_failed_a_test = self.failed_tests.contains(&unit.origin);
        unit.fall_back(self.serving.of(&unit.origin), self.is_starting, has_failed_a_test)
    }

    /// Whether some replica can be taken to serve the version already.
    fn is_established(&self, unit: &Unit, version: &Arc<Version>) -> bool {
        let is_recorded = matches!(&unit.fallback, Fallback::LastGood { version: Some(last), .. } if last == version);
        is_recorded || (!self.is_starting && self.serving.of(&unit.origin).contains(version))
    }

    fn versions(&self) -> Versions {
        let accepted = self.units.iter().filter(|unit| self.is_accepted(unit));
        let mut versions: Versions =
            accepted.map(|unit| (unit.origin.clone(), unit.versions.clone())).collect();
        let mut taken: HashSet<_> =
            versions.values().flatten().map(|each| each.name.clone()).collect();
        let mut keep = |origin: &Origin, version: Arc<Version>| {
            if !self.displaced.contains(&(version.name.clone(), version.revision.clone())) {
                versions.entry(origin.clone()).or_default().push(version);
            }
        };
        for unit in self.units.iter().filter(|unit| !self.is_accepted(unit)) {
            let running = self.serving.of(&unit.origin);
            for version in self.fallback(unit) {
                // What was serving stays even if its name is taken, so that the newcomer is refused.
                let was_serving = !unit.origin.is_resource() && running.contains(&version);
                if taken.insert(version.name.clone()) || was_serving {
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

    /// Refuses one side: a resource before a file, then what is new before what is established.
    fn resolve(&mut self, conflict: &Conflict, versions: &Versions) {
        let all = versions
            .iter()
            .flat_map(|(origin, versions)| versions.iter().map(move |each| (origin, each)));
        let sides = all.filter(|(_, version)| conflict.between.contains(&version.name));
        let ranked = sides.map(|(origin, version)| {
            let position = self.units.iter().position(|unit| unit.origin == *origin);
            let unit = position.map(|position| &self.units[position]);
            let is_brought =
                unit.is_some_and(|unit| self.is_accepted(unit) && unit.versions.contains(version));
            let is_new = unit.is_some_and(|unit| !self.is_established(unit, version));
            // Between two that are both new or both established, a unit that works wins.
            let is_repeated = versions[origin].iter().filter(|each| *each == version).count() > 1;
            (
                (origin.is_resource(), is_new || is_repeated, !is_brought, position),
                is_brought,
                origin,
                version,
            )
        });
        let loser = ranked.max_by_key(|(rank, ..)| *rank);
        let (_, is_brought, origin, version) = loser.expect("a conflict has two sides");
        if is_brought {
            self.failures.insert(origin.clone(), Failure::invalid(conflict));
        } else {
            self.displaced.insert((version.name.clone(), version.revision.clone()));
        }
    }

    fn tests<'a>(&'a self, unit: &'a Unit) -> &'a [Test] {
        // A file that lacks only a module still gates the other units, as it does on the peers.
        let has_no_others =
            unit.failure.is_some() && !unit.tests.is_empty() && !self.had_loaded(&unit.origin);
        match self.is_accepted(unit) || has_no_others {
            true => &unit.tests,
            false => self.serving.tests.get(&unit.origin).map_or(&[], Vec::as_slice),
        }
    }

    fn had_loaded(&self, origin: &Origin) -> bool {
        self.serving.tests.contains_key(origin) && !self.serving.never_loaded.contains(origin)
    }

    /// False if it has refused a unit, so that the choice must be made again.
    fn passes_tests(
        &mut self,
        layout: &Layout,
        results: &TestResults,
    ) -> Result<bool, Vec<TestRun>> {
        let chosen: ByName =
            layout.placed().map(|(version, _)| (&*version.name, version)).collect();
        let tests = self
            .units
            .iter()
            .enumerate()
            .flat_map(|(at, unit)| self.tests(unit).iter().map(move |test| (at, test)));
        let (mut failed, mut needed) = (Vec::new(), Vec::new());
        for (owner, test) in tests {
            match test.run_on(&chosen).map(|run| results.failure(run)) {
                Some(Ok(failure)) => {
                    failed.extend(failure.map(|failure| (owner, test, failure.clone())))
                }
                Some(Err(run)) => needed.push(run),
                None => failed.extend(
                    self.unknown_policy(test, &chosen).map(|failure| (owner, test, failure)),
                ),
            }
        }
        if !needed.is_empty() {
            return Err(needed);
        }
        for (owner, test, failure) in failed {
            if let Some(origin) = self.partly_served(test) {
                self.failed_tests.insert(origin);
                return Ok(false);
            }
            let mut blamed =
                results.blame(test, &chosen, &self.suspects(test)).map_err(|run| vec![run])?;
            // With no new version to blame, it is the test that is new.
            if blamed.is_empty() && self.is_accepted(&self.units[owner]) {
                blamed.push(owner);
            }
            if !blamed.is_empty() {
                let refusal =
                    |unit: usize| (self.units[unit].origin.clone(), Failure::invalid(&failure));
                self.failures.extend(blamed.into_iter().map(refusal));
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A starting replica serves what it can of a unit that lacks a module, but not past a test.
    fn partly_served(&self, test: &Test) -> Option<Origin> {
        let is_partly_served = |unit: &&Unit| {
            unit.failure.is_some()
                && matches!(unit.fallback, Fallback::RunningOrFaulting)
                && self.serving.of(&unit.origin).is_empty()
                && self.fallback(unit).iter().any(|each| each.is_available() && test.names(each))
        };
        self.units.iter().find(is_partly_served).map(|unit| unit.origin.clone())
    }

    fn suspects(&self, test: &Test) -> Vec<Suspect> {
        let is_suspect = |unit: &Unit| {
            self.is_accepted(unit)
                && unit
                    .versions
                    .iter()
                    .any(|each| test.names(each) && !self.is_established(unit, each))
        };
        let suspects = self.units.iter().enumerate().filter(|(_, unit)| is_suspect(unit));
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
                || self.units.iter().any(|unit| unit.gated_off.contains(name))
        };
        let all_load = self.failures.keys().all(Origin::is_of_a_team);
        let policy = test.policies.iter().find(|name| all_load && !is_known(name))?;
        Some(format!("PolicyTest {} names the policy {policy}, which no source defines", test.name))
    }

    fn finish(self, layout: Layout, versions: Versions) -> Selection {
        let is_pending = |unit: &&Unit| {
            self.failures.get(&unit.origin).is_some_and(|each| each.cause == Cause::Pending)
        };
        let arriving = self.units.iter().filter(is_pending).flat_map(|unit| &unit.versions);
        let has_never_loaded = |origin: &&Origin| {
            !origin.is_resource()
                && !self.had_loaded(origin)
                && (self.is_starting || self.serving.never_loaded.contains(origin))
        };
        let resources = self.units.iter().filter(|unit| unit.origin.is_resource());
        Selection {
            tests: self
                .units
                .iter()
                .map(|unit| (unit.origin.clone(), self.tests(unit).to_vec()))
                .collect(),
            errors: errors(self.units, &self.failures, &versions),
            gated_off: resources.flat_map(|unit| unit.gated_off.clone()).collect(),
            arriving: arriving.map(|version| version.name.clone()).collect::<BTreeSet<_>>(),
            never_loaded: self.failures.keys().filter(has_never_loaded).cloned().collect(),
            failures: self.failures,
            layout,
            versions,
        }
    }
}

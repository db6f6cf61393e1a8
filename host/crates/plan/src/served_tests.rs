//! A version that fails a PolicyTest among the sources does not serve.
//!
//! Running a test is I/O, so this module asks its caller for each result that it lacks. It blames the
//! same unit on every replica, and as few units as it can.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::unit::Failure;
use crate::version::Version;

#[derive(Clone, Debug)]
pub struct Test {
    /// Tells it from every other test, and from its own earlier text.
    pub id: String,
    pub name: String,
    pub policies: Vec<String>,
}

/// A test, and the versions to put it to.
#[derive(Debug)]
pub struct TestRun {
    pub test: String,
    pub versions: Vec<Arc<Version>>,
}

/// For each run so far, by its test and revisions, why it failed, if it did.
#[derive(Default)]
pub struct TestResults(BTreeMap<(String, Vec<String>), Option<Failure>>);

pub(crate) enum Outcome<'a> {
    NotRun,
    Passed,
    Failed(&'a Failure),
}

/// Whom a failing test refuses.
pub(crate) enum Blame {
    /// By their positions.
    Units(Vec<usize>),
    /// It takes this run to tell.
    NeedsRun(TestRun),
}

/// A unit that brings a new version to a failing test.
pub(crate) struct Suspect {
    /// Its position.
    pub unit: usize,
    pub brings: Vec<Arc<Version>>,
    /// What would serve instead, if it were refused.
    pub fallback: Vec<Arc<Version>>,
}

pub(crate) type ByName<'a> = BTreeMap<&'a str, &'a Arc<Version>>;

impl TestResults {
    pub fn record(&mut self, run: &TestRun, failure: Option<Failure>) {
        self.0.insert(run.key(), failure);
    }

    pub(crate) fn outcome(&self, run: &TestRun) -> Outcome<'_> {
        match self.0.get(&run.key()) {
            None => Outcome::NotRun,
            Some(None) => Outcome::Passed,
            Some(Some(failure)) => Outcome::Failed(failure),
        }
    }

    /// Finds, among the units that bring a failing test a new version, the last one without which it
    /// passes. Failing that, the last one without which it cannot run, or else all of them.
    pub(crate) fn blame(&self, test: &Test, chosen: &ByName, suspects: &[Suspect]) -> Blame {
        if let [only] = suspects {
            return Blame::Units(vec![only.unit]);
        }
        let mut untestable = None;
        for suspect in suspects.iter().rev() {
            let mut without = chosen.clone();
            without.retain(|name, _| suspect.brings.iter().all(|version| *version.name != **name));
            without.extend(suspect.fallback.iter().map(|version| (&*version.name, version)));
            let Some(run) = test.run_on(&without) else {
                untestable = untestable.or(Some(suspect.unit));
                continue;
            };
            match self.outcome(&run) {
                Outcome::NotRun => return Blame::NeedsRun(run),
                Outcome::Passed => return Blame::Units(vec![suspect.unit]),
                Outcome::Failed(_) => {}
            }
        }
        let all = || suspects.iter().map(|suspect| suspect.unit).collect();
        Blame::Units(untestable.map_or_else(all, |unit| vec![unit]))
    }
}

impl Test {
    /// None if one of its policies is missing or has failed already, so there is nothing to test.
    pub(crate) fn run_on(&self, chosen: &ByName) -> Option<TestRun> {
        let version = |name: &String| chosen.get(name.as_str()).filter(|each| each.is_available());
        let versions = self.policies.iter().map(|name| version(name).map(|&each| each.clone()));
        Some(TestRun { test: self.id.clone(), versions: versions.collect::<Option<_>>()? })
    }

    pub(crate) fn names(&self, version: &Version) -> bool {
        self.policies.iter().any(|name| **name == *version.name)
    }
}

impl TestRun {
    fn key(&self) -> (String, Vec<String>) {
        (self.test.clone(), self.versions.iter().map(|version| version.revision.clone()).collect())
    }
}

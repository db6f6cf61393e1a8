//! The test gate: a version that fails a PolicyTest among the sources does not serve.
//!
//! Running a test is I/O, so the gate asks its caller for each result that it lacks. It blames the
//! same unit on every replica, and as few units as it can.

use std::collections::BTreeMap;
use std::sync::Arc;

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

/// For each run so far, why it failed, if it did.
#[derive(Default)]
pub struct TestResults(BTreeMap<(String, Vec<String>), Option<String>>);

/// What one unit would serve instead, if it were refused.
pub(crate) struct Suspect {
    pub unit: usize,
    pub brings: Vec<Arc<Version>>,
    pub fallback: Vec<Arc<Version>>,
}

pub(crate) type ByName<'a> = BTreeMap<&'a str, &'a Arc<Version>>;

impl TestResults {
    pub fn record(&mut self, run: &TestRun, failure: Option<String>) {
        self.0.insert(run.key(), failure);
    }

    /// Why the run fails, if it does. The error is the run itself, while it has no verdict.
    pub(crate) fn failure(&self, run: TestRun) -> Result<Option<&String>, TestRun> {
        self.0.get(&run.key()).map(Option::as_ref).ok_or(run)
    }

    /// The units to refuse for a failing test, among those that bring it a new version.
    pub(crate) fn blame(
        &self,
        test: &Test,
        chosen: &ByName,
        suspects: &[Suspect],
    ) -> Result<Vec<usize>, TestRun> {
        let mut untestable = None;
        for suspect in suspects.iter().rev() {
            let mut without = chosen.clone();
            without.retain(|name, _| suspect.brings.iter().all(|version| *version.name != **name));
            without.extend(suspect.fallback.iter().map(|version| (&*version.name, version)));
            match test.run_on(&without) {
                None => untestable = untestable.or(Some(suspect.unit)),
                Some(run) => {
                    if suspects.len() == 1 || self.failure(run)?.is_none() {
                        return Ok(vec![suspect.unit]);
                    }
                }
            }
        }
        Ok(untestable.map_or_else(
            || suspects.iter().map(|suspect| suspect.unit).collect(),
            |unit| vec![unit],
        ))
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

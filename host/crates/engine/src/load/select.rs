//! This module has `tollgate_plan::choose` select the versions to serve from a survey, and runs the
//! PolicyTests that the choice asks for.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tollgate_api::digest::Digest;
use tollgate_plan::{Role, Selection, TestResults, TestRun, choose};

use super::pool::KnownPolicies;
use super::resources::Generation;
use super::survey::Survey;
use crate::harness::Suite;
use crate::policy::Policy;
use crate::source::TestDocument;

/// The result of one load: the selection, and the loaded policies behind it.
#[derive(Default)]
pub struct Loaded {
    pub selection: Arc<Selection>,
    /// The selected policies, in order of path.
    pub policies: Vec<Arc<Policy>>,
    /// A message for each unit that fails, and for each artifact that may be out of date.
    pub errors: Vec<String>,
    /// The generation of each Policy resource that this load read.
    pub generations: Vec<Generation>,
    /// The digest of the first file of the sources, as last loaded.
    pub(crate) first_file: Option<Digest>,
    /// The tests in force, by id.
    tests: HashMap<String, Arc<TestDocument>>,
}

impl Loaded {
    pub(crate) fn pool(&self) -> KnownPolicies {
        let mut pool = KnownPolicies::default();
        pool.extend(&self.policies);
        pool
    }

    /// Selects from `survey` the load that replaces this one. A failing unit may keep its versions.
    pub(super) async fn next(&self, survey: &mut Survey, is_starting: bool) -> Self {
        survey.tests.extend(self.tests.clone());
        let mut verdicts = TestResults::default();
        let selection = loop {
            match choose(&self.selection, &survey.units, &verdicts, is_starting) {
                Ok(selection) => break selection,
                Err(runs) => {
                    for run in runs {
                        verdicts.record(&run, failure(&run, survey).await);
                    }
                }
            }
        };
        let failures =
            survey.units.iter().filter_map(|unit| selection.failures.get_key_value(&unit.origin));
        let outages: BTreeSet<_> = survey
            .units
            .iter()
            .flat_map(|unit| &unit.from_copies)
            .map(|(_, why)| why.clone())
            .collect();
        let first = survey.units.first().map(|unit| &unit.origin);
        let first = first.filter(|origin| !selection.failures.contains_key(origin));
        let tests = selection.tests.values().flatten();
        Self {
            policies: selection
                .layout
                .placed()
                .map(|(version, _)| survey.pool.policy(version, Role::Current))
                .collect(),
            errors: failures
                .map(|(origin, failure)| format!("{origin}: {}", failure.message))
                .chain(outages)
                .collect(),
            first_file: first
                .and_then(|origin| survey.digests.get(origin))
                .copied()
                .or(self.first_file),
            generations: survey.generations.clone(),
            tests: tests.map(|test| (test.id.clone(), survey.tests[&test.id].clone())).collect(),
            selection: selection.into(),
        }
    }
}

/// Describes the first case that fails.
async fn failure(run: &TestRun, survey: &mut Survey) -> Option<String> {
    let TestDocument { file, test, .. } = &*survey.tests[&run.test];
    let policies =
        run.versions.iter().map(|version| survey.pool.policy(version, Role::Current)).collect();
    let suite = Suite { file, test, policies };
    for case in &test.spec.cases {
        let reason = match suite.run(case, &mut survey.files).await {
            Ok(failures) => failures.first().map(ToString::to_string),
            Err(error) => Some(error.to_string()),
        };
        if let Some(reason) = reason {
            return Some(format!("PolicyTest {}: case {:?} fails: {reason}", test.name, case.name));
        }
    }
    None
}

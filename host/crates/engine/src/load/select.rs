//! This module has `tollgate_plan::choose` select the versions to serve from the candidates, and runs the
//! PolicyTests that the choice asks for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use tollgate_api::digest::Digest;
use tollgate_api::matcher::TeamExemption;
use tollgate_plan::{
    Cause, Choice, Failure, Origin, Role, Selection, TestResults, TestRun, Version, choose,
};

use super::candidates::Candidates;
use super::followed::{self, Documents, FollowedResource, Outcome, Records};
use super::outline;
use super::overlays::Overlays;
use super::pool::KnownPolicies;
use super::resources::Generation;
use crate::exemptions::Exemptions;
use crate::harness::Suite;
use crate::policy::Policy;
use crate::source::TestDocument;

/// The result of one load: the selection, and the loaded policies behind it.
#[derive(Default)]
pub struct Loaded {
    pub selection: Arc<Selection>,
    /// The selected policies, in order of path.
    pub policies: Vec<Arc<Policy>>,
    /// Those of them that have look-ups, which are checked often.
    pub(crate) with_lookups: Vec<Arc<Policy>>,
    /// A message for each unit that fails, and for each artifact that may be out of date. A team's
    /// failures are left out: they are in its own status, and are no fault of the server.
    pub errors: Vec<String>,
    /// The same for the health port, with no setting quoted.
    pub outlines: Vec<String>,
    /// The policies that a feature gate or an overlay turns off.
    pub gated_off: Vec<String>,
    /// The generation of each Policy resource that this load read.
    pub generations: Vec<Generation>,
    /// What became of each resource of the engines that are followed.
    pub followed: Vec<FollowedResource>,
    /// Their last good versions.
    pub records: Records,
    /// Whether every followed resource is known, so that any other record can go.
    pub has_all_records: bool,
    /// The digest of the first file of the sources, as last loaded.
    pub(crate) first_file: Option<Digest>,
    pub exemptions: Arc<Exemptions>,
    pub overlays: Overlays,
    /// Those of the exemptions that come from files and bundles.
    written: BTreeMap<Origin, Vec<Arc<TeamExemption>>>,
    /// The tests in force, by id.
    tests: HashMap<String, Arc<TestDocument>>,
}

impl Loaded {
    /// The policy that runs this version, if it is a selected one.
    pub fn policy(&self, version: &Version) -> Option<&Arc<Policy>> {
        let first = self.policies.partition_point(|policy| policy.path < version.path);
        let mut chain =
            self.policies[first..].iter().take_while(|policy| policy.path == version.path);
        chain.find(|policy| *policy.version == *version)
    }

    /// The followed resource that this policy is served for.
    pub fn resource_of(&self, policy: &str) -> Option<&FollowedResource> {
        let mut policies = self.followed.iter().filter(|it| it.role == followed::Role::Policy);
        policies.find(|resource| resource.policies.iter().any(|name| **name == *policy))
    }

    pub(crate) fn pool(&self) -> KnownPolicies {
        let mut pool = KnownPolicies::default();
        pool.extend(&self.policies);
        pool
    }

    /// Selects from `candidates` what replaces this. A failing unit may keep its versions.
    /// `stored` is the cluster's PolicyExceptions.
    pub(super) async fn next(
        &self,
        candidates: &mut Candidates,
        mut stored: Exemptions,
        documents: &Documents,
        is_starting: bool,
    ) -> Self {
        candidates.tests.extend(self.tests.clone());
        let mut verdicts = TestResults::default();
        let selection = loop {
            match choose(&self.selection, &candidates.units, &verdicts, is_starting) {
                Choice::Made(selection) => break *selection,
                Choice::NeedsTests(runs) => {
                    for run in runs {
                        verdicts.record(&run, failure(&run, candidates).await);
                    }
                }
            }
        };
        let followed = Outcome::of(&candidates.followed, &selection, &mut candidates.pool);
        let of_cluster = || candidates.units.iter().filter(|unit| !unit.origin.is_of_a_team());
        let written =
            self.exemptions_after(candidates, |origin| selection.failures.contains_key(origin));
        stored.extend(written.values().flatten().cloned());
        let outages: BTreeSet<_> =
            of_cluster().flat_map(|unit| &unit.from_copies).map(|(_, why)| why.clone()).collect();
        let problems = |text: fn(&Failure) -> &String| {
            let failures =
                of_cluster().filter_map(|unit| selection.failures.get_key_value(&unit.origin));
            let failures = failures.map(|(origin, failure)| format!("{origin}: {}", text(failure)));
            let others = outages.iter().chain(&documents.unlisted).chain(&documents.warnings);
            failures.chain(others.cloned()).collect()
        };
        let first = candidates.units.first().map(|unit| &unit.origin);
        let first = first.filter(|origin| !selection.failures.contains_key(origin));
        let tests = selection.tests.values().flatten();
        let placed = selection.layout.placed();
        let policies: Vec<_> =
            placed.map(|(version, _)| candidates.pool.policy(version, Role::Current)).collect();
        Self {
            with_lookups: policies.iter().filter(|policy| policy.has_lookups()).cloned().collect(),
            policies,
            errors: problems(|failure| &failure.message),
            outlines: problems(|failure| &failure.outline),
            gated_off: candidates.units.iter().flat_map(|unit| unit.gated_off.clone()).collect(),
            first_file: first
                .and_then(|origin| candidates.digests.get(origin))
                .copied()
                .or(self.first_file),
            generations: std::mem::take(&mut candidates.generations),
            followed: followed.resources,
            records: followed.records,
            has_all_records: documents.is_complete,
            exemptions: stored.into(),
            overlays: Overlays::default(),
            written,
            tests: tests
                .map(|test| (test.id.clone(), candidates.tests[&test.id].clone()))
                .collect(),
            selection: selection.into(),
        }
    }

    /// Like its policies, a file's exceptions stay as they were while it is broken or unfinished.
    fn exemptions_after(
        &self,
        candidates: &Candidates,
        has_failed: impl Fn(&Origin) -> bool,
    ) -> BTreeMap<Origin, Vec<Arc<TeamExemption>>> {
        let in_force = |origin: &Origin| {
            let read = candidates.exemptions.get(origin).filter(|_| !has_failed(origin));
            Some((origin.clone(), read.or(self.written.get(origin))?.clone()))
        };
        let origins = candidates.units.iter().map(|unit| &unit.origin);
        origins.filter(|origin| !origin.is_resource()).filter_map(in_force).collect()
    }
}

/// Describes the first case that fails.
async fn failure(run: &TestRun, candidates: &mut Candidates) -> Option<Failure> {
    let TestDocument { file, test, .. } = &*candidates.tests[&run.test];
    let policies =
        run.versions.iter().map(|version| candidates.pool.policy(version, Role::Current)).collect();
    let mut exemptions = Exemptions::default();
    exemptions.extend(candidates.exemptions.values().flatten().cloned());
    let suite = Suite { file, test, policies, exemptions };
    for case in &test.spec.cases {
        let reason = match suite.run(case, &mut candidates.files).await {
            Ok(failures) => failures.first().map(ToString::to_string),
            Err(error) => Some(error.to_string()),
        };
        if let Some(reason) = reason {
            let headline = format!("PolicyTest {}: case {:?} fails", test.name, case.name);
            return Some(Failure {
                message: format!("{headline}: {reason}"),
                outline: format!("{headline}; {}", outline::WHY),
                cause: Cause::Invalid,
            });
        }
    }
    None
}

//! What the server's loader would find in a pod's view of the files and resources.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tollgate_plan::{
    Cause, Choice, Failure, Fallback, Origin, Reason, Selection, Test, TestResults, Unit, Version,
    choose,
};

use crate::edits::TESTED_RESOURCE;
use crate::policy::{BUILT_IN, Defect, Policy, denials_of};
use crate::probes;
use crate::stage::Stage;
use crate::wanted::Files;

pub type Resources = BTreeMap<String, Resource>;

#[derive(Clone, PartialEq)]
pub struct Resource {
    pub policy: Policy,
    pub generation: u32,
    pub status: Status,
}

#[derive(Clone, Default, PartialEq)]
pub struct Status {
    pub observed_generation: u32,
    pub reason: Option<Reason>,
    pub last_good: Option<Arc<Version>>,
    /// For a followed resource, what the leader's record has in place of `last_good`.
    pub recorded: Option<Policy>,
}

/// One load.
pub struct Loader<'a> {
    /// The modules that the pod has fetched.
    pub modules: &'a mut BTreeSet<String>,
    pub is_registry_up: bool,
    /// Only the first load of a process waits for its modules.
    pub waits: bool,
    /// The modules that this load has asked the registry for.
    pub requested: BTreeSet<String>,
    pub stage: Option<Stage>,
    /// The last good version of each followed resource, as this replica knows it.
    pub remembered: &'a mut BTreeMap<String, Policy>,
}

pub fn origin_of(resource: &str, stage: Option<Stage>) -> Origin {
    let name = resource.into();
    let uid = "".into();
    match stage {
        None => Origin::Resource { name, uid },
        Some(_) => Origin::Followed {
            kind: "Rule".into(),
            name,
            uid,
            is_of_a_team: resource.contains('/'),
        },
    }
}

impl Loader<'_> {
    pub fn select(
        &mut self,
        files: &Files,
        resources: &Resources,
        serving: &Selection,
        is_starting: bool,
    ) -> Selection {
        let mut units: Vec<_> = (0..).zip(files).map(|(at, file)| self.file(at, file)).collect();
        if resources.contains_key(TESTED_RESOURCE) {
            units[0].tests.push(test_of(TESTED_RESOURCE));
        }
        units.extend(resources.values().map(|resource| match self.stage {
            Some(_) => self.followed(resource),
            None => self.resource(resource),
        }));
        let mut verdicts = TestResults::default();
        loop {
            let runs = match choose(serving, &units, &verdicts, is_starting) {
                Choice::Made(selection) => {
                    self.remember(resources, &selection);
                    return *selection;
                }
                Choice::NeedsTests(runs) => runs,
            };
            for run in runs {
                let fails = run.versions.iter().any(|each| denials_of(each) == probes::ALL);
                verdicts
                    .record(&run, fails.then(|| Failure::invalid("it denies a flawless request")));
            }
        }
    }

    fn file(&mut self, position: usize, policies: &[Policy]) -> Unit {
        let origin = Origin::Source { source: 0, name: format!("file-{position}").into() };
        let mut unit = self.unit(origin, policies);
        unit.tests = policies.iter().map(|policy| test_of(&policy.name)).collect();
        if unit.failure.as_ref().is_some_and(|failure| failure.cause != Cause::Invalid) {
            unit.fallback = Fallback::RunningOrFaulting;
        }
        unit
    }

    fn resource(&mut self, Resource { policy, generation, status }: &Resource) -> Unit {
        let mut unit = self.unit(origin_of(&policy.name, None), std::slice::from_ref(policy));
        let load = |last: &Arc<Version>| match self.fetch(&last.spec.module) {
            Ok(()) => last.clone(),
            Err(_) => Version::unavailable(last.document(), &last.rules),
        };
        unit.fallback = Fallback::LastGood {
            version: status.last_good.as_ref().map(load),
            is_current: status.observed_generation == *generation,
            mode: Some(policy.mode()),
        };
        unit
    }

    fn followed(&mut self, resource: &Resource) -> Unit {
        let origin = origin_of(&resource.policy.name, self.stage);
        let newest = resource.policy.at(self.stage);
        let mut unit = self.unit(origin.clone(), std::slice::from_ref(&newest));
        let good = self.last_good(resource).map(|good| good.at(self.stage));
        let good = good.map(|good| Policy { audits: good.audits || newest.audits, ..good });
        unit.fallback = Fallback::Rebuilt(self.unit(origin, good.as_slice()).versions);
        unit
    }

    /// The record decides once it is about the newest generation.
    fn last_good(&self, Resource { policy, generation, status }: &Resource) -> Option<Policy> {
        let own =
            self.remembered.get(&policy.name).filter(|_| status.observed_generation != *generation);
        own.or(status.recorded.as_ref()).cloned()
    }

    fn remember(&mut self, resources: &Resources, selection: &Selection) {
        let good = |resource: &Resource| {
            let name = &resource.policy.name;
            match selection.failures.contains_key(&origin_of(name, self.stage)) {
                true => Some((name.clone(), self.last_good(resource)?)),
                false => Some((name.clone(), resource.policy.clone())),
            }
        };
        let followed = resources.values().filter(|_| self.stage.is_some());
        *self.remembered = followed.filter_map(good).collect();
    }

    fn unit(&mut self, origin: Origin, policies: &[Policy]) -> Unit {
        let mut versions = Vec::new();
        let mut causes = Vec::new();
        let mut from_copies = Vec::new();
        for policy in policies {
            let cause = match policy.defect {
                Some(Defect::DoesNotLoad) => Some(Cause::Invalid),
                _ => self.fetch(&policy.module).err(),
            };
            if cause.is_none() && !self.is_registry_up && policy.module != BUILT_IN {
                from_copies.push((policy.name.as_str().into(), "the registry is down".into()));
            }
            versions.push(policy.version(cause.is_none()));
            causes.extend(cause);
        }
        let cause = causes.into_iter().min_by_key(|cause| *cause != Cause::Invalid);
        Unit {
            origin,
            versions,
            from_copies,
            failure: cause.map(|cause| Failure::new(format!("{cause:?}"), cause)),
            gated_off: Vec::new(),
            tests: Vec::new(),
            fallback: Fallback::Running,
        }
    }

    fn fetch(&mut self, module: &str) -> Result<(), Cause> {
        if module == BUILT_IN || self.modules.contains(module) {
            Ok(())
        } else if !self.is_registry_up {
            Err(Cause::Unreachable)
        } else if self.waits {
            self.modules.insert(module.into());
            Ok(())
        } else {
            self.requested.insert(module.into());
            Err(Cause::Pending)
        }
    }
}

fn test_of(policy: &str) -> Test {
    Test { id: policy.into(), name: policy.into(), policies: vec![policy.into()] }
}

//! `Candidates` is what one load found: the versions of each source's and resource's units, or why
//! they failed.
//!
//! It does not say what serves. Each unit is loaded whether or not the others fail.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tollgate_api::config::{Mode, PolicyDocument};
use tollgate_api::digest::Digest;
use tollgate_api::matcher::TeamExemption;
use tollgate_files::{Doubt, Files};
use tollgate_oci::{Fetched, Wait};
use tollgate_plan::{Cause, Failure, Fallback, Origin, Selection, Test, Unit, Version};

use super::current::Load;
use super::error::LoadError;
use super::followed::{Documents, Gathered, Records};
use super::last_good::LastGood;
use super::loader::Loader;
use super::overlays::{self, Holder, Overlays};
use super::pool::KnownPolicies;
use super::resources::{self, Generation, Resource, Resources, Settled};
use super::turns::Turns;
use crate::policy::Policy;
use crate::source::{Contents, ModuleRef, Source, TestDocument};

/// A team's invalid policy is not tried on every change, since its refusal may be slow.
const TEAM_RETRY: Duration = Duration::from_secs(60);

/// The options of one load.
#[derive(Clone, Copy)]
pub(super) struct Options {
    pub wait: Wait,
    pub occasion: Occasion,
    /// Under [`Tolerance::Everything`], the policies of a broken file fault at the start.
    pub tolerance: Tolerance,
}

/// Why the sources are loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    /// For a command that runs once, and so cannot wait for a cache.
    Command,
    /// For a replica that has yet to serve.
    Start,
    /// For a replica that is serving.
    Reload,
}

/// Which failures of a source still let a server start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tolerance {
    Nothing,
    /// A registry or API server that does not answer. The replica starts, and stays unready if its
    /// peers serve what it lacks.
    Outages,
    Everything,
}

#[derive(Default)]
pub(super) struct Candidates {
    /// The units in order of precedence.
    pub units: Vec<Arc<Unit>>,
    pub pool: KnownPolicies,
    /// Test documents by test id.
    pub tests: HashMap<String, Arc<TestDocument>>,
    /// The artifacts that each unit took from registries.
    pub artifacts: Vec<(Origin, Fetched)>,
    /// The digest of each file and bundle.
    pub digests: BTreeMap<Origin, Digest>,
    pub generations: Vec<Generation>,
    pub followed: Vec<Gathered>,
    /// The PolicyExceptions in each file and bundle.
    pub exemptions: BTreeMap<Origin, Vec<Arc<TeamExemption>>>,
    /// Whether some team's policy was left for the next load.
    pub has_backlog: bool,
    pub overlays: Overlays,
    pub files: Files,
}

/// What the cluster holds, as one load reads it.
#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub resources: &'a Resources,
    pub followed: &'a Documents,
    /// This replica's own records of the followed resources.
    pub remembered: &'a Records,
}

pub(super) struct Gatherer<'a> {
    pub loader: &'a mut Loader,
    pub options: Options,
    pub load: Load,
    pub turns: Turns,
    /// The edition of the API model, as last asked for. A later one prompts another load.
    pub edition: u64,
    pub found: Candidates,
}

impl Candidates {
    /// `pool` holds the policies that are serving, and `files` is what reads the sources.
    pub async fn gather(
        loader: &mut Loader,
        sources: &[Source],
        Stored { resources, followed, remembered }: Stored<'_>,
        overlays: overlays::Reading<'_>,
        options: Options,
        pool: KnownPolicies,
        files: Files,
    ) -> Self {
        let _caches = loader.begin_load();
        // A team's reference must pass its bounds before any registry is called.
        for resource in resources.iter() {
            if let Some(reference) =
                resource.artifact.as_ref().filter(|_| resource.team().is_none())
            {
                loader.registry.follow(reference);
            }
        }
        let mut load = Load::default();
        load.reading.wait = options.wait;
        load.reading.files = files;
        let mut gatherer = Gatherer {
            loader,
            options,
            load,
            turns: Turns::default(),
            edition: 0,
            found: Self { pool, ..Self::default() },
        };
        let units = gatherer.loader.read(sources, &mut gatherer.load).await;
        gatherer.found.overlays = overlays.gather(&units, resources, &gatherer.load.reading.files);
        for (position, units) in units.into_iter().enumerate() {
            gatherer.source(position, units).await;
        }
        gatherer.edition = gatherer.loader.assessor.edition();
        for resource in resources.iter() {
            gatherer.resource(resource).await;
        }
        gatherer.followed(followed, remembered).await;
        gatherer.loader.registry.sweep();
        Self { files: gatherer.load.reading.files, ..gatherer.found }
    }

    /// Keeps a file's serving versions while the file may be incomplete. A file that its writer is
    /// known to have closed is held back only if it would remove a policy or a test.
    pub fn hold_back_unfinished_files(&mut self, serving: &Selection) {
        let is_in_doubt = |unit: &Arc<Unit>| match &unit.origin {
            Origin::Source { name, .. } => self.files.doubt(Path::new(&**name)).is_some(),
            Origin::Resource { .. } | Origin::Followed { .. } => false,
        };
        if !self.units.iter().any(is_in_doubt) {
            return;
        }
        let defined: HashSet<_> = self
            .units
            .iter()
            .flat_map(|unit| &unit.versions)
            .map(|each| each.name.clone())
            .collect();
        for unit in self.units.iter_mut().filter(|unit| unit.failure.is_none()) {
            let (Origin::Source { name, .. }, Some(tests)) =
                (&unit.origin, serving.tests.get(&unit.origin))
            else {
                continue;
            };
            let running = serving.of(&unit.origin);
            let removes = running.iter().any(|each| !defined.contains(&each.name))
                || unit.tests.len() < tests.len();
            if self
                .files
                .doubt(Path::new(&**name))
                .is_some_and(|doubt| removes || doubt == Doubt::MayBeOpen)
            {
                let unit = Arc::make_mut(unit);
                unit.versions = running.to_vec();
                unit.tests = tests.clone();
                unit.failure = serving.failures.get(&unit.origin).cloned();
                self.digests.remove(&unit.origin);
                self.exemptions.remove(&unit.origin);
            }
        }
    }
}

impl Gatherer<'_> {
    async fn source(&mut self, position: usize, units: Vec<Contents>) {
        for contents in units {
            let origin = Origin::Source { source: position, name: contents.origin.as_str().into() };
            self.load.needs_caches = self.options.occasion == Occasion::Reload;
            let standing = self.found.overlays.by_holder.get(&Holder::Unit(origin.clone()));
            let refusal = standing.and_then(|standing| standing.refusal.clone());
            let mut unit = self.unit(origin, contents).await;
            unit.failure = unit.failure.or(refusal);
            if self.options.tolerance == Tolerance::Everything
                || unit.failure.as_ref().is_some_and(|each| each.cause != Cause::Invalid)
            {
                unit.fallback = Fallback::RunningOrFaulting;
            }
            self.found.units.push(unit.into());
        }
    }

    async fn resource(&mut self, resource: &Resource) {
        self.found.generations.push(resource.generation.clone());
        let origin = resource.generation.origin();
        let team = resource.team();
        if let Some(Err(failure)) =
            team.map(|team| self.turns.count(team, &self.loader.team_bounds))
        {
            return self.found.units.push(Unit::unloaded(origin, failure, true).into());
        }
        if let Some(unit) = self.settled_unit(resource).await {
            return self.found.units.push(unit);
        }
        self.edition = self.loader.assessor.edition();
        let edition = self.edition;
        let may_wait = self.options.occasion == Occasion::Reload;
        if let Some(Err(failure)) =
            team.filter(|_| may_wait).map(|team| self.turns.check_time(team))
        {
            self.found.has_backlog = true;
            return self.found.units.push(Unit::unloaded(origin, failure, false).into());
        }
        let started = Instant::now();
        self.load.needs_caches = self.options.occasion != Occasion::Command;
        let mut unit = self.unit(origin, resource.contents()).await;
        if unit.gated_off.is_empty() {
            let version = self.last_good(resource).await;
            let is_invalid = unit.failure.as_ref().is_some_and(|it| it.cause == Cause::Invalid);
            let is_as_written = |good: &&Arc<Version>| {
                is_invalid && unit.versions.iter().any(|written| written.spec == good.spec)
            };
            // A finding that came after this version went into force does not refuse it. Only the
            // status says that it is in force, so that all replicas agree.
            if let Some(good) = version.as_ref().filter(is_as_written) {
                self.loader
                    .assessor
                    .in_force
                    .insert((good.name.to_string(), good.revision.clone()));
                self.load.needs_caches = self.options.occasion != Occasion::Command;
                unit = self.unit(unit.origin, resource.contents()).await;
            }
            unit.fallback = self.fallback_of(resource, version);
        }
        team.into_iter().for_each(|team| self.turns.spend(team, started.elapsed()));
        let is_invalid =
            unit.failure.as_ref().is_some_and(|failure| failure.cause == Cause::Invalid);
        let unit = Arc::new(unit);
        let overlays = self.found.overlays.of(&resource.generation.name).cloned().collect();
        if let Some(policy) = self.settled(&unit) {
            resource.settle(Settled {
                unit: unit.clone(),
                policies: vec![policy],
                overlays,
                until: None,
                edition,
                is_assessed: true,
            });
        } else if team.is_some() && is_invalid {
            let policies = self.found.pool.named(&resource.generation.name).to_vec();
            resource.settle(Settled {
                unit: unit.clone(),
                policies,
                overlays,
                until: Some(started + TEAM_RETRY),
                edition,
                is_assessed: false,
            });
        }
        self.found.units.push(unit);
    }

    /// The last good version takes the modes of the failing generation and of its overlays, so that
    /// `mode: audit` always frees a cluster.
    fn fallback_of(&self, resource: &Resource, last_good: Option<Arc<Version>>) -> Fallback {
        let overlays = || self.found.overlays.of(&resource.generation.name).map(|it| &it.spec);
        let mode = overlays().filter_map(|it| it.mode).last().or(resource.mode());
        let modes = overlays().filter_map(|it| it.modes.clone()).last().or(resource.modes());
        let strictest = mode
            .zip(modes)
            .map(|(mode, modes)| modes.iter().map(|it| it.mode).fold(mode, Mode::min));
        let weakened = |version: Arc<Version>| match strictest {
            Some(strictest) if !version.spec.modes.is_empty() => {
                version.no_stricter_than(strictest)
            }
            _ => version,
        };
        Fallback::LastGood {
            version: last_good.map(weakened),
            is_current: resource.is_status_current(),
            mode,
        }
    }

    /// What an earlier load made of the resource, unless it must be loaded again.
    async fn settled_unit(&mut self, resource: &Resource) -> Option<Arc<Unit>> {
        let edition = self.edition;
        let settled = resource.settled(edition)?;
        if !self.found.overlays.of(&resource.generation.name).eq(&settled.overlays) {
            return None;
        }
        self.found.pool.extend(&settled.policies);
        if !settled.is_assessed || settled.edition != edition {
            let mut has_new_findings = false;
            for policy in &settled.policies {
                has_new_findings |= self.loader.assess_again(policy).await;
            }
            if has_new_findings {
                resource.unsettle();
                return None;
            }
            resource.settle(Settled { edition, is_assessed: true, ..Settled::clone(&settled) });
        }
        Some(settled.unit.clone())
    }

    /// The unit's policy, if loading it again could give nothing else: it depends on no registry,
    /// feature gate or earlier version.
    fn settled(&self, unit: &Unit) -> Option<Arc<Policy>> {
        let ([version], None, Fallback::LastGood { version: last, .. }) =
            (&unit.versions[..], &unit.failure, &unit.fallback)
        else {
            return None;
        };
        let spec = &version.spec;
        let is_settled = spec.module.starts_with("std:")
            && spec.shadow.is_none()
            && spec.gate.is_none()
            && last.as_ref().is_none_or(|last| last == version);
        let mut loaded = self.found.pool.named(&version.name).iter();
        loaded.find(|policy| is_settled && policy.version == *version).cloned()
    }

    pub async fn unit(&mut self, origin: Origin, contents: Contents) -> Unit {
        let Contents { digest, bundle, definitions, salvaged, tests, exemptions, error, .. } =
            contents;
        self.found.exemptions.extend((!origin.is_resource()).then(|| (origin.clone(), exemptions)));
        self.found.digests.extend(digest.map(|digest| (origin.clone(), digest)));
        let salvaged = salvaged
            .into_iter()
            .filter_map(|mut document| self.overlay(&origin, &mut document).then_some(document));
        let versions = salvaged.map(|document| Version::unavailable(document, &[])).collect();
        let mut unit = Unit {
            versions,
            tests: tests
                .into_iter()
                .enumerate()
                .map(|(at, test)| self.test(format!("{origin:?} {digest:?} {at}"), test))
                .collect(),
            failure: error.map(|error| LoadError::from(error).into()),
            gated_off: Vec::new(),
            from_copies: Vec::new(),
            fallback: Fallback::Running,
            origin,
        };
        for mut definition in definitions {
            let mut overlays = self.found.overlays.of(&definition.document.name);
            let as_written =
                overlays.any(|it| it.spec.settings.is_some()).then(|| definition.clone());
            drop(overlays);
            if !self.overlay(&unit.origin, &mut definition.document) {
                unit.gated_off.push(definition.document.name);
                continue;
            }
            let loading =
                self.loader.overlaid_policy(&definition, as_written.as_ref(), &mut self.load);
            let version = match loading.await {
                Ok(policy) => {
                    self.found.pool.extend([&policy]);
                    policy.version.clone()
                }
                Err(error) => {
                    // An invalid unit is reported as invalid, even if it also has a temporary
                    // failure.
                    let failures = unit
                        .failure
                        .take()
                        .into_iter()
                        .chain([failure_of(error, &definition.document)]);
                    unit.failure = failures.min_by_key(|failure| failure.cause != Cause::Invalid);
                    let rules = self
                        .load
                        .module(&definition.module)
                        .map(|module| &module.metadata.rules[..]);
                    Version::unavailable(definition.document.clone(), rules.unwrap_or_default())
                }
            };
            let modules = definition.shadow_module.iter().chain([&definition.module]);
            for fetched in
                modules.filter_map(|module| self.load.reading.fetched(module)).chain(&bundle)
            {
                let outage =
                    fetched.outage.as_ref().map(|error| format!("{}: {error}", fetched.reference));
                unit.from_copies.extend(outage.map(|outage| (version.name.clone(), outage)));
                self.found.artifacts.push((unit.origin.clone(), fetched.clone()));
            }
            unit.versions.push(version);
        }
        unit
    }

    /// Applies the overlays, and says whether the policy is to load. A followed resource has none,
    /// since its engine's stage decides its mode.
    fn overlay(&mut self, origin: &Origin, document: &mut PolicyDocument) -> bool {
        let is_gate_open = self.loader.is_wanted(document);
        if matches!(origin, Origin::Followed { .. }) {
            return is_gate_open;
        }
        self.found.overlays.apply(document).unwrap_or(is_gate_open)
    }

    fn test(&mut self, id: String, document: TestDocument) -> Test {
        let test = Test {
            id,
            name: document.test.name.clone(),
            policies: document.test.spec.policies.clone(),
        };
        self.found.tests.insert(test.id.clone(), document.into());
        test
    }

    /// The version in the resource's `status.lastGood`. It is unavailable if this replica cannot
    /// load it, and None if the resource has never loaded.
    async fn last_good(&mut self, resource: &Resource) -> Option<Arc<Version>> {
        let name = &resource.generation.name;
        let document = &resource.document;
        let loaded = self.found.pool.named(name);
        let specs = loaded
            .iter()
            .map(|policy| json!(policy.spec))
            .chain(std::iter::once_with(|| document["spec"].clone()));
        let LastGood { spec, is_whole, pins, rules } =
            LastGood::read(&document["status"]["lastGood"], specs)?;
        // The spec stays as written, so that the revision is the one that other replicas serve.
        let mut definition = resources::definition(name, &spec).ok()?;
        let same = loaded.iter().find(|each| {
            each.is_available() && each.spec == definition.document.spec && each.pins() == pins
        });
        if let Some(policy) = same.filter(|_| is_whole) {
            return Some(policy.version.clone());
        }
        let [module, shadow_module] =
            pins.map(|pin| pin.map(|pin| ModuleRef::parse(&pin, Path::new(""))));
        let [module, shadow_module] =
            [module, shadow_module].map(|pin| pin.filter(|pin| !matches!(pin, ModuleRef::File(_))));
        definition.module = module?;
        definition.shadow_module = shadow_module.or(definition.shadow_module);
        self.load.needs_caches = self.options.occasion == Occasion::Reload;
        self.load.is_last_good = true;
        let loaded = match is_whole {
            true => self.loader.policy(&definition, &mut self.load).await.ok(),
            false => None,
        };
        self.load.is_last_good = false;
        if let Some(policy) = loaded {
            self.found.pool.extend([&policy]);
            return Some(policy.version.clone());
        }
        Some(Version::unavailable(definition.document, &rules))
    }
}

/// Names the policy's overlays, since the file that the error points to may not hold the mistake.
fn failure_of(error: LoadError, document: &PolicyDocument) -> Failure {
    let mut failure = Failure::from(error);
    for overlay in &document.spec.overlays {
        let note = format!(" (changed by PolicyOverlay {overlay})");
        failure.message += &note;
        failure.outline += &note;
    }
    failure
}

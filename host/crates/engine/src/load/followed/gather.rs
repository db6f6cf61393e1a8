//! This module makes a unit of each followed resource, with what serves if that fails.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tollgate_api::config::{Mode, PolicyDocument};
use tollgate_api::digest::Digest;
use tollgate_api::json;
use tollgate_foreign::follow::{FollowedPolicy, Translation};
use tollgate_foreign::{Options, Purpose};
use tollgate_plan::{Cause, Failure, Fallback, Origin, Unit, Version};

use super::attempts::{Attempt, Translated, Translating};
use super::documents::{Document, Documents};
use super::record::{Good, Records};
use super::{Followable, Role};
use crate::load::candidates::{Gatherer, Occasion};
use crate::source::{Contents, Definition, ModuleRef};

/// A policy that its module has refused is not tried on every change, since that may be slow.
const RETRY: Duration = Duration::from_secs(60);

/// The units that were refused lately, by a digest of their definitions.
#[derive(Default)]
pub(in crate::load) struct Refusals(HashMap<Digest, (Unit, Instant)>);

/// One resource after a load, and before the choice of what serves.
pub(in crate::load) struct Gathered {
    pub(super) document: Arc<Document>,
    pub(super) seen: Digest,
    pub(super) last_good: Option<Good>,
    /// The newest attempt first, if it loaded.
    pub(super) loaded: Vec<LoadedAttempt>,
    /// False if a bound refuses it. It then takes no room among the records.
    pub(super) is_within_bounds: bool,
}

pub(super) struct LoadedAttempt {
    pub documents: Good,
    pub is_configured_as_before: bool,
    pub versions: Vec<Arc<Version>>,
    pub left: Vec<String>,
}

impl Gatherer<'_> {
    pub(in crate::load) async fn followed(&mut self, documents: &Documents, remembered: &Records) {
        self.loader.refusals.0.retain(|_, (_, at)| at.elapsed() < RETRY);
        for (engine, _) in documents.follow.engines() {
            let model = self.loader.models().current();
            let trusted_exceptions = self.loader.trusted_exceptions().to_vec();
            let options = move || Options {
                has_capability: tollgate_sandbox::has_capability,
                purpose: Purpose::Load,
                model: model.clone(),
                namespace: None,
                trusted_exceptions: trusted_exceptions.clone(),
            };
            let all = Translating { engine, documents, remembered, options: &options }.all();
            for translated in all {
                self.followed_resource(translated).await;
            }
            self.guard(engine, documents).await;
        }
    }

    async fn guard(&mut self, engine: &dyn Followable, documents: &Documents) {
        let own = documents.of(engine);
        let live =
            own.iter().filter(|it| it.resource.role == Role::Configuration && it.object.is_some());
        let live: Vec<_> = live.map(|it| it.text.input()).collect();
        let Some((name, spec)) = engine.guard(&Vec::from_iter(&live), &documents.follow) else {
            return;
        };
        let origin = Origin::Followed {
            kind: "policy".into(),
            name: name.into(),
            uid: "".into(),
            is_of_a_team: false,
        };
        let definition = Definition::new(PolicyDocument { name: name.into(), spec }, Path::new(""));
        let contents = Contents { definitions: vec![definition], ..Contents::default() };
        let unit = self.unit(origin, contents).await;
        self.found.units.push(unit.into());
    }

    async fn followed_resource(&mut self, translated: Translated) {
        let Translated { document, seen, last_good, newest, earlier, with_exceptions } = translated;
        let origin = document.resource.origin();
        let mut gathered =
            Gathered { document, seen, last_good, loaded: Vec::new(), is_within_bounds: true };
        let resource = &gathered.document.resource;
        let is_a_tenants = resource.is_of_a_tenant() && resource.role == Role::Policy;
        let serves_nothing = newest.translation.as_ref().is_ok_and(|it| it.policies.is_empty());
        let team = (is_a_tenants && !serves_nothing).then(|| resource.namespace.clone());
        let unit = match team.as_ref().map(|team| self.take_turn(team, &origin)) {
            Some(Some(unit)) => {
                gathered.is_within_bounds = matches!(unit.fallback, Fallback::Running);
                unit
            }
            _ => {
                let started = Instant::now();
                let mode = strictest_mode(&newest);
                let loaded = &mut gathered.loaded;
                let mut unit = self.attempts(origin, newest, earlier, loaded).await;
                self.last_resort(&mut unit, &with_exceptions, mode, loaded).await;
                team.iter().for_each(|team| self.turns.spend(team, started.elapsed()));
                unit
            }
        };
        self.found.units.push(unit.into());
        self.found.followed.push(gathered);
    }

    /// The unit of a tenant's resource that is not to be loaded now.
    fn take_turn(&mut self, team: &str, origin: &Origin) -> Option<Unit> {
        let unloaded = |failure, fallback| {
            Some(Unit { fallback, ..Unit::unloaded(origin.clone(), failure, true) })
        };
        if let Err(failure) = self.turns.count(team, &self.loader.team_bounds) {
            return unloaded(failure, Fallback::Rebuilt(Vec::new()));
        }
        let failure = self.turns.check_time(team).err()?;
        if self.options.occasion != Occasion::Reload {
            return None;
        }
        self.found.has_backlog = true;
        unloaded(failure, Fallback::Running)
    }

    /// The unit of the newest attempt, which falls back on the first of the earlier ones that loads.
    async fn attempts(
        &mut self,
        origin: Origin,
        newest: Attempt,
        earlier: Vec<Attempt>,
        loaded: &mut Vec<LoadedAttempt>,
    ) -> Unit {
        let documents = newest.documents.clone();
        let mode = strictest_mode(&newest);
        self.load.needs_caches = self.options.occasion != Occasion::Command;
        let mut unit = self.attempt(&origin, newest, Mode::Enforce, loaded).await;
        let has_loaded = unit.failure.is_none();
        if has_loaded
            && !self.refuses_a_finding(&mut unit)
            && earlier.iter().any(|it| it.documents.has_the_texts_of(&documents))
        {
            unit.fallback = Fallback::Rebuilt(unit.versions.clone());
            return unit;
        }
        if earlier.is_empty() {
            unit.fallback = Fallback::Rebuilt(Vec::new());
        }
        for attempt in earlier {
            let is_translated = attempt.translation.is_ok();
            self.load.needs_caches = self.options.occasion == Occasion::Reload;
            let other = self.attempt(&origin, attempt, mode, loaded).await;
            if is_translated {
                unit.fallback = Fallback::Rebuilt(other.versions);
            }
            if other.failure.is_none() {
                break;
            }
        }
        unit
    }

    /// If no version of a refused unit has loaded, it falls back on the first of these that does
    /// with fewer exceptions.
    async fn last_resort(
        &mut self,
        unit: &mut Unit,
        attempts: &[Attempt],
        mode: Mode,
        loaded: &mut Vec<LoadedAttempt>,
    ) {
        let is_refused = unit.failure.as_ref().is_some_and(|it| it.cause != Cause::Pending);
        if !is_refused || !loaded.is_empty() {
            return;
        }
        for attempt in attempts.iter().flat_map(Attempt::with_fewer_exceptions) {
            let other = self.attempt(&unit.origin, attempt, mode, loaded).await;
            if other.failure.is_none() {
                unit.fallback = Fallback::Rebuilt(other.versions);
                return;
            }
        }
    }

    /// No policy of the unit is stricter than `mode`.
    async fn attempt(
        &mut self,
        origin: &Origin,
        attempt: Attempt,
        mode: Mode,
        loaded: &mut Vec<LoadedAttempt>,
    ) -> Unit {
        let Attempt { mut documents, is_configured_as_before, translation } = attempt;
        let defined = translation.and_then(|Translation { policies, left }| {
            let all = policies.into_iter().map(|it| definition(it, &documents.pins, mode));
            Ok((all.collect::<Result<Vec<_>, _>>()?, left))
        });
        let (definitions, left) = match defined {
            Ok(defined) => defined,
            Err(message) => {
                let outline = "it cannot be translated; the log says why".to_owned();
                let failure = Failure { message, outline, cause: Cause::Invalid };
                let unloaded = Unit::unloaded(origin.clone(), failure, true);
                return Unit { fallback: Fallback::Running, ..unloaded };
            }
        };
        let unit = self.unit_unless_refused(origin, definitions).await;
        if unit.failure.is_none() {
            documents.pins = self.pins(&unit.versions);
            let versions = unit.versions.clone();
            loaded.push(LoadedAttempt { documents, is_configured_as_before, versions, left });
        }
        unit
    }

    async fn unit_unless_refused(&mut self, origin: &Origin, definitions: Vec<Definition>) -> Unit {
        // A tag may move, so only the refusal of a standard module can be counted on.
        let is_standard = |it: &Definition| matches!(it.module, ModuleRef::Standard(_));
        let specs = Vec::from_iter(definitions.iter().map(|it| &it.document.spec));
        let key = (definitions.iter().all(is_standard) && !specs.is_empty())
            .then(|| Digest::of(json::bytes(&(format!("{origin:?}"), specs, self.edition))));
        if let Some((unit, _)) = key.and_then(|key| self.loader.refusals.0.get(&key)) {
            return unit.clone();
        }
        // Findings are looked at afterwards, since those of an exception refuse no policy.
        self.load.is_last_good = true;
        let unit = self.unit(origin.clone(), Contents { definitions, ..Contents::default() }).await;
        self.load.is_last_good = false;
        if unit.failure.as_ref().is_some_and(|it| it.cause == Cause::Invalid) {
            self.loader.refusals.0.extend(key.map(|key| (key, (unit.clone(), Instant::now()))));
        }
        unit
    }

    /// Under `--strict`, fails a unit that has a finding of its own.
    fn refuses_a_finding(&mut self, unit: &mut Unit) -> bool {
        if !self.loader.assessor.is_strict {
            return false;
        }
        for version in &unit.versions {
            let assessment =
                self.found.pool.policy(version, tollgate_plan::Role::Current).assessment();
            let own = assessment.findings.iter().find(|it| !it.field.contains("exceptions["));
            if let Some(finding) = own {
                let outline = "it has a finding; the log says which".to_owned();
                let message = finding.to_string();
                unit.failure = Some(Failure { message, outline, cause: Cause::Invalid });
                return true;
            }
        }
        false
    }

    fn pins(&mut self, versions: &[Arc<Version>]) -> BTreeMap<String, String> {
        let pulled = versions.iter().filter(|it| it.spec.module.starts_with("oci://"));
        let pin = |version: &Arc<Version>| {
            let [module, _] = self.found.pool.policy(version, tollgate_plan::Role::Current).pins();
            Some((version.name.to_string(), module?))
        };
        pulled.filter_map(pin).collect()
    }
}

/// No earlier version may be stricter than this. An edit that frees the cluster must do so even if it
/// is broken otherwise.
fn strictest_mode(newest: &Attempt) -> Mode {
    let policies = newest.translation.iter().flat_map(|it| &it.policies);
    policies.map(|it| it.document.spec.mode).min().unwrap_or(Mode::Enforce)
}

fn definition(
    FollowedPolicy { mut document, translated }: FollowedPolicy,
    pins: &BTreeMap<String, String>,
    mode: Mode,
) -> Result<Definition, String> {
    let mut definition = Definition::translated(translated).map_err(|why| why.to_string())?;
    if let Some(pin) = pins.get(&document.name).filter(|pin| pin.starts_with("oci://")) {
        definition.module = ModuleRef::parse(pin, Path::new(""));
    }
    document.spec.mode = document.spec.mode.max(mode);
    definition.document = document;
    Ok(definition)
}

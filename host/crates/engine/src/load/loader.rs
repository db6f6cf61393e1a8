//! `Loader` holds what lasts from one load to the next: its options, and every module and policy
//! that is still in use, so that a reload pays only for what has changed.
//!
//! `modules` fetches and compiles for it, and `policies` turns definitions into policies.

mod modules;
mod policies;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use tollgate_api::config::{FeatureGates, PolicyDocument, TeamBounds};
use tollgate_api::digest::Digest;
use tollgate_kinds::Model;
use tollgate_oci::CurrentRoot;
use tollgate_oci::Registry;
use tollgate_plan::Registration;
use tollgate_sandbox::lookup::{Grants, NoContext, Provider};
use tollgate_sandbox::{Models, Module, Sandbox};

use super::assess::Assessor;
use super::current::Load;
use super::followed::Refusals;
use crate::findings::Interception;
use crate::policy::Policy;
use crate::registries::WithRegistries;
use crate::source::{Contents, Setting, Source, Standard};
use crate::team::Team;

pub struct Loader {
    sandbox: Arc<Sandbox>,
    standard: Standard,
    gates: FeatureGates,
    pub(super) team_bounds: TeamBounds,
    teams: HashMap<String, Weak<Team>>,
    lookups: Arc<dyn Provider>,
    pub(super) assessor: Assessor,
    /// The CRDs and snapshots that are not among the sources, and the default namespace.
    setting: Setting,
    /// What the user was told of the sources when they were last read.
    notes: HashSet<String>,
    /// Whether a policy must say what it is to be sent, as it must in a cluster.
    needs_rules: bool,
    pub(super) registry: Registry,
    /// If the server registers its webhooks, a policy must fit an entry.
    pub(crate) registration: Option<Registration>,
    /// Compiled modules by digest, so that policies with the same module share its code.
    modules: HashMap<Digest, Weak<Module>>,
    /// By name and revision, so that an unchanged policy is not loaded again.
    policies: HashMap<(String, String), Weak<Policy>>,
    /// The feature gates that policies named in the last load.
    gates_named: Vec<String>,
    /// The caches that refused policies are waiting for. Holding them keeps them filling.
    awaited: Vec<Grants>,
    pub(super) refusals: Refusals,
}

impl Loader {
    pub fn new(
        sandbox: Arc<Sandbox>,
        standard: Standard,
        registry: Registry,
        gates: FeatureGates,
    ) -> Self {
        Self {
            sandbox,
            standard,
            lookups: Arc::new(WithRegistries::new(Arc::new(NoContext), &registry)),
            assessor: Assessor::default(),
            setting: Setting::default(),
            notes: HashSet::new(),
            needs_rules: false,
            registry,
            registration: None,
            team_bounds: TeamBounds::default(),
            teams: HashMap::new(),
            gates,
            modules: HashMap::new(),
            policies: HashMap::new(),
            gates_named: Vec::new(),
            awaited: Vec::new(),
            refusals: Refusals::default(),
        }
    }

    pub fn with_lookups(mut self, lookups: Arc<dyn Provider>) -> Self {
        self.setting.model = lookups.model();
        self.assessor.models = Models::new(lookups.discoverer(), self.setting.model.clone());
        Self { lookups: Arc::new(WithRegistries::new(lookups, &self.registry)), ..self }
    }

    pub fn trusted_root(&self) -> Arc<CurrentRoot> {
        self.registry.trusted_root()
    }

    /// Gives it the CRDs and snapshots that are not among the sources.
    pub fn knowing(mut self, model: Model) -> Self {
        self.models().set_files(model.clone());
        self.setting.model = model;
        self
    }

    /// Says where another engine's namespaced document is if it names no namespace.
    pub fn in_namespace(mut self, namespace: Option<String>) -> Self {
        self.setting.namespace = namespace;
        self
    }

    /// Names the namespaces whose exceptions for another engine's policies count everywhere.
    pub fn trusting_exceptions(mut self, namespaces: Vec<String>) -> Self {
        self.setting.trusted_exceptions = namespaces;
        self
    }

    pub(super) fn trusted_exceptions(&self) -> &[String] {
        &self.setting.trusted_exceptions
    }

    pub fn sandbox(&self) -> &Arc<Sandbox> {
        &self.sandbox
    }

    pub fn models(&self) -> &Models {
        &self.assessor.models
    }

    /// Makes a finding refuse another engine's document too.
    pub fn strict(mut self, is_strict: bool) -> Self {
        self.assessor.is_strict = is_strict;
        self
    }

    /// Holds policies to what a server that registers its webhooks would take.
    pub fn intercepting(mut self, interception: Interception) -> Self {
        self.assessor.interception = Some(interception);
        Self { needs_rules: true, ..self }
    }

    pub fn bounding_teams(self, team_bounds: TeamBounds) -> Self {
        Self { team_bounds, ..self }
    }

    pub fn registering(mut self, registration: Option<Registration>) -> Self {
        self.assessor.interception = registration
            .as_ref()
            .map(|registration| Interception { exempt_namespaces: registration.always_excluded() });
        Self { registration, ..self }
    }

    /// The units of one source, with no other beside it.
    pub async fn units(&mut self, source: &Source, load: &mut Load) -> Vec<Contents> {
        self.read(std::slice::from_ref(source), load).await.into_iter().flatten().collect()
    }

    /// The units of each source. The model takes in the CRDs and snapshots among them.
    pub(super) async fn read(&mut self, sources: &[Source], load: &mut Load) -> Vec<Vec<Contents>> {
        let model = self.models().of_cluster().with_files_of(&self.setting.model);
        let setting = Setting { model, ..self.setting.clone() };
        let read = load.reading.all(sources, &mut self.registry, &setting).await;
        self.models().set_files(Model::default().with_files_of(&read.model));
        for note in read.notes.iter().filter(|note| !self.notes.contains(*note)) {
            tracing::warn!("{note}");
        }
        self.notes = read.notes.into_iter().collect();
        read.units
    }

    /// Forgets unused modules and policies. The caller must hold the returned caches until the load
    /// ends, or they could stop filling.
    pub(super) fn begin_load(&mut self) -> Vec<Grants> {
        self.modules.retain(|_, module| module.strong_count() > 0);
        self.policies.retain(|_, policy| policy.strong_count() > 0);
        self.teams.retain(|_, team| team.strong_count() > 0);
        self.gates_named.clear();
        std::mem::take(&mut self.awaited)
    }

    /// The loader's part of a replica's basis. Two loaders with the same basis make the same
    /// policies from the same documents.
    pub(super) fn basis(&self) -> String {
        let modules = self.standard.0.iter().map(|(_, wasm)| Digest::of(wasm));
        let modules: Vec<_> = modules.collect();
        let trusted = self.setting.trusted_exceptions.join(",");
        format!("{:?} {:?} {modules:?}{trusted}", self.gates, self.team_bounds)
    }

    /// Returns when a cache has filled that a policy is waiting for.
    pub(super) async fn cache_filled(&self) {
        match self.lookups.filled().filter(|_| !self.awaited.is_empty()) {
            Some(filled) => filled.notified().await,
            None => std::future::pending().await,
        }
    }

    /// The gates that were set but that no policy has, which are likely misspelt.
    pub(super) fn idle_gates(&self) -> impl Iterator<Item = &str> {
        self.gates.names().filter(|gate| !self.gates_named.iter().any(|named| named == gate))
    }

    pub(super) fn is_wanted(&mut self, document: &PolicyDocument) -> bool {
        self.gates_named.extend(document.spec.gate.clone());
        document.spec.gate.as_ref().is_none_or(|gate| self.gates.is_open(gate))
    }
}

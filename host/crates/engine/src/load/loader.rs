//! `Loader` turns a definition into a policy: it fetches and compiles the module, and checks the
//! settings.
//!
//! The loader remembers every module and policy that is still in use, so a reload pays only for
//! what has changed.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Weak};

use tollgate_api::config::{FeatureGates, Phase, PolicyDocument, TeamBounds, team_of};
use tollgate_api::digest::Digest;
use tollgate_kinds::Model;
use tollgate_oci::Registry;
use tollgate_plan::{Registration, Version, WebhookError};
use tollgate_sandbox::lookup::{Grants, NoContext, Provider};
use tollgate_sandbox::{Models, Module, ModuleError, Sandbox};

use super::assess::{self, Assessor};
use super::error::{LoadError, ObtainError};
use crate::findings::{Assessed, Interception};
use crate::guest::{Author, Draft, INTERPRETERS, Part, PolicyError, widen};
use crate::policy::{Policy, Purpose};
use crate::registries::WithRegistries;
use crate::source::{
    Contents, Definition, ModuleRef, Reading, Setting, Source, SourceError, Standard,
};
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
    /// The feature gates that policies named in the last pass.
    gates_named: Vec<String>,
    /// The caches that refused policies are waiting for. Holding them keeps them filling.
    awaited: Vec<Grants>,
}

/// One reading of the sources, in which each module is fetched once.
#[derive(Default)]
pub struct LoadRound {
    pub reading: Reading,
    /// Whether a policy loads only once its look-ups can answer. Otherwise it loads at once, and
    /// faults until they can.
    pub(super) needs_caches: bool,
    /// Whether the version being loaded is one that the cluster has in force already.
    pub(super) is_last_good: bool,
    has_fresh_model: bool,
    modules: HashMap<ModuleRef, Result<Arc<Module>, Arc<ObtainError>>>,
    /// The bytes of `modules`, which are dropped with the pass.
    wasm: HashMap<Digest, Cow<'static, [u8]>>,
}

impl LoadRound {
    /// The module for `reference`, if this pass has fetched and compiled it.
    pub(super) fn module(&self, reference: &ModuleRef) -> Option<&Arc<Module>> {
        self.modules.get(reference)?.as_ref().ok()
    }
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
            lookups: Arc::new(WithRegistries::new(Arc::new(NoContext), registry.images())),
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
        }
    }

    pub fn with_lookups(mut self, lookups: Arc<dyn Provider>) -> Self {
        self.setting.model = lookups.model();
        self.assessor.models = Models::new(lookups.discoverer(), self.setting.model.clone());
        Self { lookups: Arc::new(WithRegistries::new(lookups, self.registry.images())), ..self }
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
    pub async fn units(&mut self, source: &Source, pass: &mut LoadRound) -> Vec<Contents> {
        self.read(std::slice::from_ref(source), pass).await.into_iter().flatten().collect()
    }

    /// The units of each source. The model takes in the CRDs and snapshots among them.
    pub(super) async fn read(
        &mut self,
        sources: &[Source],
        pass: &mut LoadRound,
    ) -> Vec<Vec<Contents>> {
        let model = self.models().of_cluster().with_files_of(&self.setting.model);
        let setting = Setting { model, ..self.setting.clone() };
        let read = pass.reading.all(sources, &mut self.registry, &setting).await;
        self.models().set_files(Model::default().with_files_of(&read.model));
        for note in read.notes.iter().filter(|note| !self.notes.contains(*note)) {
            tracing::warn!("{note}");
        }
        self.notes = read.notes.into_iter().collect();
        read.units
    }

    /// Forgets unused modules and policies. The caller must hold the returned caches until the pass
    /// ends, or they could stop filling.
    pub(super) fn begin_pass(&mut self) -> Vec<Grants> {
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

    /// Loads one policy, even if its feature gate is off.
    pub async fn policy(
        &mut self,
        definition: &Definition,
        pass: &mut LoadRound,
    ) -> Result<Arc<Policy>, LoadError> {
        let loaded = self.reuse_or_load(definition, pass).await;
        let policy = loaded.map_err(|error| error.in_file_of(definition))?;
        let news = self.assessor.assess(&policy, Some(definition)).await;
        if !pass.is_last_good && self.assessor.refuses(&policy, definition) {
            let cause = PolicyError::Findings(policy.assessment().findings.clone());
            return Err(LoadError::policy(&policy.name, cause).in_file_of(definition));
        }
        news.iter().for_each(|news| assess::report(&policy, news));
        // A shadow only watches, so its findings do not hold back the policy.
        if let Some(shadow) = policy.shadow()
            && let Some(news) = self.assessor.assess(shadow, None).await
        {
            for finding in &news.findings {
                tracing::warn!("the shadow of policy {} has a finding: {finding}", policy.name);
            }
        }
        Ok(policy)
    }

    /// Brings the findings of a resource up to date. Returns whether it has new ones.
    pub(super) async fn assess_again(&mut self, policy: &Policy) -> bool {
        let Some(news) = self.assessor.assess(policy, None).await else { return false };
        assess::report(policy, &news);
        !news.findings.is_empty()
    }

    async fn reuse_or_load(
        &mut self,
        definition: &Definition,
        pass: &mut LoadRound,
    ) -> Result<Arc<Policy>, LoadError> {
        let mut document = definition.document.clone();
        let reference = &definition.module;
        let name = document.name.clone();
        let refused = |cause| LoadError::policy(&name, cause);
        if team_of(&name).is_some() {
            self.team_bounds.check(&document.spec).map_err(refused)?;
        }
        let module = self.module_of(&name, reference, pass).await?;
        if definition.bare {
            document.spec.phase = module.phases()[0];
            document.validate().map_err(refused)?;
        }
        let shadow_name = format!("{name} (its shadow)");
        let mut candidate = None;
        if let Some(promoted) = document.promoted() {
            let reference = definition.shadow_module.as_ref().unwrap_or(reference);
            candidate = Some((promoted, self.module_of(&shadow_name, reference, pass).await?));
        }
        let digests = [Some(module.digest), candidate.as_ref().map(|(_, module)| module.digest)];
        let pinned = |module: &ModuleRef| module.pinned(pass.reading.fetched(module));
        let pins = [Some(pinned(reference)), definition.shadow_module.as_ref().map(pinned)];
        let key = (name.clone(), Version::revision_of(&document.spec, digests));
        if let Some(unchanged) = self.policies.get(&key).and_then(Weak::upgrade) {
            unchanged.pin(pins);
            return Ok(unchanged);
        }

        let mut shadow = None;
        if let Some((document, module)) = candidate {
            let reference = definition.shadow_module.as_ref().unwrap_or(reference);
            let loading =
                self.load(&shadow_name, document, (reference, module), Purpose::Shadow, pass);
            shadow = Some(loading.await?);
        }
        let policy =
            self.load(&name, document, (reference, module), Purpose::Live(shadow), pass).await?;
        // A bare module has no document to hold rules, and a raw policy is sent no review.
        let can_have_rules = !definition.bare
            && policy.spec.phase != Phase::Convert
            && policy.module().is_some_and(|module| !module.is_raw);
        if self.needs_rules && can_have_rules && policy.rules.is_empty() {
            return Err(WebhookError::NoRules(policy.name.clone()).into());
        }
        self.registration.iter().try_for_each(|registration| registration.check(&policy))?;
        policy.pin(pins);
        self.policies.insert(key, Arc::downgrade(&policy));
        Ok(policy)
    }

    /// `name` is what an error calls the policy.
    async fn load(
        &mut self,
        name: &str,
        document: PolicyDocument,
        (reference, module): (&ModuleRef, Arc<Module>),
        purpose: Purpose,
        pass: &mut LoadRound,
    ) -> Result<Arc<Policy>, LoadError> {
        let refused = |cause: PolicyError| LoadError::policy(name, cause);
        let author = match (team_of(&document.name), &document.spec.tenant) {
            (Some(namespace), _) => Author::Team(self.team(namespace)),
            (None, Some(namespace)) => Author::Tenant(namespace.clone(), self.team_bounds.clone()),
            (None, None) => Author::Cluster,
        };
        let cel = ModuleRef::parse("std:cel", Path::new(""));
        let is_shadow = matches!(purpose, Purpose::Shadow);
        let is_module = |name: &&str| ModuleRef::parse(name, Path::new("")) == *reference;
        let part =
            if INTERPRETERS.iter().any(is_module) { Part::Interpreter } else { Part::Module };
        let digest = module.digest;
        // A CRD is often applied a moment before its policy, and polling would be too late for it.
        let mut groups = document.spec.rules.iter().flat_map(|rule| &rule.api_groups);
        if !pass.has_fresh_model && groups.any(|it| it.contains('.') && !Model::is_built_in(it)) {
            pass.has_fresh_model = true;
            self.models().refresh().await;
        }
        let model_of_guests = self.models().current();
        let mut granted = Cow::Borrowed(&document);
        if document.spec.capabilities.detected {
            let detected = Module::detected_capabilities(&pass.wasm[&digest]);
            widen(&mut granted.to_mut().spec.capabilities, &detected);
        }
        let mut draft =
            self.draft(&granted, module, part, author.clone()).await.map_err(refused)?;
        let rules = std::mem::take(&mut draft.rules);
        let mut findings = Vec::new();
        let mut conditions = None;
        if !document.spec.match_conditions.is_empty() {
            let module = self.module_of(name, &cel, pass).await?;
            let wasm = &pass.wasm[&module.digest];
            // The conditions are checked against the kinds of the rules in force.
            let mut document = document.clone();
            if document.spec.rules.is_empty() {
                document.spec.rules.clone_from(&rules);
            }
            let draft = self.draft(&document, module, Part::Conditions, author).await;
            let mut draft = draft.map_err(refused)?;
            findings.append(&mut draft.findings);
            let guest = draft.finish(wasm, is_shadow).await;
            conditions = Some(guest.map_err(|fault| refused(fault.into()))?);
        }
        if let Err(cause) = draft.grants().ready().await
            && pass.needs_caches
        {
            self.awaited.push(draft.grants().clone());
            return Err(LoadError::Lookup { policy: document.name, cause });
        }
        findings.append(&mut draft.findings);
        let guest = draft.finish(&pass.wasm[&digest], is_shadow).await;
        let guest = guest.map_err(|fault| refused(fault.into()))?;
        let policy = Policy::loaded(document, &rules, guest, conditions, purpose);
        policy.set_assessed(Assessed {
            of_guests: findings,
            model_of_guests,
            ..Assessed::default()
        });
        Ok(Arc::new(policy))
    }

    async fn draft(
        &self,
        document: &PolicyDocument,
        module: Arc<Module>,
        part: Part,
        author: Author,
    ) -> Result<Draft, PolicyError> {
        Draft::prepare(&self.sandbox, &*self.lookups, self.models(), document, module, part, author)
            .await
    }

    fn team(&mut self, namespace: &str) -> Arc<Team> {
        let known = self.teams.entry(namespace.to_owned()).or_default();
        let team =
            known.upgrade().unwrap_or_else(|| Team::new(namespace, self.team_bounds.clone()));
        *known = Arc::downgrade(&team);
        team
    }

    async fn module_of(
        &mut self,
        policy: &str,
        reference: &ModuleRef,
        pass: &mut LoadRound,
    ) -> Result<Arc<Module>, LoadError> {
        let failed = |cause| LoadError::Module {
            policy: policy.to_owned(),
            module: reference.clone(),
            cause,
        };
        self.module(reference, pass).await.map_err(failed)
    }

    async fn module(
        &mut self,
        reference: &ModuleRef,
        pass: &mut LoadRound,
    ) -> Result<Arc<Module>, Arc<ObtainError>> {
        if let Some(obtained) = pass.modules.get(reference) {
            return obtained.clone();
        }
        let fetched = self.fetch(reference, pass).await.map_err(ObtainError::from);
        let obtained = fetched
            .and_then(|wasm| {
                let module = self.compile(&wasm)?;
                pass.wasm.insert(module.digest, wasm);
                Ok(module)
            })
            .map_err(Arc::new);
        pass.modules.insert(reference.clone(), obtained.clone());
        obtained
    }

    pub async fn fetch(
        &mut self,
        reference: &ModuleRef,
        pass: &mut LoadRound,
    ) -> Result<Cow<'static, [u8]>, SourceError> {
        pass.reading.module(reference, self.standard, &mut self.registry).await
    }

    pub fn compile(&mut self, wasm: &[u8]) -> Result<Arc<Module>, ModuleError> {
        if let Some(shared) = self.modules.get(&Digest::of(wasm)).and_then(Weak::upgrade) {
            return Ok(shared);
        }
        let module = Arc::new(Module::load(&self.sandbox, wasm)?);
        self.modules.insert(module.digest, Arc::downgrade(&module));
        Ok(module)
    }
}

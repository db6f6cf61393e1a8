//! Turning units into policies: fetch, compile, check settings.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tollgate_api::config::{FeatureGates, Phase, PolicyDocument};
use tollgate_api::digest::Digest;
use tollgate_files::Files;
use tollgate_oci::{Fetched, Registry, Wait};
use tollgate_sandbox::Sandbox;
use tollgate_sandbox::lookup::{Grants, NoContext, Provider};
use tollgate_sandbox::{Module, ModuleError};

use super::attempt::{Attempt, LoadError, ObtainError};
use super::resources::Resource;
use crate::chain::Chain;
use crate::policy::{Policy, Role};
use crate::source::{Definition, ModuleRef, Reading, Source, SourceError, Standard, Unit};
use crate::webhooks::Registration;

pub struct Loader {
    sandbox: Arc<Sandbox>,
    standard: Standard,
    gates: FeatureGates,
    lookups: Arc<dyn Provider>,
    pub(super) registry: Registry,
    /// If the server registers its webhooks, a policy must fit an entry.
    registration: Option<Registration>,
    /// So that policies with one module share its code.
    modules: HashMap<Digest, Weak<Module>>,
    /// By name and revision, so that an unchanged policy is not loaded again.
    policies: HashMap<(String, String), Weak<Policy>>,
    /// The gates that the last pass found on policies.
    gates_named: Vec<String>,
    /// The caches that refused policies are waiting for, which must go on filling.
    awaited: Vec<Grants>,
}

/// One reading of the sources, in which each module is fetched once.
#[derive(Default)]
pub struct Pass {
    pub reading: Reading,
    modules: HashMap<ModuleRef, Result<Arc<Module>, Arc<ObtainError>>>,
    /// The bytes of those modules, which outlive no pass.
    wasm: HashMap<Digest, Cow<'static, [u8]>>,
}

impl Pass {
    pub(super) fn is_reload(&self) -> bool {
        self.reading.wait == Wait::Briefly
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
            registry,
            registration: None,
            gates,
            lookups: Arc::new(NoContext),
            modules: HashMap::new(),
            policies: HashMap::new(),
            gates_named: Vec::new(),
            awaited: Vec::new(),
        }
    }

    pub fn with_lookups(self, lookups: Arc<dyn Provider>) -> Self {
        Self { lookups, ..self }
    }

    pub fn registering(self, registration: Option<Registration>) -> Self {
        Self { registration, ..self }
    }

    pub async fn units(&mut self, source: &Source, pass: &mut Pass) -> Vec<Unit> {
        pass.reading.units(source, &mut self.registry).await
    }

    pub(super) async fn attempt_all(
        &mut self,
        sources: &[Source],
        resources: &[Resource],
        wait: Wait,
    ) -> (Vec<Attempt>, Files) {
        let _awaited = std::mem::take(&mut self.awaited);
        self.modules.retain(|_, module| module.strong_count() > 0);
        self.policies.retain(|_, policy| policy.strong_count() > 0);
        self.gates_named.clear();
        let (mut attempts, mut pass) = (Vec::new(), Pass::default());
        pass.reading.wait = wait;
        for reference in resources.iter().filter_map(Resource::artifact) {
            self.registry.follow(&reference);
        }
        for (index, source) in sources.iter().enumerate() {
            for unit in self.units(source, &mut pass).await {
                attempts.push(self.attempt(index, unit, &mut pass).await);
            }
        }
        for resource in resources {
            attempts.push(self.attempt_resource(resource, &mut pass).await);
        }
        self.registry.sweep();
        (attempts, pass.reading.files)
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

    pub(super) async fn attempt(&mut self, source: usize, unit: Unit, pass: &mut Pass) -> Attempt {
        let Unit { origin, digest, bundle, definitions, salvaged, tests, error } = unit;
        let error = error.map(LoadError::from);
        let tests = tests.into_iter().map(Arc::new).collect();
        let mut attempt = Attempt { source, origin, digest, error, tests, ..Attempt::default() };
        attempt.unloaded.extend(salvaged.into_iter().filter(|document| self.is_wanted(document)));
        for definition in definitions {
            if !self.is_wanted(&definition.document) {
                attempt.gated_off.push(definition.document.name);
                continue;
            }
            let loaded = self.policy(&definition, pass).await;
            let modules = definition.shadow_module.iter().chain([&definition.module]);
            let fetched = modules.filter_map(|module| pass.reading.fetched(module)).chain(&bundle);
            let name = &definition.document.name;
            attempt.artifacts.extend(fetched.map(|each: &Fetched| (name.clone(), each.clone())));
            attempt.pinned_module =
                Some(definition.module.pinned(pass.reading.fetched(&definition.module)));
            match loaded {
                Ok(policy) => attempt.policies.push(policy),
                Err(error) => {
                    attempt.unloaded.push(definition.document);
                    attempt.error.get_or_insert(error);
                }
            }
        }
        attempt
    }

    fn is_wanted(&mut self, document: &PolicyDocument) -> bool {
        self.gates_named.extend(document.spec.gate.clone());
        document.spec.gate.as_ref().is_none_or(|gate| self.gates.is_open(gate))
    }

    /// Loads one policy, whatever its gate.
    pub async fn policy(
        &mut self,
        definition: &Definition,
        pass: &mut Pass,
    ) -> Result<Arc<Policy>, LoadError> {
        let (mut document, reference) = (definition.document.clone(), &definition.module);
        let name = document.name.clone();
        let module = self.module_of(&name, reference, pass).await?;
        let refused = |cause| LoadError::Policy { policy: name.clone(), cause };
        if definition.bare {
            document.spec.phase = module.phases()[0];
            document.validate().map_err(|error| refused(error.into()))?;
        }
        let shadow_name = format!("{name} (its shadow)");
        let mut candidate = None;
        if let Some(promoted) = document.promoted() {
            let reference = definition.shadow_module.as_ref().unwrap_or(reference);
            candidate = Some((promoted, self.module_of(&shadow_name, reference, pass).await?));
        }
        let digests = [Some(module.digest), candidate.as_ref().map(|(_, module)| module.digest)];
        let key = (name.clone(), Policy::revision_of(&document.spec, digests));
        if let Some(unchanged) = self.policies.get(&key).and_then(Weak::upgrade) {
            return Ok(unchanged);
        }

        let grants = self.grants(&document, pass).await?;
        let mut shadow = None;
        if let Some((document, module)) = candidate {
            let wasm = &pass.wasm[&module.digest];
            let loaded =
                Policy::load(&self.sandbox, document, module, wasm, grants.clone(), Role::Shadow)
                    .await;
            shadow = Some(Arc::new(
                loaded.map_err(|cause| LoadError::Policy { policy: shadow_name, cause })?,
            ));
        }
        let wasm = &pass.wasm[&module.digest];
        let loaded =
            Policy::load(&self.sandbox, document, module, wasm, grants, Role::Live(shadow)).await;
        let policy = Arc::new(loaded.map_err(refused)?);
        if let Some(registration) =
            self.registration.as_ref().filter(|_| policy.spec.phase != Phase::Convert)
        {
            registration.entry(&policy.path, &Chain::of(policy.clone()))?;
        }
        self.policies.insert(key, Arc::downgrade(&policy));
        Ok(policy)
    }

    async fn grants(
        &mut self,
        document: &PolicyDocument,
        pass: &Pass,
    ) -> Result<Grants, LoadError> {
        let grants = Grants::open(&*self.lookups, &document.spec.lookups);
        match grants.ready().await {
            // At start it serves without its caches, and faults.
            Err(cause) if pass.is_reload() => {
                self.awaited.push(grants);
                Err(LoadError::Lookup { policy: document.name.clone(), cause })
            }
            _ => Ok(grants),
        }
    }

    async fn module_of(
        &mut self,
        policy: &str,
        reference: &ModuleRef,
        pass: &mut Pass,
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
        pass: &mut Pass,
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
        pass: &mut Pass,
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

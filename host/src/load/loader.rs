//! Turning units into policies: fetch, compile, check settings.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use crate::chain::Conflict;
use crate::config::{FeatureGates, PolicyDocument};
use crate::digest::Digest;
use crate::guest::{Module, ModuleError};
use crate::lookup::{Grants, NoContext, Provider};
use crate::policy::{Policy, PolicyError};
use crate::sandbox::Sandbox;
use crate::source::{Definition, ModuleRef, Source, SourceError, Unit};
use crate::watch::Files;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("policy {policy}: module {module}: {cause}")]
    Module { policy: String, module: ModuleRef, cause: Arc<ObtainError> },
    #[error("policy {policy}: {cause}")]
    Policy { policy: String, cause: PolicyError },
    #[error(transparent)]
    Conflict(#[from] Arc<Conflict>),
}

#[derive(Debug, thiserror::Error)]
pub enum ObtainError {
    #[error(transparent)]
    Fetch(#[from] SourceError),
    #[error(transparent)]
    Load(#[from] ModuleError),
}

/// What came of one unit.
pub struct Attempt {
    /// The index of its source.
    pub source: usize,
    pub origin: String,
    pub digest: Option<Digest>,
    pub policies: Vec<Arc<Policy>>,
    /// The policies that it names but that did not load.
    pub unloaded: Vec<PolicyDocument>,
    pub error: Option<LoadError>,
    /// What serves in spite of the error, where nothing of that name does yet.
    pub stand_ins: Vec<Arc<Policy>>,
}

impl Attempt {
    /// Lets the policies that loaded serve, and the others fault.
    pub fn keep_going(&mut self) {
        let unavailable =
            self.unloaded.drain(..).map(|policy| Arc::new(Policy::unavailable(policy)));
        self.stand_ins = self.policies.iter().cloned().chain(unavailable).collect();
    }
}

pub struct Loader {
    sandbox: Arc<Sandbox>,
    gates: FeatureGates,
    lookups: Arc<dyn Provider>,
    /// So that policies with one module share its code.
    modules: HashMap<Digest, Weak<Module>>,
    /// By name and revision, so that an unchanged policy is not loaded again.
    policies: HashMap<(String, String), Weak<Policy>>,
    /// The gates that the last pass found on policies.
    gates_named: Vec<String>,
}

/// One reading of the sources, in which each module is fetched once.
#[derive(Default)]
pub struct Pass {
    pub files: Files,
    modules: HashMap<ModuleRef, Result<Arc<Module>, Arc<ObtainError>>>,
}

impl Loader {
    pub fn new(sandbox: Arc<Sandbox>, gates: FeatureGates) -> Self {
        Self {
            sandbox,
            gates,
            lookups: Arc::new(NoContext),
            modules: HashMap::new(),
            policies: HashMap::new(),
            gates_named: Vec::new(),
        }
    }

    pub fn with_lookups(self, lookups: Arc<dyn Provider>) -> Self {
        Self { lookups, ..self }
    }

    pub(super) async fn attempt_all(&mut self, sources: &[Source]) -> (Vec<Attempt>, Files) {
        self.modules.retain(|_, module| module.strong_count() > 0);
        self.policies.retain(|_, policy| policy.strong_count() > 0);
        self.gates_named.clear();
        let (mut attempts, mut pass) = (Vec::new(), Pass::default());
        for (index, source) in sources.iter().enumerate() {
            for unit in source.read(&mut pass.files).await {
                attempts.push(self.attempt(index, unit, &mut pass).await);
            }
        }
        (attempts, pass.files)
    }

    /// The gates that were set but that no policy has, which are likely misspelt.
    pub(super) fn idle_gates(&self) -> impl Iterator<Item = &str> {
        self.gates.names().filter(|gate| !self.gates_named.iter().any(|named| named == gate))
    }

    async fn attempt(&mut self, source: usize, unit: Unit, pass: &mut Pass) -> Attempt {
        let Unit { origin, digest, definitions, salvaged, error, .. } = unit;
        let error = error.map(LoadError::from);
        let mut attempt = Attempt {
            source,
            origin,
            digest,
            policies: vec![],
            unloaded: vec![],
            error,
            stand_ins: vec![],
        };
        attempt.unloaded.extend(salvaged.into_iter().filter(|document| self.is_wanted(document)));
        for definition in definitions {
            if !self.is_wanted(&definition.document) {
                continue;
            }
            match self.policy(&definition, pass).await {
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
        let module = self.module(reference, pass).await.map_err(|cause| LoadError::Module {
            policy: name.clone(),
            module: reference.clone(),
            cause,
        })?;
        let refused = |cause| LoadError::Policy { policy: name.clone(), cause };
        if definition.bare {
            document.spec.phase = module.phases()[0];
            document.validate().map_err(|error| refused(error.into()))?;
        }
        let key = (name.clone(), Policy::revision_of(&document.spec, Some(module.digest)));
        if let Some(unchanged) = self.policies.get(&key).and_then(Weak::upgrade) {
            return Ok(unchanged);
        }
        let grants = Grants::open(&*self.lookups, &document.spec.lookups);
        let policy =
            Arc::new(Policy::load(&self.sandbox, document, module, grants).await.map_err(refused)?);
        self.policies.insert(key, Arc::downgrade(&policy));
        Ok(policy)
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
        let obtained = fetched.and_then(|wasm| Ok(self.compile(&wasm)?)).map_err(Arc::new);
        pass.modules.insert(reference.clone(), obtained.clone());
        obtained
    }

    pub async fn fetch(
        &self,
        reference: &ModuleRef,
        pass: &mut Pass,
    ) -> Result<Cow<'static, [u8]>, SourceError> {
        reference.fetch(&mut pass.files).await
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

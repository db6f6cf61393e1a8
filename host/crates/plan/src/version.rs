//! One version of one policy, as far as planning needs to know it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use tollgate_api::config::{
    FailurePolicy, Mode, Phase, PolicyDocument, PolicySpec, Reinvocation, Rule, Scope, team_of,
};
use tollgate_api::digest::Digest;
use tollgate_api::json;

use crate::api_versions;

#[derive(Debug)]
pub struct Version {
    pub name: Arc<str>,
    /// The policy's own path.
    pub path: String,
    pub spec: PolicySpec,
    /// The spec's rules, else the module's. With none, every request that is sent matches.
    pub rules: Vec<Rule>,
    /// CEL for the API server, each on one line, that holds for every request that it would judge.
    /// `std:cel` derives them from its match conditions.
    pub preconditions: Vec<String>,
    /// Its module and its shadow's. A version that could not load has neither.
    pub modules: [Option<Digest>; 2],
    /// Changes whenever the spec or a module does. Replicas of different releases compare it.
    pub revision: String,
    /// Its [`sharing_key`] when it is alone on its path, as most are.
    pub(crate) sharing_key: String,
}

impl Version {
    pub fn new(
        document: PolicyDocument,
        module_rules: &[Rule],
        modules: [Option<Digest>; 2],
    ) -> Arc<Self> {
        Self::with_preconditions(document, module_rules, modules, Vec::new())
    }

    pub fn with_preconditions(
        document: PolicyDocument,
        module_rules: &[Rule],
        modules: [Option<Digest>; 2],
        preconditions: Vec<String>,
    ) -> Arc<Self> {
        let path = document.path();
        let PolicyDocument { name, spec } = document;
        let mut rules = if spec.rules.is_empty() { module_rules } else { &spec.rules }.to_vec();
        // A namespace selector alone would let the API server send cluster-scoped objects.
        if team_of(&name).is_some() {
            rules.iter_mut().for_each(|rule| rule.scope = Scope::Namespaced);
        }
        let revision = Self::revision_of(&spec, modules);
        let mut version = Self {
            name: name.into(),
            path,
            spec,
            rules,
            preconditions,
            modules,
            revision,
            sharing_key: String::new(),
        };
        version.sharing_key = sharing_key(&[&version]);
        Arc::new(version)
    }

    /// A version that could not load, and so faults on every request that it is for.
    pub fn unavailable(document: PolicyDocument, module_rules: &[Rule]) -> Arc<Self> {
        Self::new(document, module_rules, [None; 2])
    }

    pub fn revision_of(spec: &PolicySpec, modules: [Option<Digest>; 2]) -> String {
        let mut identity = serde_json::json!([spec, modules]);
        identity.sort_all_objects();
        Digest::of(json::bytes(&identity)).short()
    }

    pub fn document(&self) -> PolicyDocument {
        PolicyDocument { name: self.name.to_string(), spec: self.spec.clone() }
    }

    pub fn with_mode(self: &Arc<Self>, mode: Mode) -> Arc<Self> {
        if mode == self.spec.mode {
            return self.clone();
        }
        let mut document = self.document();
        document.spec.mode = mode;
        Self::with_preconditions(document, &self.rules, self.modules, self.preconditions.clone())
    }

    /// The same, with each of its modes weakened to this one if it is stricter.
    pub fn no_stricter_than(self: &Arc<Self>, mode: Mode) -> Arc<Self> {
        if self.spec.strictest_mode() >= mode {
            return self.clone();
        }
        let mut document = self.document();
        document.spec.mode = document.spec.mode.max(mode);
        document.spec.modes.iter_mut().for_each(|entry| entry.mode = entry.mode.max(mode));
        Self::with_preconditions(document, &self.rules, self.modules, self.preconditions.clone())
    }

    pub fn differs_only_in_modes(&self, other: &Self) -> bool {
        let PolicySpec { mode, modes, .. } = &other.spec;
        let spec = PolicySpec { mode: *mode, modes: modes.clone(), ..self.spec.clone() };
        self.name == other.name && Self::revision_of(&spec, self.modules) == other.revision
    }

    /// Its namespace, if it is a NamespacedPolicy. Nothing outside that namespace waits for one.
    pub fn team(&self) -> Option<&str> {
        team_of(&self.name)
    }

    pub(crate) fn owner(&self) -> Option<String> {
        self.team().map(str::to_owned)
    }

    pub(crate) fn mutates(&self) -> bool {
        self.spec.phase == Phase::Mutate
    }

    pub fn is_available(&self) -> bool {
        self.modules[0].is_some()
    }

    /// Whether it does so in any namespace.
    pub fn enforces(&self) -> bool {
        self.spec.strictest_mode() == Mode::Enforce
    }

    pub fn denies_on_a_fault(&self) -> bool {
        self.enforces() && self.spec.failure_policy.on_a_fault() == FailurePolicy::Fail
    }

    /// Whether the API server is to deny a request when its call fails.
    pub fn fails_closed(&self) -> bool {
        self.enforces() && self.spec.failure_policy == FailurePolicy::Fail
    }
}

/// Stands for all that the API server decides once for a whole entry, so chains with equal keys can
/// share one. It is part of a registered path, so it must stay the same from one release to the next.
pub(crate) fn sharing_key(chain: &[&Version]) -> String {
    let first = &chain[0].spec;
    let fails_closed = chain.iter().any(|member| member.fails_closed());
    let versions = api_versions::key(chain.iter().flat_map(|member| &member.rules));
    let mut shared = json::bytes(&(fails_closed, &first.namespace_selector, versions));
    if first.reinvocation_policy == Reinvocation::Never {
        shared.extend(b"once");
    }
    Digest::of(shared).short()
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.revision == other.revision && self.name == other.name
    }
}

impl Eq for Version {}

impl Hash for Version {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.revision).hash(state);
    }
}

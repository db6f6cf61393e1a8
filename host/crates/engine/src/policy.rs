//! One loaded policy: a module with its settings, limits and the requests that it is for.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use tokio::time::Instant;
use tollgate_api::config::{
    ConfigError, FailurePolicy, Mode, Phase, PolicyDocument, PolicySpec, Rule,
};
use tollgate_api::digest::Digest;
use tollgate_api::json;
use tollgate_api::matcher::Matcher;
use tollgate_api::review::{Fault, Outcome, Request, Verdict};
use tollgate_sandbox::lookup::{Grants, Provider};
use tollgate_sandbox::{Allowance, Sandbox};
use tollgate_sandbox::{Context, Module};

use crate::metrics::{PolicyMetrics, Totals};

pub struct Policy {
    pub name: Arc<str>,
    pub path: String,
    pub spec: PolicySpec,
    /// Changes whenever the spec or the module does.
    pub revision: String,
    pub loaded_at: Timestamp,
    /// None for a test or a shadow.
    metrics: Option<PolicyMetrics>,
    shadow: Option<Arc<Policy>>,
    pub matcher: Matcher,
    /// For a policy that could not load, the fault of its every evaluation.
    guest: Result<Guest, Fault>,
}

#[derive(Clone)]
struct Guest {
    module: Arc<Module>,
    context: Context,
}

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("its module cannot {wanted}; write `phase: {offered}` if you mean it to {offered}")]
    Phase { wanted: Phase, offered: Phase },
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// What a policy is loaded as.
pub enum Role {
    /// To answer requests, perhaps with a shadow.
    Live(Option<Arc<Policy>>),
    Shadow,
}

impl Policy {
    /// Fails if the module does not accept the settings.
    pub async fn load(
        sandbox: &Arc<Sandbox>,
        document: PolicyDocument,
        module: Arc<Module>,
        wasm: &[u8],
        grants: Grants,
        role: Role,
    ) -> Result<Self, PolicyError> {
        const QUEUEING: Duration = Duration::from_secs(30);
        let (spec, phases) = (&document.spec, module.phases());
        if !phases.contains(&spec.phase) {
            return Err(PolicyError::Phase { wanted: spec.phase, offered: phases[0] });
        }
        let invalid = |error| ConfigError::field("spec.limits", error);
        let (timeout, memory) =
            (spec.limits.timeout().map_err(invalid)?, spec.limits.memory().map_err(invalid)?);
        let settings = match &spec.settings {
            serde_json::Value::Null => Bytes::from_static(b"{}"),
            settings => json::bytes(settings).into(),
        };
        let allowance = |timeout, is_shadow| {
            Allowance::new(document.name.as_str().into(), timeout, memory, is_shadow)
        };
        // A moment's load on the machine must not refuse a good version for good. Nor may a reload
        // wait for the shadows' room, which the shadows that it would replace may have filled.
        let patient = allowance(timeout.max(Duration::from_secs(5)), false);
        let mut context = Context {
            sandbox: sandbox.clone(),
            allowance: patient,
            settings,
            grants,
            snapshot: None,
        };
        module.check_settings(&context, Instant::now() + QUEUEING).await?;
        context.snapshot = module.snapshot(&context, wasm).await;
        context.allowance = allowance(timeout, matches!(role, Role::Shadow));
        let digest = module.digest;
        let mut policy = Self::new(document, Ok(Guest { module, context }));
        let Role::Live(shadow) = role else { return Ok(policy) };
        let shadow_module = shadow.as_ref().and_then(|shadow| shadow.module());
        policy.revision = Self::revision_of(
            &policy.spec,
            [Some(digest), shadow_module.map(|module| module.digest)],
        );
        Ok(Self { shadow, ..policy }.observed())
    }

    /// A policy that faults on every request that it is for.
    pub fn unavailable(document: PolicyDocument) -> Self {
        let fault = Fault::Unavailable("it failed to load; see /policies".into());
        Self::new(document, Err(fault)).observed()
    }

    /// This policy for a test: its look-ups go to `provider`, and it is neither counted nor logged.
    pub fn rehearsal(&self, provider: &dyn Provider) -> Self {
        let mut guest = self.guest.clone();
        if let Ok(guest) = &mut guest {
            guest.context.grants = Grants::open(provider, &self.spec.lookups);
        }
        Self::new(self.document(), guest)
    }

    fn observed(self) -> Self {
        Self { metrics: Some(PolicyMetrics::new(&self.name)), ..self }
    }

    fn new(document: PolicyDocument, guest: Result<Guest, Fault>) -> Self {
        let module = guest.as_ref().ok().map(|guest| &*guest.module);
        Self {
            name: document.name.as_str().into(),
            path: document.path(),
            revision: Self::revision_of(&document.spec, [module.map(|module| module.digest), None]),
            shadow: None,
            loaded_at: Timestamp::now(),
            metrics: None,
            matcher: Matcher::new(
                &document.spec,
                module.map_or(&[], |module| &module.metadata.rules),
            ),
            spec: document.spec,
            guest,
        }
    }

    /// `modules` are its own and its shadow's.
    pub fn revision_of(spec: &PolicySpec, modules: [Option<Digest>; 2]) -> String {
        let mut identity = serde_json::json!([spec, modules]);
        identity.sort_all_objects();
        Digest::of(json::bytes(&identity)).short()
    }

    pub fn document(&self) -> PolicyDocument {
        PolicyDocument { name: self.name.to_string(), spec: self.spec.clone() }
    }

    pub fn shadow(&self) -> Option<&Arc<Policy>> {
        self.shadow.as_ref()
    }

    pub fn totals(&self) -> Totals {
        self.metrics.as_ref().map(PolicyMetrics::totals).unwrap_or_default()
    }

    pub fn module(&self) -> Option<&Arc<Module>> {
        self.guest.as_ref().ok().map(|guest| &guest.module)
    }

    /// The spec's rules, else the module's. None means everything sent.
    pub fn rules(&self) -> &[Rule] {
        self.matcher.rules()
    }

    /// Whether a fault denies the request.
    pub fn fails_closed(&self) -> bool {
        self.spec.mode == Mode::Enforce && self.spec.failure_policy == FailurePolicy::Fail
    }

    pub fn applies_to(&self, request: &Request) -> bool {
        let mismatch = self.matcher.check(request).err();
        if let Some(reason) = mismatch {
            tracing::trace!(policy = &*self.name, uid = request.attributes.uid, %reason, "no match");
        }
        mismatch.is_none()
    }

    pub fn is_rehearsal(&self) -> bool {
        self.metrics.is_none()
    }

    pub fn observe(&self, outcome: &Outcome, elapsed: Duration) {
        if let Some(metrics) = &self.metrics {
            metrics.observe(outcome, elapsed);
        }
    }

    pub async fn admit(&self, request: &Request, deadline: Instant) -> Result<Verdict, Fault> {
        let Guest { module, context } = self.guest.as_ref().map_err(Fault::clone)?;
        module.admit(context, deadline, self.spec.phase, request).await
    }

    pub async fn convert(
        &self,
        object: &[u8],
        desired_api_version: &str,
        deadline: Instant,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let Guest { module, context } = self.guest.as_ref().map_err(Fault::clone)?;
        module.convert(context, deadline, object, desired_api_version).await
    }
}

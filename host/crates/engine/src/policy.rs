//! A `Policy` is a loaded version, with the module that evaluates it and the metrics that count it.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use tokio::time::Instant;
use tollgate_api::config::{ConfigError, Phase, PolicyDocument};
use tollgate_api::json;
use tollgate_api::matcher::Matcher;
use tollgate_api::review::{Fault, Outcome, Request, Verdict};
use tollgate_plan::{Role, Version};
use tollgate_sandbox::lookup::{Grants, LookupError, Provider};
use tollgate_sandbox::{Allowance, Context, Module, Sandbox};

use crate::metrics::{PolicyMetrics, Totals};

pub struct Policy {
    pub version: Arc<Version>,
    pub role: Role,
    pub loaded_at: Timestamp,
    /// None for a test or a shadow.
    metrics: Option<PolicyMetrics>,
    shadow: Option<Arc<Policy>>,
    pub matcher: Matcher,
    /// None if the policy could not load, so that every evaluation faults.
    guest: Option<Guest>,
    /// References to its module and its shadow's, pinned to the digests that were last fetched.
    pins: Mutex<Pins>,
}

pub type Pins = [Option<String>; 2];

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

/// What a policy is loaded for.
pub enum Purpose {
    /// To answer requests, perhaps with a shadow.
    Live(Option<Arc<Policy>>),
    Shadow,
}

impl Deref for Policy {
    type Target = Version;

    fn deref(&self) -> &Version {
        &self.version
    }
}

impl Policy {
    /// Fails if the module does not accept the settings.
    pub async fn load(
        sandbox: &Arc<Sandbox>,
        document: PolicyDocument,
        module: Arc<Module>,
        wasm: &[u8],
        grants: Grants,
        purpose: Purpose,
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
        // The settings check gets extra time, so that a busy machine does not refuse good settings.
        // It never runs in the shadows' room, which the shadows being replaced may have filled.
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
        context.allowance = allowance(timeout, matches!(purpose, Purpose::Shadow));
        let (metrics, shadow) = match purpose {
            Purpose::Live(shadow) => (Some(PolicyMetrics::new(&document.name)), shadow),
            Purpose::Shadow => (None, None),
        };
        let modules = [Some(module.digest), shadow.as_ref().and_then(|shadow| shadow.modules[0])];
        let version = Version::new(document, &module.metadata.rules, modules);
        Ok(Self { metrics, shadow, ..Self::new(version, Some(Guest { module, context })) })
    }

    /// A policy that faults on every request that it is for.
    pub fn unavailable(version: Arc<Version>, role: Role) -> Self {
        Self { role, metrics: Some(PolicyMetrics::new(&version.name)), ..Self::new(version, None) }
    }

    /// A copy of this policy in `role`, for a `version` that differs at most in its mode.
    pub fn serving(&self, version: Arc<Version>, role: Role) -> Self {
        Self {
            role,
            loaded_at: self.loaded_at,
            metrics: Some(PolicyMetrics::new(&self.name)),
            shadow: self.shadow.clone().filter(|_| role == Role::Current),
            pins: self.pins().into(),
            ..Self::new(version, self.guest.clone())
        }
    }

    /// A copy for a test: its look-ups go to `provider`, and it is neither counted nor logged.
    pub fn rehearsal(&self, provider: &dyn Provider) -> Self {
        let mut guest = self.guest.clone();
        if let Some(guest) = &mut guest {
            guest.context.grants = Grants::open(provider, &self.spec.lookups);
        }
        Self::new(self.version.clone(), guest)
    }

    fn new(version: Arc<Version>, guest: Option<Guest>) -> Self {
        Self {
            role: Role::Current,
            loaded_at: Timestamp::now(),
            metrics: None,
            shadow: None,
            matcher: Matcher::new(&version.spec, &version.rules),
            pins: Mutex::default(),
            version,
            guest,
        }
    }

    pub fn pins(&self) -> Pins {
        self.pins.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Updates the pins. An unchanged module may arrive in a new manifest, and the registry may
    /// then delete the old manifest.
    pub(crate) fn pin(&self, pins: Pins) {
        *self.pins.lock().unwrap_or_else(PoisonError::into_inner) = pins;
    }

    pub fn shadow(&self) -> Option<&Arc<Policy>> {
        self.shadow.as_ref()
    }

    pub fn totals(&self) -> Totals {
        self.metrics.as_ref().map(PolicyMetrics::totals).unwrap_or_default()
    }

    pub fn module(&self) -> Option<&Arc<Module>> {
        self.guest.as_ref().map(|guest| &guest.module)
    }

    /// Fails if any of the policy's look-ups would fault now.
    pub fn check_lookups(&self) -> Result<(), LookupError> {
        self.guest.as_ref().map_or(Ok(()), |guest| guest.context.grants.check())
    }

    pub fn applies_to(&self, request: &Request) -> bool {
        let mismatch = self.matcher.check(request).err();
        if let Some(reason) = mismatch {
            tracing::trace!(policy = &*self.name, uid = request.attributes.uid, %reason, "no match");
        }
        mismatch.is_none()
    }

    pub fn is_off_the_record(&self) -> bool {
        self.metrics.is_none()
    }

    pub fn observe(&self, outcome: &Outcome, elapsed: Duration) {
        if let Some(metrics) = &self.metrics {
            metrics.observe(outcome, elapsed);
        }
    }

    pub async fn admit(&self, request: &Request, deadline: Instant) -> Result<Verdict, Fault> {
        let Guest { module, context } = self.guest()?;
        module.admit(context, deadline, self.spec.phase, request).await
    }

    pub async fn convert(
        &self,
        object: &[u8],
        desired_api_version: &str,
        deadline: Instant,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let Guest { module, context } = self.guest()?;
        module.convert(context, deadline, object, desired_api_version).await
    }

    fn guest(&self) -> Result<&Guest, Fault> {
        self.guest
            .as_ref()
            .ok_or_else(|| Fault::Unavailable("it failed to load; see /health".into()))
    }
}

//! A `Policy` is a loaded version, with the module that evaluates it and the metrics that count it.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use tokio::time::Instant;
use tollgate_api::config::{LookupKind, Mode, Phase, PolicyDocument, PolicySpec, Rule};
use tollgate_api::json::Reads;
use tollgate_api::matcher::Matcher;
use tollgate_api::review::{Attributes, Fault, Labels, Outcome, Request, Verdict};
use tollgate_kinds::{Finding, Model};
use tollgate_objects::{LookupError, Object};
use tollgate_plan::{Role, Version};
use tollgate_sandbox::lookup::{Grants, Provider};
use tollgate_sandbox::{Coverage, Models, Module};

use crate::activity::Tally;
use crate::findings::{Assessed, Assessment};
use crate::guest::Guest;
pub use crate::guest::PolicyError;
use crate::metrics::PolicyMetrics;
use crate::team::Team;

pub struct Policy {
    pub version: Arc<Version>,
    pub role: Role,
    pub loaded_at: Timestamp,
    /// None for a test or a shadow.
    record: Option<Record>,
    shadow: Option<Arc<Policy>>,
    pub matcher: Matcher,
    /// None if the policy could not load, so that every evaluation faults.
    guest: Option<Guest>,
    /// Evaluates `spec.matchConditions`, if there are any.
    conditions: Option<Guest>,
    /// What a mutator is sent of a new object, if it has said what it reads.
    edits: Option<Reads>,
    /// References to its module and its shadow's, pinned to the digests that were last fetched.
    pins: Mutex<Pins>,
    /// Its copies share this, so that all learn of a change in the model.
    assessed: Arc<Mutex<Assessed>>,
}

/// Where a policy that answers requests is counted.
struct Record {
    /// By its name, for Prometheus.
    metrics: PolicyMetrics,
    /// By its revision.
    tally: Arc<Tally>,
}

impl Record {
    fn of(version: &Version) -> Self {
        Self { metrics: PolicyMetrics::new(&version.name), tally: Tally::of(version) }
    }
}

pub type Pins = [Option<String>; 2];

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
    /// `rules` are the module's defaults.
    pub(crate) fn loaded(
        document: PolicyDocument,
        rules: &[Rule],
        guest: Guest,
        conditions: Option<Guest>,
        purpose: Purpose,
    ) -> Self {
        let is_live = matches!(purpose, Purpose::Live(_));
        let shadow = match purpose {
            Purpose::Live(shadow) => shadow,
            Purpose::Shadow => None,
        };
        let modules =
            [Some(guest.module.digest), shadow.as_ref().and_then(|shadow| shadow.modules[0])];
        let guests = conditions.iter().chain([&guest]);
        let preconditions = guests.filter_map(|guest| guest.precondition.clone()).collect();
        let version = Version::with_preconditions(document, rules, modules, preconditions);
        let record = is_live.then(|| Record::of(&version));
        Self { record, shadow, conditions, ..Self::new(version, Some(guest)) }
    }

    /// A policy that faults on every request that it is for.
    pub fn unavailable(version: Arc<Version>, role: Role) -> Self {
        Self { role, record: Some(Record::of(&version)), ..Self::new(version, None) }
    }

    /// A copy of this policy in `role`, for a `version` that differs at most in its mode.
    pub fn serving(&self, version: Arc<Version>, role: Role) -> Self {
        Self {
            role,
            loaded_at: self.loaded_at,
            record: Some(Record::of(&version)),
            shadow: self.shadow.clone().filter(|_| role == Role::Current),
            pins: self.pins().into(),
            assessed: self.assessed.clone(),
            conditions: self.conditions.clone(),
            ..Self::new(version, self.guest.clone())
        }
    }

    /// A copy for a test: its look-ups go to `provider`, and it is neither counted nor logged.
    pub fn rehearsal(&self, provider: &dyn Provider) -> Self {
        let [mut guest, mut conditions] = [self.guest.clone(), self.conditions.clone()];
        for Guest { context, .. } in guest.iter_mut().chain(&mut conditions) {
            context.grants = context.grants.reopen(provider);
            let files = context.models.of_files().with_files_of(&provider.model());
            context.models = Models::new(None, files);
        }
        Self { conditions, ..Self::new(self.version.clone(), guest) }
    }

    fn new(version: Arc<Version>, guest: Option<Guest>) -> Self {
        let mutator = guest.as_ref().filter(|_| version.spec.phase == Phase::Mutate);
        let reads = mutator.and_then(|guest| guest.context.reads.as_ref());
        let mut matcher = Matcher::new(&version.spec, &version.rules);
        if version.team().is_some() || version.spec.tenant.is_some() {
            matcher = matcher.confined(guest.as_ref().is_some_and(|it| it.author.sees_secrets()));
        }
        Self {
            edits: reads.map(|reads| Reads::of_mutator(reads.iter().map(String::as_str))),
            role: Role::Current,
            loaded_at: Timestamp::now(),
            record: None,
            shadow: None,
            conditions: None,
            matcher,
            pins: Mutex::default(),
            assessed: Arc::default(),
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

    pub fn assessment(&self) -> Arc<Assessment> {
        self.assessed.lock().unwrap_or_else(PoisonError::into_inner).whole.clone()
    }

    pub(crate) fn assessed(&self) -> Assessed {
        self.assessed.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn set_assessed(&self, assessed: Assessed) {
        *self.assessed.lock().unwrap_or_else(PoisonError::into_inner) = assessed;
    }

    /// Asks its guests again what they find in its conditions and settings.
    pub(crate) async fn findings_of_guests(&self) -> Result<Vec<Finding>, PolicyError> {
        let spec = PolicySpec { rules: self.rules.clone(), ..self.spec.clone() };
        let mut findings = Vec::new();
        for guest in self.conditions.iter().chain(&self.guest) {
            findings.extend(guest.findings(&spec).await?);
        }
        Ok(findings)
    }

    pub fn shadow(&self) -> Option<&Arc<Policy>> {
        self.shadow.as_ref()
    }

    /// None for a test or a shadow.
    pub fn tally(&self) -> Option<&Arc<Tally>> {
        self.record.as_ref().map(|record| &record.tally)
    }

    pub fn module(&self) -> Option<&Arc<Module>> {
        self.guest.as_ref().map(|guest| &guest.module)
    }

    /// The API model as it is now. None if the policy could not load.
    pub fn model(&self) -> Option<Model> {
        self.models().map(Models::current)
    }

    pub(crate) fn models(&self) -> Option<&Models> {
        self.guest.as_ref().map(|guest| &guest.context.models)
    }

    pub fn coverage(&self) -> Option<&Arc<Coverage>> {
        self.guest.as_ref()?.context.coverage.as_ref()
    }

    pub fn grants(&self) -> Option<&Grants> {
        self.guest.as_ref().map(|guest| &guest.context.grants)
    }

    pub(crate) fn tenancy(&self) -> Option<&Arc<Team>> {
        self.guest.as_ref()?.author.team()
    }

    /// Fails if any of the policy's look-ups would fault now.
    pub fn check_lookups(&self) -> Result<(), LookupError> {
        self.grants().map_or(Ok(()), Grants::check)
    }

    /// Whether an earlier write can change its verdict.
    pub fn has_lookups(&self) -> bool {
        self.guest.iter().chain(&self.conditions).any(|it| !it.context.grants.stores().is_empty())
    }

    /// Whether its verdict can depend on more of a namespace than its name.
    pub fn reads_namespaces(&self) -> bool {
        self.spec.namespace_selector.keys().any(|key| key != Labels::NAMESPACE_NAME)
            || self.spec.has_modes_by_label()
            || self.reads_namespace_object()
    }

    pub(crate) fn reads_namespace_object(&self) -> bool {
        self.guest.iter().any(|guest| guest.reads_namespace)
    }

    /// Offline, shows its look-ups an object that a request has written, or with None deleted.
    pub fn note_write(&self, api_version: &str, request: &Request, object: Option<&Bytes>) {
        let Attributes { kind, name, namespace, .. } = &request.attributes;
        let namespace = if request.attributes.is_namespaced() { namespace } else { "" };
        let guests = self.guest.iter().chain(&self.conditions);
        let stores = guests.flat_map(|guest| guest.context.grants.stores());
        for store in stores.filter(|it| it.kind.is(api_version, &kind.kind)) {
            store.update(|objects| match object {
                Some(object) => objects.insert(Object::new(namespace, name, object)),
                None => objects.remove(namespace, name),
            });
        }
    }

    pub fn applies_to(&self, request: &Request) -> bool {
        let mismatch = self.matcher.check(request).err();
        if let Some(reason) = mismatch {
            tracing::trace!(policy = &*self.name, uid = request.attributes.uid, %reason, "no match");
        }
        mismatch.is_none()
    }

    /// The name of the first of `spec.matchConditions` that is false for the request, if any is.
    pub async fn unmet_condition(
        &self,
        request: &Request,
        deadline: Instant,
    ) -> Result<Option<String>, Fault> {
        let Some(Guest { module, context, .. }) = &self.conditions else { return Ok(None) };
        // Boxed, so that a policy with no conditions does not carry the future.
        let verdict = Box::pin(module.admit(context, deadline, Phase::Validate, request)).await?;
        Ok((!verdict.allowed).then(|| verdict.message.unwrap_or_default()))
    }

    /// The `reads` hints of its module and of its conditions.
    pub(crate) fn reads(&self) -> impl Iterator<Item = &[String]> {
        self.guest.iter().chain(&self.conditions).filter_map(|guest| guest.context.reads.as_deref())
    }

    /// Whether it takes turns in one instance with the other policies of its interpreter.
    pub(crate) fn shares(&self) -> bool {
        self.guest.as_ref().is_some_and(|guest| guest.context.shares)
    }

    pub(crate) fn edits(&self) -> Option<&Reads> {
        self.edits.as_ref()
    }

    /// Whether its denials already say which policy they are from.
    pub(crate) fn names_itself(&self) -> bool {
        self.guest.as_ref().is_some_and(|guest| guest.names_itself)
    }

    pub fn is_off_the_record(&self) -> bool {
        self.record.is_none()
    }

    pub fn observe(&self, outcome: &Outcome, mode: Mode, elapsed: Duration) {
        if let Some(Record { metrics, tally }) = &self.record {
            tally.add_time(elapsed);
            metrics.observe(outcome, mode == Mode::Enforce && self.spec.member.is_none(), elapsed);
        }
    }

    /// Adds an outcome to the counts of its revision.
    pub(crate) fn count(&self, request: &Request, mode: Mode, outcome: &Outcome) {
        if let Some(tally) = self.tally() {
            tally.count(self, mode, outcome, request.is_dry_run());
        }
    }

    /// What a user is told of a denial, a fault, or a patch that is not applied.
    pub(crate) fn wording(&self, outcome: &Outcome) -> String {
        let name = &self.name;
        let reason = outcome.message().unwrap_or_default();
        match outcome {
            Outcome::Patched(_) => format!("{name}: would patch {}", outcome.paths().join(", ")),
            Outcome::Fault(_) => format!("policy {name} failed: {reason}"),
            _ => {
                let advice = self.spec.message.as_ref().map(|text| format!(" ({text})"));
                let text = reason + &advice.unwrap_or_default();
                if self.names_itself() { text } else { format!("{name}: {text}") }
            }
        }
    }

    pub async fn admit(&self, request: &Request, deadline: Instant) -> Result<Verdict, Fault> {
        let Guest { module, context, expander, .. } = self.guest()?;
        match expander {
            None => module.admit(context, deadline, self.spec.phase, request).await,
            Some(expander) => Box::pin(expander.admit(module, context, request, deadline)).await,
        }
    }

    /// Like [`Self::admit`], in a cluster where these writes are done.
    pub(crate) async fn admit_after(
        &self,
        kind: LookupKind,
        writes: Vec<Object>,
        request: &Request,
        deadline: Instant,
    ) -> Result<Verdict, Fault> {
        let Guest { module, context, expander, .. } = self.guest()?;
        let mut context = context.clone();
        context.grants = context.grants.with_held(kind, writes);
        match expander {
            None => module.admit(&context, deadline, self.spec.phase, request).await,
            Some(expander) => Box::pin(expander.admit(module, &context, request, deadline)).await,
        }
    }

    pub async fn convert(
        &self,
        object: &[u8],
        desired_api_version: &str,
        deadline: Instant,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let Guest { module, context, .. } = self.guest()?;
        module.convert(context, deadline, object, desired_api_version).await
    }

    fn guest(&self) -> Result<&Guest, Fault> {
        self.guest
            .as_ref()
            .ok_or_else(|| Fault::Unavailable("it failed to load; see /health".into()))
    }
}

//! A `Guest` is a module with its settings prepared and its grants opened, ready to be called.
//!
//! This is where a module's stated needs meet the Policy. A module gets only what the Policy names.
//! The exception is a standard interpreter, whose needs follow from the rules in the Policy itself.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;
use tollgate_api::config::{
    Capabilities, ConfigError, LookupKind, Phase, PolicyDocument, PolicySpec, Rule, TeamBounds,
};
use tollgate_api::http::UrlPattern;
use tollgate_api::json;
use tollgate_api::review::{Fault, clip};
use tollgate_kinds::{Finding, Model};
use tollgate_sandbox::lookup::{Grants, Provider, Rights};
use tollgate_sandbox::{Allowance, Context, Models, Module, Needs, Sandbox, Tenant};

use crate::expansion::Expander;
use crate::team::Team;

/// A step of loading may use this much CPU time, or the policy's own timeout if that is longer.
const PATIENCE: Duration = Duration::from_secs(5);
/// The same for a NamespacedPolicy, since other changes wait while it loads.
const TEAM_PATIENCE: Duration = Duration::from_secs(1);
/// A step of loading may take this many times its CPU time by the clock, so that a busy or
/// throttled server does not refuse good settings.
const SLOWDOWN: u32 = 30;
/// `limits.memory` is sized for the policy's own module, which may be far smaller than `std:cel`.
const CONDITIONS_MEMORY: usize = 128 << 20;
/// A guest writes its findings, and they go into logs and status.
const MAX_FINDINGS: usize = 50;
const MAX_FINDING_BYTES: usize = 4 << 10;

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("its module cannot {wanted}; write `phase: {offered}` if you mean it to {offered}")]
    Phase { wanted: Phase, offered: Phase },
    #[error("it reads {0}; add {{apiVersion: {v}, kind: {k}}} to spec.lookups", v = .0.api_version, k = .0.kind)]
    Lookup(LookupKind),
    #[error(
        "it uses the {0} capability; grant that with `capabilities: {grant}` in its spec",
        grant = Capabilities::example(.0)
    )]
    Capability(String),
    #[error("spec.{0}")]
    Conditions(String),
    #[error("{}", describe(.0))]
    Findings(Vec<Finding>),
    #[error(transparent)]
    Fault(#[from] Fault),
}

fn describe(findings: &[Finding]) -> String {
    findings.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n")
}

/// The standard modules that run a language.
pub const INTERPRETERS: [&str; 3] = ["std:cel", "std:kyverno", "std:rego"];

/// Who wrote a policy, and so how far it may reach.
#[derive(Clone)]
pub enum Author {
    Cluster,
    /// The users of the namespace in `spec.tenant`. Whoever put it among the sources chose its
    /// module and limits, so only the bounds on what it sees apply.
    Tenant(String, TeamBounds),
    /// The owner of a NamespacedPolicy.
    Team(Arc<Team>),
}

impl Author {
    /// The namespace that the policy is kept to, and the bounds on what it sees there.
    fn confinement(&self) -> Option<(&str, &TeamBounds)> {
        match self {
            Self::Cluster => None,
            Self::Tenant(namespace, bounds) => Some((namespace, bounds)),
            Self::Team(team) => Some((&team.namespace, &team.bounds)),
        }
    }

    pub fn team(&self) -> Option<&Arc<Team>> {
        if let Self::Team(team) = self { Some(team) } else { None }
    }

    pub fn sees_secrets(&self) -> bool {
        self.confinement().is_none_or(|(_, bounds)| bounds.secrets)
    }
}

/// What a module does for a policy.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    /// It is the policy's module.
    Module,
    /// It is the policy's module, and is one of [`INTERPRETERS`], whose settings are the rules.
    Interpreter,
    /// It is `std:cel`, and evaluates `spec.matchConditions`.
    Conditions,
}

#[derive(Clone)]
pub struct Guest {
    pub module: Arc<Module>,
    pub context: Context,
    /// Whether its denials name the policy already, so that the host adds no prefix.
    pub names_itself: bool,
    pub author: Author,
    /// CEL that the API server can evaluate, and that holds wherever its match conditions may.
    pub precondition: Option<String>,
    /// Whether it reads more of the request's Namespace than its name.
    pub reads_namespace: bool,
    /// Makes what it judges, if that is not the request's own object.
    pub(crate) expander: Option<Arc<Expander>>,
    duty: Duty,
}

/// A guest whose stores may still be filling, and whose settings are not yet checked.
pub struct Draft {
    guest: Guest,
    timeout: Duration,
    /// The default for `spec.rules`.
    pub rules: Vec<Rule>,
    pub findings: Vec<Finding>,
}

impl Draft {
    /// Fails if the module refuses the settings, or needs what the Policy does not grant.
    pub async fn prepare(
        sandbox: &Arc<Sandbox>,
        provider: &dyn Provider,
        models: &Models,
        PolicyDocument { name, spec }: &PolicyDocument,
        module: Arc<Module>,
        duty: Duty,
        author: Author,
    ) -> Result<Self, PolicyError> {
        let invalid = |error| ConfigError::field("spec.limits", error);
        let mut timeout = spec.limits.timeout().map_err(invalid)?;
        let mut memory = spec.limits.memory().map_err(invalid)?;
        let phases = module.phases();
        if duty == Duty::Conditions {
            memory = CONDITIONS_MEMORY;
        } else if !phases.contains(&spec.phase) {
            return Err(PolicyError::Phase { wanted: spec.phase, offered: phases[0] });
        }
        let mut patience = timeout.max(PATIENCE);
        if let Some(team) = author.team() {
            timeout = timeout.min(team.bounds.timeout);
            memory = memory.min(team.bounds.memory);
            patience = TEAM_PATIENCE;
        }
        // Loading runs in the cluster's room, since a shadow's or a team's may be full.
        let mut context = Context {
            sandbox: sandbox.clone(),
            allowance: Allowance::new(name.as_str().into(), patience, memory, Tenant::Cluster),
            settings: Default::default(),
            reads: None,
            grants: Grants::default(),
            models: models.clone(),
            snapshot: None,
            shares: false,
            coverage: None,
        };
        let needs = needs(&module, &mut context, spec, duty).await?;
        let mut rights = rights(spec, &needs, duty)?;
        if let Some((namespace, bounds)) = author.confinement() {
            if rights.capabilities != spec.capabilities || !spec.capabilities.urls.is_empty() {
                let cause = "a namespaced policy cannot check access or read registries, or call a URL; make it cluster-wide";
                return Err(ConfigError::field("spec.settings", cause).into());
            }
            if spec.expansion.is_some() {
                let cause = "a namespaced policy cannot have one; make it cluster-wide";
                return Err(ConfigError::field("spec.expansion", cause).into());
            }
            if spec.capabilities.pull_secrets || !spec.capabilities.key_secrets.is_empty() {
                let cause = "a namespaced policy cannot use Secrets; make it cluster-wide";
                return Err(ConfigError::field("spec.capabilities", cause).into());
            }
            let rules = if spec.rules.is_empty() { &needs.rules } else { &spec.rules };
            bounds.check_reach(rules, &rights.lookups)?;
            rights.confined_to = Some(namespace.to_owned());
        }
        let expansion = spec.expansion.as_ref().filter(|_| duty != Duty::Conditions);
        let expander = expansion.map(Expander::new).transpose()?.map(Arc::new);
        let reads_namespace = (rights.namespace && !needs.namespace_name_only)
            || expander.as_ref().is_some_and(|it| it.reads_namespace());
        context.grants = Grants::open(provider, rights);
        context.coverage = needs.coverage.filter(|_| sandbox.measures_coverage()).map(Arc::new);
        // A team's denial must not pass for another policy's.
        let names_itself =
            needs.names_itself && duty == Duty::Interpreter && author.team().is_none();
        // Only a standard interpreter may write CEL for the API server, where an error would fail
        // other policies' requests. A shadow with other settings must still be sent its own.
        let is_trusted =
            duty == Duty::Conditions || (duty == Duty::Interpreter && spec.shadow.is_none());
        let precondition = match spec.phase {
            // An earlier mutator of the entry may yet change the object.
            Phase::Mutate => needs.preconditions.of_envelope,
            Phase::Validate | Phase::Convert => needs.preconditions.of_request,
        };
        // The API server does not see a generated object.
        let precondition = precondition.filter(|_| is_trusted && expander.is_none());
        Ok(Self {
            guest: Guest {
                module,
                context,
                names_itself,
                author,
                precondition,
                reads_namespace,
                expander,
                duty,
            },
            timeout,
            rules: needs.rules,
            findings: needs.findings,
        })
    }

    pub fn grants(&self) -> &Grants {
        &self.guest.context.grants
    }

    /// Fails if the module does not accept the settings. `wasm` is the module's own bytes.
    pub async fn finish(self, wasm: &[u8], is_shadow: bool) -> Result<Guest, Fault> {
        let mut guest = self.guest;
        let Guest { module, context, author, duty, .. } = &mut guest;
        module.check_settings(context, loading_deadline(context)).await?;
        // A team's policy gets no snapshot, since compiling one has no time limit.
        if author.team().is_none() {
            context.snapshot = module.snapshot(context, wasm).await;
        }
        let tenant = match author.team() {
            Some(team) => Tenant::Team(team.share.clone()),
            None if is_shadow => Tenant::Shadow,
            None => Tenant::Cluster,
        };
        context.shares = *duty != Duty::Module && matches!(author, Author::Cluster) && !is_shadow;
        let Allowance { policy, memory, .. } = &*context.allowance;
        context.allowance = Allowance::new(policy.clone(), self.timeout, *memory, tenant);
        Ok(guest)
    }
}

impl Guest {
    /// What its module finds in `spec` under the model as it is now.
    pub async fn findings(&self, spec: &PolicySpec) -> Result<Vec<Finding>, PolicyError> {
        let mut context = self.context.clone();
        let Allowance { policy, memory, .. } = &*self.context.allowance;
        let patience = if self.author.team().is_some() { TEAM_PATIENCE } else { PATIENCE };
        context.allowance = Allowance::new(policy.clone(), patience, *memory, Tenant::Cluster);
        Ok(needs(&self.module, &mut context, spec, self.duty).await?.findings)
    }
}

fn loading_deadline(context: &Context) -> Instant {
    Instant::now() + context.allowance.timeout * SLOWDOWN
}

/// Runs the module's prepare step, and leaves in `context` what `configure` is to be given.
async fn needs(
    module: &Module,
    context: &mut Context,
    spec: &PolicySpec,
    duty: Duty,
) -> Result<Needs, PolicyError> {
    let mut usage = json!({
        "phase": spec.phase,
        "failurePolicy": spec.failure_policy.on_a_fault(),
        "rules": spec.rules,
        "lookups": spec.lookups,
    });
    // Its expressions are checked against the kind that it is shown.
    let expansion = spec.expansion.as_ref().filter(|_| duty != Duty::Conditions);
    if let Some(last) = expansion.and_then(|it| it.templates.last()) {
        let kind = &last.generated;
        let plural = context.models.current().resource(&kind.api_version(), &kind.kind).plural;
        usage["rules"] = json!([{
            "apiGroups": [kind.group],
            "apiVersions": [kind.version],
            "resources": [plural],
            "operations": ["CREATE"],
        }]);
    }
    if duty != Duty::Conditions && context.sandbox.measures_coverage() {
        usage["coverage"] = true.into();
    }
    if let Some(minor) = context.models.current().minor_version() {
        usage["minorVersion"] = minor.into();
    }
    let (settings, field) = match (duty, &spec.settings) {
        (Duty::Conditions, _) => {
            usage["phase"] = "match".into();
            (json::bytes(&json!({"matchConditions": spec.match_conditions})), "spec")
        }
        (_, Value::Null) => (b"{}".into(), "spec.settings"),
        (_, settings) => (json::bytes(settings), "spec.settings"),
    };
    context.settings = settings.into();
    let deadline = loading_deadline(context);
    let mut needs = match module.prepare(context, spec.phase, &json::bytes(&usage), deadline).await
    {
        Err(Fault::Settings(why)) if duty == Duty::Conditions => {
            return Err(PolicyError::Conditions(why));
        }
        prepared => prepared?,
    };
    let findings = needs.findings.into_iter().take(MAX_FINDINGS).map(|finding| {
        Finding::new(
            clip(&finding.field, MAX_FINDING_BYTES),
            clip(&finding.message, MAX_FINDING_BYTES),
        )
    });
    needs.findings = findings.map(|finding| finding.below(field)).collect();
    for kind in &needs.lookups_in_any_version {
        needs.lookups.extend(versions_of(kind, &context.models.current())?);
    }
    Ok(needs)
}

/// The kind in each API group that has one of this name. A group gives only its newest stable
/// version, since the others hold the same objects.
fn versions_of(kind: &str, model: &Model) -> Result<Vec<LookupKind>, ConfigError> {
    let stored = model.resources().filter(|it| it.kind == kind && it.sub_resource.is_empty());
    let mut stored: Vec<_> = stored.collect();
    stored.sort_by_key(|it| {
        (&it.group, it.version.contains("alpha"), it.version.contains("beta"), Reverse(&it.version))
    });
    stored.dedup_by_key(|it| &it.group);
    if stored.is_empty() {
        let cause = format!(
            "it reads {kind} in any version, and no such kind is known; add its CRD, list it in \
             spec.lookups, or for a template add Gatekeeper's Config or SyncSet to the files"
        );
        return Err(ConfigError::field("spec.settings", cause));
    }
    Ok(stored.iter().map(|it| LookupKind::new(&it.group, &it.version, kind)).collect())
}

fn rights(spec: &PolicySpec, needs: &Needs, duty: Duty) -> Result<Rights, PolicyError> {
    if let Some(name) = needs.capabilities.iter().find(|name| !spec.capabilities.has(name)) {
        return Err(PolicyError::Capability(name.clone()));
    }
    let mut lookups = spec.lookups.clone();
    let wanted = needs.lookups.iter().cloned().chain(needs.namespace.then(LookupKind::namespaces));
    let definitions = (needs.definitions && duty == Duty::Module).then(LookupKind::definitions);
    for kind in wanted.chain(definitions) {
        match duty {
            _ if lookups.contains(&kind) => {}
            Duty::Module => return Err(PolicyError::Lookup(kind)),
            Duty::Interpreter | Duty::Conditions => lookups.push(kind),
        }
    }
    let mut capabilities = spec.capabilities.clone();
    if duty == Duty::Interpreter {
        widen(&mut capabilities, &needs.grants);
        for url in &capabilities.urls {
            let invalid = |error| format!("a URL that it calls cannot be granted: {error}");
            url.parse::<UrlPattern>()
                .map_err(|error| ConfigError::field("spec.settings", invalid(error)))?;
        }
    }
    let namespace = needs.namespace || needs.only_its_namespace;
    Ok(Rights {
        lookups,
        optional: needs.optional_lookups.clone(),
        namespace,
        definitions: needs.definitions,
        capabilities,
        confined_to: None,
    })
}

/// Adds what is needed to what is granted. A list that the Policy has is not added to.
pub fn widen(granted: &mut Capabilities, needed: &Capabilities) {
    granted.authorizer |= needed.authorizer;
    granted.dns |= needed.dns;
    granted.pull_secrets |= needed.pull_secrets;
    if granted.key_secrets.is_empty() {
        granted.key_secrets.clone_from(&needed.key_secrets);
    }
    if granted.registries.is_empty() {
        granted.registries.clone_from(&needed.registries);
    }
    if granted.urls.is_empty() {
        granted.urls.clone_from(&needed.urls);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::version;

    #[test]
    fn only_a_standard_interpreter_gets_what_its_policy_does_not_grant() {
        let namespaces = json!([{"apiVersion": "v1", "kind": "Namespace"}]);
        let look_up = || Needs { lookups: vec![LookupKind::namespaces()], ..Needs::default() };
        let capability = || Needs { capabilities: vec!["authorizer".into()], ..Needs::default() };
        let derived = || {
            let grants = Capabilities { authorizer: true, ..Capabilities::default() };
            Needs { grants, ..Needs::default() }
        };
        // The last column is None for a refusal, and else the look-ups and the authorizer.
        for (spec, needs, duty, expected) in [
            (json!({}), look_up(), Duty::Module, None),
            (json!({"lookups": namespaces}), look_up(), Duty::Module, Some((1, false))),
            (json!({}), look_up(), Duty::Interpreter, Some((1, false))),
            (json!({}), look_up(), Duty::Conditions, Some((1, false))),
            (json!({}), capability(), Duty::Module, None),
            (json!({}), capability(), Duty::Interpreter, None),
            (
                json!({"capabilities": {"authorizer": true}}),
                capability(),
                Duty::Module,
                Some((0, true)),
            ),
            (json!({}), derived(), Duty::Module, Some((0, false))),
            (json!({}), derived(), Duty::Interpreter, Some((0, true))),
        ] {
            let rights = rights(&version("p", spec.clone()).spec, &needs, duty).ok();
            let granted = rights.map(|it| (it.lookups.len(), it.capabilities.authorizer));
            assert_eq!(granted, expected, "{spec}");
        }
    }
}

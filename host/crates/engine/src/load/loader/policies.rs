//! This module turns a definition into a policy: it prepares the module with the settings, opens
//! its grants, and gathers its findings. An unchanged policy is reused.

use std::borrow::Cow;
use std::path::Path;
use std::sync::{Arc, Weak};

use tollgate_api::config::{ConfigError, Phase, PolicyDocument, PolicySpec, team_of};
use tollgate_kinds::Model;
use tollgate_plan::{Version, WebhookError};
use tollgate_sandbox::Module;
use tollgate_sandbox::lookup::Rights;

use super::Loader;
use crate::findings::Assessed;
use crate::guest::{Author, Draft, Duty, INTERPRETERS, PolicyError, widen};
use crate::load::assess;
use crate::load::current::Load;
use crate::load::error::LoadError;
use crate::policy::{Policy, Purpose};
use crate::source::{Definition, ModuleRef};
use crate::team::Team;

impl Loader {
    /// Loads one policy, even if its feature gate is off.
    pub async fn policy(
        &mut self,
        definition: &Definition,
        load: &mut Load,
    ) -> Result<Arc<Policy>, LoadError> {
        let loaded = self.reuse_or_build(definition, load).await;
        let policy = loaded.map_err(|error| error.in_file_of(definition))?;
        let news = self.assessor.assess(&policy, Some(definition)).await;
        if !load.is_last_good && self.assessor.refuses(&policy, definition) {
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

    /// Like [`Self::policy`]. An interpreter's grants follow from its settings, so if an overlay has
    /// changed those, they must need no more than the policy does `as_written`.
    pub async fn overlaid_policy(
        &mut self,
        definition: &Definition,
        as_written: Option<&Definition>,
        load: &mut Load,
    ) -> Result<Arc<Policy>, LoadError> {
        let policy = self.policy(definition, load).await?;
        let rights_of = |policy: &Policy| policy.grants().map(|grants| grants.rights().clone());
        let Some((as_written, needed)) = as_written.zip(rights_of(&policy)) else {
            return Ok(policy);
        };
        let PolicySpec { lookups, capabilities, .. } = as_written.document.spec.clone();
        let stated = Rights { lookups, capabilities, ..Rights::default() };
        if needed.are_within(&stated) || policy.spec.settings == as_written.document.spec.settings {
            return Ok(policy);
        }
        let original = self.reuse_or_build(as_written, load).await.ok();
        if original.and_then(|it| rights_of(&it)).is_some_and(|it| needed.are_within(&it)) {
            return Ok(policy);
        }
        let cause = "they need a look-up or a capability that the policy lacks, and an overlay cannot add one";
        Err(LoadError::policy(&policy.name, ConfigError::field("spec.settings", cause)))
    }

    /// Brings the findings of a resource up to date. Returns whether it has new ones.
    pub(in crate::load) async fn assess_again(&mut self, policy: &Policy) -> bool {
        let Some(news) = self.assessor.assess(policy, None).await else { return false };
        assess::report(policy, &news);
        !news.findings.is_empty()
    }

    async fn reuse_or_build(
        &mut self,
        definition: &Definition,
        load: &mut Load,
    ) -> Result<Arc<Policy>, LoadError> {
        let mut document = definition.document.clone();
        let reference = &definition.module;
        let name = document.name.clone();
        let refused = |cause| LoadError::policy(&name, cause);
        if team_of(&name).is_some() {
            self.team_bounds.check(&document.spec).map_err(refused)?;
        }
        let module = self.module_of(&name, reference, load).await?;
        definition.check_rules(module.is_raw).map_err(refused)?;
        if definition.bare {
            document.spec.phase = module.phases()[0];
            document.validate().map_err(refused)?;
        }
        let shadow_name = format!("{name} (its shadow)");
        let mut candidate = None;
        if let Some(promoted) = document.promoted() {
            let reference = definition.shadow_module.as_ref().unwrap_or(reference);
            candidate = Some((promoted, self.module_of(&shadow_name, reference, load).await?));
        }
        let digests = [Some(module.digest), candidate.as_ref().map(|(_, module)| module.digest)];
        let pinned = |module: &ModuleRef| module.pinned(load.reading.fetched(module));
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
                self.build(&shadow_name, document, (reference, module), Purpose::Shadow, load);
            shadow = Some(loading.await?);
        }
        let policy =
            self.build(&name, document, (reference, module), Purpose::Live(shadow), load).await?;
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
    async fn build(
        &mut self,
        name: &str,
        document: PolicyDocument,
        (reference, module): (&ModuleRef, Arc<Module>),
        purpose: Purpose,
        load: &mut Load,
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
        let duty =
            if INTERPRETERS.iter().any(is_module) { Duty::Interpreter } else { Duty::Module };
        let digest = module.digest;
        // A CRD is often applied a moment before its policy, and polling would be too late for it.
        let mut groups = document.spec.rules.iter().flat_map(|rule| &rule.api_groups);
        if !load.has_fresh_model && groups.any(|it| Model::is_custom(it)) {
            load.has_fresh_model = true;
            self.models().refresh().await;
        }
        let model_of_guests = self.models().current();
        let mut granted = Cow::Borrowed(&document);
        if document.spec.capabilities.detected {
            let detected = Module::detected_capabilities(&load.wasm[&digest]);
            widen(&mut granted.to_mut().spec.capabilities, &detected);
        }
        let mut draft =
            self.draft(&granted, module, duty, author.clone()).await.map_err(refused)?;
        let rules = std::mem::take(&mut draft.rules);
        let mut findings = Vec::new();
        let mut conditions = None;
        if !document.spec.match_conditions.is_empty() {
            let module = self.module_of(name, &cel, load).await?;
            let wasm = &load.wasm[&module.digest];
            // The conditions are checked against the kinds of the rules in force.
            let mut document = document.clone();
            if document.spec.rules.is_empty() {
                document.spec.rules.clone_from(&rules);
            }
            let draft = self.draft(&document, module, Duty::Conditions, author).await;
            let mut draft = draft.map_err(refused)?;
            findings.append(&mut draft.findings);
            let guest = draft.finish(wasm, is_shadow).await;
            conditions = Some(guest.map_err(|fault| refused(fault.into()))?);
        }
        if let Err(cause) = draft.grants().ready().await
            && load.needs_caches
        {
            self.awaited.push(draft.grants().clone());
            return Err(LoadError::Lookup { policy: document.name, cause });
        }
        findings.append(&mut draft.findings);
        let guest = draft.finish(&load.wasm[&digest], is_shadow).await;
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
        duty: Duty,
        author: Author,
    ) -> Result<Draft, PolicyError> {
        Draft::prepare(&self.sandbox, &*self.lookups, self.models(), document, module, duty, author)
            .await
    }

    fn team(&mut self, namespace: &str) -> Arc<Team> {
        let known = self.teams.entry(namespace.to_owned()).or_default();
        let team =
            known.upgrade().unwrap_or_else(|| Team::new(namespace, self.team_bounds.clone()));
        *known = Arc::downgrade(&team);
        team
    }
}

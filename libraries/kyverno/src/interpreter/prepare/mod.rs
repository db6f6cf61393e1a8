//! This module checks the settings, makes autogen's copies, and turns the rules into a plan.

mod edits;
mod findings;
mod grants;
mod reads;
mod sites;

mod compile;
mod redirect;

mod expand;

use std::mem::take;

use serde_json::json;
use tollgate_cel::Timestamp;
use tollgate_kubernetes::{Finding, Kinds};

use self::expand::{Expanded, expand, title};
use self::findings::Findings;
use self::grants::Grants;
use self::reads::Reads;
use super::cluster::{BINDING_KINDS, RBAC};
use super::error::{Result, invalid};
use super::image_policy::glob;
use super::plan::{self, Header};
use super::{cel, kind, manifests, pod_security, skip};
use crate::document::{
    ApplyRules, Cel, Exception, ImageValidation, Rule, Settings, Verification, autogen,
};

/// How the Policy uses its module.
#[derive(Clone, Copy)]
pub struct Usage<'a> {
    pub mutates: bool,
    /// Whether a rule that errs gives a warning, while the other rules still count.
    pub ignores_errors: bool,
    /// Its `spec.rules`.
    pub webhook_rules: &'a serde_json::Value,
}

pub struct Prepared {
    /// For [`crate::judge`], from this version of the crate.
    pub bytes: Vec<u8>,
    /// What the rules need of the host, as a preparer states it.
    pub needs: serde_json::Value,
}

pub fn prepare(settings: &[u8], usage: Usage, model: &dyn Kinds) -> Result<Prepared> {
    let tree = serde_json::from_slice(settings).map_err(invalid)?;
    let mut settings = Settings::read(&tree)?;
    let written = take(&mut settings.rules);
    let mut planner = Planner::new(usage, model, &settings);
    let exceptions = planner.usable_exceptions();
    let mut rows = Vec::new();
    let mut last_rows = Vec::new();
    for Expanded { index, rule, is_for_templates } in
        expand(written, &exceptions, &settings, usage.mutates)?
    {
        // Such a rule runs last, so that it knows what the others have verified.
        let waits = rule.verifications().iter().any(Verification::needs_another)
            && settings.apply_rules == ApplyRules::All;
        let title = title(&rule);
        let row =
            planner.row(index, rule, is_for_templates).map_err(|error| error.during(title))?;
        if waits { &mut last_rows } else { &mut rows }.push(row);
    }

    let Planner { reads, mut grants, mut findings, .. } = planner;
    for name in grants.absent_globals.iter().filter(|_| !settings.test) {
        findings.add(Finding::new("", format!("there is no GlobalContextEntry {name}")));
    }
    let skips_roles = !settings.skip.roles.is_empty() || !settings.skip.cluster_roles.is_empty();
    if (reads.roles || skips_roles) && !settings.test {
        if settings.namespace.is_some() {
            return Err(invalid("a namespaced policy cannot read a user's roles or clusterRoles"));
        }
        BINDING_KINDS.iter().for_each(|kind| grants.add_lookup(RBAC, kind));
    }
    let capabilities = grants.capabilities();
    let header = Header {
        action: settings.action,
        apply_rules: settings.apply_rules,
        namespace: settings.namespace.clone(),
        kinds: grants.kinds.into_iter().collect(),
        globals: grants.globals,
        is_test: settings.test,
        mutates: usage.mutates,
        ignores_errors: usage.ignores_errors,
    };
    let is_whole = settings.test || reads.pointers.contains("");
    let lookups = grants.lookups.iter();
    let lookups = lookups.map(|(version, kind)| json!({"apiVersion": version, "kind": kind}));
    let needs = json!({
        "reads": (!is_whole).then_some(reads.pointers),
        "namespace": reads.namespace,
        "lookups": Vec::from_iter(lookups),
        "grants": capabilities,
        "findings": findings.finish(),
    });
    let parts =
        [plan::encode(&header)?, compile::tables(&reads.patterns), skip::encode(&settings.skip)]
            .into_iter()
            .chain(rows)
            .chain(last_rows);
    Ok(Prepared { bytes: plan::join(parts), needs })
}

struct Planner<'a> {
    usage: Usage<'a>,
    model: &'a dyn Kinds,
    settings: &'a Settings,
    reads: Reads,
    grants: Grants<'a>,
    findings: Findings<'a>,
}

impl<'a> Planner<'a> {
    fn new(usage: Usage<'a>, model: &'a dyn Kinds, settings: &'a Settings) -> Self {
        Self {
            usage,
            model,
            settings,
            reads: Reads::new(),
            grants: Grants::new(model, settings),
            findings: Findings::new(usage.webhook_rules, model),
        }
    }

    /// Leaves out each optional exception that cannot run, so that it does not stop its policy.
    fn usable_exceptions(&mut self) -> Vec<&'a Exception> {
        let mut usable = Vec::new();
        for (index, exception) in self.settings.exceptions.iter().enumerate() {
            match exception.optional.then(|| self.try_out(exception)) {
                None | Some(Ok(())) => usable.push(exception),
                Some(Err(why)) => {
                    let name = exception.name.as_deref().unwrap_or("with no name");
                    let message = format!("PolicyException {name} is left out: {why}");
                    self.findings.add(Finding::new(format!("exceptions[{index}]"), message));
                }
            }
        }
        usable
    }

    fn try_out(&self, exception: &Exception) -> Result<()> {
        let mut scratch = Self::new(self.usage, self.model, self.settings);
        scratch.exception(&mut exception.clone())?;
        let is_confined = exception.namespace.is_some() || self.settings.namespace.is_some();
        if scratch.reads.roles && is_confined {
            return Err(invalid("it cannot read a user's roles or clusterRoles from a namespace"));
        }
        Ok(())
    }

    /// `index` is the place in the settings of the rule, or of the one that it is a copy of.
    fn row(&mut self, index: usize, mut rule: Rule, is_for_templates: bool) -> Result<Vec<u8>> {
        let has_mutations = rule.cel.as_ref().is_some_and(|cel| !cel.mutations.is_empty());
        let mutates = rule.mutate.is_some() || has_mutations;
        let may_pin = rule.verify_images.is_some()
            || rule.cel.as_ref().is_some_and(|cel| cel.image_validation.is_some());
        if mutates != self.usage.mutates && !may_pin {
            return Err(invalid(
                "a Policy runs rules that mutate under `phase: mutate`, and the others without it",
            ));
        }
        self.note_reads(&mut rule)?;
        if is_for_templates {
            self.reads.pointer("");
        }
        self.grants.rule(&rule, self.usage.mutates)?;

        // Each program takes the place of its source, which no request needs.
        let mut programs = vec![Vec::new()];
        if let Some(cel) = rule.cel.as_deref_mut() {
            let mut source = take(cel);
            let prepared = self.compile(&mut source)?;
            cel.image_validation = source.image_validation;
            // Such a copy is the same as its original, which is checked against a Pod.
            if !is_for_templates {
                self.findings.check_rule(index, &rule, &prepared);
            }
            programs[0] = prepared.bytes;
        }
        let is_copy = autogen::is_copy(&rule.name);
        for (number, exception) in rule.exceptions.iter_mut().enumerate() {
            let prepared = self.exception(exception).map_err(|it| it.during("an exception"))?;
            // A copy has the same exceptions as its original.
            if let Some(prepared) = prepared.as_ref().filter(|_| !is_copy) {
                self.findings.check_exception(index, number, prepared);
            }
            programs.push(prepared.map(|it| it.bytes).unwrap_or_default());
        }

        let kinds = kind::list(&rule.r#match);
        let code = compile::code(&rule, self.usage.webhook_rules, self.model)?;
        let details = compile::details(rule, is_for_templates).encode()?;
        Ok(plan::join([kinds, code, details].into_iter().chain(programs)))
    }

    fn note_reads(&mut self, rule: &mut Rule) -> Result<()> {
        let reads = &mut self.reads;
        sites::of_rule(rule).iter().try_for_each(|site| reads.site(site))?;
        if let Some(mutation) = &rule.mutate {
            reads.pointers.extend(edits::of(mutation)?);
        }
        reads.block(&rule.r#match);
        reads.block(&rule.exclude);
        reads.namespace |= rule.overrides().iter().any(|it| it.namespace_selector.is_some());
        if !rule.image_extractors.is_empty() {
            reads.pointer("");
        } else if rule.verify_images.is_some() {
            reads.images();
        }
        if let Some(written) = rule.validate.as_ref().and_then(|it| it.manifests.as_ref()) {
            manifests::check(written)?;
            reads.pointer("");
        }
        if let Some(check) = rule.validate.as_ref().and_then(|it| it.pod_security.as_ref()) {
            pod_security::settings(check).map_err(|error| error.during("podSecurity"))?;
            check.exclude.iter().try_for_each(pod_security::check_exclusion)?;
            reads.pointer("/spec");
            reads.pointer("/metadata/annotations");
        }
        Ok(())
    }

    /// Gives its compiled CEL, if it has any.
    fn exception(&mut self, exception: &mut Exception) -> Result<Option<cel::Prepared>> {
        exception.r#match.check().map_err(|refusal| refusal.below("match"))?;
        exception.pod_security.iter().try_for_each(pod_security::check_exclusion)?;
        if let Some(time) =
            exception.expires_at.as_ref().filter(|it| Timestamp::parse(it).is_none())
        {
            return Err(invalid(format!(
                "expiresAt is {time:?}, and not a time such as 2030-01-31T00:00:00Z"
            )));
        }
        self.reads.block(&exception.r#match);
        for site in sites::of_conditions(&mut exception.conditions) {
            self.reads.site(&site)?;
        }
        if exception.match_conditions.is_empty() {
            return Ok(None);
        }
        let match_conditions = take(&mut exception.match_conditions);
        let mut cel = Cel { match_conditions, ..Cel::default() };
        let prepared = self.compile(&mut cel)?;
        // A tenant's expression must neither widen the policy's grants nor use them.
        if let Some(namespace) = &exception.namespace {
            let blank = Settings::default();
            let mut own = Grants::new(self.model, &blank);
            let reaches_out = own.cel(&mut cel, &prepared, None).is_err()
                || own.reach_out()
                || prepared.uses_lookup;
            if reaches_out {
                return Err(invalid(format!(
                    "it reads more than the request, which needs --trusted-exceptions {namespace}"
                )));
            }
        }
        Ok(Some(prepared))
    }

    fn compile(&mut self, cel: &mut Cel) -> Result<cel::Prepared> {
        let prepared = cel::prepare(cel)?;
        match &prepared.reads {
            Some(pointers) if cel.mutations.is_empty() => {
                pointers.iter().for_each(|pointer| self.reads.pointer(pointer))
            }
            _ => self.reads.pointer(""),
        }
        self.reads.namespace |= prepared.uses_namespace_object;
        let images = expand::image_validation(cel)?;
        let verifies = match self.grants.cel(cel, &prepared, images.as_ref()) {
            // A test need supply only the kinds that its cases reach.
            Err(_) if self.settings.test => true,
            granted => granted?,
        };
        if let Some(policy) = &images {
            self.image_validation(policy, verifies)?;
        }
        Ok(prepared)
    }

    /// `verifies` is whether the policy's CEL checks any signature.
    fn image_validation(&mut self, policy: &ImageValidation, verifies: bool) -> Result<()> {
        self.reads.images();
        for each in &policy.match_image_references {
            glob::matches(&each.glob, "")?;
        }
        if verifies || self.usage.mutates {
            return self.grants.image_validation(policy, self.usage.mutates);
        }
        if policy.validation_configurations.required != Some(false) {
            let message = "it requires its images to be verified and verifies none, so it refuses \
                           them all; another policy's check does not count, so verify them here \
                           or set validationConfigurations.required to false";
            self.findings.add(Finding::new("", message));
        }
        Ok(())
    }
}

//! This module checks the settings, makes autogen's copies, and turns the rules into a plan.

mod edits;
mod findings;
mod grants;
mod reads;
mod sites;

mod compile;
mod redirect;

use std::collections::BTreeMap;
use std::mem::take;

use serde_json::json;
use tollgate_kubernetes::{Kinds, wildcard};

use self::findings::Findings;
use self::grants::Grants;
use self::reads::Reads;
use super::cluster::{BINDING_KINDS, RBAC};
use super::error::{Result, invalid};
use super::plan::{self, Header};
use super::{cel, kind, pod_security};
use crate::document::{
    self, Action, ApplyRules, Cel, Exception, Rule, Settings, Verification, autogen,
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
    let mut settings: Settings = document::read(&tree)?;
    let rules = expand(&mut settings)?;
    let mut planner = Planner {
        usage,
        model,
        is_test: settings.test,
        reads: Reads::new(),
        grants: Grants::new(model, settings.namespace.as_deref(), take(&mut settings.kinds)),
        findings: Findings::new(usage.webhook_rules, model),
    };
    let mut rows = Vec::new();
    let mut last_rows = Vec::new();
    for (index, rule) in rules {
        // Such a rule runs last, so that it knows what the others have verified.
        let waits = rule.verifications().iter().any(Verification::needs_another)
            && settings.apply_rules == ApplyRules::All;
        let title = title(&rule);
        let row = planner.row(index, rule).map_err(|error| error.during(title))?;
        if waits { &mut last_rows } else { &mut rows }.push(row);
    }

    let Planner { reads, mut grants, findings, .. } = planner;
    if reads.roles && !settings.test {
        if settings.namespace.is_some() {
            return Err(invalid("a namespaced policy cannot read a user's roles or clusterRoles"));
        }
        BINDING_KINDS.iter().for_each(|kind| grants.add_lookup(RBAC, kind));
    }
    let header = Header {
        action: settings.action,
        apply_rules: settings.apply_rules,
        namespace: settings.namespace.clone(),
        kinds: grants.kinds.into_iter().collect(),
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
        "grants": {"authorizer": grants.authorizer, "registries": grants.registries},
        "findings": findings.finish(),
    });
    let parts = [plan::encode(&header)?, compile::tables(&reads.patterns)]
        .into_iter()
        .chain(rows)
        .chain(last_rows);
    Ok(Prepared { bytes: plan::join(parts), needs })
}

fn title(rule: &Rule) -> String {
    match autogen::original_name(&rule.name) {
        "" => "its CEL".into(),
        _ => format!("rule {}", rule.name),
    }
}

/// The rules and then autogen's copies, each with its action and its exceptions. The number is the
/// place in the settings of the rule that it comes from.
fn expand(settings: &mut Settings) -> Result<Vec<(usize, Rule)>> {
    if settings.rules.is_empty() {
        return Err(invalid("it has no rules"));
    }
    let mut rules = Vec::new();
    let mut copies = Vec::new();
    for (index, mut rule) in take(&mut settings.rules).into_iter().enumerate() {
        let checked = match rule.unsupported() {
            Some(why) => Err(invalid(why)),
            None => rule.check().map_err(invalid),
        };
        checked.map_err(|error| error.during(title(&rule)))?;
        let action = settings.failure_action.unwrap_or(Action::Enforce);
        rule.inherit(action, &settings.failure_action_overrides);
        let is_a_cel_kind = rule.cel.is_some();
        if let Some(validation) = rule.validate.take_if(|validation| validation.cel.is_some()) {
            let conditions = take(&mut rule.cel_preconditions);
            let sections =
                validation.cel.map(|it| it.into_sections(&validation.message, conditions));
            rule.cel = sections.map(Box::new);
        }
        for (family, mut copy) in autogen::copies(&rule, &settings.autogen) {
            redirect::rule(&mut copy, family.template, is_a_cel_kind);
            copies.push((index, copy));
        }
        rules.push((index, rule));
    }
    rules.append(&mut copies);
    for (_, rule) in &mut rules {
        for exception in &settings.exceptions {
            if wildcard::any_matches(exception.rule_names.iter().map(String::as_str), &rule.name) {
                rule.exceptions.push(Exception { rule_names: Vec::new(), ..exception.clone() });
            }
        }
    }
    Ok(rules)
}

struct Planner<'a> {
    usage: Usage<'a>,
    model: &'a dyn Kinds,
    is_test: bool,
    reads: Reads,
    grants: Grants<'a>,
    findings: Findings<'a>,
}

impl Planner<'_> {
    fn row(&mut self, index: usize, mut rule: Rule) -> Result<Vec<u8>> {
        let has_mutations = rule.cel.as_ref().is_some_and(|cel| !cel.mutations.is_empty());
        let mutates = rule.mutate.is_some() || has_mutations;
        if mutates != self.usage.mutates && rule.verify_images.is_none() {
            return Err(invalid(
                "a Policy runs rules that mutate under `phase: mutate`, and the others without it",
            ));
        }
        self.note_reads(&mut rule)?;
        self.grants.rule(&rule, self.usage.mutates)?;

        // Each program takes the place of its source, which no request needs.
        let mut programs = vec![Vec::new()];
        if let Some(cel) = rule.cel.as_deref_mut() {
            let prepared = self.compile(&mut take(cel))?;
            self.findings.check_rule(index, &rule, &prepared);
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
        let details = compile::details(rule).encode()?;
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
            let mut own = Grants::new(self.model, None, BTreeMap::new());
            let reaches_out = own.cel(&mut cel, &prepared).is_err()
                || !(own.lookups.is_empty() && own.registries.is_empty())
                || own.authorizer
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
        match self.grants.cel(cel, &prepared) {
            // A test need supply only the kinds that its cases reach.
            Err(error) if !self.is_test => Err(error),
            _ => Ok(prepared),
        }
    }
}

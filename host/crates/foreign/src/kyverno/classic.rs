//! This module translates a ClusterPolicy or a Policy.
//!
//! Kyverno sets the phase and the action rule by rule, and Tollgate for a whole Policy. So one of
//! Kyverno's may become several.

use serde_json::{Value, json};
use tollgate_kubernetes::pointer;
use tollgate_kyverno::document::{
    self, Action, Body, Check, ClusterPolicySpec, KindSelector, Match, Rule, Verification, autogen,
};

use super::kinds::{self, Registration};
use super::{Library, PIN_ORDER, namespaces, spec_of};
use crate::translated::not_admission;
use crate::{Input, Part, Reason, Translated, unsupported};

/// The rules that go into one Policy.
#[derive(Clone, Copy, PartialEq)]
enum Share {
    Enforce,
    Audit,
    Mutate,
    Pin,
}

/// Each with what it adds to the name, unless it is the first that has any rules.
const SHARES: [(Share, &str); 4] = [
    (Share::Enforce, ""),
    (Share::Audit, "-audit"),
    (Share::Mutate, "-mutate"),
    (Share::Pin, "-pin"),
];

struct Translation<'a> {
    input: &'a Input,
    library: &'a Library<'a>,
    spec: &'a ClusterPolicySpec,
    /// The kinds for which autogen makes copies.
    workloads: Vec<KindSelector>,
    exceptions: Vec<Value>,
}

pub fn translate(input: &Input, library: &Library) -> Result<Part, Reason> {
    let spec: ClusterPolicySpec = spec_of(input)?;
    if spec.admission == Some(false) {
        let why = "it has `admission: false`; remove that, and import it to set `mode: audit`";
        return Err(not_admission(why));
    }
    let mut rules = Vec::new();
    for written in &spec.rules {
        rules.push((read_rule(written, &spec)?, written));
    }
    // A rule that is refused still has its say in whether the policy has autogen.
    let annotation = format!("/metadata/annotations/{}", pointer::escape(autogen::ANNOTATION));
    let workloads = autogen::chosen(rules.iter().map(|(rule, _)| rule), input.text(&annotation));
    let mut exceptions = library.exceptions.to(input, library.tenant_of(input));
    let mut refusals = Vec::new();
    for (index, (rule, _)) in rules.iter().enumerate() {
        refusals.extend(rule.unsupported().map(|why| format!("rule {}: {why}", rule.name)));
        let findings = kinds::findings(rule, &library.resources).into_iter();
        exceptions.findings.extend(findings.map(|it| it.below(&format!("spec.rules[{index}]"))));
    }
    let lacks_a_verdict =
        rules.iter().any(|(rule, _)| rule.unsupported().is_some() && acts_at_admission(rule));
    rules.retain(|(rule, _)| rule.unsupported().is_none());

    let translation =
        Translation { input, library, spec: &spec, workloads, exceptions: exceptions.settings };
    let mut policies: Vec<Translated> = Vec::new();
    for (share, suffix) in SHARES {
        let own: Vec<_> = rules.iter().filter(|(rule, _)| share.has(rule)).collect();
        if !own.is_empty() {
            let name = format!("{}{}", input.name(), if policies.is_empty() { "" } else { suffix });
            policies.push(translation.policy(&name, share, &own));
        }
    }
    if let Some(first) = policies.first_mut() {
        first.findings = exceptions.findings;
    }
    let refusal = match refusals.is_empty() {
        true => None,
        false if lacks_a_verdict => Some(Reason::Unsupported(refusals.join("; "))),
        false => Some(Reason::NotAdmission(refusals)),
    };
    match (policies.is_empty(), refusal) {
        (true, None) => unsupported("it has no rules"),
        (true, Some(refusal)) => Err(refusal),
        (false, None) => Ok(Part::Policies(policies)),
        (false, Some(refusal)) => Ok(Part::Partly(policies, refusal)),
    }
}

fn acts_at_admission(rule: &Rule) -> bool {
    rule.generate.is_none() && rule.mutate.as_ref().is_none_or(|it| it.targets.is_none())
}

/// The rule, with the action that it inherits from its policy.
fn read_rule(written: &Value, spec: &ClusterPolicySpec) -> Result<Rule, Reason> {
    let read = document::read(written).and_then(|mut rule: Rule| {
        if rule.unsupported().is_none() {
            rule.normalize();
            rule.check_document()?;
        }
        Ok(rule)
    });
    let name = written["name"].as_str().unwrap_or("with no name");
    let mut rule = read.or_else(|refusal| unsupported(format!("rule {name}: {refusal}")))?;
    rule.inherit(default_action(spec), &spec.validation_failure_action_overrides);
    Ok(rule)
}

/// Kyverno audits unless it is told to enforce.
fn default_action(spec: &ClusterPolicySpec) -> Action {
    spec.validation_failure_action.unwrap_or(Action::Audit)
}

impl Share {
    fn has(self, rule: &Rule) -> bool {
        match self {
            Self::Enforce => rule.may(Action::Enforce),
            Self::Audit => rule.may(Action::Audit),
            Self::Mutate => rule.mutate.is_some(),
            Self::Pin => {
                rule.may(Action::Enforce) && rule.verifications().iter().any(Verification::pins)
            }
        }
    }

    fn mutates(self) -> bool {
        matches!(self, Self::Mutate | Self::Pin)
    }

    fn action(self) -> Action {
        if self == Self::Audit { Action::Audit } else { Action::Enforce }
    }
}

impl Translation<'_> {
    /// `rules` are the share's, each with its written form.
    fn policy(&self, name: &str, share: Share, rules: &[&(Rule, &Value)]) -> Translated {
        let mut sent = Registration::new(&self.library.resources);
        let mut has_copies = false;
        for (rule, _) in rules {
            register(rule, &mut sent);
        }
        for (rule, _) in rules {
            for (_, copy) in autogen::copies(rule, &self.workloads) {
                register(&copy, &mut sent);
                has_copies = true;
            }
        }
        let webhook = &self.spec.webhook_configuration;
        let conditions =
            webhook.match_conditions.iter().map(|it| json!(it)).chain(sent.condition());
        let has_overrides = rules.iter().any(|(rule, _)| !rule.overrides().is_empty());
        let has_action = share != Share::Mutate;
        let overrides = &self.input.value["spec"]["validationFailureActionOverrides"];
        let workloads = self.workloads.iter().map(|selector| selector.parts()[2]);
        let spec = json!({
            "phase": share.mutates().then_some("mutate"),
            "mode": (share == Share::Audit).then_some(if self.spec.emit_warning { "warn" } else { "audit" }),
            "order": (share == Share::Pin).then_some(PIN_ORDER),
            "failurePolicy": webhook.failure_policy.or(self.spec.failure_policy),
            "matchConditions": Vec::from_iter(conditions),
            "audit": (self.spec.background == Some(false) && !share.mutates()).then_some(false),
            "namespaces": namespaces::of_any(rules.iter().map(|(rule, _)| &rule.r#match)),
            "settings": {
                "failureAction": has_action.then(|| default_action(self.spec)),
                "failureActionOverrides": has_action.then_some(overrides),
                "action": has_overrides.then(|| share.action()),
                "applyRules": self.spec.apply_rules,
                "autogen": has_copies.then(|| Vec::from_iter(workloads)),
                "rules": Vec::from_iter(rules.iter().map(|(_, written)| written)),
                "exceptions": self.exceptions,
            },
        });
        self.library.policy(name, self.input, spec, sent)
    }
}

/// Adds the webhook rules that send one of Kyverno's rules all its requests.
fn register(rule: &Rule, sent: &mut Registration) {
    let is_confined = namespaces::of_match(&rule.r#match).is_some();
    for filter in rule.r#match.filters() {
        for selector in &filter.resources.kinds {
            sent.add(selector, &operations(rule, filter, selector), is_confined);
        }
    }
    if rule.r#match.takes_any_kind() {
        let anything = KindSelector::new(["*", "*", "*", ""]);
        sent.add(&anything, &operations(rule, &Match::default(), &anything), is_confined);
    }
}

fn operations(rule: &Rule, filter: &Match, selector: &KindSelector) -> Vec<&'static str> {
    if !filter.resources.operations.is_empty() {
        return filter.resources.operations.iter().map(|it| it.as_str()).collect();
    }
    // The other rules say nothing of a DELETE, so the API server need not ask.
    let judges_deletes = match rule.body() {
        Ok(Body::Validate(validation)) => !matches!(
            validation.body(),
            Ok(Check::Patterns(_) | Check::PodSecurity(_) | Check::Manifests(_))
        ),
        _ => false,
    };
    let has_sub_resource = !selector.parts()[3].is_empty();
    let mut operations = vec!["CREATE", "UPDATE"];
    operations.extend(judges_deletes.then_some("DELETE"));
    operations.extend(has_sub_resource.then_some("CONNECT"));
    operations
}

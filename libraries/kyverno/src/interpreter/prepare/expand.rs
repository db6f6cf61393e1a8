//! This module completes the rules as they are written, and adds autogen's copies.

use std::mem::take;

use tollgate_kubernetes::wildcard;

use super::redirect;
use crate::document::{
    Action, Cel, CelValidation, Exception, ImageValidation, Rule, Settings, autogen,
};
use crate::interpreter::error::{Result, invalid};

/// A rule with its action and its exceptions.
pub struct Expanded {
    /// The place in the settings of the rule that it comes from.
    pub index: usize,
    pub rule: Rule,
    /// Whether it is run on each pod template within a custom workload.
    pub is_for_templates: bool,
}

pub fn title(rule: &Rule) -> String {
    match autogen::original_name(&rule.name) {
        "" => "its CEL".into(),
        _ => format!("rule {}", rule.name),
    }
}

/// The rules and then autogen's copies. `mutates` is whether the Policy does.
pub fn expand(
    written: Vec<Rule>,
    exceptions: &[&Exception],
    settings: &Settings,
    mutates: bool,
) -> Result<Vec<Expanded>> {
    if written.is_empty() {
        return Err(invalid("it has no rules"));
    }
    let mut rules = Vec::new();
    let mut copies = Vec::new();
    for (index, mut rule) in written.into_iter().enumerate() {
        let is_a_cel_kind = rule.cel.is_some();
        complete(&mut rule, settings, mutates).map_err(|error| error.during(title(&rule)))?;
        for (family, mut copy) in autogen::copies(&rule, &settings.autogen) {
            redirect::rule(&mut copy, family.template, is_a_cel_kind);
            copies.push(Expanded { index, rule: copy, is_for_templates: false });
        }
        // Kyverno only validates custom workloads.
        if is_a_cel_kind && !mutates {
            let copy = autogen::custom_copy(&rule, &settings.custom_autogen);
            copies.extend(copy.map(|rule| Expanded { index, rule, is_for_templates: true }));
        }
        rules.push(Expanded { index, rule, is_for_templates: false });
    }
    rules.append(&mut copies);
    for Expanded { rule, .. } in &mut rules {
        for exception in exceptions {
            if wildcard::any_matches(exception.rule_names.iter().map(String::as_str), &rule.name) {
                rule.exceptions.push(Exception { rule_names: Vec::new(), ..(*exception).clone() });
            }
        }
    }
    Ok(rules)
}

/// The sections of an ImageValidatingPolicy, if the CEL is one's.
pub fn image_validation(cel: &Cel) -> Result<Option<ImageValidation>> {
    let Some(sections) = &cel.image_validation else { return Ok(None) };
    let policy = ImageValidation::read(&sections.tree())?;
    policy.check()?;
    Ok(Some(policy))
}

/// Checks the rule, settles its action, and gathers all its CEL under `cel`.
fn complete(rule: &mut Rule, settings: &Settings, mutates: bool) -> Result<()> {
    if let Some(why) = rule.unsupported() {
        return Err(invalid(why));
    }
    rule.normalize();
    rule.check()?;
    let action = settings.failure_action.unwrap_or(Action::Enforce);
    rule.inherit(action, &settings.failure_action_overrides);
    if let Some(validation) = rule.validate.take_if(|validation| validation.cel.is_some()) {
        let conditions = take(&mut rule.cel_preconditions);
        let sections = validation.cel.map(|it| it.into_sections(&validation.message, conditions));
        rule.cel = sections.map(Box::new);
    }
    if let Some(cel) = &mut rule.cel
        && let Some(policy) = image_validation(cel)?
    {
        cel.auxiliaries = policy.expressions(mutates).into_iter().cloned().collect();
        // A policy may only pin images or ask for digests, and a program needs a validation.
        if cel.validations.is_empty() {
            let expression = "true".into();
            let always =
                CelValidation { expression, message: None, message_expression: None, reason: None };
            cel.validations.push(always);
        }
    }
    Ok(())
}

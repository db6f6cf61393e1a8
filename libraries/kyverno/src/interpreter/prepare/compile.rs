//! This module turns a rule into what a request reads: its code, and the details that are not code.

use std::collections::BTreeSet;

use tollgate_cel::Arena;
use tollgate_go::regex::{self, Regex};
use tollgate_kubernetes::{Kinds, Operation};

use super::findings::kinds_of;
use crate::document::{Action, Body, Match, Resources, Rule};
use crate::interpreter::code::{Op, Writer};
use crate::interpreter::error::Result;
use crate::interpreter::plan::{self, Details, Matching};
use crate::interpreter::{conditions, context, mutate, validate};

/// The tables of all of a policy's regular expressions are copied in for each request.
const MAX_TABLES_BYTES: usize = 256 << 10;

/// What [`crate::interpreter::rule::Rule::read`] reads.
pub fn code(rule: &Rule, webhook_rules: &serde_json::Value, model: &dyn Kinds) -> Result<Vec<u8>> {
    let arena = &Arena::new();
    let body = rule.body()?;
    let kinds = || kinds_of(rule, webhook_rules, model).unwrap_or_default();
    let mut writer = Writer::new();
    writer.node(Op::Group, |writer| {
        writer.text(&rule.name);
        writer.flag(Some(rule.failure_action == Some(Action::Audit)));
        let operations = only_operations(rule).unwrap_or_default();
        writer.node(Op::Group, |it| operations.iter().for_each(|one| it.text(one.as_str())));
        context::write(writer, &rule.context, arena);
        conditions::write(writer, &rule.preconditions, arena);
        match body {
            Body::Validate(validation) => validate::write(writer, validation, arena),
            Body::Mutate(mutation) => mutate::write(writer, mutation, model, &kinds, arena),
            Body::VerifyImages(_) => writer.mark(Op::VerifyImages),
            Body::Cel(_) => writer.mark(Op::Cel),
        }
    });
    writer.finish()
}

pub fn details(rule: Rule, is_for_templates: bool) -> Details {
    let is_plain = only_operations(&rule).is_some();
    let matching = Matching { r#match: rule.r#match, exclude: rule.exclude };
    Details {
        matching: (!is_plain).then(|| Box::new(matching)),
        overrides: rule.failure_action_overrides.unwrap_or_default(),
        exceptions: rule.exceptions,
        image_extractors: rule.image_extractors,
        verifications: rule.verify_images.unwrap_or_default(),
        pod_security: rule.validate.and_then(|validation| validation.pod_security),
        image_validation: rule.cel.and_then(|cel| cel.image_validation),
        is_for_templates,
    }
}

/// The rule's operations, if it matches each request that has one of them and one of its kinds.
fn only_operations(rule: &Rule) -> Option<&[Operation]> {
    let filters = rule.r#match.filters();
    let operations = &filters.first()?.resources.operations;
    let is_plain = |filter: &Match| {
        let Resources { kinds, namespaces, namespace_selector, .. } = &filter.resources;
        !kinds.is_empty()
            && filter.resources.operations == *operations
            && namespaces.is_empty()
            && namespace_selector.is_none()
            && !filter.resources.picks_objects()
            && !filter.asks_for_user()
    };
    let needs_only_one = filters.len() == 1 || !rule.r#match.any.is_empty();
    let excludes_nothing = rule.exclude.filters().iter().all(Match::is_blank);
    (needs_only_one && excludes_nothing && filters.iter().all(is_plain)).then_some(operations)
}

/// What [`plan::Tables`] reads. A pattern that is left out is compiled by the request that meets
/// it, which also reports any mistake in it.
pub fn tables(patterns: &BTreeSet<String>) -> Vec<u8> {
    let mut row = Vec::new();
    for pattern in patterns {
        if row.len() < MAX_TABLES_BYTES
            && Regex::new(pattern).is_ok()
            && let Ok(Some(tables)) = regex::tables(pattern, false)
        {
            row.extend(plan::join([pattern.as_bytes(), &tables]));
        }
    }
    row
}

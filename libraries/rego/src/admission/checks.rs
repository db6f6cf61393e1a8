//! The rules that `tollgate test --coverage` counts, and a program that tells which of them hold.
//!
//! That program runs beside the policy's own, which is therefore the same as in a server.

use crate::compile::{Compiled, Modules};
use crate::error::{Error, Position};
use crate::syntax::{Branch, Collection, Kind, Module, Rule, Term};

/// The rule that gathers the copies. No source can name it.
const GATHERED: &str = "{checks}";
/// How the names of rules start whose members are, by custom, refusals or changes.
const CUSTOMARY: [&str; 4] = ["deny", "patch", "violation", "warn"];

/// One rule of the main module that can refuse or change a request.
#[derive(Debug, PartialEq, Eq)]
pub struct Check {
    /// Counted from 1.
    pub line: usize,
    /// The source on that line.
    pub text: String,
}

fn is_a_check(rule: &Rule) -> bool {
    let has_message = |term: &Term| match &term.kind {
        Kind::Collection(Collection::Object, terms) => {
            terms.iter().step_by(2).any(|key| key.scalar().is_some_and(|it| *it == "msg".into()))
        }
        _ => false,
    };
    // `violation[x] if` makes an object, whose keys are the violations.
    let member = if rule.adds_member { Some(&rule.branches[0].value) } else { rule.path.last() };
    member.is_some_and(|member| {
        let is_customary = CUSTOMARY.iter().any(|start| rule.name.starts_with(start));
        has_message(member) || (is_customary && (rule.adds_member || member.scalar().is_none()))
    })
}

/// `source` is the text of the main module.
pub(super) fn list(main: &Module, source: &str) -> Vec<Check> {
    let mut checks = Vec::new();
    let mut previous: Option<Position> = None;
    for rule in main.rules.iter().filter(|rule| is_a_check(rule)) {
        // A chained body has no head of its own.
        let is_chained = previous.replace(rule.at) == Some(rule.at);
        let first_line = rule.branches[0].body.first().filter(|_| is_chained);
        let (before, after) = source.split_at(first_line.map_or(rule.at, |literal| literal.at));
        let text = after.lines().next().unwrap_or_default().into();
        checks.push(Check { line: before.matches('\n').count() + 1, text });
    }
    checks
}

/// A program whose value is a set of arrays. Each starts with the index of a check that holds.
/// It has only the rules that are `used`, since no other can refuse a request.
pub(super) fn compile(mut modules: Modules, used: &[Position]) -> Result<Option<Compiled>, Error> {
    modules.parsed.iter_mut().for_each(Module::drop_prints);
    let main = &mut modules.parsed[0];
    let checks = main.rules.iter().filter(|rule| is_a_check(rule)).enumerate();
    let checks = checks.filter(|(_, rule)| used.contains(&rule.at));
    let copies: Vec<_> = checks.map(|(index, rule)| copy(index, rule)).collect();
    if copies.is_empty() {
        return Ok(None);
    }
    main.rules.extend(copies);
    let entrypoint = [&main.package[..], &[GATHERED.into()]].concat();
    modules.compile(&entrypoint).map(Some)
}

/// It keeps the terms of the head, since a rule whose message is undefined refuses nothing.
fn copy(index: usize, rule: &Rule) -> Rule {
    let Branch { value, body, .. } = rule.branches[0].clone();
    let term = |kind| Term { at: rule.at, kind };
    let items = [&[term(Kind::Scalar(index.into()))], &rule.path[..], &[value]].concat();
    let value = term(Kind::Collection(Collection::Array, items));
    Rule {
        at: rule.at,
        is_default: false,
        name: GATHERED.into(),
        path: Vec::new(),
        parameters: Vec::new(),
        is_called: false,
        adds_member: true,
        branches: vec![Branch { sign: None, value, body }],
    }
}

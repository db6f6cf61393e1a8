//! The type checker, which runs once at load and leaves nothing in the program.
//!
//! It gives a finding only for what cannot work on any value that the schemas allow. So it is not
//! Kubernetes' checker, which also refuses much that runs, such as `1 == 1.0`. A type is a set of
//! shapes, and an operation passes if it suits any one of them.

// Each module adds methods to `Checker`, for one part of the language.
mod calls;
mod compare;
mod fields;
mod macros;
mod mutations;
mod narrowing;
mod overloads;
mod schemas;
mod types;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use tollgate_kubernetes::{Finding, Kinds};

pub use self::types::Type;
use self::types::{Place, Source};
use crate::syntax::{self, CompileError, Problem};

/// The steps for one policy. Past them nothing more is checked. A long policy takes a few thousand.
const MAX_STEPS: usize = 300_000;
const MAX_FINDINGS: usize = 20;

/// What an expression must give.
#[derive(Clone, Copy)]
pub enum Wanted<'t> {
    /// A validation or a condition.
    Bool,
    /// A message.
    String,
    /// An audit annotation.
    StringOrNull,
    /// An apply configuration for an object of this type.
    Configuration(&'t Type),
    /// A JSON patch for an object of this type.
    Patch(&'t Type),
}

/// Checks the expressions of one policy. It passes over what [`crate::Compiler`] refuses, and takes
/// any name or function that it does not know for `dyn`.
pub struct Checker<'k> {
    kinds: &'k dyn Kinds,
    schemas: BTreeMap<String, Type>,
    /// The inputs, and each `variables.NAME`.
    names: BTreeMap<String, Type>,
    narrowed_to: Option<Vec<String>>,
    extensions: Vec<&'k str>,
    /// Each with the field, if any, that makes it void by being in `tested`.
    findings: Vec<(Finding, Option<String>)>,
    /// The names of the fields whose presence any expression tests.
    tested: BTreeSet<String>,
    steps_left: usize,

    // The rest is about the expression in hand.
    source: Rc<Source>,
    locals: Vec<(String, Type)>,
    /// The paths that it has passed to `type()`.
    probed: BTreeSet<String>,
    depth: usize,
    /// Whether the walk is in a part that is written for a kind that is never matched.
    is_excused: bool,
}

impl<'k> Checker<'k> {
    /// Schemas are fetched from `kinds` only as expressions reach them.
    pub fn new(kinds: &'k dyn Kinds) -> Self {
        Self {
            kinds,
            schemas: BTreeMap::new(),
            names: BTreeMap::new(),
            narrowed_to: None,
            extensions: Vec::new(),
            findings: Vec::new(),
            steps_left: MAX_STEPS,
            source: Rc::default(),
            locals: Vec::new(),
            probed: BTreeSet::new(),
            tested: BTreeSet::new(),
            depth: 0,
            is_excused: false,
        }
    }

    /// Gives an input its type, for the expressions that follow.
    pub fn declare(&mut self, name: &str, of: Type) {
        self.names.insert(name.into(), of);
    }

    /// Names one of the embedder's functions, so that `regex.replace` is not taken for a method.
    pub fn extend(&mut self, function: &'k str) {
        self.extensions.push(function);
    }

    /// Says that the expressions may be written for more kinds than these, as when a binding narrows
    /// a policy. A part that a test of `object.kind` keeps from running then gives no finding.
    pub fn narrow_to(&mut self, kinds: Vec<String>) {
        self.narrowed_to = Some(kinds);
    }

    /// Checks a variable, and declares `variables.NAME`. `field` names the expression in findings.
    pub fn variable(&mut self, field: String, name: &str, source: &str) {
        self.start(field, source);
        let value = syntax::parse(source).map_or_else(|_| Type::any(), |expr| self.infer(&expr));
        self.declare(&format!("variables.{name}"), value);
    }

    /// Checks an expression and its result.
    pub fn expression(&mut self, field: String, source: &str, wanted: Wanted) {
        self.start(field, source);
        let Ok(expr) = syntax::parse(source) else { return };
        match wanted {
            Wanted::Bool => _ = self.expect(&expr, "bool", "the result"),
            Wanted::String => _ = self.expect(&expr, "string", "the result"),
            Wanted::StringOrNull => _ = self.expect(&expr, "string|null", "the result"),
            Wanted::Configuration(object) => {
                let value = self.infer(&expr);
                self.check_configuration(expr.at, &value, object);
            }
            Wanted::Patch(object) => {
                let value = self.infer(&expr);
                self.check_patch(expr.at, &value, object);
            }
        }
    }

    /// The first 20 findings, in the order of the expressions.
    pub fn finish(self) -> Vec<Finding> {
        let is_void =
            |field: &Option<String>| field.as_ref().is_some_and(|it| self.tested.contains(it));
        self.findings.iter().filter(|(_, field)| !is_void(field)).map(|it| it.0.clone()).collect()
    }

    fn start(&mut self, field: String, source: &str) {
        self.source = Rc::new(Source { field, text: source.into() });
        self.probed.clear();
    }

    /// Counts work, and says whether there is room for it.
    fn spend(&mut self, steps: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(steps);
        self.steps_left > 0
    }

    fn place(&self, at: usize) -> Place {
        Place { source: self.source.clone(), at }
    }

    fn report(&mut self, at: usize, why: String) -> Type {
        self.report_at(&self.place(at), why)
    }

    /// Notes a finding that counts only if no expression tests whether this field is present.
    fn report_unless_tested(&mut self, at: usize, why: String, field: Option<&str>) {
        let count = self.findings.len();
        self.report(at, why);
        if let Some((_, unless)) = self.findings.get_mut(count) {
            *unless = field.map(String::from);
        }
    }

    /// Notes a finding. Gives `dyn` for the value at fault, so that one mistake is one finding.
    fn report_at(&mut self, place: &Place, why: String) -> Type {
        // With no steps left, types are cut short and prove nothing.
        if !self.is_excused && self.findings.len() < MAX_FINDINGS && self.spend(100) {
            let error = CompileError::new(&place.source.text, (place.at, Problem::Type(why)));
            let finding = Finding::new(&place.source.field, error.to_string());
            if !self.findings.iter().any(|(other, _)| *other == finding) {
                self.findings.push((finding, None));
            }
        }
        Type::any()
    }
}

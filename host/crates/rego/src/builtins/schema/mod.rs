//! The builtins for JSON Schema, drafts 4 to 7.
//!
//! Rules pass the errors on to users and pick among them by type, so these are OPA's own. No crate
//! gives those, or lets its work be bounded.

mod formats;
mod shape;
mod validate;

use std::cell::RefCell;
use std::collections::BTreeMap;

use regex::{Regex, RegexBuilder};
use serde_json::{Value, json};
use tollgate_api::review::Fault;

use super::budget::Budget;
use super::text::as_in_go;
use super::{Builtin, Term};

/// With these, the compiled patterns of one schema take at most 64 MiB, and their caches as much.
const STEPS_PER_PATTERN: usize = 8192;
const MAX_PATTERN_BYTES: usize = 256 << 10;

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "json.verify_schema" => bounded!(|call| verified(call.arguments.first()?).map(Some)),
        "json.match_schema" => bounded!(|call| {
            matched(&read(call.arguments.first()?).ok()?, &read(call.arguments.get(1)?).ok()?)
        }),
        _ => return None,
    })
}

fn read(argument: &Term) -> Result<Value, &'static str> {
    match argument {
        Term::String(text) => serde_json::from_str(text).or(Err("invalid JSON string")),
        Term::Object(_) | Term::Array(_) => Ok(argument.json()),
        _ => Err("wrong type, expected string or object"),
    }
}

fn verified(argument: &Term) -> Result<Value, Fault> {
    let flaw = match read(argument) {
        Ok(root) => Schema::new(&root).flaw(&root)?,
        Err(flaw) => Some(flaw.into()),
    };
    Ok(json!([flaw.is_none(), flaw.map(|it| format!("jsonschema: {it}"))]))
}

fn matched(document: &Value, root: &Value) -> Result<Option<Value>, Fault> {
    let schema = Schema::new(root);
    if schema.flaw(root)?.is_some() {
        return Ok(None);
    }
    let errors = schema.check(root, document, "")?.errors;
    Ok(Some(json!([errors.is_empty(), errors])))
}

struct Schema<'a> {
    root: &'a Value,
    budget: Budget,
    patterns: RefCell<BTreeMap<String, Option<Regex>>>,
}

impl<'a> Schema<'a> {
    fn new(root: &'a Value) -> Self {
        Self { root, budget: Budget::new("a JSON Schema"), patterns: RefCell::default() }
    }

    /// None if the pattern is not valid.
    fn fits(&self, pattern: &str, text: &str) -> Result<Option<bool>, Fault> {
        let mut patterns = self.patterns.borrow_mut();
        if !patterns.contains_key(pattern) {
            self.budget.spend(STEPS_PER_PATTERN)?;
            let compiled = RegexBuilder::new(&as_in_go(pattern))
                .size_limit(MAX_PATTERN_BYTES)
                .dfa_size_limit(MAX_PATTERN_BYTES)
                .build();
            if let Err(regex::Error::CompiledTooBig(_)) = compiled {
                return Err(self.budget.fault("has a pattern that is too large"));
            }
            patterns.insert(pattern.into(), compiled.ok());
        }
        self.budget.spend_bytes(text.len() + pattern.len())?;
        Ok(patterns[pattern].as_ref().map(|it| it.is_match(text)))
    }

    fn referent(&self, reference: &str) -> Result<Option<&'a Value>, Fault> {
        let pointer = reference.strip_prefix('#').filter(|it| it.is_empty() || it.starts_with('/'));
        let pointer = pointer
            .ok_or_else(|| self.budget.fault("may have a $ref only to a path within itself"))?;
        Ok(super::encoding::unescaped(pointer).and_then(|it| self.root.pointer(&it)))
    }
}

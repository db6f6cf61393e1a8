//! The builtins for JSON Schema, drafts 4 to 7.
//!
//! Rules pass the errors on to users and pick among them by type, so these are OPA's own. No crate
//! gives those.

mod formats;
mod shape;
mod validate;

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::{Value, json};
use tollgate_go::regex::Regex;
use tollgate_go::url::path_unescape;

use crate::nesting::Nesting;
use crate::{Builtin, Error, Term, text};

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "json.verify_schema" => fallible!(|call| verified(call.arguments.first()?).map(Some)),
        "json.match_schema" => fallible!(|call| {
            matched(&read(call.arguments.first()?).ok()?, &read(call.arguments.get(1)?).ok()?)
        }),
        _ => return None,
    })
}

fn read(argument: &Term) -> Result<Value, &'static str> {
    match argument {
        Term::String(text) => serde_json::from_str(text).or(Err("invalid JSON string")),
        Term::Object(_) | Term::Array(_) => Ok(crate::json::of(argument)),
        _ => Err("wrong type, expected string or object"),
    }
}

fn verified(argument: &Term) -> Result<Value, Error> {
    let flaw = match read(argument) {
        Ok(root) => Schema::new(&root).flaw(&root)?,
        Err(flaw) => Some(flaw.into()),
    };
    Ok(json!([flaw.is_none(), flaw.map(|it| format!("jsonschema: {it}"))]))
}

fn matched(document: &Value, root: &Value) -> Result<Option<Value>, Error> {
    let schema = Schema::new(root);
    if schema.flaw(root)?.is_some() {
        return Ok(None);
    }
    let errors = schema.check(root, document, "")?.errors;
    Ok(Some(json!([errors.is_empty(), errors])))
}

struct Schema<'a> {
    root: &'a Value,
    nesting: Nesting,
    patterns: RefCell<BTreeMap<String, Option<Regex>>>,
}

impl<'a> Schema<'a> {
    fn new(root: &'a Value) -> Self {
        Self { root, nesting: Nesting::new("a JSON Schema"), patterns: RefCell::default() }
    }

    /// None if the pattern is not valid.
    fn fits(&self, pattern: &str, text: &str) -> Result<Option<bool>, Error> {
        let mut patterns = self.patterns.borrow_mut();
        if !patterns.contains_key(pattern) {
            patterns.insert(pattern.into(), text::compile(pattern)?);
        }
        Ok(patterns[pattern].as_ref().map(|it| it.is_match(text)))
    }

    fn referent(&self, reference: &str) -> Result<Option<&'a Value>, Error> {
        let pointer = reference.strip_prefix('#').filter(|it| it.is_empty() || it.starts_with('/'));
        let pointer = pointer.ok_or(Error::OutsideReference)?;
        Ok(path_unescape(pointer).and_then(|it| self.root.pointer(&it)))
    }
}

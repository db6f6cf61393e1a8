//! `rego.parse_module` gives the syntax tree of a module in Rego v1, in the JSON that OPA gives it.

mod nodes;
mod tree;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tollgate_rego::syntax::{self, Comment, Unparsed, Version};

use crate::Builtin;
use crate::error::Error;

pub(super) fn named(name: &str) -> Option<Builtin> {
    (name == "rego.parse_module").then_some(fallible!(|call| parse(call.text(0)?, call.text(1)?)))
}

fn parse(file: &str, text: &str) -> Result<Option<Value>, Error> {
    let module = match syntax::parse_alone(text, Version::V1) {
        Ok(module) => module,
        Err(Unparsed::Invalid) => return Ok(None),
        Err(Unparsed::TooDeep) => return Err(Error::ModuleTooDeep),
    };
    // OPA writes each `else` within the one before it.
    if module.rules.iter().any(|rule| rule.branches.len() > syntax::MAX_DEPTH) {
        return Err(Error::ModuleTooDeep);
    }
    let mut tree = tree::of(&module);
    nodes::set_unless_empty(&mut tree, "comments", comments(file, text, &module.comments));
    Ok(Some(tree))
}

fn comments(file: &str, source: &str, all: &[Comment]) -> Vec<Value> {
    let mut comments = Vec::new();
    let mut row = 1;
    let mut counted = 0;
    for Comment { at, text, .. } in all {
        row += source[counted..*at].matches('\n').count();
        counted = *at;
        let column = 1 + source[..*at].chars().rev().take_while(|it| *it != '\n').count();
        let text = text.strip_suffix('\r').unwrap_or(text);
        comments.push(json!({
            "Location": {"file": file, "row": row, "col": column},
            "Text": (!text.is_empty()).then(|| BASE64_STANDARD.encode(text)),
        }));
    }
    comments
}

//! `rego.parse_module` gives the syntax tree of a module in Rego v1, in the JSON that OPA gives it.

mod bodies;
mod rules;
mod scanner;
mod terms;
mod tree;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use self::scanner::Parser;
use crate::Builtin;
use crate::error::{Stop, or_undefined};
use crate::nesting::Nesting;

pub(super) fn named(name: &str) -> Option<Builtin> {
    (name == "rego.parse_module")
        .then_some(fallible!(|call| or_undefined(parse(call.text(0)?, call.text(1)?))))
}

fn parse(file: &str, text: &str) -> Result<Value, Stop> {
    let nesting = Nesting::new("rego.parse_module");
    let mut parser = Parser::new(text, &nesting);
    let mut module = parser.module()?;
    let mut comments = Vec::new();
    let mut row = 1;
    let mut counted = 0;
    for &at in &parser.comments {
        row += text[std::mem::replace(&mut counted, at)..at].matches('\n').count();
        let column = 1 + text[..at].chars().rev().take_while(|it| *it != '\n').count();
        let comment = BASE64_STANDARD.encode(text[at + 1..].lines().next().unwrap_or_default());
        comments
            .push(json!({"Location": {"file": file, "row": row, "col": column}, "Text": comment}));
    }
    tree::set_unless_empty(&mut module, "comments", comments);
    Ok(module)
}

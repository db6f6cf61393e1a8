//! `strings.render_template` runs one of Go's text templates.

mod functions;
mod item;
mod render;
mod syntax;

use crate::Builtin;
use crate::error::{Stop, or_undefined, require};
use crate::nesting::Nesting;

pub(super) fn named(name: &str) -> Option<Builtin> {
    (name == "strings.render_template")
        .then_some(fallible!(|call| or_undefined(rendered(call.text(0)?, &call.json(1)?))))
}

fn rendered(text: &str, variables: &serde_json::Value) -> Result<String, Stop> {
    let nesting = &Nesting::new("strings.render_template");
    require(variables.is_object())?;
    let output = render::all(&syntax::parse(text, nesting)?, variables, nesting)?;
    Ok(output.replace("<no value>", "<undefined>"))
}

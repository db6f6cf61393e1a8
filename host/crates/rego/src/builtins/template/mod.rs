//! `strings.render_template` runs one of Go's text templates.
//!
//! The crates for these cannot bound their work, and a template can loop.

mod functions;
mod item;
mod render;
mod syntax;

use super::budget::{Budget, Stop, settled};
use super::{Builtin, Term};

pub(super) fn named(name: &str) -> Option<Builtin> {
    (name == "strings.render_template")
        .then_some(bounded!(|call| settled(rendered(call.text(0)?, call.arguments.get(1)?))))
}

fn rendered(text: &str, variables: &Term) -> Result<String, Stop> {
    let (budget, variables) = (&Budget::new("strings.render_template"), variables.json());
    super::budget::require(variables.is_object())?;
    let output = render::all(&syntax::parse(text, budget)?, &variables, budget)?;
    Ok(output.replace("<no value>", "<undefined>"))
}

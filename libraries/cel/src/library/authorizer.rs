//! The authorizer library. Each call fills in one field of a question, and `check` asks the host.
//!
//! The price of a check lets an expression make two at most.

use super::{Function, function, overloads};
use crate::context::Context;
use crate::error::{Error, Result, invalid};
use crate::scalar::Format;
use crate::value::Value::{self, Bool, Decision, String};
use crate::value::{Access, Check, Stage};

pub const FUNCTIONS: &[Function] = &[
    function(".path", 2..=2, |cx, of| {
        let (access, path) = step(cx, of, Stage::Authorizer)?;
        next(cx, Stage::Path, Access { path: Some(filled(path, "path")?), ..access })
    }),
    function(".group", 2..=2, |cx, of| {
        let (access, group) = step(cx, of, Stage::Authorizer)?;
        next(cx, Stage::Group, Access { group, ..access })
    }),
    function(".resource", 2..=2, |cx, of| {
        let (access, resource) = step(cx, of, Stage::Group)?;
        next(cx, Stage::Resource, Access { resource: filled(resource, "resource")?, ..access })
    }),
    function(".subresource", 2..=2, |cx, of| narrow(cx, of, |it| &mut it.subresource)),
    function(".namespace", 2..=2, |cx, of| narrow(cx, of, |it| &mut it.namespace)),
    function(".name", 2..=2, |cx, of| narrow(cx, of, |it| &mut it.name)),
    function(".fieldSelector", 2..=2, |cx, of| narrow(cx, of, |it| &mut it.field_selector)),
    function(".labelSelector", 2..=2, |cx, of| narrow(cx, of, |it| &mut it.label_selector)),
    function(
        ".serviceAccount",
        3..=3,
        overloads!(cx costs 1;
            [Value::Check(Check { stage: Stage::Authorizer, .. }), String(namespace), String(name)] => {
                well_formed(name, "dns1123Subdomain", "name")?;
                well_formed(namespace, "dns1123Label", "namespace")?;
                let service_account = Some((namespace, name));
                next(cx, Stage::Authorizer, Access { service_account, ..Access::default() })?
            },
        ),
    ),
    function(
        ".check",
        2..=2,
        overloads!(cx costs 350_000;
            [Value::Check(Check { stage: Stage::Path | Stage::Resource, access }), String(verb)] => {
                Decision(cx.arena.alloc(cx.host.authorize(&Access { verb, ..*access }, cx.arena)?))
            },
        ),
    ),
    function(".allowed", 1..=1, overloads!(cx costs 1; [Decision(it)] => Bool(it.allowed))),
    function(".reason", 1..=1, overloads!(cx costs 1; [Decision(it)] => String(it.reason))),
    function(".errored", 1..=1, overloads!(cx costs 1; [Decision(it)] => Bool(it.error.is_some()))),
    function(
        ".error",
        1..=1,
        overloads!(cx costs 1; [Decision(it)] => String(it.error.unwrap_or(""))),
    ),
];

/// The question so far and the text to add, if the question is at this stage.
fn step<'a>(cx: &Context, arguments: &[Value<'a>], stage: Stage) -> Result<(Access<'a>, &'a str)> {
    cx.charge(1)?;
    match *arguments {
        [Value::Check(check), String(text)] if check.stage == stage => Ok((check.access, text)),
        _ => Err(Error::overload()),
    }
}

fn next<'a>(cx: &Context<'a>, stage: Stage, access: Access<'a>) -> Result<Value<'a>> {
    cx.reserve(size_of::<Check>())?;
    Ok(Value::Check(cx.arena.alloc(Check { stage, access })))
}

fn narrow<'a>(
    cx: &Context<'a>,
    arguments: &[Value<'a>],
    field: for<'f> fn(&'f mut Access<'a>) -> &'f mut &'a str,
) -> Result<Value<'a>> {
    let (mut access, text) = step(cx, arguments, Stage::Resource)?;
    *field(&mut access) = text;
    next(cx, Stage::Resource, access)
}

fn filled<'t>(text: &'t str, what: &str) -> Result<&'t str> {
    if text.trim().is_empty() { Err(invalid!("{what} must not be empty")) } else { Ok(text) }
}

fn well_formed(text: &str, format: &str, what: &str) -> Result<()> {
    match Format::named(format).is_some_and(|format| format.faults(text).is_empty()) {
        true => Ok(()),
        false => Err(invalid!("Invalid service account {what}")),
    }
}

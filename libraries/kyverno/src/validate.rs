//! A validation by `pattern`, `anyPattern`, `deny` or `foreach`.

use tollgate_cel::Value;

use crate::error::{Result, forgiven, invalid};
use crate::json::Json;
use crate::pattern::{self, Miss};
use crate::scope::Scope;
use crate::status::Status;
use crate::variables::{fill_beside, fill_text};
use crate::{conditions, context};

pub fn run(scope: Scope) -> Result<Status> {
    check(scope, scope.rule.at("validate"), scope.object, 0)
}

/// `body` is the rule's `validate` or an entry of a `foreach`, and `subject` what its patterns are for.
fn check<'a>(
    scope: Scope<'a>,
    body: Value<'a>,
    subject: Value<'a>,
    nesting: usize,
) -> Result<Status> {
    if let Some(deny) = body.field("deny") {
        let denied = conditions::check(scope, deny.at("conditions"))?;
        return Ok(denied.map_or(Status::Pass, |more| {
            Status::Fail(message(scope, &more, "the request is denied"))
        }));
    }
    let patterns = match body.field("pattern").or(body.field("anyPattern")) {
        None => return each(scope, body.at("foreach"), subject, nesting),
        Some(_) if subject.is_null() => return Ok(Status::Silent),
        Some(Value::List(any)) => any,
        Some(only) => scope.arena().alloc([only]),
    };
    let patterns: Result<Vec<_>> =
        patterns.iter().map(|pattern| fill_beside(scope, *pattern, subject)).collect();
    let mut paths = Vec::new();
    for pattern in patterns? {
        match pattern::check(subject, pattern) {
            Ok(()) => return Ok(Status::Pass),
            Err(Miss::Fail(path)) => paths.push(format!("/{path}")),
            Err(Miss::Skip { .. }) => {}
        }
    }
    Ok(match paths.is_empty() {
        true => Status::Skip,
        false => Status::Fail(format!(
            "{} (at {})",
            message(scope, &[], "it does not fit the pattern"),
            paths.join(" or ")
        )),
    })
}

fn each<'a>(
    scope: Scope<'a>,
    entries: Value<'a>,
    subject: Value<'a>,
    nesting: usize,
) -> Result<Status> {
    let mut status = Status::Silent;
    for &entry in entries.items() {
        // As in Kyverno, a list that cannot be evaluated is passed over, and so is an error before the last item.
        let elements = forgiven(scope.elements(entry))?.unwrap_or_default();
        for (index, &element) in elements.iter().enumerate().filter(|(_, it)| !it.is_null()) {
            let subject = match (entry.at("elementScope"), element) {
                (Value::Bool(false), _) => subject,
                (_, Value::Map(_)) => element,
                (Value::Bool(true), _) => {
                    return Err(invalid("elementScope needs items that are maps"));
                }
                _ => subject,
            };
            let inner = context::enter(scope.at_element(element, index, nesting), entry);
            let outcome = conditions::hold(inner, entry.at("preconditions")).and_then(|holds| {
                if holds { check(inner, entry, subject, nesting + 1) } else { Ok(Status::Skip) }
            });
            match if index + 1 == elements.len() { Some(outcome?) } else { forgiven(outcome)? } {
                Some(failure @ Status::Fail(_)) => return Ok(failure),
                Some(Status::Pass) => status = Status::Pass,
                _ => {}
            }
        }
    }
    Ok(status)
}

/// A variable that has no value leaves the message as it was written, and the denial as it is.
fn message<'a>(scope: Scope<'a>, more: &[&'a str], otherwise: &str) -> String {
    let parts =
        [scope.rule.at("validate").at("message").text()].into_iter().chain(more.iter().copied());
    let filled = |part| fill_text(scope, Value::String(part)).unwrap_or(part).trim();
    let message = parts.filter(|part| !part.is_empty()).map(filled).collect::<Vec<_>>().join("; ");
    if message.is_empty() { otherwise.into() } else { message }
}

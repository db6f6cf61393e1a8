//! Gives a request to a prepared policy as its convention says, and reads the verdict.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Convention, NAMESPACE_FIELDS, Plan, inventory};
use crate::error::Error;
use crate::eval::evaluate;
use crate::host::{Host, Kind};
use crate::value::{Entry, Value};

/// The JSON of an AdmissionRequest, in three parts.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// All but the two objects.
    pub envelope: &'a str,
    /// Absent on DELETE.
    pub object: Option<&'a str>,
    /// Absent on CREATE and CONNECT.
    pub old_object: Option<&'a str>,
}

/// What a policy says of a request.
#[derive(Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "as in an AdmissionResponse")]
pub struct Verdict {
    pub allowed: bool,
    pub message: Option<String>,
    pub code: Option<u16>,
    pub warnings: Vec<String>,
    pub audit_annotations: Vec<(String, String)>,
    pub patch: Option<Vec<u8>>,
    /// Under Gatekeeper's convention, the message of each violation.
    pub violations: Vec<String>,
}

/// Evaluates what [`super::prepare`] made.
pub fn judge(prepared: &[u8], request: Request, host: &dyn Host) -> Result<Verdict, Error> {
    let plan = Plan::from_bytes(prepared)?;
    let given = Value::lazy(plan.given);
    let envelope = Value::lazy(request.envelope);
    let mut fields = envelope.as_object().map(|it| it.entries().to_vec()).unwrap_or_default();
    let is_gatekeeper = plan.convention == Convention::Gatekeeper;
    // Gatekeeper gives what is being deleted as the object too.
    let is_deletion = envelope.field("operation").and_then(Value::as_str) == Some("DELETE");
    let object = if is_gatekeeper && is_deletion { request.old_object } else { request.object };
    fields.push(("object".into(), object.map(Value::lazy).unwrap_or_default()));
    fields.push(("oldObject".into(), request.old_object.map(Value::lazy).unwrap_or_default()));
    if plan.reads_namespace {
        fields.extend(namespace_fields(&envelope, host)?);
    }
    let request = (plan.convention.request_key().into(), Value::object(fields));

    if is_gatekeeper {
        let input = Value::object([("parameters".into(), given), request]);
        let data = Value::object([("inventory".into(), inventory::by_scope(host, plan.unsynced))]);
        return from_violations(evaluate(plan.program, Some(input), data, host)?);
    }
    let data = match given.as_object().filter(|_| plan.has_lookups) {
        Some(own) => Value::Object(
            own.with(&"kubernetes".into(), Some(inventory::by_plural(host, plan.unsynced))),
        ),
        None => given,
    };
    from_review(evaluate(plan.program, Some(Value::object([request])), data, host)?)
}

/// Gatekeeper gives the Namespace that a request is in under two names.
fn namespace_fields<'a>(envelope: &Value, host: &dyn Host) -> Result<Vec<Entry<'a>>, Error> {
    let name = envelope.field("namespace").and_then(Value::as_str).unwrap_or_default();
    let resource = |key: &str| envelope.field("resource")?.field(key)?.as_str();
    let is_a_namespace =
        resource("resource") == Some("namespaces") && resource("group").is_none_or(str::is_empty);
    if name.is_empty() || is_a_namespace {
        return Ok(Vec::new());
    }
    let kind =
        Kind { api_version: "v1".into(), kind: "Namespace".into(), plural: "namespaces".into() };
    let found = host.get(&kind, "", name);
    let namespace = Value::lazy(found.ok_or_else(|| Error::NoNamespace(name.into()))?);
    let [stable, unstable] = NAMESPACE_FIELDS.map(Value::from);
    Ok(vec![
        (stable, namespace.clone()),
        (unstable, Value::object([("namespace".into(), namespace)])),
    ])
}

fn unexpected(expected: &str, found: Option<&Value>) -> Error {
    let found = found.map_or("undefined", Value::type_name);
    Error::Result(format!("expected {expected}, but found {found}"))
}

fn from_violations(result: Option<Value>) -> Result<Verdict, Error> {
    let all: Vec<_> = match &result {
        Some(Value::Set(set)) => set.items().iter().collect(),
        Some(Value::Array(array)) => array.items().iter().collect(),
        // `violation[{…}] if` makes an object, and Gatekeeper takes its keys.
        Some(Value::Object(object)) => object.entries().iter().map(|(key, _)| key).collect(),
        other => return Err(unexpected(r#"a set of {"msg": …}"#, other.as_ref())),
    };
    let message = |violation: &Value| {
        violation.as_object().ok_or_else(|| unexpected(r#"{"msg": …}"#, Some(violation)))?;
        Ok(optional(violation, "msg", "a string", text)?.unwrap_or_default())
    };
    let mut violations: Vec<String> = all.into_iter().map(message).collect::<Result<_, Error>>()?;
    violations.sort();
    let allowed = violations.is_empty();
    let message = (!allowed).then(|| violations.join(", "));
    Ok(Verdict { allowed, message, violations, ..Verdict::default() })
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

/// A field that may be absent or null, and is otherwise what `read` takes.
fn optional<'v, 'a, T>(
    object: &'v Value<'a>,
    key: &str,
    expected: &str,
    read: impl FnOnce(&'v Value<'a>) -> Option<T>,
) -> Result<Option<T>, Error> {
    let Some(value) = object.field(key).filter(|it| !matches!(it, Value::Null)) else {
        return Ok(None);
    };
    read(value).map(Some).ok_or_else(|| unexpected(&format!("{expected} as `{key}`"), Some(value)))
}

fn from_review(result: Option<Value>) -> Result<Verdict, Error> {
    let response = result.as_ref().and_then(|review| review.field("response"));
    let (Some(response), Some(&Value::Bool(allowed))) =
        (response, response.and_then(|it| it.field("allowed")))
    else {
        let found = if result.is_some() {
            "its value has no such boolean"
        } else {
            "the entrypoint is undefined"
        };
        return Err(Error::Result(format!(
            "expected an AdmissionReview with response.allowed, but {found}"
        )));
    };
    let status = optional(response, "status", "an object", |it| it.as_object().map(|_| it))?;
    let status = status.unwrap_or(&Value::Null);
    let warnings = optional(response, "warnings", "a list of strings", |it| {
        it.items()?.iter().map(text).collect()
    })?;
    let annotations = optional(response, "auditAnnotations", "a map of strings", |it| {
        it.as_object()?.entries().iter().map(|(key, value)| text(key).zip(text(value))).collect()
    })?;
    let decode = |patch: &Value| BASE64_STANDARD.decode(patch.as_str()?).ok();
    let patch = if allowed { optional(response, "patch", "base64", decode)? } else { None };
    Ok(Verdict {
        allowed,
        message: optional(status, "message", "a string", text)?
            .or(optional(status, "reason", "a string", text)?),
        code: optional(status, "code", "an HTTP status", |it| it.as_i64()?.try_into().ok())?,
        warnings: warnings.unwrap_or_default(),
        audit_annotations: annotations.unwrap_or_default(),
        patch: patch.filter(|patch| !matches!(patch.trim_ascii(), b"" | b"[]")),
        violations: Vec::new(),
    })
}

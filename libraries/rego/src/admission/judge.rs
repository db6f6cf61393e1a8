//! Gives a request to a prepared policy as its convention says, and reads the verdict.

use base64::prelude::{BASE64_STANDARD, Engine};
use tollgate_json::order_text;

use super::providers::WithProviders;
use super::{Convention, NAMESPACE_FIELDS, Plan, inventory};
use crate::error::Error;
use crate::eval::evaluate;
use crate::host::{Host, Kind};
use crate::value::{Entry, Object, Value};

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

/// Evaluates what [`super::prepare`] made, in a [`Session`] of its own.
pub fn judge(prepared: &[u8], request: Request, host: &dyn Host) -> Result<Verdict, Error> {
    Session::new(request).judge(prepared, host)
}

/// One request, which is read once for any number of policies.
///
/// They share only the request's values, which are parsed on first use and never change. So no
/// policy's verdict depends on which were judged before it.
pub struct Session<'a> {
    /// The AdmissionRequest as it came.
    request: Object<'a>,
}

impl<'a> Session<'a> {
    /// Each part of the request must be JSON.
    pub fn new(request: Request<'a>) -> Self {
        let envelope = Value::lazy(request.envelope);
        let fields = envelope.as_object().map(Object::entries).unwrap_or_default();
        let objects = [("object", request.object), ("oldObject", request.old_object)];
        let objects =
            objects.map(|(key, json)| (key.into(), json.map(Value::lazy).unwrap_or_default()));
        Self { request: fields.iter().cloned().chain(objects).collect() }
    }

    /// Evaluates what [`super::prepare`] made. After an error, the next policy can still be judged.
    pub fn judge(&self, prepared: &'a [u8], host: &'a dyn Host) -> Result<Verdict, Error> {
        let plan = Plan::from_bytes(prepared)?;
        let given = Value::lazy(plan.given);
        let request = (plan.convention.request_key().into(), self.request_for(&plan, host)?);
        if plan.convention == Convention::Gatekeeper {
            let input = Value::object([("parameters".into(), given), request]);
            let inventory = inventory::by_scope(host, plan.unsynced);
            let data = Value::object([("inventory".into(), inventory)]);
            return from_violations(run(&plan, input, data, host)?);
        }
        let data = match given.as_object().filter(|_| plan.has_lookups) {
            Some(own) => {
                let inventory = inventory::by_plural(host, plan.unsynced);
                Value::Object(own.with(&"kubernetes".into(), Some(inventory)))
            }
            None => given,
        };
        from_review(run(&plan, Value::object([request]), data, host)?)
    }

    /// The request with what the policy's convention adds to it.
    fn request_for(&self, plan: &Plan, host: &dyn Host) -> Result<Value<'a>, Error> {
        let request = Value::Object(self.request.clone());
        let mut added = Vec::new();
        // Gatekeeper gives what is being deleted as the object too.
        let is_deletion = request.field("operation").and_then(Value::as_str) == Some("DELETE");
        if is_deletion && plan.convention == Convention::Gatekeeper {
            added.push(("object".into(), request.field("oldObject").cloned().unwrap_or_default()));
        }
        if plan.reads_namespace {
            added.extend(namespace_fields(&request, host)?);
        }
        if added.is_empty() {
            return Ok(request);
        }
        Ok(Value::object(self.request.entries().iter().cloned().chain(added)))
    }
}

fn run<'a>(
    plan: &Plan<'a>,
    input: Value<'a>,
    data: Value<'a>,
    host: &dyn Host,
) -> Result<Option<Value<'a>>, Error> {
    let with_providers =
        (!plan.providers.is_empty()).then(|| WithProviders::new(host, plan.providers));
    let host = with_providers.as_ref().map_or(host, |it| it as &dyn Host);
    if !plan.checks.is_empty()
        && let Ok(Some(held)) = evaluate(plan.checks, Some(input.clone()), data.clone(), host)
    {
        let index = |check: &Value| check.items()?.first()?.as_i64()?.try_into().ok();
        let indexes = held.items().unwrap_or_default().iter().filter_map(index);
        indexes.for_each(|index| host.note_failure(index));
    }
    evaluate(plan.program, Some(input), data, host)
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
    violations.sort_unstable_by(|a, b| order_text(a, b));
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

//! This module runs a policy's rules in turn, and makes one verdict of their results.

use serde_json::json;
use tollgate_admission::{Denial, Match, Reason, Request, Verdict};
use tollgate_cel::{Arena, Value};

use crate::cluster::Cluster;
use crate::error::{Error, Result, fault, forgiven};
use crate::host::Host;
use crate::json::{self, Json};
use crate::plan::Row;
use crate::scope::Scope;
use crate::status::Status;
use crate::{cel, conditions, context, matching, mutate, pod_security, validate, verify, wildcard};

/// Room for a typical rule and what it reads, so that the arena asks for memory once.
const ARENA_BYTES: usize = 8000;

/// Judges a request by the policy that [`crate::prepare`] gave these bytes for.
pub fn evaluate(prepared: &[u8], request: Request, host: &dyn Host) -> Result<Verdict> {
    let (arena, mut parts) = (&Arena::with_capacity(ARENA_BYTES), Row(prepared));
    let [settings, envelope, object, old_object] =
        [parts.next(), Some(request.envelope), request.object, request.old_object]
            .map(|json| json.map_or(Ok(Value::Null), |json| json::read(json, arena)));
    let (settings, envelope) = (settings?, envelope?);
    let scope = Scope {
        cluster: arena.alloc(Cluster { arena, host, kinds: settings.at("kinds") }),
        envelope,
        object: object?,
        old_object: old_object?,
        operation: envelope.at("operation").text(),
        rule: Value::Null,
        test: if settings.at("test").is_true() { envelope.at("kyvernoTest") } else { Value::Null },
        bindings: None,
    };
    let mut run = Run { scope, settings, request, annotations: Vec::new() };
    let mut results = Vec::new();
    for mut rule in parts.map(Row) {
        let kinds = str::from_utf8(rule.next().unwrap_or_default()).map_err(fault)?;
        if kinds.is_empty() || kinds.lines().any(|selector| matching::is_of_kind(scope, selector)) {
            run.scope.rule = json::read(rule.next().unwrap_or_default(), arena)?;
            let result = run.rule(rule);
            if let Ok(Status::Changed(object)) = &result {
                run.request.object = Some(arena.alloc_slice_copy(object.to_string().as_bytes()));
                run.scope.object = json::read(run.request.object.unwrap_or_default(), arena)?;
            }
            let has_applied =
                matches!(result, Ok(Status::Pass | Status::Fail(_) | Status::Changed(_)));
            results.push((run.scope.rule.at("name").text(), result));
            if has_applied && settings.at("applyRules").text() == "One" {
                break;
            }
        }
    }
    if scope.test.is_null() {
        run.verdict(scope.object, results)
    } else {
        report(run.scope.object, results)
    }
}

type Results<'a> = Vec<(&'a str, Result<Status>)>;

struct Run<'a> {
    scope: Scope<'a>,
    settings: Value<'a>,
    request: Request<'a>,
    annotations: Vec<(String, String)>,
}

impl<'a> Run<'a> {
    /// `compiled` is the rule's CEL, and then that of each of its exceptions.
    fn rule(&mut self, mut compiled: Row) -> Result<Status> {
        let (rule, plan) = (self.scope.rule, compiled.next().unwrap_or_default());
        if !matching::applies(self.scope)? {
            return Ok(Status::Silent);
        }
        let action = action(self.scope)?;
        if self.settings.at("action").as_text().is_some_and(|own| own != action) {
            return Ok(Status::Silent);
        }
        let scope = context::enter(self.scope, rule);
        if !conditions::hold(scope, rule.at("preconditions"))? {
            return Ok(Status::Skip);
        }
        let mut excepted = Vec::new();
        for (exception, plan) in rule.at("exceptions").items().iter().zip(compiled) {
            // An exception that errs excuses nothing.
            let applies = match plan {
                [] => {
                    matching::selects(scope, exception.at("match"), false)?
                        && forgiven(conditions::hold(scope, exception.at("conditions")))?
                            == Some(true)
                }
                plan => cel::matches(scope, plan, self.request)? == Match::Yes,
            };
            match exception.at("podSecurity").items() {
                _ if !applies => {}
                [] => return Ok(Status::Skip),
                controls => excepted.extend(controls),
            }
        }
        if !plan.is_empty() {
            return cel::run(scope, plan, self.request, &mut self.annotations);
        } else if rule.field("verifyImages").is_some() {
            return verify::run(scope, self.settings.at("mutates").is_true());
        } else if rule.field("mutate").is_some() {
            return if scope.object.is_null() { Ok(Status::Silent) } else { mutate::run(scope) };
        }
        let body = rule.at("validate");
        let validate = |scope| {
            if body.field("podSecurity").is_some() {
                pod_security::run(scope, &excepted)
            } else {
                validate::run(scope)
            }
        };
        let status = validate(scope)?;
        let forgives = scope.operation == "UPDATE"
            && action == "Enforce"
            && !body.at("allowExistingViolations").is_false();
        if forgives && matches!(status, Status::Fail(_)) {
            let before = Scope {
                object: scope.old_object,
                old_object: Value::Null,
                operation: "CREATE",
                ..self.scope
            };
            let again = context::enter(before, rule);
            let failed = || {
                Ok(matching::applies(before)?
                    && conditions::hold(again, rule.at("preconditions"))?
                    && matches!(validate(again)?, Status::Fail(_)))
            };
            if forgiven(failed())? == Some(true) {
                return Ok(Status::Skip);
            }
        }
        Ok(status)
    }

    /// A failure outweighs another rule's error, which a failure policy could turn into an allow.
    fn verdict(self, original: Value, results: Results) -> Result<Verdict> {
        let (mut failures, mut errors, mut last) = (Vec::new(), Vec::new(), None);
        for (rule, result) in results {
            let titled = |text: &dyn std::fmt::Display| {
                if rule.trim_start_matches("autogen-").is_empty() {
                    text.to_string()
                } else {
                    format!("rule {rule}: {text}")
                }
            };
            match result {
                Ok(Status::Fail(message)) => failures.push(titled(&message)),
                Ok(Status::Changed(object)) => last = Some(object),
                Ok(_) => {}
                Err(error) => errors.push(titled(&error)),
            }
        }
        let mut verdict = Verdict { audit_annotations: self.annotations, ..Verdict::default() };
        if !failures.is_empty() {
            verdict.denial = Some(denial(failures.join("; ")));
        } else if !errors.is_empty() && !self.settings.at("ignoresErrors").is_true() {
            return Err(Error::Invalid(errors.join("; ")));
        } else if let Some(last) = last {
            verdict.patch = Some(
                serde_json::to_vec(&json_patch::diff(&json::to_tree(original)?, &last))
                    .map_err(fault)?,
            );
        }
        Ok(Verdict { warnings: errors, ..verdict })
    }
}

fn denial(message: String) -> Denial {
    Denial { message, code: 403, reason: Reason::Forbidden }
}

/// `Enforce` or `Audit`, for this rule in this request's namespace.
fn action<'a>(scope: Scope<'a>) -> Result<&'a str> {
    let namespace = scope.envelope.at("namespace").text();
    for entry in scope.rule.at("failureActionOverrides").items() {
        let [names, selector] = ["namespaces", "namespaceSelector"].map(|field| entry.at(field));
        let is_named = if names.is_null() {
            !selector.is_null()
        } else {
            wildcard::any_matches(names.texts(), namespace)
        };
        if is_named
            && (selector.is_null()
                || matching::is_selected(scope.cluster.namespace_labels(namespace)?, selector))
        {
            return Ok(entry.at("action").text());
        }
    }
    Ok(scope.rule.at("failureAction").as_text().unwrap_or("Enforce"))
}

/// For a test, a denial whose message is the JSON of each rule's result and of the object.
fn report(object: Value, results: Results) -> Result<Verdict> {
    let row = |(rule, result)| {
        let (result, message) = match result {
            Ok(Status::Silent) => return None,
            Ok(Status::Skip) => ("skip", String::new()),
            Ok(Status::Pass | Status::Changed(_)) => ("pass", String::new()),
            Ok(Status::Fail(message)) => ("fail", message),
            Err::<_, Error>(error) => ("error", error.to_string()),
        };
        Some(json!({"rule": rule, "result": result, "message": message}))
    };
    let rows: Vec<_> = results.into_iter().filter_map(row).collect();
    Ok(Verdict {
        denial: Some(denial(
            json!({"results": rows, "object": json::to_tree(object)?}).to_string(),
        )),
        ..Verdict::default()
    })
}

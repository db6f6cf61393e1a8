//! This module runs a policy's rules in turn, and makes one verdict of their results.

use serde_json::json;
use tollgate_admission::{Denial, Match, Reason, Request, Verdict};
use tollgate_cel::{Arena, Value};
use tollgate_kubernetes::wildcard;

use super::cluster::Cluster;
use super::error::{Error, Result, fault, forgiven};
use super::host::Host;
use super::json::{self, Json};
use super::plan::{Header, Row};
use super::scope::Scope;
use super::status::Status;
use super::{cel, conditions, context, matching, mutate, validate, verify};
use crate::document::{Action, ApplyRules, Body, Exception, Exclusion, Rule, Validation, autogen};

/// Room for a typical rule and what it reads, so that the arena asks for memory once.
const ARENA_BYTES: usize = 8000;

/// Judges a request by the policy that [`crate::prepare`] gave these bytes for.
pub fn evaluate(prepared: &[u8], request: Request, host: &dyn Host) -> Result<Verdict> {
    let arena = &Arena::with_capacity(ARENA_BYTES);
    let mut parts = Row(prepared);
    let header: Header = parts.decode()?;
    let cluster = Cluster { arena, host, header: &header };
    let envelope = json::read(request.envelope, arena)?;
    let mut rules: Vec<(Rule, Row)> = Vec::new();
    for mut row in parts.map(Row) {
        let kinds = str::from_utf8(row.next().unwrap_or_default()).map_err(fault)?;
        let is_of_kind = |selector| matching::is_of_kind(cluster, envelope, selector);
        if kinds.is_empty() || kinds.lines().any(is_of_kind) {
            rules.push((row.decode()?, row));
        }
    }

    let original = read_object(request.object, arena)?;
    let mut run = Run {
        cluster: &cluster,
        request,
        envelope,
        object: original,
        old_object: read_object(request.old_object, arena)?,
        annotations: Vec::new(),
        verified: Vec::new(),
    };
    let mut results = Vec::new();
    for (rule, programs) in &rules {
        let result = run.rule(rule, *programs);
        if let Ok(Status::Changed(object)) = &result {
            run.request.object = Some(arena.alloc_slice_copy(object.to_string().as_bytes()));
            run.object = read_object(run.request.object, arena)?;
        }
        let has_applied = matches!(result, Ok(Status::Pass | Status::Fail(_) | Status::Changed(_)));
        results.push((rule.name.as_str(), result));
        if has_applied && header.apply_rules == ApplyRules::One {
            break;
        }
    }
    if header.is_test { report(run.object, results) } else { run.verdict(original, results) }
}

fn read_object<'a>(json: Option<&'a [u8]>, arena: &'a Arena) -> Result<Value<'a>> {
    json.map_or(Ok(Value::Null), |json| json::read(json, arena))
}

type Results<'a> = Vec<(&'a str, Result<Status>)>;

/// What one rule passes on to the next.
struct Run<'a> {
    cluster: &'a Cluster<'a>,
    request: Request<'a>,
    envelope: Value<'a>,
    object: Value<'a>,
    old_object: Value<'a>,
    annotations: Vec<(String, String)>,
    /// The images that a `verifyImages` has verified, or was told to skip.
    verified: Vec<&'a str>,
}

impl<'a> Run<'a> {
    fn scope(&self, rule: &'a Rule) -> Scope<'a> {
        let is_test = self.cluster.header.is_test;
        Scope {
            cluster: self.cluster,
            envelope: self.envelope,
            object: self.object,
            old_object: self.old_object,
            operation: self.envelope.at("operation").text(),
            rule,
            test: if is_test { self.envelope.at("kyvernoTest") } else { Value::Null },
            bindings: None,
        }
    }

    /// `programs` is the rule's compiled CEL, and then that of each of its exceptions.
    fn rule(&mut self, rule: &'a Rule, mut programs: Row) -> Result<Status> {
        let header = self.cluster.header;
        let program = programs.next().unwrap_or_default();
        let outer = self.scope(rule);
        if !matching::applies(outer)? {
            return Ok(Status::Silent);
        }
        let action = action(outer)?;
        if header.action.is_some_and(|own| own != action) {
            return Ok(Status::Silent);
        }
        let scope = context::enter(outer, &rule.context);
        if !conditions::hold(scope, &rule.preconditions)? {
            return Ok(Status::Skip);
        }
        let mut excepted = Vec::new();
        for (exception, program) in rule.exceptions.iter().zip(programs) {
            // A tenant must not learn what the rule looks up from whether its exception holds.
            let visible = if exception.namespace.is_some() { outer } else { scope };
            if !self.is_covered(visible, exception, program)? {
                continue;
            } else if exception.pod_security.is_empty() {
                return Ok(Status::Skip);
            }
            excepted.extend(&exception.pod_security);
        }
        match rule.body()? {
            Body::Cel(_) => cel::run(scope, program, self.request, &mut self.annotations),
            Body::VerifyImages(_) => verify::run(scope, &mut self.verified),
            Body::Mutate(_) if scope.object.is_null() => Ok(Status::Silent),
            Body::Mutate(mutation) => mutate::run(scope, mutation),
            Body::Validate(validation) => {
                let status = validate::run(scope, validation, &excepted)?;
                let may_stay = matches!(status, Status::Fail(_))
                    && scope.operation == "UPDATE"
                    && action == Action::Enforce
                    && validation.allow_existing_violations != Some(false);
                if may_stay && forgiven(failed_before(outer, validation, &excepted))? == Some(true)
                {
                    return Ok(Status::Skip);
                }
                Ok(status)
            }
        }
    }

    /// An exception that errs excuses nothing.
    fn is_covered(
        &self,
        scope: Scope<'a>,
        exception: &'a Exception,
        program: &[u8],
    ) -> Result<bool> {
        if exception.namespace.as_ref().is_some_and(|own| !matching::is_within(scope, own)) {
            return Ok(false);
        } else if !program.is_empty() {
            return Ok(cel::matches(scope, program, self.request)? == Match::Yes);
        }
        Ok(matching::selects(scope, &exception.r#match, false)?
            && forgiven(conditions::hold(scope, &exception.conditions))? == Some(true))
    }

    /// A failure outweighs another rule's error, which a failure policy could turn into an allow.
    fn verdict(self, original: Value, results: Results) -> Result<Verdict> {
        let mut failures = Vec::new();
        let mut errors = Vec::new();
        let mut last = None;
        for (rule, result) in results {
            // The one rule of a ValidatingPolicy or a MutatingPolicy has no name.
            let titled = |text: &dyn std::fmt::Display| match autogen::original_name(rule) {
                "" => text.to_string(),
                _ => format!("rule {rule}: {text}"),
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
        } else if !errors.is_empty() && !self.cluster.header.ignores_errors {
            return Err(Error::Invalid(errors.join("; ")));
        } else if let Some(last) = last {
            let patch = json_patch::diff(&json::to_tree(original)?, &last);
            verdict.patch = Some(serde_json::to_vec(&patch).map_err(fault)?);
        }
        Ok(Verdict { warnings: errors, ..verdict })
    }
}

/// Whether the old object, taken as a CREATE, fails the rule too.
fn failed_before<'a>(
    outer: Scope<'a>,
    validation: &'a Validation,
    excepted: &[&'a Exclusion],
) -> Result<bool> {
    let before =
        Scope { object: outer.old_object, old_object: Value::Null, operation: "CREATE", ..outer };
    let scope = context::enter(before, &outer.rule.context);
    Ok(matching::applies(before)?
        && conditions::hold(scope, &outer.rule.preconditions)?
        && matches!(validate::run(scope, validation, excepted)?, Status::Fail(_)))
}

fn denial(message: String) -> Denial {
    Denial { message, code: 403, reason: Reason::Forbidden }
}

/// That of this rule in this request's namespace.
fn action(scope: Scope) -> Result<Action> {
    let namespace = scope.envelope.at("namespace").text();
    for entry in scope.rule.overrides() {
        let is_named = match &entry.namespaces {
            Some(globs) => wildcard::any_matches(globs.iter().map(String::as_str), namespace),
            None => entry.namespace_selector.is_some(),
        };
        let is_selected = match &entry.namespace_selector {
            Some(selector) if is_named => {
                matching::is_selected(scope.cluster.namespace_labels(namespace)?, selector)
            }
            _ => is_named,
        };
        if is_selected {
            return Ok(entry.action());
        }
    }
    Ok(scope.rule.failure_action.unwrap_or(Action::Enforce))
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
    let report = json!({"results": rows, "object": json::to_tree(object)?});
    Ok(Verdict { denial: Some(denial(report.to_string())), ..Verdict::default() })
}

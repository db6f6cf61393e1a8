//! This module runs a policy's rules in turn, and makes one verdict of their results.

use serde_json::json;
use tollgate_admission::{Denial, Document, Match, Reason, Request, Review, Verdict, with_scratch};
use tollgate_cel::{Arena, Value};
use tollgate_kubernetes::wildcard;
use tollgate_stack::{Frame, within};

use super::cluster::Cluster;
use super::code::{Op, corrupt};
use super::error::{Error, Result, fault, forgiven};
use super::host::Host;
use super::json::{self, Json};
use super::kind::Kind;
use super::plan::{Details, Header, Row, Tables};
use super::rule::Rule;
use super::scope::{Scope, View};
use super::status::Status;
use super::{cel, conditions, context, matching, mutate, validate, verify};
use crate::document::{Action, ApplyRules, Exception, Exclusion, autogen};

/// Judges a review by the policy that [`crate::prepare`] gave these bytes for. The verdict does not
/// depend on the policies that judged the review before it.
pub fn judge(prepared: &[u8], review: Review, host: &dyn Host) -> Result<Verdict> {
    with_scratch(|arena| judge_in(arena, prepared, review, host))
}

/// [`judge`], for a request that only this policy reads.
pub fn evaluate(prepared: &[u8], request: Request, host: &dyn Host) -> Result<Verdict> {
    judge(prepared, Review::new(request, &Arena::new()), host)
}

fn judge_in(arena: &Arena, prepared: &[u8], review: Review, host: &dyn Host) -> Result<Verdict> {
    let mut parts = Row(prepared);
    let header: Header = parts.decode()?;
    let tables = Tables(Row(parts.take_one()));
    let cluster = Cluster { arena, host, header: &header, tables };
    let envelope = review.envelope.value().map_err(fault)?;
    let kind = Kind::of(&cluster, envelope);
    let mut rows = Vec::new();
    for mut row in parts.map(Row) {
        if kind.is_among(row.take_one())? {
            rows.push((row.take_one(), Details::decode(row.take_one())?, row));
        }
    }

    let original = review.object.value().map_err(fault)?;
    let mut run = Run {
        cluster: &cluster,
        review,
        envelope,
        kind: &kind,
        object: original,
        old_object: review.old_object.value().map_err(fault)?,
        is_changed: false,
        annotations: Vec::new(),
        verified: Vec::new(),
    };
    let mut results = Vec::new();
    for (code, details, programs) in &rows {
        let details = details.as_deref().unwrap_or(Details::NONE);
        let rule = &*arena.alloc(Rule::read(code, details, *programs)?);
        // The one rule of a ValidatingPolicy or a MutatingPolicy has no name.
        let frame = || Frame::named(format!("rule {}", rule.name).trim_end());
        let result = within(frame, || run.rule(rule));
        if let Ok(Status::Changed(object)) = result {
            run.object = object;
            run.is_changed = true;
        }
        if let Ok(Status::Fail(_) | Status::Changed(_)) = result {
            host.note_failure(format_args!("rule {}", autogen::original_name(rule.name)));
        }
        let has_applied = matches!(result, Ok(Status::Pass | Status::Fail(_) | Status::Changed(_)));
        if header.is_test || matches!(result, Ok(Status::Fail(_)) | Err(_)) {
            results.push((rule.name, result));
        }
        if has_applied && header.apply_rules == ApplyRules::One {
            break;
        }
    }
    if header.is_test { report(run.object, results) } else { run.verdict(original, results) }
}

/// Those that a verdict or a test's report has words for.
type Results<'a> = Vec<(&'a str, Result<Status<'a>>)>;

/// What one rule passes on to the next.
struct Run<'a> {
    cluster: &'a Cluster<'a>,
    /// As the request came.
    review: Review<'a>,
    envelope: Value<'a>,
    kind: &'a Kind<'a>,
    object: Value<'a>,
    old_object: Value<'a>,
    /// Whether a rule has changed the object.
    is_changed: bool,
    annotations: Vec<(String, String)>,
    /// The images that a `verifyImages` has verified, or was told to skip.
    verified: Vec<&'a str>,
}

impl<'a> Run<'a> {
    fn scope(&self, rule: &'a Rule<'a>) -> Scope<'a> {
        let is_test = self.cluster.header.is_test;
        Scope::new(View {
            cluster: self.cluster,
            envelope: self.envelope,
            kind: self.kind,
            object: self.object,
            old_object: self.old_object,
            operation: self.envelope.at("operation").text(),
            rule,
            test: if is_test { self.envelope.at("kyvernoTest") } else { Value::Null },
        })
    }

    /// The review with the object as it is now, for CEL.
    fn current_review(&self) -> Result<Review<'a>> {
        if !self.is_changed {
            return Ok(self.review);
        }
        let arena = self.cluster.arena;
        let json = arena.alloc_str(&self.object.to_json().map_err(fault)?);
        Ok(Review { object: Document::new(Some(json.as_bytes()), arena), ..self.review })
    }

    fn rule(&mut self, rule: &'a Rule<'a>) -> Result<Status<'a>> {
        let header = self.cluster.header;
        let mut programs = rule.programs;
        let program = programs.take_one();
        let outer = self.scope(rule);
        if !matching::applies(outer)? {
            return Ok(Status::Silent);
        }
        let action = action(outer)?;
        if header.action.is_some_and(|own| own != action) {
            return Ok(Status::Silent);
        }
        let scope = context::enter(outer, rule.context);
        if !conditions::hold(scope, rule.preconditions)? {
            return Ok(Status::Skip);
        }
        let mut excepted = Vec::new();
        for (exception, program) in rule.details.exceptions.iter().zip(programs) {
            // A tenant must not learn what the rule looks up from whether its exception holds.
            let visible = if exception.namespace.is_some() { outer } else { scope };
            if !self.is_covered(visible, exception, program)? {
                continue;
            } else if exception.pod_security.is_empty() {
                return Ok(Status::Skip);
            }
            excepted.extend(&exception.pod_security);
        }
        match rule.body.op {
            Op::Cel => cel::run(scope, program, self.current_review()?, &mut self.annotations),
            Op::VerifyImages => verify::run(scope, &mut self.verified),
            Op::Mutate if scope.object.is_null() => Ok(Status::Silent),
            Op::Mutate => mutate::run(scope, rule.body),
            Op::Validate => {
                let status = validate::run(scope, rule.body, &excepted)?;
                let may_stay = matches!(status, Status::Fail(_))
                    && scope.operation == "UPDATE"
                    && action == Action::Enforce
                    && validate::allows_existing_violations(rule.body);
                if may_stay && forgiven(failed_before(outer, &excepted))? == Some(true) {
                    return Ok(Status::Skip);
                }
                Ok(status)
            }
            _ => Err(corrupt()),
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
            return Ok(cel::matches(scope, program, self.current_review()?)? == Match::Yes);
        }
        Ok(matching::selects(scope, &exception.r#match, false)?
            && forgiven(conditions::hold_written(scope, &exception.conditions))? == Some(true))
    }

    /// A failure outweighs another rule's error, which a failure policy could turn into an allow.
    fn verdict(self, original: Value, results: Results) -> Result<Verdict> {
        let mut failures = Vec::new();
        let mut errors = Vec::new();
        for (rule, result) in results {
            // The one rule of a ValidatingPolicy or a MutatingPolicy has no name.
            let titled = |text: String| match autogen::original_name(rule) {
                "" => text,
                _ => ["rule ", rule, ": ", &text].concat(),
            };
            match result {
                Ok(Status::Fail(message)) => failures.push(titled(message)),
                Ok(_) => {}
                Err(error) => errors.push(titled(error.to_string())),
            }
        }
        let mut verdict = Verdict { audit_annotations: self.annotations, ..Verdict::default() };
        if !failures.is_empty() {
            verdict.denial = Some(denial(joined(failures)));
        } else if !errors.is_empty() && !self.cluster.header.ignores_errors {
            return Err(Error::Invalid(joined(errors)));
        } else if self.is_changed {
            verdict.patch = Some(mutate::patch(original, self.object, self.cluster.arena)?);
        }
        Ok(Verdict { warnings: errors, ..verdict })
    }
}

/// Whether the old object, taken as a CREATE, fails the rule too.
fn failed_before<'a>(outer: Scope<'a>, excepted: &[&'a Exclusion]) -> Result<bool> {
    let view =
        View { object: outer.old_object, old_object: Value::Null, operation: "CREATE", ..*outer };
    let before = Scope::new(view);
    let scope = context::enter(before, outer.rule.context);
    Ok(matching::applies(before)?
        && conditions::hold(scope, outer.rule.preconditions)?
        && matches!(validate::run(scope, outer.rule.body, excepted)?, Status::Fail(_)))
}

fn joined(texts: Vec<String>) -> String {
    texts.into_iter().reduce(|all, next| all + "; " + &next).unwrap_or_default()
}

fn denial(message: String) -> Denial {
    Denial { message, code: 403, reason: Reason::Forbidden }
}

/// That of this rule in this request's namespace.
fn action(scope: Scope) -> Result<Action> {
    for entry in &scope.rule.details.overrides {
        let namespace = scope.envelope.at("namespace").text();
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
    Ok(scope.rule.action)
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

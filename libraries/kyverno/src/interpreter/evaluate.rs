//! This module runs a policy's rules in turn, and makes one verdict of their results.

use serde_json::json;
use tollgate_admission::{Denial, Document, Match, Reason, Request, Review, Verdict, with_scratch};
use tollgate_cel::{Arena, Timestamp, Value};
use tollgate_kubernetes::wildcard;
use tollgate_stack::{Frame, within};

use super::cel::Program;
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
use super::{
    conditions, context, image_policy, matching, mutate, skip, templates, validate, verify,
};
use crate::document::{Action, ApplyRules, Exception, Exclusion, autogen};

/// The key of an audit annotation that names an exception, where exceptions freed a request.
pub const EXCEPTED: &str = "tollgate.dev/excepted";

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
    let skipped = parts.take_one();
    let cluster = Cluster { arena, host, header: &header, tables };
    let envelope = review.envelope.value().map_err(fault)?;
    let kind = Kind::of(&cluster, envelope);
    let mut rows = Vec::new();
    for mut row in parts.map(Row) {
        if kind.is_among(row.take_one())? {
            rows.push((row.take_one(), Details::decode(row.take_one())?, row));
        }
    }
    if !skipped.is_empty() && !rows.is_empty() && skip::holds(skipped, cluster, &kind, envelope)? {
        rows.clear();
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
        excepted_by: Vec::new(),
    };
    let mut results = Vec::new();
    for (code, details, programs) in &rows {
        let details = details.as_deref().unwrap_or(Details::NONE);
        let rule = &*arena.alloc(Rule::read(code, details, *programs)?);
        // The one rule of a ValidatingPolicy or a MutatingPolicy has no name.
        let frame = || Frame::named(format!("rule {}", rule.name).trim_end());
        let result = within(frame, || match details.is_for_templates {
            true => run.on_templates(rule),
            false => run.rule(rule),
        });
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
    /// The names of the exceptions that covered the request.
    excepted_by: Vec<&'a str>,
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
        Ok(Review { object: self.document(self.object)?, ..self.review })
    }

    fn document(&self, value: Value) -> Result<Document<'a>> {
        let arena = self.cluster.arena;
        let json = arena.alloc_str(&value.to_json().map_err(fault)?);
        Ok(Document::new((!value.is_null()).then_some(json.as_bytes()), arena))
    }

    fn program<'p>(&self, scope: Scope<'a>, prepared: &'p [u8]) -> Result<Program<'a, 'p>>
    where
        'a: 'p,
    {
        let review = self.current_review()?;
        Ok(Program { scope, prepared, review, exceptions: &[], images: None })
    }

    /// Runs the rule on each pod within a custom workload, until one fails.
    fn on_templates(&mut self, rule: &'a Rule<'a>) -> Result<Status<'a>> {
        let arena = self.cluster.arena;
        let new = templates::pods(self.object, self.envelope, arena);
        let old = templates::pods(self.old_object, self.envelope, arena);
        let envelope = templates::envelope(self.envelope, arena)?;
        let places = if self.object.is_null() { &old } else { &new };
        if places.is_empty() {
            return Ok(Status::Fail("no pod template was found in its spec".into()));
        }
        let mut status = Status::Skip;
        for (place, _) in places {
            let [object, old_object] = [&new, &old].map(|pods| {
                pods.iter().find(|(own, _)| own == place).map_or(Value::Null, |(_, pod)| *pod)
            });
            let review = Review {
                envelope: self.document(envelope)?,
                object: self.document(object)?,
                old_object: self.document(old_object)?,
            };
            let mut run = Run {
                review,
                envelope,
                object,
                old_object,
                annotations: Vec::new(),
                verified: Vec::new(),
                excepted_by: Vec::new(),
                ..*self
            };
            match run.rule(rule)? {
                Status::Fail(why) => return Ok(Status::Fail(format!("{why} (at {place})"))),
                Status::Pass => status = Status::Pass,
                _ => {}
            }
            self.annotations = run.annotations;
            self.excepted_by.append(&mut run.excepted_by);
        }
        Ok(status)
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
        let mut covering = Vec::new();
        for (exception, program) in rule.details.exceptions.iter().zip(programs) {
            // A tenant must not learn what the rule looks up from whether its exception holds.
            let visible = if exception.namespace.is_some() { outer } else { scope };
            if !self.is_covered(visible, exception, program)? {
                continue;
            } else if exception.is_whole() {
                self.excepted_by.extend(exception.name.as_deref());
                return Ok(Status::Skip);
            } else if rule.details.image_validation.is_none() {
                self.excepted_by.extend(exception.name.as_deref());
                covering.push(exception);
            }
        }
        let excepted = Vec::from_iter(covering.iter().flat_map(|it| &it.pod_security));
        match rule.body.op {
            Op::Cel => {
                let program = Program { exceptions: &covering, ..self.program(scope, program)? };
                match &rule.details.image_validation {
                    Some(sections) => image_policy::run(program, sections, &mut self.annotations),
                    None => program.run(&mut self.annotations),
                }
            }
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
        let is_past = |time: &str| {
            Timestamp::parse(time).is_none_or(|it| self.cluster.host.now() >= it.seconds)
        };
        if exception.namespace.as_ref().is_some_and(|own| !matching::is_within(scope, own))
            || exception.expires_at.as_deref().is_some_and(is_past)
        {
            return Ok(false);
        } else if !program.is_empty() {
            return Ok(self.program(scope, program)?.matches()? == Match::Yes);
        } else if exception.is_cel {
            return Ok(true);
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
        } else if errors.is_empty() {
            for name in self.excepted_by {
                let annotation = (EXCEPTED.into(), name.into());
                if !verdict.audit_annotations.contains(&annotation) {
                    verdict.audit_annotations.push(annotation);
                }
            }
        }
        Ok(Verdict { warnings: errors, ..verdict })
    }
}

/// Whether the old object, taken as a CREATE by nobody, fails the rule too. In Kyverno it never does
/// under a rule that has preconditions, or one that is for a subresource.
fn failed_before<'a>(outer: Scope<'a>, excepted: &[&'a Exclusion]) -> Result<bool> {
    let sub_resource = outer.envelope.at("subResource").text();
    if !outer.rule.preconditions.is_empty() || !["", "ephemeralcontainers"].contains(&sub_resource)
    {
        return Ok(false);
    }
    let anonymous = outer.envelope.members().filter(|(field, _)| *field != "userInfo");
    let envelope = json::map(anonymous, outer.arena());
    let view =
        View { object: outer.old_object, old_object: Value::Null, operation: "CREATE", ..*outer };
    let scope = context::enter(Scope::new(view), outer.rule.context);
    Ok(matching::applies(Scope::new(View { envelope, ..view }))?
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

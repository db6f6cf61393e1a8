//! Validations and audit annotations, in the words and order of a ValidatingAdmissionPolicy.
//!
//! Kubernetes evaluates every message, used or not. Here only those of failed validations are, so
//! an allowed request pays for none.

use tollgate_cel::{ErrorKind, POLICY_BUDGET, Session, Value};

use crate::conditions::{self, Match};
use crate::error::Fault;
use crate::inputs::Inputs;
use crate::plan::{Plan, Rule, Section, Text};
use crate::verdict::{Denial, Reason, Verdict};

const NOUN: &str = "ValidatingAdmissionPolicy";
const FAILURE_KEY: &str = "validation_failure";
const MAX_MESSAGE_BYTES: usize = 5 << 10;
const MAX_ANNOTATION_BYTES: usize = 10 << 10;

struct Failure {
    index: usize,
    message: String,
    reason: Reason,
}

/// What one run found. Its `errors` deny whatever the actions are.
#[derive(Default)]
struct Findings<'a> {
    failures: Vec<Failure>,
    errors: Vec<String>,
    annotations: Vec<(&'a str, &'a str)>,
}

impl Findings<'_> {
    /// For an error that voids the whole run.
    fn only(is_ignored: bool, message: String) -> Self {
        let failure = Failure { index: 0, message, reason: Reason::Invalid };
        Self { failures: Vec::from_iter((!is_ignored).then_some(failure)), ..Self::default() }
    }
}

/// Runs the policy once for each of `runs`, which differ in their `params`.
pub fn validate<'a>(
    plan: Plan<'a>,
    runs: impl Iterator<Item = Inputs<'a>>,
) -> Result<Verdict, Fault> {
    let mut verdict = Verdict::default();
    let mut published = Vec::new();
    for inputs in runs {
        let findings = match conditions::check(inputs)? {
            Match::Yes => run(inputs)?,
            Match::No(_) => continue,
            Match::Error(message) => Findings::only(plan.ignores_errors, message),
        };
        for failure in &findings.failures {
            act(plan, failure, &mut verdict)?;
        }
        if let (None, Some(error)) = (&verdict.denial, findings.errors.first()) {
            verdict.denial = Some(denial(plan, error, Reason::Invalid)?);
        }
        for annotation @ (key, value) in findings.annotations {
            if !published.contains(&annotation) {
                published.push(annotation);
                match verdict.audit_annotations.iter_mut().find(|it| it.0 == key) {
                    Some((_, joined)) => joined.extend([", ", value]),
                    None => verdict.audit_annotations.push((key.into(), value.into())),
                }
            }
        }
    }
    Ok(verdict)
}

pub fn denial(plan: Plan, text: &str, reason: Reason) -> Result<Denial, Fault> {
    Ok(Denial { message: plan.denial_message(NOUN, text)?, code: reason.code(), reason })
}

/// In Kyverno, `Ignore` forgives only an error in a match condition.
fn ignores_errors(inputs: Inputs) -> bool {
    inputs.plan.ignores_errors && inputs.extensions.is_none()
}

fn run(inputs: Inputs) -> Result<Findings, Fault> {
    let plan = inputs.plan;
    let mut findings = Findings::default();
    let mut session = inputs.session(POLICY_BUDGET);
    let mut denied = Vec::new();
    for (index, rule) in plan.rules(Section::Validations).enumerate() {
        match rule.evaluate(&mut session) {
            Ok(Value::Bool(true)) => {}
            Ok(Value::Bool(false)) => {
                inputs.note_failure(format_args!("validations[{index}]"));
                denied.push((index, rule, None));
            }
            Ok(other) => denied.push((
                index,
                rule,
                Some(format!("got {}, expected bool", other.type_name())),
            )),
            // Kyverno stops at the first failure, so nothing after one may undo it.
            Err(_) if inputs.extensions.is_some() && !denied.is_empty() => break,
            Err(error) if error.kind() == ErrorKind::Budget => {
                return Ok(Findings::only(ignores_errors(inputs), error.to_string()));
            }
            Err(error) => {
                denied.push((index, rule, Some(Fault::unless_ordinary(error)?.to_string())))
            }
        }
    }
    let inputs = Inputs { has_authorizer: false, ..inputs };
    if !denied.is_empty() {
        session = inputs.message_session(session);
    }
    for (index, rule, error) in denied {
        let (message, reason) = match error {
            Some(_) if ignores_errors(inputs) => continue,
            Some(why) => (rule.failure(&why)?, Reason::Invalid),
            None => (message(rule, &mut session)?, Reason::named(rule.tag()?)),
        };
        findings.failures.push(Failure { index, message, reason });
    }
    if plan.has(Section::Annotations) { annotate(inputs, findings) } else { Ok(findings) }
}

fn message(rule: Rule, session: &mut Session) -> Result<String, Fault> {
    let computed = match session.evaluate(rule.message_expression()) {
        Ok(Value::String(text)) => text.trim(),
        Ok(_) => "",
        // Not even a fault may turn a denial into something that a failure policy could allow.
        Err(_) => "",
    };
    let usable =
        !computed.is_empty() && computed.len() <= MAX_MESSAGE_BYTES && !computed.contains('\n');
    Ok(match rule.label()? {
        _ if usable => computed.into(),
        "" => format!("failed expression: {}", rule.source()?.trim()),
        fixed => fixed.into(),
    })
}

/// The audit annotations of a mutating policy, or the first error among them.
pub fn annotations(inputs: Inputs) -> Result<Result<Vec<(String, String)>, String>, Fault> {
    let Findings { failures, errors, annotations } = annotate(inputs, Findings::default())?;
    let error = failures.into_iter().map(|failure| failure.message).chain(errors).next();
    let owned = annotations.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    Ok(error.map_or(Ok(owned), Err))
}

fn annotate<'a>(inputs: Inputs<'a>, mut findings: Findings<'a>) -> Result<Findings<'a>, Fault> {
    let mut session = inputs.session(POLICY_BUDGET);
    for rule in inputs.plan.rules(Section::Annotations) {
        match rule.evaluate(&mut session) {
            Ok(Value::Null) => {}
            Ok(Value::String(text)) => {
                let text = text.trim();
                let text = &text[..text.floor_char_boundary(MAX_ANNOTATION_BYTES)];
                findings.annotations.extend((!text.is_empty()).then_some((rule.label()?, text)));
            }
            Ok(other) => findings.errors.push(format!(
                "valueExpression '{}' resulted in unsupported return type: {}. Return type must be \
                 either string or null.",
                rule.source()?,
                other.type_name()
            )),
            Err(error) if error.kind() == ErrorKind::Budget => {
                return Ok(Findings::only(ignores_errors(inputs), error.to_string()));
            }
            Err(error) => {
                let message = rule.failure(&Fault::unless_ordinary(error)?)?;
                findings.errors.extend((!ignores_errors(inputs)).then_some(message));
            }
        }
    }
    Ok(findings)
}

/// Kubernetes keeps the first denial and the first audited failure, and every warning.
fn act(plan: Plan, failure: &Failure, verdict: &mut Verdict) -> Result<(), Fault> {
    let actions = plan.text(Text::Actions)?;
    let text = &failure.message;
    match &mut verdict.denial {
        Some(earlier) if plan.tells_every_failure => earlier.message.extend(["\n", text]),
        None if actions.contains("Deny") => {
            verdict.denial = Some(denial(plan, text, failure.reason)?)
        }
        _ => {}
    }
    if actions.contains("Warn") {
        let titled = |title| format!("Validation failed for {title}: {text}");
        let warning = plan.title(NOUN)?.map_or_else(|| text.clone(), titled);
        if !verdict.warnings.contains(&warning) {
            verdict.warnings.push(warning);
        }
    }
    if actions.contains("Audit") && !verdict.audit_annotations.iter().any(|it| it.0 == FAILURE_KEY)
    {
        let quoted = |text| Value::String(text).to_json();
        let value = format!(
            r#"[{{"message":{},"policy":{},"binding":{},"expressionIndex":{},"validationActions":{actions}}}]"#,
            quoted(text)?,
            quoted(plan.text(Text::PolicyName)?)?,
            quoted(plan.text(Text::BindingName)?)?,
            failure.index,
        );
        verdict.audit_annotations.push((FAILURE_KEY.into(), value));
    }
    Ok(())
}

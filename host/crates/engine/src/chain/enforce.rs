//! This module adds a policy's outcome to the decision, as its mode and failure policy direct.

use tollgate_api::config::Mode;
use tollgate_api::review::{Decision, Outcome, PolicyOutcome, Request};

use crate::policy::Policy;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Enforcement {
    /// Each policy has its own mode and failure policy.
    #[default]
    Configured,
    /// Every policy runs as `enforce` and `Fail`. Tests and shadows run this way.
    Strict,
}

impl Enforcement {
    pub(super) fn mode(self, policy: &Policy) -> Mode {
        if self == Self::Strict { Mode::Enforce } else { policy.spec.mode }
    }
}

pub(super) fn pass_on_notes(
    policy: &Policy,
    warnings: &[String],
    audit_annotations: &[(String, String)],
    decision: &mut Decision,
) {
    warnings.iter().for_each(|warning| decision.warn(warning));
    for (key, value) in audit_annotations {
        decision.annotate(&format!("{}.{key}", policy.name), value);
    }
}

pub(super) fn apply(
    policy: &Policy,
    enforcement: Enforcement,
    request: &Request,
    outcome: Outcome,
    decision: &mut Decision,
) {
    let name = &policy.name;
    let mode = enforcement.mode(policy);
    let reason = || outcome.message().unwrap_or_default();
    // The message for the user, with a status code if the outcome would deny under `enforce`.
    let finding = match &outcome {
        Outcome::Allowed => None,
        Outcome::Excepted(reason) => {
            decision.annotate(&format!("{name}.exception"), reason);
            None
        }
        Outcome::Patched(_) if mode == Mode::Enforce => None,
        Outcome::Patched(_) => {
            Some((format!("{name}: would patch {}", outcome.paths().join(", ")), None))
        }
        Outcome::Denied { code, .. } => {
            let advice = policy.spec.message.as_ref().map(|text| format!(" ({text})"));
            let text = reason() + &advice.unwrap_or_default();
            Some((
                if policy.names_itself() { text } else { format!("{name}: {text}") },
                Some(*code),
            ))
        }
        Outcome::Fault(_) => {
            let closed = enforcement == Enforcement::Strict || policy.denies_on_a_fault();
            Some((format!("policy {name} failed: {}", reason()), closed.then_some(500)))
        }
    };
    let denies = mode == Mode::Enforce && matches!(finding, Some((_, Some(_))));
    match (mode, finding) {
        (_, None) => {}
        (Mode::Enforce, Some((text, Some(code)))) => {
            decision.deny(code, outcome.status_reason(), &text)
        }
        (Mode::Enforce | Mode::Warn, Some((text, _))) => decision.warn(&text),
        (Mode::Audit, Some((text, _))) if matches!(outcome, Outcome::Denied { .. }) => {
            decision.annotate(name, &text);
        }
        (Mode::Audit, Some(_)) => {}
    }
    if !policy.is_off_the_record() {
        log(policy, request, &outcome);
    }
    let applied = mode == Mode::Enforce && matches!(outcome, Outcome::Patched(_));
    let object = decision.mutated_object().filter(|_| applied).cloned();
    decision.outcomes.push(PolicyOutcome { policy: name.clone(), outcome, denies, object });
}

fn log(policy: &Policy, whole: &Request, outcome: &Outcome) {
    let request = &whole.attributes;
    macro_rules! event {
        ($level:ident, $cause:expr) => {
            tracing::$level!(
                policy = &*policy.name,
                mode = %policy.spec.mode,
                uid = request.uid,
                user = request.user_info.username,
                kind = request.kind.kind,
                namespace = request.namespace,
                name = &*whole.name(),
                cause = $cause,
                reason = reason(whole, outcome),
                "{}",
                outcome.name()
            )
        };
    }
    match outcome {
        Outcome::Allowed => event!(debug, None::<&str>),
        Outcome::Denied { .. } | Outcome::Patched(_) | Outcome::Excepted(_) => {
            event!(info, None::<&str>)
        }
        Outcome::Fault(fault) => event!(warn, fault.cause()),
    }
}

/// The outcome's message, as the log may keep it.
fn reason(request: &Request, outcome: &Outcome) -> Option<String> {
    let message = outcome.message()?;
    // An exception's reason is its author's, so it quotes no object.
    if matches!(outcome, Outcome::Excepted(_)) {
        return Some(message);
    }
    tollgate_sandbox::sized_work(request.size(), || request.storable(&message).map(String::from))
}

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
    /// The mode in which an outcome applies. One that no mode changes is worth no look-up.
    pub(super) async fn mode(self, policy: &Policy, request: &Request, can_matter: bool) -> Mode {
        match self {
            Self::Strict => Mode::Enforce,
            Self::Configured if can_matter && !policy.spec.modes.is_empty() => {
                super::modes::in_force(policy, request).await
            }
            Self::Configured => policy.spec.mode,
        }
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
    mode: Mode,
    enforcement: Enforcement,
    request: &Request,
    outcome: Outcome,
    decision: &mut Decision,
) {
    let name = &policy.name;
    // The message for the user, with a status code if the outcome would deny under `enforce`.
    let finding = match &outcome {
        Outcome::Allowed => None,
        Outcome::Excepted(reason) => {
            decision.annotate(&format!("{name}.exception"), reason);
            None
        }
        Outcome::Patched(_) if mode == Mode::Enforce => None,
        Outcome::Patched(_) => Some((policy.wording(&outcome), None)),
        Outcome::Denied { code, .. } => Some((policy.wording(&outcome), Some(*code))),
        Outcome::Fault(_) => {
            let closed = enforcement == Enforcement::Strict || policy.denies_on_a_fault();
            Some((policy.wording(&outcome), closed.then_some(500)))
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
        policy.count(request, mode, &outcome);
        log(policy, mode, request, &outcome);
    }
    let applied = mode == Mode::Enforce && matches!(outcome, Outcome::Patched(_));
    let object = decision.mutated_object().filter(|_| applied).cloned();
    decision.outcomes.push(PolicyOutcome { policy: name.clone(), outcome, mode, denies, object });
}

fn log(policy: &Policy, mode: Mode, whole: &Request, outcome: &Outcome) {
    let request = &whole.attributes;
    macro_rules! event {
        ($level:ident, $cause:expr) => {
            tracing::$level!(
                policy = &*policy.name,
                %mode,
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

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tollgate_api::review::Fault;

    use super::*;
    use crate::fixtures::{patch, pod, policy, request};

    /// What the caller gets: a status code, a warning, an audit annotation, or nothing.
    fn effect(
        mode: &str,
        failure_policy: &str,
        enforcement: Enforcement,
        outcome: &Outcome,
    ) -> String {
        let policy = policy("p", json!({"mode": mode, "failurePolicy": failure_policy}));
        let mut decision = Decision::default();
        let mode =
            if enforcement == Enforcement::Strict { Mode::Enforce } else { policy.spec.mode };
        apply(&policy, mode, enforcement, &pod("shop"), outcome.clone(), &mut decision);
        assert_eq!(decision.outcomes[0].denies, !decision.allowed());
        let code = decision.denial().map(|(code, _)| code.to_string());
        let warning = decision.warnings().iter().map(|_| "warning".to_owned());
        let annotation = decision.audit_annotations().keys().map(|key| format!("annotation {key}"));
        code.into_iter().chain(warning).chain(annotation).collect()
    }

    #[test]
    fn the_mode_and_the_failure_policy_decide_what_an_outcome_does() {
        let denied = Outcome::denied(Some(422), None, Some("no".into()));
        let fault = Outcome::Fault(Fault::Stack);
        let patched = Outcome::Patched(patch(json!([{"op": "remove", "path": "/a"}])));
        let excepted = Outcome::Excepted("legacy".into());
        for (mode, failure_policy, outcome, configured, strict) in [
            ("enforce", "Fail", &Outcome::Allowed, "", ""),
            ("enforce", "Ignore", &denied, "422", "422"),
            ("warn", "Fail", &denied, "warning", "422"),
            ("audit", "Fail", &denied, "annotation p", "422"),
            ("enforce", "Fail", &fault, "500", "500"),
            ("enforce", "IgnoreOutage", &fault, "500", "500"),
            ("enforce", "Ignore", &fault, "warning", "500"),
            ("warn", "Fail", &fault, "warning", "500"),
            ("audit", "Fail", &fault, "", "500"),
            ("enforce", "Fail", &patched, "", ""),
            ("warn", "Fail", &patched, "warning", ""),
            ("audit", "Fail", &patched, "", ""),
            ("enforce", "Fail", &excepted, "annotation p.exception", "annotation p.exception"),
        ] {
            let effects = [Enforcement::Configured, Enforcement::Strict]
                .map(|it| effect(mode, failure_policy, it, outcome));
            assert_eq!(effects, [configured, strict], "{mode} {failure_policy} {outcome:?}");
        }
    }

    #[test]
    fn a_denial_names_its_policy_and_ends_with_its_advice() {
        let policy = policy("p", json!({"message": "ask the platform team"}));
        let mut decision = Decision::default();
        let denied = Outcome::denied(None, None, Some("no".into()));
        apply(&policy, Mode::Enforce, Enforcement::Configured, &pod("shop"), denied, &mut decision);
        assert_eq!(decision.denial(), Some((403, "p: no (ask the platform team)")));
    }

    #[test]
    fn the_log_keeps_no_secret_of_a_message() {
        let denied = Outcome::denied(None, None, Some("saw hunter2".into()));
        for (kind, object, expected) in [
            ("ConfigMap", json!({"data": {"a": "hunter2"}}), Some("saw hunter2")),
            ("Pod", json!({"env": [{"name": "A", "value": "hunter2"}]}), Some("saw REDACTED")),
            ("Secret", json!({}), None),
            ("TokenReview", json!({}), None),
        ] {
            assert_eq!(
                reason(&request(kind, "shop", object), &denied).as_deref(),
                expected,
                "{kind}"
            );
        }
    }
}

//! Holds what the host verified about one image against one rule.

use tollgate_cel::{Arena, JsonInputs, POLICY_BUDGET, Program, Session, Value};
use tollgate_sdk::Result;
use tollgate_sdk::registry::{Evidence, Statement};

use crate::settings::{Attestation, Rule};
use crate::signers;

/// What the image lacks, each as the end of a sentence about it.
pub fn shortfalls(rule: &Rule, program: &[u8], evidence: &Evidence) -> Result<Vec<String>> {
    let mut all = Vec::new();
    if rule.requires_signature() {
        let lacking = |signature: &Statement| {
            let mut wanted = rule.annotations.iter();
            let lacking =
                wanted.find(|(key, value)| signature.annotations.get(*key) != Some(value));
            Ok(lacking.map(|(key, value)| format!("it lacks the annotation {key}={value}")))
        };
        let found = too_few(rule, rule.threshold(), evidence, evidence.signatures.iter(), lacking)?;
        all.extend(found.map(|found| format!("must be signed by {found}")));
    }
    for wanted in &rule.attestations {
        let kind = &wanted.predicate_type;
        let of_kind = evidence.attestations.iter().filter(|it| it.predicate_type == *kind);
        let failing = |attestation: &Statement| failure(wanted, program, attestation, evidence);
        let threshold = wanted.threshold.unwrap_or(rule.threshold());
        let found = too_few(rule, threshold, evidence, of_kind, failing)?;
        all.extend(found.map(|found| format!("must have a {kind} attestation by {found}")));
    }
    Ok(all)
}

/// The signers that were wanted and those that were found, unless enough statements have no flaw.
fn too_few<'a>(
    rule: &Rule,
    threshold: usize,
    evidence: &Evidence,
    statements: impl Iterator<Item = &'a Statement>,
    flaw: impl Fn(&Statement) -> Result<Option<String>>,
) -> Result<Option<String>> {
    let mut sound = Vec::new();
    let mut seen = Vec::new();
    for statement in statements {
        // Conditions never run on what a stranger wrote, who could make them fault.
        let is_wanted = signers::count(rule, &[statement]) > 0;
        let flaw = if is_wanted { flaw(statement)? } else { None };
        sound.extend((is_wanted && flaw.is_none()).then_some(statement));
        if signers::count(rule, &sound) >= threshold {
            return Ok(None);
        }
        seen.push((statement, flaw));
    }
    let named = seen.into_iter().map(|(statement, flaw)| match flaw {
        Some(flaw) => format!("{} ({flaw})", signers::name(rule, statement)),
        None => signers::name(rule, statement),
    });
    let refused = evidence.refused.iter().map(|why| format!("one that does not count ({why})"));
    let wanted = signers::wanted(rule, threshold);
    let found = named.chain(refused).collect();
    Ok(Some(format!("{wanted}, but has {}", signers::listed(found))))
}

/// The first condition that is not true of the attestation.
fn failure(
    wanted: &Attestation,
    program: &[u8],
    attestation: &Statement,
    evidence: &Evidence,
) -> Result<Option<String>> {
    if wanted.conditions.is_empty() {
        return Ok(None);
    }
    let arena = Arena::new();
    let time = serde_json::to_vec(&evidence.checked_at)?;
    let inputs = [("predicate", attestation.predicate.as_bytes()), ("checkedAt", &*time)];
    let host = JsonInputs(&inputs);
    let mut session = Session::new(Program::new(program)?, &host, &arena, POLICY_BUDGET);
    for (number, condition) in (wanted.first_condition..).zip(&wanted.conditions) {
        let outcome = match session.evaluate(number) {
            Ok(Value::Bool(true)) => continue,
            Ok(Value::Bool(false)) => "is false".to_owned(),
            Ok(other) => format!("gives a {}, not a bool", other.type_name()),
            Err(error) if error.is_fatal() => return Err(format!("`{condition}`: {error}").into()),
            Err(error) => format!("fails: {error}"),
        };
        return Ok(Some(format!("`{condition}` {outcome}")));
    }
    Ok(None)
}

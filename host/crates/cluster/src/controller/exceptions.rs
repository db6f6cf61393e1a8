//! The leader writes into each PolicyException's status whether its policies honour it, and reports
//! a policy's own exceptions that cannot work.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tollgate_api::config::{ExceptionSpec, ExceptionStatus};
use tollgate_api::json;
use tollgate_api::matcher::TeamExemption;
use tollgate_engine::exemptions::Exemptions;
use tollgate_engine::policy::Policy;

use super::context::Context;
use super::error::{ControllerError, OWNERS_UNREADABLE};
use super::owners::Owners;
use super::pass::Pass;
use super::status::{self, MAX_WRITES_IN_A_PASS};
use super::term::Term;

pub async fn keep(context: &Context, term: &Term, pass: &mut Pass) {
    let catalog = context.catalog.borrow().clone();
    let mut owners = Owners::new(&context.client);
    for policy in &catalog.loaded.policies {
        if policy.spec.exceptions.is_empty() || policy.team().is_some() {
            continue;
        }
        if owners.are_withheld_from(&policy.spec.exceptions, pass).await {
            pass.errors.push(ControllerError::Owners(policy.name.to_string()));
        }
    }
    let Some(watched) = &context.options.resources else { return };
    let objects = watched.exceptions.last_known();
    // The status must not run ahead of what this replica enforces. The next catalog prompts a pass.
    if objects.count() == 0 || objects.version() != catalog.loaded.exemptions.version {
        return;
    }
    let policies =
        catalog.loaded.policies.iter().map(|policy| (&*policy.name, &**policy)).collect();
    let mut due = Vec::new();
    for (object, read) in Exemptions::read(&objects) {
        let (mut reason, mut message) = match &read {
            Ok(exemption) => readiness(exemption, &policies, pass),
            Err(error) => ("Invalid", error.to_string()),
        };
        let tree: Value = json::tree(object).unwrap_or_default();
        let spec = json::typed::<ExceptionSpec>(&tree["spec"]).map(|spec| spec.exception).ok();
        if reason == "Honoured" && owners.are_withheld_from(spec.as_slice(), pass).await {
            reason = "PartlyHonoured";
            message = OWNERS_UNREADABLE.into();
        }
        let stored: ExceptionStatus = json::typed(&tree["status"]).unwrap_or_default();
        let generation = tree["metadata"]["generation"].as_i64().unwrap_or_default();
        let ready = status::ready(
            &stored.conditions,
            generation,
            reason == "Honoured",
            reason.into(),
            &message,
        );
        let status = ExceptionStatus {
            observed_generation: Some(generation),
            conditions: vec![ready],
            usage: stored.usage.clone(),
        };
        if status != stored && due.len() < MAX_WRITES_IN_A_PASS {
            due.push((tree, status));
        }
    }
    for (tree, status) in due {
        pass.note(status::write(context, term, &tree, &status).await);
    }
}

/// The reason and the message of the Ready condition.
fn readiness(
    team: &TeamExemption,
    policies: &HashMap<&str, &Policy>,
    pass: &mut Pass,
) -> (&'static str, String) {
    let expiry = team.exemption.expiry;
    match Duration::try_from(expiry.duration_since(Timestamp::now())) {
        Ok(left) => pass.again_in(left),
        Err(_) => return ("Expired", format!("it expired at {expiry}")),
    }
    let refusal = |name: &String| match policies.get(name.as_str()) {
        None => Some(format!("there is no policy {name}")),
        Some(policy) => Some(format!("policy {name}: {}", policy.matcher.honours(team).err()?)),
    };
    let refusals: Vec<_> = team.policies.iter().filter_map(refusal).collect();
    match refusals.len() {
        0 => ("Honoured", "every policy that it names honours it".into()),
        count if count < team.policies.len() => ("PartlyHonoured", refusals.join("; ")),
        _ => ("NotAllowed", refusals.join("; ")),
    }
}

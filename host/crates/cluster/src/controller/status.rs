//! The status of each Policy resource.

use jiff::Timestamp;
use kube::Api;
use kube::api::{DynamicObject, PostParams};
use serde_json::{Value, json};
use tollgate_api::config::{Condition, Phase, PolicyStatus};
use tollgate_api::json;
use tollgate_engine::load::{Generation, ResourceState};

use super::context::Context;
use super::error::{ControllerError, Doing};
use super::pass::Pass;
use super::register::{EntryState, Registered};
use super::replicas::Roster;
use super::term::Term;
use crate::resources::api_resource;

const ENFORCED: &str = "Enforced";
const PROPAGATING: &str = "Propagating";

pub async fn keep(
    context: &Context,
    term: &Term,
    roster: &Roster,
    registered: &Registered,
    pass: &mut Pass,
) {
    let Some(store) = &context.options.resources else { return };
    let (catalog, objects) = (context.catalog.borrow().clone(), store.last_known());
    for state in &catalog.resources {
        let name = &state.generation.name;
        let current =
            objects.get("", name).filter(|json| Generation::of(name, json) == state.generation);
        let Some(object) = current.and_then(|json| json::tree::<Value>(json).ok()) else {
            continue;
        };
        let stored: PolicyStatus = json::typed(&object["status"]).unwrap_or_default();
        let status =
            status_of(state, &object["spec"], &stored, readiness(state, roster, registered));
        if status != stored {
            pass.note(write(context, term, &object, &status).await);
        }
    }
}

/// The reason and the message of the Ready condition.
fn readiness(
    state: &ResourceState,
    roster: &Roster,
    registered: &Registered,
) -> (&'static str, String) {
    let policy = match (&state.error, &state.serving) {
        (Some(error), _) if state.is_pending => return (PROPAGATING, error.clone()),
        (Some(error), _) => return ("LoadFailed", error.clone()),
        (None, None) => return ("GatedOff", "its feature gate is off".into()),
        (None, Some(policy)) => policy,
    };
    let behind = roster
        .iter()
        .filter(|(_, replica)| replica.policies.get(&*policy.name) != Some(&policy.revision));
    let behind: Vec<_> = behind.map(|(pod, _)| pod.as_str()).collect();
    if !behind.is_empty() {
        return (PROPAGATING, format!("waiting for {}", behind.join(", ")));
    }
    let entry = match registered {
        Registered::Paths(paths) if policy.spec.phase != Phase::Convert => paths.get(&policy.path),
        _ => Some(&EntryState::Current),
    };
    match entry {
        Some(EntryState::Current) => (ENFORCED, "every replica serves it".into()),
        Some(EntryState::Paused) => ("Paused", "its webhook configuration is paused".into()),
        Some(EntryState::Refused(cause)) => ("Unregistrable", cause.clone()),
        Some(EntryState::Waiting) | None => (PROPAGATING, "waiting for its webhook entry".into()),
    }
}

fn status_of(
    state: &ResourceState,
    spec: &Value,
    stored: &PolicyStatus,
    (reason, message): (&str, String),
) -> PolicyStatus {
    let status = if reason == ENFORCED { "True" } else { "False" };
    let unchanged =
        stored.conditions.iter().find(|old| old.type_ == "Ready" && old.status == status);
    let observed_generation = Some(state.generation.number);
    let has_loaded = state.error.is_none() && state.serving.is_some();
    PolicyStatus {
        observed_generation,
        conditions: vec![Condition {
            type_: "Ready".into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation,
            last_transition_time: unchanged
                .map_or(Timestamp::now().round(jiff::Unit::Second).unwrap_or_default(), |old| {
                    old.last_transition_time
                }),
        }],
        digest: state
            .serving
            .as_ref()
            .and_then(|policy| policy.module())
            .map(|module| module.digest.to_string()),
        error: state.error.clone().filter(|_| !state.is_pending),
        last_good: has_loaded
            .then(|| json!({"spec": spec, "module": state.pinned_module}))
            .or(stored.last_good.clone()),
    }
}

async fn write(
    context: &Context,
    term: &Term,
    object: &Value,
    status: &PolicyStatus,
) -> Result<(), ControllerError> {
    let text = |field| object["metadata"][field].as_str().unwrap_or_default();
    let mut update =
        DynamicObject::new(text("name"), &api_resource()).data(json!({"status": status}));
    update.metadata.resource_version = Some(text("resourceVersion").to_owned());
    term.check()?;
    let api = Api::all_with(context.client.clone(), &api_resource());
    match api.replace_status(text("name"), &PostParams::default(), &update).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        other => other.doing("write the status of Policy", text("name")).map(drop),
    }
}

//! The leader writes the status of each Policy resource from its own plan.

use std::collections::HashMap;

use jiff::Timestamp;
use kube::Api;
use kube::api::{DynamicObject, PostParams};
use serde_json::{Value, json};
use tollgate_api::config::{Condition, PolicyStatus};
use tollgate_api::json;
use tollgate_api::review::clip;
use tollgate_engine::load::{Generation, record_last_good};
use tollgate_engine::policy::Policy;
use tollgate_plan::{Cause, Chain, Reason, Roster, readiness};

use super::context::Context;
use super::error::{ControllerError, Doing};
use super::pass::Pass;
use super::register::Omissions;
use super::term::Term;
use crate::resources::api_resource;

/// A limit, so that thousands of resources do not keep the leader from its other work.
const MAX_WRITES_IN_A_PASS: usize = 100;
/// An error may quote the settings, and the object has to fit in etcd.
const MAX_MESSAGE_BYTES: usize = 4 << 10;

pub async fn keep(
    context: &Context,
    term: &Term,
    peers: &Roster,
    omissions: &Omissions,
    pass: &mut Pass,
) {
    let Some(store) = &context.options.resources else { return };
    let (catalog, objects, mut writes) = (context.catalog.borrow().clone(), store.last_known(), 0);
    let policies: HashMap<_, _> =
        catalog.loaded.policies.iter().map(|policy| (&policy.name, &**policy)).collect();
    for generation in &catalog.loaded.generations {
        let (name, origin) = (&generation.name, generation.origin());
        let current =
            objects.get("", name).filter(|json| Generation::of(name, json) == *generation);
        let Some(object) = current.and_then(|json| json::tree::<Value>(json).ok()) else {
            continue;
        };
        let stored: PolicyStatus = json::typed(&object["status"]).unwrap_or_default();
        let serving =
            catalog.plan.selection.of(&origin).first().map(|version| policies[&version.name]);
        let mut readiness = readiness(&origin, &catalog.plan, peers, &omissions.refusals);
        let layout = &catalog.plan.selection.layout;
        let paths = serving
            .and_then(|policy| layout.chain(&policy.path))
            .into_iter()
            .flat_map(Chain::paths);
        if let Some(added) = paths.filter_map(|path| omissions.additions.get(path)).next() {
            readiness.1 += &format!("; another controller has narrowed its entry by {added}");
        }
        let failure = catalog.plan.selection.failures.get(&origin);
        let status = status_of(
            generation,
            serving.filter(|policy| policy.is_available()),
            &stored,
            readiness,
            failure.filter(|it| it.cause != Cause::Pending).map(|it| it.message.as_str()),
        );
        if status != stored {
            // Only successful writes count, so that failing ones cannot starve the later resources.
            writes +=
                usize::from(pass.note(write(context, term, &object, &status).await).is_some());
        }
        if writes == MAX_WRITES_IN_A_PASS {
            return pass.again_in(std::time::Duration::ZERO);
        }
    }
}

fn status_of(
    generation: &Generation,
    serving: Option<&Policy>,
    stored: &PolicyStatus,
    (reason, message): (Reason, String),
    error: Option<&str>,
) -> PolicyStatus {
    let status = if reason == Reason::Enforced { "True" } else { "False" };
    let unchanged =
        stored.conditions.iter().find(|old| old.type_ == "Ready" && old.status == status);
    let now = Timestamp::now().round(jiff::Unit::Second).unwrap_or_default();
    let (observed_generation, message) =
        (Some(generation.number), clip(&message, MAX_MESSAGE_BYTES));
    PolicyStatus {
        observed_generation,
        error: error.map(|error| clip(error, MAX_MESSAGE_BYTES)),
        conditions: vec![Condition {
            type_: "Ready".into(),
            status: status.into(),
            reason: format!("{reason:?}"),
            message,
            observed_generation,
            last_transition_time: unchanged.map_or(now, |old| old.last_transition_time),
        }],
        digest: serving.and_then(|policy| policy.modules[0]).map(|digest| digest.to_string()),
        last_good: serving.map(record_last_good).or_else(|| stored.last_good.clone()),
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

//! The leader writes into each PolicyOverlay's status whether it is in force.

use serde_json::Value;
use tollgate_api::config::OverlayStatus;
use tollgate_api::json;
use tollgate_engine::load::overlays::{Holder, Standing};
use tollgate_plan::{Cause, Peers, Plan, Progress, Roster};

use super::context::Context;
use super::pass::Pass;
use super::status;
use super::term::Term;

const IN_FORCE: &str = "InForce";

pub async fn keep(context: &Context, term: &Term, roster: &Roster, pass: &mut Pass) {
    let Some(watched) = &context.options.resources else { return };
    let catalog = context.catalog.borrow().clone();
    let overlays = &catalog.loaded.overlays;
    let objects = watched.overlays.last_known();
    // The status must not run ahead of what this replica serves. The next catalog prompts a pass.
    if objects.count() == 0 || objects.version() != overlays.version {
        return;
    }
    let peers = Peers::read(roster, &catalog.plan.announcement);
    for (holder, standing) in &overlays.by_holder {
        let Holder::Resource { name, .. } = holder else { continue };
        let tree = objects.get("", name).and_then(|object| json::tree::<Value>(object).ok());
        let Some(tree) = tree else { continue };
        let stored: OverlayStatus = json::typed(&tree["status"]).unwrap_or_default();
        let (reason, message) = readiness(standing, &catalog.plan, &peers);
        let is_ready = reason == IN_FORCE;
        let generation = standing.generation;
        let ready =
            status::ready(&stored.conditions, generation, is_ready, reason.into(), &message);
        let status = OverlayStatus {
            observed_generation: Some(generation),
            conditions: vec![ready],
            // As text, since the API server would drop the nulls of a merge patch.
            last_good: standing.proven.first().and_then(|it| serde_json::to_string(&it.spec).ok()),
        };
        if status != stored {
            pass.note(status::write(context, term, &tree, &status).await);
        }
    }
}

/// The reason and the message of the Ready condition.
fn readiness(standing: &Standing, plan: &Plan, peers: &Peers) -> (&'static str, String) {
    if let Some(refusal) = &standing.refusal {
        let reason = if refusal.cause == Cause::Pending { "Propagating" } else { "Refused" };
        return (reason, refusal.message.clone());
    }
    if let Some(shortfall) = &standing.shortfall {
        return ("PartlyInForce", shortfall.clone());
    }
    let is_named = |name: &str| standing.in_use.iter().any(|overlay| overlay.names(name));
    let mut own = plan.progress.iter().filter(|(name, _)| is_named(name));
    if let Some((name, progress)) =
        own.find(|(_, progress)| !matches!(progress, Progress::Live | Progress::Uncalled))
    {
        return ("Propagating", format!("policy {name}: {progress}"));
    }
    let replicas = || peers.iter().map(|(_, peer)| peer).chain([&plan.announcement]);
    let turned_off = replicas().flat_map(|replica| replica.policies.keys());
    let turned_off = turned_off.filter(|name| !plan.progress.contains_key(name.as_str()));
    let retiring = replicas().flat_map(|replica| &replica.retiring);
    match turned_off.chain(retiring).find(|name| is_named(name)) {
        Some(name) => ("Propagating", format!("an earlier version of policy {name} still judges")),
        None => (IN_FORCE, "every replica serves its policies as it says".into()),
    }
}

//! Status is true: the Ready condition of a Policy resource says what is enforced, not what was
//! asked for.

use crate::planner::Plan;
use crate::progress::Progress;
use crate::register::Refusals;
use crate::summary::Peers;
use crate::unit::{Cause, Failure, Origin};
use crate::version::Version;

/// The condition's reason, under the name of the variant. Only `Enforced` is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Enforced,
    Propagating,
    LoadFailed,
    Faulting,
    Unregistrable,
    GatedOff,
    Paused,
}

/// The reason and the message for one resource, from the leader's plan.
pub fn readiness(
    origin: &Origin,
    plan: &Plan,
    peers: &Peers,
    refusals: &Refusals,
) -> (Reason, String) {
    // Whatever else is wrong, no version of it is enforced.
    if plan.selection.of(origin).iter().any(|each| plan.paused.contains(&each.spec.phase)) {
        return paused();
    }
    if let Some(Failure { cause, message, .. }) = plan.selection.failures.get(origin) {
        let reason =
            if *cause == Cause::Pending { Reason::Propagating } else { Reason::LoadFailed };
        return (reason, message.clone());
    }
    // Another engine's resource may be several policies, and is enforced only once all are.
    let versions = plan.selection.of(origin).iter();
    let all = versions.map(|version| readiness_of(version, plan, peers, refusals));
    let worst = all.min_by_key(|(reason, _)| *reason == Reason::Enforced);
    worst.unwrap_or_else(|| {
        (Reason::GatedOff, "its feature gate or a PolicyOverlay turns it off".into())
    })
}

fn paused() -> (Reason, String) {
    (Reason::Paused, "its webhook configuration is paused".into())
}

fn readiness_of(
    version: &Version,
    plan: &Plan,
    peers: &Peers,
    refusals: &Refusals,
) -> (Reason, String) {
    let name = &*version.name;
    let replicas = || peers.iter().map(|(_, peer)| peer).chain([&plan.announcement]);
    let refusal =
        || plan.selection.layout.chain(&version.path)?.paths().find_map(|path| refusals.get(path));
    match &plan.progress[name] {
        progress @ Progress::Missing(_) => (Reason::Propagating, progress.to_string()),
        Progress::Paused => paused(),
        Progress::Unregistered if let Some(cause) = refusal() => {
            (Reason::Unregistrable, cause.clone())
        }
        progress @ (Progress::Unregistered | Progress::Settling) => {
            (Reason::Propagating, progress.to_string())
        }
        _ if replicas().any(|replica| replica.faulting.contains(name)) => (
            Reason::Faulting,
            "its look-ups cannot answer on some replica; see /health there".into(),
        ),
        _ if replicas().any(|replica| replica.retiring.contains(name)) => (
            Reason::Propagating,
            "its last version judges until earlier changes are live; see /policies".into(),
        ),
        Progress::Live | Progress::Uncalled => (Reason::Enforced, "every replica serves it".into()),
    }
}

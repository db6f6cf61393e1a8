//! The chart and the controller, against kube-apiserver and etcd.

mod certificates;
mod changes;
mod chart;
mod entries;
mod fallback;
mod leadership;
mod monitoring;
mod readiness;
mod registrable;
mod registration;
mod resources;
mod scale;
mod upgrade;

use serde_json::{Value, json};
use tollgate_tests::{chart::Release, client::Failure, load::Load, review::pod_manifest};

/// One policy, and no wait at shutdown.
fn values() -> Value {
    json!({"policies": {"no-privileged": {"module": "std:no-privileged"}}, "shutdownDelay": "0s"})
}

fn values_with(more: Value) -> Value {
    let mut values = values();
    json_patch::merge(&mut values, &more);
    values
}

/// Asks the API server, over and over, for a pod that must get one of these statuses.
fn load(release: &Release, is_privileged: bool, statuses: &'static [u16]) -> Load {
    let admin = release.cluster.admin();
    Load::start(2, move || {
        let answer = admin.create(
            "/api/v1/namespaces/default/pods?dryRun=All",
            &pod_manifest("load", is_privileged),
        );
        statuses
            .contains(&answer.status)
            .then_some(())
            .ok_or_else(|| Failure::Call(answer.message().into()))
    })
}

//! The chart and the controller, against kube-apiserver and etcd.

mod certificates;
mod changes;
mod chart;
mod cut_off;
mod entries;
mod events;
mod fallback;
mod first_cluster;
mod following;
mod helm;
mod hooks;
mod leadership;
mod monitoring;
mod mutations;
mod on_call;
mod overlays;
mod page;
mod providers;
mod readiness;
mod registrable;
mod registration;
mod resources;
mod scale;
mod steady;
mod stored;
mod switching;
mod teams;
mod upgrade;

use serde_json::{Value, json};
use tollgate_tests::{
    chart::Release, client::Failure, load::Load, pki::Authority, review::pod_manifest,
};

/// One policy, and no wait at shutdown.
fn values() -> Value {
    json!({"policies": {"no-privileged": {"module": "std:no-privileged"}}, "shutdownDelay": "0s"})
}

fn values_with(more: Value) -> Value {
    let mut values = values();
    json_patch::merge(&mut values, &more);
    values
}

/// Writes a Secret with a certificate from a new CA, and returns that CA.
fn tls_secret(release: &Release, name: &str) -> String {
    let authority = Authority::default();
    let pair = authority.issue(&["tollgate.tollgate.svc"]);
    let files =
        json!({"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": authority.pem()});
    let metadata = json!({"name": name, "namespace": "tollgate"});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files});
    release.cluster.apply(&secret.to_string());
    authority.pem()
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

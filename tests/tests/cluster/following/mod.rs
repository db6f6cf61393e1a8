//! Other engines' resources, served where they are by `--follow`.

mod gatekeeper;
mod kubewarden;
mod kyverno;
mod kyverno_outside;

use serde_json::{Value, json};
use tollgate_tests::{
    chart::{MUTATING, Release, VALIDATING, helm},
    cli::Tollgate,
    cluster::ApiResponse,
    fleet::Fleet,
    review::pod_manifest,
    server::Server,
    wait,
};

const RECORDS: &str = "/apis/apps/v1/namespaces/tollgate/controllerrevisions";

fn install_crds(release: &Release, engine: &str) {
    release.cluster.apply(&Tollgate::new("crd").flag("--for", engine).run().exits(0).stdout);
}

fn apply(release: &Release, document: &Value) {
    let arguments = ["apply", "--validate=false", "--filename=-"];
    // kubectl may not know a kind yet whose CRD has only just been made.
    wait::until("the document is stored", || {
        release.cluster.kubectl(&arguments, &document.to_string()).code == Some(0)
    });
}

fn try_pod(release: &Release, namespace: &str, is_privileged: bool) -> ApiResponse {
    let pods = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
    release.cluster.create(&pods, &pod_manifest("probe", is_privileged))
}

#[track_caller]
fn until_privileged_gets(release: &Release, namespace: &str, status: u16) {
    wait::until(&format!("a privileged pod in {namespace} gets {status}"), || {
        try_pod(release, namespace, true).status == status
    });
}

/// What `/health` says is wrong.
fn problems(replica: &Server) -> String {
    replica.probe("/health").text().unwrap()
}

#[track_caller]
fn until_problem(replica: &Server, fragment: &str) {
    wait::until(&format!("/health says {fragment}"), || problems(replica).contains(fragment));
}

/// Waits until the leader has recorded a version that has this text.
#[track_caller]
fn until_recorded(release: &Release, text: &str) {
    wait::until("it is recorded", || release.cluster.get(RECORDS).body.to_string().contains(text));
}

fn failure_policies(release: &Release) -> Vec<Value> {
    let configurations = [VALIDATING, MUTATING].map(|path| release.cluster.get(path).body);
    let entries = configurations.iter().flat_map(|it| it["webhooks"].as_array()).flatten();
    entries.map(|entry| entry["failurePolicy"].clone()).collect()
}

/// Applies the chart's roles and Deployment with another `follow`, and replaces each replica.
fn roll_out(fleet: &mut Fleet, follow: Value) {
    fleet.release.values["follow"] = follow;
    let shown = ["rbac", "server"].map(|name| format!("--show-only=templates/{name}.yaml"));
    let template = ["template", &shown[0], &shown[1]];
    let rendered = helm(&template, &fleet.release.values, None).exits(0).stdout;
    // The Service must go on leading to this machine.
    let documents = rendered.split("\n---\n").filter(|it| !it.contains("\nkind: Service\n"));
    let manifests = Vec::from_iter(documents).join("\n---\n");
    let arguments = ["apply", "--server-side", "--force-conflicts", "--filename=-"];
    fleet.release.cluster.kubectl(&arguments, &manifests).exits(0);
    fleet.restart();
}

fn namespace(release: &Release, name: &str) {
    release.cluster.create_namespace(name, json!({}));
}

//! `tollgate compare` against Gatekeeper's and Kyverno's own servers, on their public libraries.
//!
//! The engine and Tollgate read the same resources from one API server. docs/switch/conformance.md
//! has the variables that name the servers and the libraries, and the results.

mod gatekeeper;
mod kyverno;
mod library;
mod requests;
mod tally;

use std::time::Duration;

use serde_json::Value;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::kyverno::stream;
use tollgate_tests::peers::Peer;

const PATIENCE: Duration = Duration::from_secs(1800);
const REGISTRATIONS: &str = "/apis/admissionregistration.k8s.io/v1";

/// The JSON report on these reviews, for all the engine's resources in the cluster.
fn compare(cluster: &Cluster, peer: &Peer, webhooks: &[Value], reviews: &[Value]) -> Value {
    let compare = Tollgate::new("compare").env("KUBECONFIG", cluster.kubeconfig());
    let compare = compare.arg("--cluster").flag("--with", peer.url("")).flag("-o", "json");
    let compare = compare.flag("--follow", format!("{:?}", peer.engine).to_lowercase());
    let compare = compare.arg("--webhooks").file("webhooks.yaml", stream(webhooks));
    let mut running = compare.file("reviews.yaml", stream(reviews)).spawn();
    let output = running.process.finish_within(PATIENCE);
    assert!(!output.stdout.is_empty(), "{}", output.stderr);
    output.json()
}

/// The validating and the mutating webhook configuration of these names.
fn webhooks(cluster: &Cluster, names: [&str; 2]) -> Vec<Value> {
    Vec::from(webhook_paths(names).map(|path| cluster.get(&path).is(200).body))
}

fn webhook_paths([validating, mutating]: [&str; 2]) -> [String; 2] {
    [
        format!("{REGISTRATIONS}/validatingwebhookconfigurations/{validating}"),
        format!("{REGISTRATIONS}/mutatingwebhookconfigurations/{mutating}"),
    ]
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

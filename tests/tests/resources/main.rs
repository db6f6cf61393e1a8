//! Policy resources, look-ups, exceptions and audits.

mod audit;
mod busy;
mod descendants;
mod exceptions;
mod lookups;
mod odd_bytes;
mod overlays;
mod plain;
mod staleness;
mod team_exceptions;
mod team_policies;

use serde_json::{Value, json};
use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;

fn unique_hosts() -> Policy {
    let ingresses = json!([{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}]);
    Policy::new("hosts", "std:unique-ingress-host").with("lookups", ingresses)
}

fn ingress(name: &str, host: &str) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"rules": [{"host": host}]},
    })
}

const INGRESSES: &str = "/apis/networking.k8s.io/v1/namespaces/default/ingresses";

fn creating_ingress(name: &str, host: &str) -> Review {
    Review::pod()
        .with("kind", json!({"group": "networking.k8s.io", "version": "v1", "kind": "Ingress"}))
        .with(
            "resource",
            json!({"group": "networking.k8s.io", "version": "v1", "resource": "ingresses"}),
        )
        .with("namespace", "default")
        .with("name", name)
        .with("object", ingress(name, host))
}

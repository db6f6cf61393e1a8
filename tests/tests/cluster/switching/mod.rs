//! The switch from another engine, as docs/switch/switching.md has it, and what `replace` writes.

mod definitions;
pub mod documents;
mod engines;
mod statuses;
mod whole;

use serde_json::Value;
use tollgate_tests::{
    cli::Tollgate,
    cluster::{CRDS, Cluster},
    kyverno::stream,
    wait,
};

const TEMPLATES: &str = "/apis/templates.gatekeeper.sh/v1/constrainttemplates";
const CLUSTER_POLICIES: &str = "/apis/kyverno.io/v1/clusterpolicies";

/// What `tollgate crd --for` prints.
fn own_crds(engine: &str) -> String {
    Tollgate::new("crd").flag("--for", engine).run().exits(0).stdout
}

/// Applies the documents, once the API server serves their kinds.
#[track_caller]
fn apply(cluster: &Cluster, documents: &[Value]) {
    wait::until("the documents are applied", || {
        let output = cluster.kubectl(&["apply", "--filename=-"], &stream(documents));
        let is_early = ["no matches for kind", "could not find the requested resource"]
            .iter()
            .any(|words| output.stderr.contains(words));
        if !is_early {
            output.exits(0);
        }
        !is_early
    });
}

/// Waits until the object's status has this value at a JSON Pointer, and returns the object.
#[track_caller]
fn wait_for_status(cluster: &Cluster, path: &str, pointer: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    wait::for_value(&format!("{path} has {value} at {pointer}"), || {
        let object = cluster.get(path).body;
        (object["status"].pointer(pointer) == Some(&value)).then_some(object)
    })
}

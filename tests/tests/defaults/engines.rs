//! Gatekeeper's, Kubewarden's and Kubernetes' own policies.

mod fields;
mod kubewarden;
mod mutators;
mod parameters;
mod templates;

use serde_json::{Value, json};
use tollgate_tests::{cli::Tollgate, kyverno::stream};

tollgate_tests::cases! {
    "tests/tests/defaults/engines/cases":
    mutators_disagree,
    pathtests_contradict,
    rego_foreign_data_loads,
    rego_set_order,
    rego_wasm_builtins,
}

fn document(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// `tollgate check` of one object, with these documents as its source.
fn check(documents: &[Value], object: &Value) -> Tollgate {
    let check = Tollgate::new("check").flag("-o", "json").env("PATH", "");
    check.arg("-p").file("in.yaml", stream(documents)).file("object.json", object.to_string())
}

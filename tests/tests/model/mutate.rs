//! Mutations: how they merge, which types they may write, and the defaults between them.

mod defaults;
mod fit;
mod merges;

use serde_json::{Value, json};
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::Review;

/// `std:cel` as a mutator of new pods.
fn cel(name: &str, settings: Value) -> Policy {
    Policy::new(name, "std:cel")
        .with("phase", "mutate")
        .with("rules", json!([rule("CREATE", "", "pods")]))
        .with("settings", settings)
}

fn applying(expression: &str) -> Value {
    json!({"applyConfiguration": {"expression": expression}})
}

fn patching(expression: &str) -> Value {
    json!({"jsonPatch": {"expression": expression}})
}

fn add(path: &str, value: impl Into<Value>) -> Value {
    json!({"op": "add", "path": path, "value": value.into()})
}

/// The CREATE of any object.
fn review_of(object: &Value) -> Review {
    let api_version = object["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let plural = object["kind"].as_str().unwrap().to_lowercase() + "s";
    let kind = json!({"group": group, "version": version, "kind": object["kind"]});
    let resource = json!({"group": group, "version": version, "resource": plural});
    Review::pod()
        .with("kind", kind.clone())
        .with("requestKind", kind)
        .with("resource", resource.clone())
        .with("requestResource", resource)
        .with("object", object.clone())
}

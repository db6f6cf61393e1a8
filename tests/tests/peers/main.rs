//! Kubernetes' admission policies, Kubewarden's modules and Rego, and importing their configuration.

mod admission;
mod builtins;
mod expansion;
mod external_data;
mod gatekeeper;
mod gatekeeper_oracle;
mod gator;
mod groups;
mod host_calls;
mod import;
mod import_again;
mod import_cluster;
mod kubewarden;
mod kyverno;
mod kyverno_oracle;
mod kyverno_suites;
mod mutators;
mod rego;
mod servers;
mod services;

use std::fs;

use serde_json::{Value, json};
use tollgate_tests::{
    cli::{self, Tollgate},
    documents::Policy,
    paths,
    review::Review,
    server::Server,
};

/// Adds metadata as `kwctl annotate` does: in a custom section at the end.
fn annotated(mut wasm: Vec<u8>, mut metadata: Value) -> Vec<u8> {
    const NAME: &[u8] = b"io.kubewarden.metadata";
    json_patch::merge(&mut metadata, &json!({"protocolVersion": "v1"}));
    let defaults = [("mutating", json!(false)), ("rules", json!([]))];
    for (key, value) in defaults {
        metadata.as_object_mut().unwrap().entry(key).or_insert(value);
    }
    let section = [&[NAME.len() as u8], NAME, metadata.to_string().as_bytes()].concat();
    assert!(section.len() < 1 << 14);
    wasm.extend([0, section.len() as u8 | 0x80, (section.len() >> 7) as u8]);
    wasm.extend(section);
    wasm
}

fn policy(name: &str, settings: Value) -> Policy {
    Policy::new(name, "module.wasm").with("settings", settings)
}

fn serve(wasm: &[u8], policies: &[Policy]) -> Server {
    let serve = cli::serve().policies(policies);
    serve.work.write("module.wasm", wasm);
    Server::start(serve)
}

fn check(wasm: &[u8], policy: Policy, review: &Review) -> Tollgate {
    let check = cli::check(&[policy]).file("review.json", review.0.to_string()).flag("-o", "json");
    check.work.write("module.wasm", wasm);
    check
}

/// The message of a `check` that denies.
#[track_caller]
fn denial(check: Tollgate) -> String {
    check.run().exits(1).json()["results"][0]["message"].as_str().unwrap().to_owned()
}

/// Why a policy does not load.
#[track_caller]
fn refusal(wasm: &[u8], policy: Policy) -> String {
    check(wasm, policy, &Review::pod()).run().exits(2).stderr
}

/// The Namespace `shop`, and the Services `web` and `db` in it and `web` in `other`.
fn with_context(check: Tollgate) -> Tollgate {
    let service = |namespace, name| {
        let metadata = json!({"namespace": namespace, "name": name, "labels": {"app": name}});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata})
    };
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    let items = [namespace, service("shop", "web"), service("shop", "db"), service("other", "web")];
    check.arg("--context").file("context.json", json!({"kind": "List", "items": items}).to_string())
}

fn lookups(kinds: &[&str]) -> Value {
    kinds.iter().map(|kind| json!({"apiVersion": "v1", "kind": kind})).collect()
}

fn guest(name: &str) -> Vec<u8> {
    fs::read(paths::guest(&format!("kubewarden/{name}"))).unwrap()
}

fn both() -> [Vec<u8>; 2] {
    ["kubewarden-wapc", "kubewarden-wasi"].map(guest)
}

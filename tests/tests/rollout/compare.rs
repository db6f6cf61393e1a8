//! `tollgate compare`, against stand-ins for a peer on loopback.

mod inputs;
mod reaching;
mod verdicts;

use base64::prelude::*;
use serde_json::{Value, json};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::front::{Front, Reply};
use tollgate_tests::kyverno::stream;
use tollgate_tests::port::Port;
use tollgate_tests::review::pod_manifest;

/// A webhook server over plain HTTP. `respond` gets the path and the request.
fn peer(respond: impl Fn(&str, &Value) -> Value + Send + Sync + 'static) -> Front {
    answering(move |path, request| {
        let mut response = respond(path, request);
        response["uid"] = request["uid"].clone();
        Reply::ok(json!({"kind": "AdmissionReview", "response": response}).to_string())
    })
}

fn answering(reply: impl Fn(&str, &Value) -> Reply + Send + Sync + 'static) -> Front {
    // Every call is answered, so nothing reaches the backend.
    let backend = Port::reserve();
    Front::start(backend.address(), move |call| {
        let review: Value = serde_json::from_slice(&call.body).unwrap();
        Some(reply(&call.path, &review["request"]))
    })
}

fn allow() -> Value {
    json!({"allowed": true})
}

fn deny(message: &str) -> Value {
    json!({"allowed": false, "status": {"message": message}})
}

fn patch(operations: Value) -> Value {
    let encoded = BASE64_STANDARD.encode(operations.to_string());
    json!({"allowed": true, "patchType": "JSONPatch", "patch": encoded})
}

fn is_privileged(request: &Value) -> bool {
    request["object"]["spec"]["containers"][0]["securityContext"]["privileged"] == true
}

/// A hand-written webhook, which names no policy.
fn no_privileged() -> Front {
    peer(|_, request| if is_privileged(request) { deny("not privileged, please") } else { allow() })
}

/// The requests that it was sent, each with its path.
fn sent(peer: &Front) -> Vec<(String, Value)> {
    let request = |body: &[u8]| serde_json::from_slice::<Value>(body).unwrap()["request"].take();
    peer.calls().into_iter().map(|call| (call.path, request(&call.body))).collect()
}

fn for_pods(policy: Policy) -> Policy {
    policy.with("rules", json!([rule("CREATE", "", "pods")]))
}

fn compare(policies: &[Policy], peer: &Front, paths: &[&str]) -> Tollgate {
    let with = |compare: Tollgate, path: &&str| {
        compare.flag("--with", format!("http://{}{path}", peer.address))
    };
    paths.iter().fold(Tollgate::new("compare").arg("-p").policies(policies), with)
}

/// The pods `good` and `bad`, of which the second is privileged.
fn with_pods(compare: Tollgate) -> Tollgate {
    compare.file("pods.yaml", stream(&[pod_manifest("good", false), pod_manifest("bad", true)]))
}

#[track_caller]
fn report(compare: Tollgate, code: i32) -> Value {
    let report = compare.flag("-o", "json").run().exits(code).json();
    assert_eq!(report["agrees"], code == 0);
    report
}

/// The object's name, the policy and the kind of each difference.
fn differences(report: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for input in report["differing"].as_array().unwrap() {
        for difference in input["differences"].as_array().unwrap() {
            let words = [&input["name"], &difference["policy"], &difference["kind"]];
            lines.push(words.map(|word| word.as_str().unwrap_or("?")).join(" "));
        }
    }
    lines
}

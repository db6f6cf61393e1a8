use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::Tollgate,
    documents::{Policy, rule},
    review::{Review, pod_manifest},
};

use crate::{annotated, both, guest, policy, refusal, serve};

#[test]
fn verdicts_patches_and_logs_cross_both_abis() {
    for wasm in both() {
        let label = |name| policy(name, json!({"label": "guest"}));
        let policies = [
            policy("forbid", json!({"forbid": "hello"})),
            label("label").with("phase", "mutate"),
            label("unpermitted"),
        ];
        let server = serve(&wasm, &policies);
        let (pod, other) = (Review::pod(), Review::pod().named("other"));

        let denied = server.admit("/validate/forbid", &pod);
        denied.assert_denied("hello is forbidden");
        assert_contains!(denied.warnings[0], "mind");
        assert!(denied.annotations.values().any(|value| value == "scripted"));
        server.admit("/validate/forbid", &other).assert_passed();
        let logged = server.wait_for_log("guest output", "forbid");
        assert_contains!(logged["text"].as_str().unwrap(), "judging", "hello");

        let mutated = server.admit("/mutate/label", &pod);
        assert_eq!(mutated.patch.as_ref().unwrap().as_array().unwrap().len(), 1);
        let object = mutated.patched(&pod);
        assert_eq!(object["metadata"]["labels"]["set-by"], "guest");
        server.admit("/validate/unpermitted", &pod).assert_denied("phase: mutate");
        for path in ["/mutate/label", "/validate/unpermitted"] {
            server.admit(path, &Review::pod().with("object", object.clone())).assert_passed();
        }
    }
}

#[test]
fn the_sdk_reads_every_request_that_the_api_server_sends() {
    let server = serve(&guest("kubewarden-wapc"), &[policy("any", json!(null))]);
    for name in Review::captured_names() {
        server.admit("/validate/any", &Review::captured(&name)).assert_passed();
    }
}

#[test]
fn settings_are_checked_at_load() {
    for wasm in both() {
        assert_contains!(refusal(&wasm, policy("p", json!({"invalid": "no good"}))), "no good");
        assert_contains!(refusal(&wasm, policy("p", json!({"lable": "x"}))), "lable");
    }
}

#[test]
fn deadlines_memory_caps_and_fresh_state_hold() {
    for wasm in both() {
        let misbehaving = |how| policy(how, json!({"misbehave": how}));
        let policies = [
            misbehaving("spin").with("limits", json!({"timeout": "200ms"})),
            misbehaving("allocate").with("limits", json!({"memory": "16Mi", "timeout": "9s"})),
            misbehaving("panic"),
            misbehaving("garbage"),
            misbehaving("count"),
        ];
        let server = serve(&wasm, &policies);
        let faults = [
            ("spin", "deadline"),
            ("allocate", "memory"),
            ("panic", "trap"),
            ("garbage", "accepted"),
        ];
        for (name, cause) in faults {
            server.admit(&format!("/validate/{name}"), &Review::pod()).assert_fault(name, cause);
            server.admit("/validate/count", &Review::pod()).assert_denied("count 0");
        }
    }
}

#[test]
fn metadata_gives_the_rules_the_phase_and_the_name() {
    let metadata = json!({
        "mutating": true,
        "rules": [rule("CREATE", "", "pods")],
        "annotations": {"io.kubewarden.policy.title": "scripted"},
    });
    let wasm = annotated(guest("kubewarden-wapc"), metadata);
    let inspected =
        Tollgate::new("inspect").file("a.wasm", &wasm).flag("-o", "json").run().exits(0);
    assert_eq!(inspected.json()["name"], "scripted");
    assert_eq!(inspected.json()["abi"], "kubewarden-wapc");
    assert_eq!(inspected.json()["phases"][0], "mutate");
    let bare = Tollgate::new("check").arg("-p").file("a.wasm", &wasm);
    bare.file("pod.json", pod_manifest("a", false).to_string()).run().exits(0);

    let server = serve(&wasm, &[policy("count", json!({"misbehave": "count"}))]);
    server.admit("/validate/count", &Review::pod()).assert_denied("count 0");
    server.admit("/validate/count", &Review::captured("deployment-create")).assert_passed();
}

#[test]
fn what_cannot_work_is_refused_at_load() {
    for (metadata, cause) in [
        (
            json!({"hostCapabilities": ["kubernetes/get_resource", "oci/v9/verify"]}),
            "oci/v9/verify",
        ),
        (json!({"executionMode": "lua"}), "executionMode"),
    ] {
        let wasm = annotated(guest("kubewarden-wapc"), metadata);
        assert_contains!(refusal(&wasm, policy("p", json!({}))), cause);
    }
}

#[test]
fn a_raw_policy_answers_on_its_own_path_and_no_other_policy_does() {
    let wasm =
        annotated(guest("kubewarden-wasi"), json!({"policyType": "raw", "executionMode": "wasi"}));
    let server =
        serve(&wasm, &[policy("raw", json!({"forbid": "hello"})), Policy::no_privileged()]);
    let ask = |path: &str, body: String| server.client.post(path, body).send().unwrap();
    let verdict = |name: &str| {
        let body = json!({"request": {"uid": "7", "object": {"metadata": {"name": name}}}});
        let mut answer: Value =
            serde_json::from_slice(&ask("/validate_raw/raw", body.to_string()).bytes().unwrap())
                .unwrap();
        answer["response"].take()
    };
    assert_eq!(
        (&verdict("other")["allowed"], &verdict("other")["uid"]),
        (&json!(true), &json!("7"))
    );
    assert_eq!(verdict("hello")["allowed"], false);
    assert_contains!(verdict("hello")["status"]["message"].as_str().unwrap(), "hello is forbidden");
    assert_eq!(ask("/validate_raw/raw", "[]".into()).status(), 400);
    assert_eq!(ask("/validate_raw/no-privileged", r#"{"request": {}}"#.into()).status(), 404);
}

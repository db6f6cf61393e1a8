//! Policies see the object as it is sent, and users see the manifest as they wrote it.

use serde_json::{Value, json};
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{self, Policy};
use tollgate_tests::{assert_contains, folder::Folder};

use super::compare;

fn pod() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "a", "annotations": null},
        "spec": {"hostNetwork": false, "unheardOf": 1, "containers": [
            {"name": "app", "image": "app:1", "resources": {"limits": {"cpu": 0.5}}},
        ]},
    })
}

/// The result for one manifest. Its patch must lead from the manifest to its object.
fn mutated(manifest: &Value, patch: Value) -> Value {
    let check = cli::check(&[Policy::patching("edit", patch).with("reinvocationPolicy", "Never")]);
    let output = check.flag("-o", "json").arg("-").run_with_input(manifest.to_string());
    let mut result = output.exits(0).json()["results"][0].take();
    let mut patched = manifest.clone();
    let patch: json_patch::Patch = serde_json::from_value(result["patch"].take()).unwrap();
    json_patch::patch(&mut patched, &patch).unwrap();
    assert_eq!(patched, result["object"]);
    patched
}

#[test]
fn output_is_the_manifest_with_only_what_mutators_changed() {
    assert_eq!(mutated(&pod(), json!([])).to_string(), pod().to_string());

    let helper = json!({"name": "helper", "image": "helper:1"});
    let patch = json!([
        {"op": "add", "path": "/spec/securityContext/runAsNonRoot", "value": true},
        {"op": "add", "path": "/metadata/annotations", "value": {"a": "b"}},
        {"op": "add", "path": "/spec/containers/0", "value": helper},
        {"op": "replace", "path": "/spec/containers/1/imagePullPolicy", "value": "Always"},
        {"op": "remove", "path": "/spec/dnsPolicy"},
    ]);
    let mut expected = pod();
    expected["spec"]["securityContext"] = json!({"runAsNonRoot": true});
    expected["metadata"]["annotations"] = json!({"a": "b"});
    expected["spec"]["containers"][0]["imagePullPolicy"] = "Always".into();
    expected["spec"]["containers"].as_array_mut().unwrap().insert(0, helper);
    assert_eq!(mutated(&pod(), patch), expected);
}

#[test]
fn the_printed_operations_apply_to_the_manifest() {
    let patch = json!([{"op": "add", "path": "/spec/securityContext/runAsUser", "value": 1}]);
    let check = cli::check(&[Policy::patching("edit", patch)]);
    let output = check.arg("-").run_with_input(pod().to_string()).exits(0);
    assert_contains!(output.stdout, r#""path":"/spec/securityContext","value":{"runAsUser":1}"#);
}

#[test]
fn string_data_does_not_undo_a_change_to_data() {
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"},
        "stringData": {"changed": "a", "removed": "b", "kept": "c"},
    });
    let patch = json!([
        {"op": "replace", "path": "/data/changed", "value": "eg=="},
        {"op": "remove", "path": "/data/removed"},
    ]);
    let check = cli::check(&[Policy::patching("edit", patch).with("reinvocationPolicy", "Never")]);
    let output = check.flag("-o", "yaml").arg("-").run_with_input(secret.to_string()).exits(0);
    let result: Value = serde_saphyr::from_str(&output.stdout).unwrap();
    assert_eq!(result["stringData"], json!({"kept": "c"}));
    assert_eq!(result["data"], json!({"changed": "eg=="}));
}

#[test]
fn a_review_is_taken_as_it_is() {
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "operation": "CREATE", "namespace": "default", "object": pod(),
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
    }});
    for request in &compare::given(compare::check(), &[review])[0] {
        assert_eq!(request["object"], pod());
        assert!(request["options"].is_null());
    }
}

#[test]
fn a_policy_test_judges_what_is_sent_and_expects_what_is_written() {
    let rules = json!([documents::rule("CREATE", "", "pods")]);
    let patch = json!([{"op": "add", "path": "/spec/securityContext/runAsUser", "value": 1}]);
    let expression = "object.spec.containers[0].resources.requests.cpu == '500m' \
                      && object.status.qosClass == 'Burstable' \
                      && namespaceObject.status.phase == 'Active'";
    let policies = [Policy::patching("edit", patch), Policy::cel("sent", expression)];
    let mut expected = pod();
    expected["spec"]["securityContext"] = json!({"runAsUser": 1});
    let test = json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "a"}, "spec": {
        "policies": ["edit", "sent"],
        "context": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}],
        "cases": [{"name": "a", "object": pod(), "expect": {"object": expected}}],
    }});
    let folder = Folder::default();
    folder.write(
        "policies.yaml",
        documents::yaml(&policies.map(|it| it.with("rules", rules.clone()))),
    );
    folder.write("tests.yaml", test.to_string());
    assert_contains!(Tollgate::new("test").arg(folder.path()).run().exits(0).stdout, "1 passed");
}

#[test]
fn only_a_case_that_expects_a_denial_may_hold_what_cannot_be_decoded() {
    let mut pod = pod();
    pod["spec"]["hostNetwork"] = "yes".into();
    let rules = json!([documents::rule("CREATE", "", "pods")]);
    let run = |allowed: bool| {
        let cases = json!([{"name": "a", "object": pod, "expect": {"allowed": allowed}}]);
        let test = json!({
            "apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "a"},
            "spec": {"policies": ["no"], "cases": cases},
        });
        let folder = Folder::default();
        folder.write(
            "policy.yaml",
            documents::yaml(&[Policy::denying("no", "no").with("rules", rules.clone())]),
        );
        folder.write("tests.yaml", test.to_string());
        Tollgate::new("test").arg(folder.path()).run()
    };
    run(false).exits(0);
    assert_contains!(run(true).exits(2).stderr, "spec.hostNetwork must be true or false");
}

#[test]
fn items_make_a_list_of_any_kind() {
    let mut privileged = pod();
    privileged["spec"]["containers"][0]["securityContext"] = json!({"privileged": true});
    let wrapper = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "items": [privileged]});
    let output =
        cli::check(&[Policy::no_privileged()]).arg("-").run_with_input(wrapper.to_string());
    assert_contains!(output.exits(1).stdout, "Pod default/a", "1 object: 0 allowed");
}

#[test]
fn a_duplicate_key_in_a_policy_is_an_error() {
    let policy = "apiVersion: tollgate.dev/v1\nkind: Policy\nmetadata: {name: a}\n\
                  spec: {module: 'std:no-privileged', mode: enforce, mode: audit}\n";
    let check = Tollgate::new("check").arg("-p").file("policy.yaml", policy);
    let output = check.arg("-").run_with_input(pod().to_string()).exits(2);
    assert_contains!(output.stderr, "\"mode\" is given twice");
}

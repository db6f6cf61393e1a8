//! `tollgate check`.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    documents::{Policy, yaml},
    review::{Review, pod_manifest},
    server::Server,
};

fn pod(name: &str, privileged: bool) -> String {
    format!("---\n{}\n", pod_manifest(name, privileged))
}

fn labeller() -> Policy {
    Policy::inject("label", json!({"labels": {"checked": "yes"}}))
}

#[track_caller]
fn results(check: Tollgate, code: i32) -> Vec<Value> {
    let check = check.flag("-o", "json").arg("--show-secrets");
    check.run().exits(code).json()["results"].as_array().unwrap().clone()
}

#[test]
fn the_exit_code_tells_allowed_from_denied_from_unusable() {
    let check = || cli::check(&[Policy::no_privileged()]);
    check().file("good.yaml", pod("good", false)).run().exits(0);
    let denied = check().file("pods.yaml", pod("good", false) + &pod("bad", true)).run().exits(1);
    assert_contains!(denied.stdout, "pods.yaml", "bad", "no-privileged", "app");

    assert_contains!(check().arg("missing.yaml").run().exits(2).stderr, "missing.yaml");
    let broken = check().file("bad.yaml", pod("bad", true)).file("broken.yaml", "kind: [");
    assert_contains!(broken.run().exits(2).stderr, "broken.yaml");
    check().file("empty.yaml", "# nothing\n").run().exits(2);
    cli::check(&[]).file("good.yaml", pod("good", false)).run().exits(2);
    Tollgate::new("check").file("good.yaml", pod("good", false)).run().exits(2);
}

#[test]
fn json_has_one_result_for_each_object_in_input_order() {
    let check = cli::check(&[Policy::no_privileged(), labeller()])
        .file("z.yaml", pod("bad", true))
        .arg("dir")
        .arg(Review::path("namespace-create"));
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": [Review::pod().request()["object"]]});
    check.work.write("dir/list.json", list.to_string());
    let [bad, listed, namespace] = results(check, 1).try_into().unwrap();

    assert_eq!((&bad["file"], &bad["name"]), (&json!("z.yaml"), &json!("bad")));
    assert_eq!((&bad["allowed"], &bad["code"]), (&json!(false), &json!(403)));
    assert_contains!(bad["message"].as_str().unwrap(), "no-privileged: ");

    let fields = ["file", "kind", "namespace", "name"].map(|field| &listed[field]);
    assert_eq!(fields, ["dir/list.json", "Pod", "demo", "hello"]);
    assert_eq!((&listed["allowed"], &listed["warnings"]), (&json!(true), &json!([])));
    let labels = json!({"checked": "yes"});
    assert_eq!(listed["object"]["metadata"]["labels"], labels);
    assert_eq!(
        listed["patch"],
        json!([{"op": "add", "path": "/metadata/labels", "value": labels}])
    );
    assert_eq!(listed["verdicts"].as_array().unwrap().len(), 2);

    assert_eq!((&namespace["patch"], &namespace["verdicts"]), (&json!([]), &json!([])));
}

#[test]
fn yaml_output_is_the_mutated_manifests_and_can_be_checked_again() {
    let input = pod("first", false) + &pod("second", false);
    let output = cli::check(&[labeller()]).arg("-").flag("-o", "yaml").run_with_input(input);
    let again = results(cli::check(&[labeller()]).file("out.yaml", output.exits(0).stdout), 0);
    assert_eq!(again.len(), 2);
    for (result, name) in again.iter().zip(["first", "second"]) {
        let mut expected = pod_manifest(name, false);
        expected["metadata"]["labels"] = json!({"checked": "yes"});
        assert_eq!((&result["object"], &result["patch"]), (&expected, &json!([])));
    }
}

#[test]
fn mutators_run_in_the_order_of_their_paths_and_then_validators() {
    let setting = |name, path, value| {
        let field = "/spec/containers/0/securityContext/privileged";
        Policy::patching(name, json!([{"op": "add", "path": field, "value": value}]))
            .with("path", path)
    };
    let validator = Policy::no_privileged().with("path", "/a");
    let check = cli::check(&[validator, setting("early-name", "/z", true)])
        .arg("-p")
        .file("more.yaml", yaml(&[setting("late-name", "/m", false).for_everything()]));
    let result = &results(check.file("pod.yaml", pod("harmless", false)), 1)[0];
    assert_contains!(result["message"].as_str().unwrap(), "no-privileged: ");
}

#[test]
fn modes_gates_and_faults_count_as_they_do_in_the_server() {
    let check =
        |policy| cli::check(&[Policy::no_privileged(), policy]).file("p.yaml", pod("p", false));
    let warned = &results(check(Policy::denying("a", "careful").with("mode", "warn")), 0)[0];
    assert_contains!(warned["warnings"].to_string(), "careful");
    assert_eq!(results(check(Policy::validator("a", json!({"act": "panic"}))), 1)[0]["code"], 500);

    let gated = || check(Policy::denying("a", "no").with("gate", "Strict"));
    gated().run().exits(0);
    gated().flag("--feature-gates", "Strict=true").run().exits(1);
}

#[test]
fn the_namespace_selector_is_evaluated_offline() {
    for (namespace, code) in [("demo", 1), ("other", 0)] {
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        let check = cli::check(&[Policy::denying("a", "no").with("namespaceSelector", selector)]);
        check.arg(Review::path("pod-create-small")).run().exits(code);
    }
}

#[test]
fn check_and_serve_agree_on_every_captured_review() {
    let policies = [Policy::no_privileged(), labeller()];
    let names = Review::captured_names();
    let check =
        names.iter().fold(cli::check(&policies), |check, name| check.arg(Review::path(name)));
    let results = results(check, 1);
    assert_eq!(results.len(), names.len());

    let server = Server::with(&policies);
    for (name, result) in names.iter().zip(results) {
        let review = Review::captured(name);
        let object = server.admit("/mutate/label", &review).patched(&review);
        let answer =
            server.admit("/validate/no-privileged", &review.with("object", object.clone()));
        assert_eq!(result["allowed"], answer.allowed, "{name}");
        assert_eq!(result["message"].as_str().unwrap_or_default(), answer.message, "{name}");
        assert_eq!(result["object"], object, "{name}");
    }
}

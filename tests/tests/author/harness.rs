//! `tollgate test`.

use std::fs;

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::Tollgate,
    documents::{Policy, yaml},
    folder::Folder,
    review::pod_manifest,
    wait,
};

fn suite(policy: Policy, cases: Value) -> Folder {
    let folder = Folder::default();
    let spec = json!({"policies": [policy.0["metadata"]["name"]], "cases": cases});
    let test = json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "suite"}, "spec": spec});
    folder.write("policy.yaml", yaml(&[policy.or_for_everything()]));
    folder.write("tests.yaml", test.to_string());
    folder.write("pod.json", pod_manifest("web", true).to_string());
    folder
}

fn case(name: &str, expect: Value) -> Value {
    json!({"name": name, "object": "pod.json", "expect": expect})
}

fn test(folder: &Folder) -> Tollgate {
    Tollgate::new("test").arg(folder.path())
}

fn labeller() -> Policy {
    Policy::inject("label", json!({"labels": {"team": "shop"}}))
}

#[test]
fn cases_run_as_enforce_and_a_filter_picks_among_them() {
    let policy = Policy::no_privileged().with("mode", "audit").with("gate", "Off");
    let cases = json!([
        case("right", json!({"allowed": false, "message": "privileged"})),
        case("wrong <&>", json!({"allowed": true}))
    ]);
    let folder = suite(policy, cases);
    let output = test(&folder).flag("--junit", folder.join("junit.xml")).run().exits(1);
    assert_contains!(output.stdout, "wrong <&>", "is privileged", "1 passed", "1 failed");
    let junit = fs::read_to_string(folder.join("junit.xml")).unwrap();
    assert_contains!(junit, r#"tests="2""#, r#"failures="1""#, "wrong &lt;&amp;&gt;");
    test(&folder).flag("--filter", "right").run().exits(0);
    assert_contains!(test(&folder).flag("--filter", "absent").run().exits(2).stderr, "no case");
}

#[test]
fn a_fault_fails_a_case_that_expects_a_denial() {
    let folder = suite(
        Policy::validator("p", json!({"act": "panic"})),
        json!([case("c", json!({"allowed": false}))]),
    );
    assert_contains!(test(&folder).run().exits(1).stdout, "trapped");
}

#[test]
fn no_expectation_and_no_case_are_errors() {
    let folder = suite(Policy::no_privileged(), json!([case("idle", json!({}))]));
    assert_contains!(test(&folder).run().exits(2).stderr, "tests.yaml", "idle", "expects nothing");
    folder.remove("tests.yaml");
    assert_contains!(test(&folder).run().exits(2).stderr, "no PolicyTest");
}

#[test]
fn a_mutator_that_changes_its_own_output_fails() {
    let append = json!([{"op": "add", "path": "/spec/containers/-", "value": {"name": "again"}}]);
    let folder = suite(Policy::patching("p", append), json!([case("c", json!({"allowed": true}))]));
    assert_contains!(test(&folder).run().exits(1).stdout, "second pass");
}

#[test]
fn a_wrong_object_gets_a_coloured_diff_and_update_mends_it() {
    let folder = suite(labeller(), json!([case("in a file", json!({"object": "expected.yaml"}))]));
    folder.write("expected.yaml", pod_manifest("web", true).to_string());
    let inline = "# A comment.\napiVersion: tollgate.dev/v1\nkind: PolicyTest\nmetadata: {name: inline}\nspec:\n  policies: [label]\n  \
        cases:\n    - name: in place\n      object: pod.json\n      expect:\n        object:\n          apiVersion: v1\n          kind: Pod\n        \
        allowed: true # Another.\n";
    folder.write("inline.yaml", inline);
    let coloured =
        test(&folder).without_env("NO_COLOR").env("CLICOLOR_FORCE", "1").run().exits(1).stdout;
    assert!(
        coloured.lines().any(|line| line.contains("\x1b[32m+") && line.contains("team: shop")),
        "{coloured}"
    );
    test(&folder).arg("--update").run().exits(0);
    assert_contains!(test(&folder).run().exits(0).stdout, "2 passed");
    assert_contains!(
        fs::read_to_string(folder.join("inline.yaml")).unwrap(),
        "# A comment.",
        "# Another.",
        "team: shop"
    );
}

#[test]
fn watch_runs_again_when_a_file_changes() {
    let folder = suite(Policy::no_privileged(), json!([case("c", json!({"allowed": true}))]));
    let watching = test(&folder).arg("--watch").spawn();
    let wait_for = |text| wait::until(text, || watching.process.stdout().contains(text));
    wait_for("1 failed");
    folder.write("pod.json", pod_manifest("web", false).to_string());
    wait_for("1 passed");
}

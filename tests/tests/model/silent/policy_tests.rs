//! A PolicyTest's case that no policy matches.

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{Policy, yaml};
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;

/// The policy is for the namespace `demo` alone.
fn with_case(command: Tollgate, namespace: &str, expect: Value) -> Tollgate {
    let mut pod = pod_manifest("web", false);
    pod["metadata"]["namespace"] = namespace.into();
    let test = json!({
        "apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"},
        "spec": {"policies": ["no-privileged"], "cases": [{"name": "c", "object": pod, "expect": expect}]},
    });
    let policy = Policy::no_privileged().with("namespaces", json!(["demo"]));
    command.work.write("policy.yaml", yaml(&[policy]));
    command.work.write("tests.yaml", test.to_string());
    command.arg(".")
}

#[test]
fn an_unmatched_case_fails_unless_it_expects_that() {
    let run = |namespace, expect| with_case(Tollgate::new("test"), namespace, expect).run();
    run("demo", json!({"allowed": true})).exits(0);
    for expect in [json!({"allowed": true}), json!({"warnings": []})] {
        assert_contains!(run("dmeo", expect).exits(1).stdout, "checks nothing", "matched: false");
    }
    run("other", json!({"matched": false})).exits(0);
    assert_contains!(run("demo", json!({"matched": false})).exits(1).stdout, "no-privileged does");
    let contrary = run("other", json!({"matched": false, "allowed": false}));
    assert_contains!(contrary.exits(2).stderr, "never denied");
}

#[test]
fn an_unmatched_case_stops_a_server_only_if_it_insists_on_a_match() {
    let server = Server::start(with_case(cli::serve(), "other", json!({"allowed": true})));
    assert!(!server.admit("/validate/no-privileged", &Review::privileged_pod()).allowed);
    let insisting = with_case(cli::serve(), "other", json!({"allowed": true, "matched": true}));
    assert_contains!(insisting.run().exits(2).stderr, "no policy matches");
}

#[test]
fn a_test_of_a_misspelt_kind_does_not_vanish_from_the_run() {
    let test = with_case(Tollgate::new("test"), "demo", json!({"allowed": true}));
    test.work.write(
        "more/tests.yaml",
        "apiVersion: tollgate.dev/v1\nkind: PolicyTset\nmetadata: {name: t}\nspec:\n  cases:\n    - name: c\n",
    );
    assert_contains!(test.run().exits(2).stderr, "PolicyTset");
}

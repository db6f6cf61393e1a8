use serde_json::{Value, json};
use tollgate_tests::documents::{Policy, yaml};
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli, wait};

fn test_expecting(allowed: bool) -> String {
    let case =
        json!({"name": "harmless pod", "object": "pod.json", "expect": {"allowed": allowed}});
    let spec = json!({"policies": ["p"], "cases": [case]});
    json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"}, "spec": spec}).to_string()
}

fn gated(script: Value) -> cli::Tollgate {
    let serve = cli::serve().arg(".");
    serve.work.write("policies.yaml", yaml(&[Policy::validator("p", script)]));
    serve.work.write("tests.yaml", test_expecting(true));
    serve.work.write("pod.json", pod_manifest("web", false).to_string());
    serve
}

#[test]
fn a_failing_case_keeps_the_running_version_until_the_test_agrees() {
    let server = Server::start(gated(json!({})));
    server.rewrite(&[Policy::denying("p", "new").with("mode", "enforce")]);
    server.wait_for_error("p", "harmless pod");
    server.admit("/validate/p", &Review::pod()).assert_passed();
    assert_eq!(server.metrics().decisions("p", "denied"), 0.0, "a test counted as traffic");

    server.work.write("tests.yaml", test_expecting(false));
    wait::until("the new version serves", || !server.admit("/validate/p", &Review::pod()).allowed);
    server.wait_for_health(200);
}

#[test]
fn breaking_the_test_file_does_not_open_the_gate() {
    let server = Server::start(gated(json!({})));
    server.work.write("tests.yaml", "kind: [");
    server.wait_for_health(503);
    server.rewrite(&[Policy::denying("p", "new")]);
    server.wait_for_error("p", "harmless pod");
    server.admit("/validate/p", &Review::pod()).assert_passed();
}

#[test]
fn a_failing_case_stops_a_start_or_faults_under_keep_going() {
    assert_contains!(gated(json!({"deny": "no"})).run().exits(2).stderr, "harmless pod");
    let server = Server::start(gated(json!({"deny": "no"})).arg("--keep-going"));
    server.admit("/validate/p", &Review::pod()).assert_fault("p", "unavailable");
}

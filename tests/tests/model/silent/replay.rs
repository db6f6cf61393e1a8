//! Audit logs that lack what a replay needs.

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::pod_manifest;

/// An event at the level Metadata.
fn event(verb: &str, resource: &str) -> Value {
    json!({
        "kind": "Event", "auditID": "1", "stage": "ResponseComplete", "verb": verb,
        "user": {"username": "someone"}, "responseStatus": {"code": 200},
        "objectRef": {"apiVersion": "v1", "resource": resource, "namespace": "shop", "name": "web"},
    })
}

/// Replays a harmless pod's creation at the level Request, and then `more`.
fn replay(policy: &Policy, more: &[Value]) -> Tollgate {
    let mut creation = event("create", "pods");
    creation["requestObject"] = pod_manifest("web", false);
    creation["requestObject"]["spec"]["containers"][0]["image"] = "nginx:latest".into();
    let log: String = [creation].iter().chain(more).map(|event| format!("{event}\n")).collect();
    Tollgate::new("replay").arg("-p").policies(std::slice::from_ref(policy)).file("audit.log", log)
}

#[test]
fn a_write_with_no_body_that_a_policy_judges_makes_the_replay_incomplete() {
    let policy = Policy::no_privileged();
    let mut patch = event("patch", "pods");
    patch["requestObject"] = json!({"spec": {"activeDeadlineSeconds": 1}});
    for write in [patch.clone(), event("create", "pods"), event("update", "pods")] {
        let output = replay(&policy, &[write]).run().exits(2);
        assert_contains!(output.stderr, "pods (1)", "RequestResponse");
        assert_contains!(output.stdout, "0 of 1 requests");
    }
    // The missing object may have had the label.
    let selecting = policy.clone().with("objectSelector", json!({"matchLabels": {"a": "b"}}));
    assert_contains!(replay(&selecting, &[patch.clone()]).run().exits(2).stderr, "pods (1)");

    replay(&policy, &[event("patch", "configmaps")]).run().exits(0);
    patch["objectRef"]["namespace"] = "lab".into();
    replay(&policy.with("excludeNamespaces", json!(["lab"])), &[patch]).run().exits(0);
}

#[test]
fn what_no_audit_level_logs_is_counted_apart() {
    let mut denied = event("patch", "pods");
    denied["responseStatus"] =
        json!({"code": 403, "message": "admission webhook \"other\" denied the request: no"});
    let mut exec = event("get", "pods");
    exec["objectRef"]["subresource"] = "exec".into();
    let rules = json!([rule("*", "", "pods"), rule("CONNECT", "", "pods/exec")]);
    let policy = Policy::cel("any", "true").with("rules", rules);
    let report = replay(&policy, &[denied, exec]).flag("-o", "json").run().exits(0).json();
    assert_eq!(report["unloggable"], 2);
}

#[test]
fn a_replay_in_which_no_policy_matches_shows_nothing() {
    let elsewhere = Policy::no_privileged().with("namespaces", json!(["shpo"]));
    assert_contains!(replay(&elsewhere, &[]).run().exits(2).stderr, "no policy matches");
}

#[test]
fn an_object_from_a_request_body_gets_its_defaults() {
    let expression = "object.spec.containers.all(c, c.?imagePullPolicy.orValue('') != 'Always')";
    let policy =
        Policy::cel("pulls", expression).with("rules", json!([rule("CREATE", "", "pods")]));
    assert_contains!(replay(&policy, &[]).run().exits(1).stdout, "1 of 1 requests");
}

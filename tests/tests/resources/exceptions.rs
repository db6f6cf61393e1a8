use serde_json::{Value, json};
use tollgate_tests::documents::Policy;
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli};

fn excepting(exceptions: Value) -> [Policy; 1] {
    [Policy::denying("p", "no").with("exceptions", exceptions)]
}

#[test]
fn an_exception_covers_what_all_its_lists_match() {
    let server = Server::with(&excepting(json!([
        {"namespaces": ["team-*"], "objects": ["Pod/agent-*"], "reason": "agents"},
        {"users": ["system:serviceaccount:ops:*"], "reason": "operators"},
        {"groups": ["break-glass"], "reason": "emergency", "expires": "2999-01-01"},
        {"namespaces": ["old"], "reason": "migration", "expires": "2020-01-01T00:00:00Z"},
    ])));
    let reason = |review: Review| {
        let answer = server.admit("/validate/p", &review);
        assert_eq!(answer.allowed, answer.annotations.contains_key("p.exception"));
        answer.annotations.get("p.exception").cloned().unwrap_or_default()
    };
    assert_eq!(reason(Review::pod().in_namespace("team-a").named("agent-1")), "agents");
    assert_eq!(reason(Review::pod().in_namespace("team-a")), "");
    assert_eq!(reason(Review::pod().named("agent-1")), "");
    assert_eq!(
        reason(Review::pod().with("userInfo/username", "system:serviceaccount:ops:x")),
        "operators"
    );
    assert_eq!(
        reason(Review::pod().with("userInfo/groups", json!(["a", "break-glass"]))),
        "emergency"
    );
    assert_eq!(reason(Review::pod().in_namespace("old")), "");

    assert_eq!(server.metrics().decisions("p", "excepted"), 3.0);
    assert_eq!(server.wait_for_log("excepted", "p")["reason"], "agents");
}

#[test]
fn expiry_holds_offline_too() {
    for (expires, status) in [("2020-01-01", 1), ("2999-01-01", 0)] {
        let policies =
            excepting(json!([{"objects": ["web"], "reason": "for now", "expires": expires}]));
        cli::check(&policies)
            .file("pod.json", pod_manifest("web", false).to_string())
            .run()
            .exits(status);
    }
}

#[test]
fn an_exception_that_is_unclear_is_refused() {
    for (exception, cause) in [
        (json!({"users": ["a"]}), "reason"),
        (json!({"reason": "all"}), "every request"),
        (json!({"users": ["a"], "reason": "r", "expires": "01/02/2027"}), "expires"),
        (json!({"users": ["a"], "reason": "r", "expires": "2027-01-02T10:00:00"}), "expires"),
    ] {
        let check = cli::check(&excepting(json!([exception])))
            .file("pod.json", pod_manifest("web", false).to_string());
        assert_contains!(check.run().exits(2).stderr, "spec.exceptions[0]", cause);
    }
}

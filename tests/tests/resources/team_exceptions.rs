//! PolicyExceptions from files: where they count, and for how long.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{Policy, yaml};
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, wait};

fn allowing() -> Policy {
    Policy::denying("p", "no")
        .with("allowExceptions", json!({"namespaces": ["team-*"], "maxDuration": "48h"}))
}

fn lasting(namespace: &str, policy: &str, hours: i64) -> Policy {
    let expires = Timestamp::now() + SignedDuration::from_hours(hours);
    Policy::exception(namespace, "mine", policy).with("expires", expires.to_string())
}

#[test]
fn one_counts_only_within_its_policys_allowance_and_its_own_namespace() {
    let mut policies = vec![
        allowing(),
        Policy::denying("closed", "no"),
        lasting("team-good", "p", 24).with("policies", json!(["p", "closed"])),
        lasting("other", "p", 24),
        lasting("team-long", "p", 72),
        lasting("team-late", "p", -1),
        Policy::exception("team-forever", "mine", "p"),
    ];
    let server = Server::with(&policies);
    let good = Review::pod().in_namespace("team-good");
    let answer = server.admit("/validate/p", &good);
    assert!(answer.allowed);
    assert_eq!(answer.annotations["p.exception"], "it is needed (PolicyException team-good/mine)");
    server.admit("/validate/closed", &good).assert_denied("no");
    server
        .admit("/validate/p", &good.clone().with("resource/resource", "namespaces"))
        .assert_denied("no");
    for namespace in ["other", "team-long", "team-late", "team-forever", "team-none", ""] {
        server.admit("/validate/p", &Review::pod().in_namespace(namespace)).assert_denied("no");
    }

    server.work.write("policies.yaml", "{");
    server.wait_for_health(503);
    assert!(server.admit("/validate/p", &good).allowed);
    policies.truncate(2);
    server.rewrite(&policies);
    wait::until("it is gone", || !server.admit("/validate/p", &good).allowed);
}

#[test]
fn check_and_test_honour_one_too() {
    let exception = lasting("team-a", "p", 24);
    let pod = pod_manifest("web", false);
    let check = |policies: &[Policy]| {
        cli::check(policies).file("pod.json", pod.to_string()).flag("-n", "team-a")
    };
    check(&[allowing()]).run().exits(1);
    check(&[allowing(), exception.clone()]).run().exits(0);
    check(&[allowing()])
        .arg("--context")
        .file("exception.json", exception.0.to_string())
        .run()
        .exits(0);

    let case = |namespace: &str, allowed| {
        let mut pod = pod.clone();
        pod["metadata"]["namespace"] = namespace.into();
        json!({"name": namespace, "object": pod, "expect": {"allowed": allowed}})
    };
    let spec = json!({"policies": ["p"], "cases": [case("team-a", true), case("team-b", false)]});
    let test = Policy(
        json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"}, "spec": spec}),
    );
    assert_contains!(
        Tollgate::new("test")
            .file("all.yaml", yaml(&[allowing().for_everything(), exception, test]))
            .run()
            .exits(0)
            .stdout,
        "2 passed"
    );
}

#[test]
fn one_that_would_cover_more_than_was_meant_is_refused() {
    for (field, value, cause) in [
        ("namespaces", json!(["*"]), "only its own namespace"),
        ("object", json!(["web"]), "unknown field `object`"),
        ("descendants", json!(true), "needs objects"),
        ("policies", json!([]), "spec.policies"),
    ] {
        let check = cli::check(&[allowing(), lasting("team-a", "p", 1).with(field, value)]);
        assert_contains!(
            check.file("pod.json", pod_manifest("web", false).to_string()).run().exits(2).stderr,
            cause
        );
    }
}

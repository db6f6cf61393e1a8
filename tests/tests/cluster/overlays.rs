//! A PolicyOverlay resource over the chart's policy and a Policy resource, with two replicas.

use serde_json::{Value, json};
use tollgate_tests::chart::{Release, VALIDATING};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::documents::{Policy, rule, yaml};
use tollgate_tests::fleet::Fleet;
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, wait};

const OVERLAY: &str = "/apis/tollgate.dev/v1/policyoverlays/local";

/// Applies the overlay, and returns the message once its Ready condition has this reason.
#[track_caller]
fn apply(release: &Release, overlay: &Policy, reason: &str) -> String {
    release.cluster.apply(&yaml(std::slice::from_ref(overlay)));
    wait::for_value(&format!("the overlay is {reason}"), || {
        let stored: Value = release.cluster.get(OVERLAY).body;
        let condition = &stored["status"]["conditions"][0];
        let is_current = condition["observedGeneration"] == stored["metadata"]["generation"];
        (is_current && condition["reason"] == reason)
            .then(|| condition["message"].as_str().unwrap().into())
    })
}

#[test]
fn a_rollout_is_staged_by_an_overlay_that_outlasts_a_bad_edit_and_a_restart() {
    let Some(mut fleet) = Fleet::start(crate::values()) else { return };
    let cluster = &fleet.release.cluster;
    for (namespace, stage) in [("canary", "canary"), ("shop", "stable")] {
        cluster.create_namespace(namespace, json!({"stage": stage}));
    }
    fleet.release.wait_until_enforced();
    let refuses = |release: &Release, namespace: &str| {
        let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
        let answer = release.cluster.create(&path, &pod_manifest("probe", true));
        assert!([201, 403, 422].contains(&answer.status), "{}", answer.body);
        answer.status != 201
    };
    let is_staged = |release: &Release| refuses(release, "canary") && !refuses(release, "shop");

    let modes =
        json!([{"namespaceSelector": {"matchLabels": {"stage": "canary"}}, "mode": "enforce"}]);
    let staged = Policy::overlay("local", "no-*").with("mode", "audit").with("modes", modes);
    apply(&fleet.release, &staged, "InForce");
    assert!(is_staged(&fleet.release));
    let webhooks = cluster.get(VALIDATING).body;
    assert_eq!(webhooks["webhooks"][0]["failurePolicy"], "Fail");
    let status = Tollgate::new("status").env("KUBECONFIG", cluster.kubeconfig()).run().stdout;
    assert_contains!(status, "enforce by the label stage", "changed by PolicyOverlay local");

    // A Policy resource that comes later never enforces outside the canary.
    let later = Policy::cel("no-pods", "false").with("rules", [rule("CREATE", "", "pods")]);
    fleet.release.apply(&later);
    let ready = fleet.release.wait_for_reason("no-pods", "Enforced");
    assert_contains!(ready.to_string(), "its mode is audit", "PolicyOverlay local");
    assert!(is_staged(&fleet.release));

    let broken = Policy::overlay("local", "no-*").with("settings", json!({"validations": 1}));
    assert_contains!(apply(&fleet.release, &broken, "Refused"), "with this overlay");
    let misspelt = Policy::overlay("local", "on-*").with("mode", "audit");
    assert_contains!(apply(&fleet.release, &misspelt, "Refused"), "names no policy");
    apply(&fleet.release, &broken, "Refused");
    fleet.restart();
    assert!(is_staged(&fleet.release));

    fleet.release.cluster.delete(OVERLAY).is(200);
    wait::until("the policies are as written", || refuses(&fleet.release, "shop"));
}

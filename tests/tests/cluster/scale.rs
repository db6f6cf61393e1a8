//! Many policies, and large ones.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    chart::VALIDATING,
    documents::{Policy, rule},
    fleet::Fleet,
    wait,
};

#[test]
fn two_thousand_paths_are_registered_within_the_init_timeout() {
    let Some(mut fleet) = Fleet::install(json!({})) else { return };
    let policy = |n: usize| {
        let rules = json!([rule("CREATE", "example.com", &format!("things{n}"))]);
        let policy = Policy::new(&format!("p{n}"), "std:no-privileged").with("rules", rules);
        if n.is_multiple_of(2) { policy.with("path", format!("/own/p{n}")) } else { policy }
    };
    fleet.configure(&(1..2000).map(policy).chain([Policy::no_privileged()]).collect::<Vec<_>>());
    fleet.grow();
    fleet.release.wait_until_enforced();
    assert!(fleet.release.paths(VALIDATING).len() <= 2);
    assert_contains!(fleet.release.cluster.get(VALIDATING).body.to_string(), "things1998");
    fleet.grow();
    fleet.release.try_pod(false).is(201);
}

#[test]
fn four_hundred_entries_that_cannot_be_shared_are_registered_too() {
    let Some(mut fleet) = Fleet::install(json!({})) else { return };
    let policy = |n: usize| {
        let selector = json!({"matchLabels": {"team": n.to_string()}});
        Policy::new(&format!("p{n}"), "std:no-privileged").with("namespaceSelector", selector)
    };
    fleet.configure(&(1..400).map(policy).chain([Policy::no_privileged()]).collect::<Vec<_>>());
    fleet.grow();
    fleet.release.wait_until_enforced();
    assert_eq!(fleet.release.paths(VALIDATING).len(), 400);
}

#[test]
fn a_resource_with_large_settings_or_a_numeric_memory_limit_gets_a_status_and_a_last_good() {
    let Some(mut fleet) = Fleet::start(json!({})) else { return };
    let limits = json!({"memory": 2_147_483_648_u64, "timeout": "25s"});
    let with_registries = |registries: Value| {
        let policy = Policy::new("large", "std:trusted-images").with("limits", limits.clone());
        policy.with("settings", json!({"registries": registries}))
    };
    let hosts = (0..3800).map(|n| format!("registry-{n}.example.com/{}", "team/".repeat(37)));
    let large = with_registries(hosts.collect());
    assert!(large.0.to_string().len() > 800_000);
    fleet.release.enforce(&large);
    fleet.release.try_pod(false).is(403);

    fleet.release.apply(&with_registries(json!(7)));
    fleet.release.wait_for_reason("large", "LoadFailed");
    fleet.grow();
    let revision = |replica: usize| fleet.replicas[replica].policy("large")["revision"].take();
    wait::until("they agree", || revision(2).is_string() && revision(2) == revision(0));
}

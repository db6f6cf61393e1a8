//! Replicas agree: what serves after a restart, when a resource, a registry or a cache fails.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    chart::VALIDATING,
    documents::{Policy, rule, stamp, stamped},
    fleet::Fleet,
    paths,
    proxy::Fault,
    registry::Registry,
    review::pod_manifest,
    wait,
};

use crate::{values, values_with};

fn images(name: &str, settings: Value) -> Policy {
    Policy::new(name, "std:trusted-images").with("settings", settings)
}

fn looking_up_ingresses(policy: Policy) -> Policy {
    policy.with("lookups", json!([{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}]))
}

fn allow_ingresses(fleet: &Fleet, is_allowed: bool) {
    let verbs = if is_allowed { json!(["list", "watch"]) } else { json!(["get"]) };
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "more"},
        "rules": [{"apiGroups": ["networking.k8s.io"], "resources": ["ingresses"], "verbs": verbs}],
    });
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "more"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "more"},
        "subjects": [{"kind": "ServiceAccount", "name": "tollgate", "namespace": "tollgate"}],
    });
    fleet.release.cluster.apply(&format!("{role}\n{binding}"));
}

/// A registry with `guard:v1`, which refuses privileged pods, and values that allow it.
fn registry() -> Option<(Registry, Value)> {
    let registry = Registry::start()?;
    registry.push(paths::root("target/policies/no-privileged.wasm"), "guard:v1");
    let values = json!({"registry": {"insecure": [registry.proxy.address], "pollInterval": "1h"}});
    Some((registry, values))
}

#[test]
fn a_resource_that_never_loaded_is_served_by_no_replica_before_or_after_a_restart() {
    let Some(mut fleet) = Fleet::start(values()) else { return };
    let traffic = fleet.traffic();
    let denying = json!({"registries": ["other.example.com"]});
    fleet.release.apply(&images("misspelt", json!({"registrys": []})).with("path", "/misspelt"));
    fleet.release.apply(&looking_up_ingresses(images("ungranted", denying)));
    for round in 0..2 {
        for (name, cause) in [("misspelt", "registrys"), ("ungranted", "forbidden")] {
            let status = fleet.release.wait_for_reason(name, "LoadFailed");
            assert_contains!(status["error"].as_str().unwrap(), cause);
            assert!(status["lastGood"].is_null() && status["digest"].is_null(), "{status}");
        }
        fleet.wait_until_live(&["no-privileged"]);
        assert_eq!(fleet.release.paths(VALIDATING).len(), 1);
        if round == 0 {
            fleet.restart();
        }
    }
    traffic.finish();

    allow_ingresses(&fleet, true);
    fleet.release.wait_for_reason("ungranted", "Enforced");
    fleet.release.try_pod(false).is(403);
}

#[test]
fn every_replica_serves_last_good_when_the_test_gate_fails_and_a_new_mode_applies_to_it() {
    let case = json!({"name": "harmless", "object": pod_manifest("web", false), "expect": {"allowed": true}});
    let tests = json!({"harmless": {"policies": ["guard"], "cases": [case]}});
    let Some(mut fleet) = Fleet::install(json!({"policyTests": tests})) else { return };
    fleet.release.apply(&Policy::new("guard", "std:no-privileged"));
    fleet.grow();
    fleet.grow();
    fleet.release.wait_for_reason("guard", "Enforced");
    let traffic = fleet.traffic();
    let good = fleet.replicas[0].policy("guard")["revision"].take();

    let too_strict = images("guard", json!({"registries": ["other.example.com"]}));
    fleet.release.apply(&too_strict);
    let status = fleet.release.wait_for_reason("guard", "LoadFailed");
    assert_contains!(status["error"].as_str().unwrap(), "harmless");
    fleet.restart();
    assert!(fleet.replicas.iter().all(|replica| replica.policy("guard")["revision"] == good));
    traffic.finish();

    fleet.release.apply(&images("guard", json!({"misspelt": 1})).with("mode", "audit"));
    wait::until("the cluster is free", || fleet.release.try_pod(true).status == 201);
    fleet.grow();
    for replica in &fleet.replicas {
        wait::until("it audits", || replica.policy("guard")["mode"] == "audit");
        assert_eq!(replica.policy("guard")["digest"], status["digest"]);
    }
}

#[test]
fn a_replica_without_a_module_stays_unready_unless_it_is_the_last() {
    let Some((registry, mut values)) = registry() else { return };
    values["policies"] = json!({"guard": {"module": registry.reference("guard:v1")}});
    let Some(mut fleet) = Fleet::start(values) else { return };
    let traffic = fleet.traffic();

    registry.proxy.set(Fault::Down);
    let newcomer = fleet.spawn();
    newcomer.wait_for_check("serves, and this one cannot do as it does");
    newcomer.wait_for_check("guard:v1");
    traffic.wait_for_calls(200);
    assert_eq!(newcomer.probe("/readyz").status(), 503);
    registry.proxy.set(Fault::None);
    fleet.add(newcomer);
    fleet.terminate_oldest();
    fleet.terminate_oldest();
    traffic.wait_for_calls(30);
    traffic.finish();

    registry.proxy.set(Fault::Down);
    let last = fleet.spawn();
    last.wait_for_check("cannot do as it does");
    fleet.terminate_oldest();
    fleet.add(last);
    assert_contains!(fleet.release.try_pod(true).is(500).message(), "policy guard failed");
    registry.proxy.set(Fault::None);
    wait::until("it has recovered", || fleet.release.try_pod(false).status == 201);
    fleet.release.try_pod(true).is(403);
}

#[test]
fn a_replica_without_a_resources_module_or_its_cache_stays_unready() {
    let Some((registry, values)) = registry() else { return };
    let Some(mut fleet) = Fleet::start(values) else { return };
    allow_ingresses(&fleet, true);
    fleet
        .release
        .enforce(&looking_up_ingresses(Policy::new("guard", &registry.reference("guard:v1"))));
    let traffic = fleet.traffic();

    registry.proxy.set(Fault::Down);
    let newcomer = fleet.spawn();
    newcomer.wait_for_check("guard:v1");
    // A watch that is open goes on without the right, so the old replicas' caches stay current.
    allow_ingresses(&fleet, false);
    registry.proxy.set(Fault::None);
    newcomer.wait_for_check("forbidden");
    assert_eq!(newcomer.probe("/readyz").status(), 503);
    allow_ingresses(&fleet, true);
    fleet.add(newcomer);
    fleet.restart();
    fleet.release.wait_for_reason("guard", "Enforced");
    traffic.finish();
}

#[test]
fn a_resource_that_failed_in_an_outage_is_tried_again_with_no_edit() {
    let Some((registry, values)) = registry() else { return };
    registry.push_module(stamped(1), "stamped:v1");
    let Some(fleet) = Fleet::start(values_with(values)) else { return };
    let traffic = fleet.traffic();
    registry.proxy.set(Fault::Status(503));
    let maps = json!([rule("CREATE", "", "configmaps")]);
    fleet
        .release
        .apply(&Policy::new("maps", &registry.reference("stamped:v1")).with("rules", maps));
    fleet.release.wait_for_reason("maps", "LoadFailed");
    registry.proxy.set(Fault::None);
    fleet.release.wait_for_reason("maps", "Enforced");
    let map = json!({"metadata": {"name": "a"}});
    let refused = fleet.release.cluster.create("/api/v1/namespaces/default/configmaps", &map);
    assert_contains!(refused.message(), &stamp(1));
    traffic.finish();
}

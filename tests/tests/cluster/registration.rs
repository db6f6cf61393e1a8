use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    chart::{LEASES, MUTATING, Release, VALIDATING, decode, helm},
    cluster::CRDS,
    documents::{Policy, rule, yaml},
    fleet::Fleet,
    server::Server,
    wait,
};

use crate::{load, values, values_with};

fn mount(replica: &Server, policies: &[Policy]) {
    replica.work.write("etc/tollgate/config/policies.yaml", yaml(policies));
}

/// Waits until the leader has gone through a whole pass, which its repair of this shows.
fn wait_for_a_pass(release: &Release) {
    for _ in 0..2 {
        release
            .cluster
            .merge_patch(
                MUTATING,
                &json!({"metadata": {"annotations": {"tollgate.dev/inject": null}}}),
            )
            .is(200);
        wait::until("the leader reconciles", || {
            release.cluster.get(MUTATING).body["metadata"]["annotations"]["tollgate.dev/inject"]
                .is_string()
        });
    }
}

#[test]
fn a_new_path_or_a_wider_rule_waits_for_every_replica() {
    let Some(release) = Release::install(values()) else { return };
    let [leader] = release.start(["a"]);
    let [follower] = release.start(["b"]);
    release.wait_until_enforced();
    let before = release.cluster.get(VALIDATING).body;
    let wider = Policy::no_privileged()
        .with("rules", json!([rule("CREATE", "", "pods"), rule("CREATE", "", "services")]));
    let policies = [
        Policy::new("added", "std:no-privileged").with("path", "/added"),
        wider,
        Policy::new("gated", "std:no-privileged").with("gate", "Off"),
    ];
    mount(&leader, &policies);
    wait::until("the leader serves it", || !leader.policy("added").is_null());
    wait_for_a_pass(&release);
    // Not even the version differs: it writes nothing when nothing is to change.
    assert_eq!(release.cluster.get(VALIDATING).body, before);

    mount(&follower, &policies);
    wait::until("it is registered", || release.paths(VALIDATING).len() == 2);
    assert_contains!(
        release.cluster.get(VALIDATING).body["webhooks"][1]["rules"].to_string(),
        "services"
    );

    let load = load(&release, true, &[403]);
    mount(&follower, &policies[1..]);
    mount(&leader, &policies[1..]);
    wait::until("it is withdrawn", || release.paths(VALIDATING).len() == 1);
    load.finish();

    mount(&leader, &[Policy::denying("no-privileged", "no rules")]);
    leader.wait_for_error("no-privileged", "has no rules");
}

#[test]
fn a_policy_that_denies_everything_lets_leases_renew_and_a_pause_frees_the_cluster() {
    let everything = json!([{"apiGroups": ["*"], "resources": ["*/*"], "operations": ["*"]}]);
    let values =
        values_with(json!({"leaseDuration": "6s", "webhooks": {"includeKubeSystem": true}}));
    let Some(release) = Release::install(values) else { return };
    let [leader] = release.start(["a"]);
    mount(&leader, &[Policy::denying("wall", "nothing passes").with("rules", everything)]);
    let namespace = || {
        release
            .cluster
            .create("/api/v1/namespaces?dryRun=All", &json!({"metadata": {"name": "new"}}))
    };
    wait::until("all is denied", || namespace().message().contains("nothing passes"));

    let renewed = || {
        release.cluster.get(&format!("{LEASES}/tollgate-leader")).body["spec"]["renewTime"].take()
    };
    let before = renewed();
    wait::until("the lease renews", || renewed() != before);
    let elsewhere = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
    release.cluster.create(elsewhere, &json!({"metadata": {"name": "scheduler"}})).is(201);

    let annotate = |change| {
        release
            .cluster
            .kubectl(
                &[
                    "annotate",
                    "validatingwebhookconfiguration,mutatingwebhookconfiguration",
                    "tollgate",
                    change,
                ],
                "",
            )
            .exits(0)
    };
    annotate("tollgate.dev/paused=true");
    wait::until("the cluster is free", || namespace().status == 201);
    annotate("tollgate.dev/paused-");
    wait::until("all is denied again", || namespace().status == 403);
}

#[test]
fn annotated_configurations_and_crds_get_the_bundle_and_the_service() {
    let names = json!({"customResourceDefinitions": ["widgets.example.com"], "mutatingWebhookConfigurations": ["ours"]});
    let values = values_with(json!({"rbac": {"injectInto": names}}));
    let Some(release) = Release::install(values) else { return };
    let [leader] = release.start(["a"]);
    let stale = json!({"service": {"namespace": "old", "name": "old", "path": "/x", "port": 1234}});
    let metadata = |name: &str, service: &str| json!({"name": name, "annotations": {"tollgate.dev/inject": service}});
    let configuration = |name, service| {
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": metadata(name, service),
            "webhooks": [{"name": "a.example.com", "clientConfig": stale, "sideEffects": "None", "admissionReviewVersions": ["v1"]}],
        })
    };
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata("widgets.example.com", "tollgate/tollgate"),
        "spec": {
            "group": "example.com",
            "scope": "Cluster",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
            "conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": stale}},
        },
    });
    for object in
        [configuration("theirs", "tollgate/other"), configuration("ours", "tollgate/tollgate"), crd]
    {
        release.cluster.apply(&object.to_string());
    }
    let config = |path: &str, pointer| {
        release.cluster.get(path).body.pointer(pointer).cloned().unwrap_or_default()
    };
    let is_injected = |config: Value| {
        let service =
            json!({"namespace": "tollgate", "name": "tollgate", "path": "/x", "port": 1234});
        config["service"] == service && decode(&config["caBundle"]) == release.ca_bundle()
    };
    let mutating = MUTATING.strip_suffix("tollgate").unwrap();
    wait::until("both are injected", || {
        is_injected(config(&format!("{mutating}ours"), "/webhooks/0/clientConfig"))
            && is_injected(config(
                &format!("{CRDS}/widgets.example.com"),
                "/spec/conversion/webhook/clientConfig",
            ))
    });
    assert_eq!(config(&format!("{mutating}theirs"), "/webhooks/0/clientConfig"), stale);
    wait::until("the leader says that its calls would fail", || {
        let health = leader.probe("/health").text().unwrap();
        health.contains("MutatingWebhookConfiguration ours calls policies with no token")
    });
}

#[test]
fn a_deleted_configuration_comes_back_but_not_after_an_uninstall() {
    let Some(release) = Release::install(values()) else { return };
    let [leader] = release.start(["a"]);
    release.wait_until_enforced();
    release.cluster.kubectl(&["delete", "validatingwebhookconfiguration", "tollgate"], "").exits(0);
    wait::until("it is back", || release.paths(VALIDATING).len() == 1);

    helm(&["uninstall", "--no-hooks"], &Value::Null, Some(release.cluster.kubeconfig())).exits(0);
    // The replica outlives the uninstall here, as a pod does for its grace period.
    wait::until("the leader has tried", || !leader.logged("cannot reconcile").is_empty());
    for configuration in [VALIDATING, MUTATING] {
        assert_contains!(release.cluster.get(configuration).is(404).message(), "not found");
    }
    wait::until("pods pass", || release.try_pod(true).status == 201);
}

#[test]
fn a_pause_shows_on_every_replica_and_in_each_status() {
    let Some(fleet) = Fleet::start(values()) else { return };
    let release = &fleet.release;
    release.enforce(&Policy::new("more", "std:no-privileged"));
    let pause = |value: Value| {
        let patch = json!({"metadata": {"annotations": {"tollgate.dev/paused": value}}});
        release.cluster.merge_patch(VALIDATING, &patch).is(200);
    };
    let paused =
        |replica: &Server, phase| replica.metrics().sum("tollgate_paused", &[("phase", phase)]);
    pause("true".into());
    assert_eq!(release.wait_for_reason("more", "Paused")["conditions"][0]["status"], "False");
    for replica in &fleet.replicas {
        let health = replica.wait_for_health(503);
        assert_contains!(health["parts"]["enforcement"].to_string(), "validate are paused");
        assert!(replica.policies().iter().all(|policy| policy["state"] == "paused"));
        assert_eq!((paused(replica, "validate"), paused(replica, "mutate")), (1.0, 0.0));
    }
    pause(Value::Null);
    release.wait_for_reason("more", "Enforced");
    for replica in &fleet.replicas {
        replica.wait_for_health(200);
        assert_eq!(paused(replica, "validate"), 0.0);
    }
}

//! Make before break: renames, moves and removals on two replicas, under traffic.

use std::{fs::File, io::Write};

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    chart::VALIDATING,
    documents::{Policy, rule, yaml},
    fleet::{Fleet, POLICY_FILE},
    review::Review,
    wait,
};

use crate::{values, values_with};

fn guard(name: &str) -> Policy {
    Policy::new(name, "std:no-privileged")
}

/// The same check, each time under another name or on another entry.
fn places() -> Vec<Policy> {
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}});
    vec![
        guard("renamed"),
        guard("renamed").with("path", "/own"),
        guard("again").with("path", "/other"),
        guard("again").with("failurePolicy", "Ignore"),
        guard("selective").with("namespaceSelector", selector),
        guard("home"),
    ]
}

fn entry_path(listed: &Value) -> &str {
    listed["sharedPath"].as_str().or(listed["path"].as_str()).unwrap()
}

fn wait_until_only_entry(fleet: &Fleet, policy: &Policy) {
    fleet.wait_until_live(&[policy.name()]);
    wait::until("the old entry is gone", || {
        fleet.release.paths(VALIDATING) == [entry_path(&fleet.replicas[0].policy(policy.name()))]
    });
}

#[test]
fn a_policy_in_a_file_is_renamed_and_moved_while_one_replica_lags() {
    let Some(fleet) = Fleet::start(values()) else { return };
    let traffic = fleet.traffic();
    for (step, policy) in places().into_iter().enumerate() {
        let early = step % 2;
        let late = 1 - step % 2;
        let before = fleet.replicas[early].policy(policy.name())["revision"].take();
        fleet.configure(std::slice::from_ref(&policy));
        fleet.deliver(early);
        wait::until("one replica has it", || {
            fleet.replicas[early].policy(policy.name())["revision"] != before
        });
        traffic.wait_for_calls(30);
        assert_contains!(fleet.replicas[early].policy(policy.name())["state"].to_string(), "pod-");
        fleet.deliver(late);
        wait_until_only_entry(&fleet, &policy);
        traffic.wait_for_calls(30);
    }
    traffic.finish();
}

#[test]
fn a_resource_is_renamed_and_moved_with_no_wait_between_the_two_writes() {
    let Some(fleet) = Fleet::start(json!({})) else { return };
    let mut current = guard("first");
    fleet.release.enforce(&current);
    let traffic = fleet.traffic();
    for policy in places() {
        fleet.release.apply(&policy);
        if policy.name() != current.name() {
            fleet.release.delete(current.name());
        }
        fleet.release.wait_for_reason(policy.name(), "Enforced");
        wait_until_only_entry(&fleet, &policy);
        traffic.wait_for_calls(30);
        current = policy;
    }
    traffic.finish();
}

#[test]
fn a_rename_that_only_new_pods_see_goes_through_a_rolling_restart() {
    let values = json!({"policies": {"old": {"module": "std:no-privileged", "path": "/old"}}});
    let Some(mut fleet) = Fleet::start(values) else { return };
    let traffic = fleet.traffic();
    fleet.configure(&[guard("new")]);
    // A new pod template, as in an upgrade, so the old pods are not waited for.
    let gate = r#"[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--feature-gates=Other=true"}]"#;
    let patch = ["patch", "deployment", "tollgate", "-n", "tollgate", "--type=json", "-p", gate];
    fleet.release.cluster.kubectl(&patch, "").exits(0);
    fleet.restart();
    wait_until_only_entry(&fleet, &guard("new"));
    traffic.wait_for_calls(30);
    traffic.finish();
}

#[test]
fn a_deleted_policy_stops_once_earlier_additions_are_live_and_its_path_then_allows() {
    let Some(fleet) = Fleet::start(values()) else { return };
    let traffic = fleet.traffic();
    let services = json!([rule("CREATE", "", "services")]);
    let added =
        Policy::denying("added", "no services").with("rules", services).with("path", "/added");
    fleet.configure(&[added]);
    fleet.deliver(0);
    let retiring = wait::for_value("it retires", || fleet.replicas[0].retiring().pop());
    assert_eq!(
        (&retiring["name"], &retiring["waitingFor"]),
        (&json!("no-privileged"), &json!(["added"]))
    );
    traffic.wait_for_calls(100);
    traffic.finish();

    fleet.deliver(1);
    wait::until("it stops", || fleet.release.try_pod(true).status == 201);
    let service = json!({"metadata": {"name": "a"}, "spec": {"type": "ExternalName", "externalName": "localhost"}});
    let refused =
        fleet.release.cluster.create("/api/v1/namespaces/default/services?dryRun=All", &service);
    assert_contains!(refused.message(), "no services");
    for replica in &fleet.replicas {
        let client = fleet.release.endpoint_of(replica).client_for("tollgate");
        let path = fleet.release.with_token("/validate/no-privileged");
        wait::until("its path allows", || client.admit(&path, &Review::privileged_pod()).allowed);
    }
}

#[test]
fn with_webhooks_registered_by_hand_the_old_path_judges_while_it_is_called() {
    let Some(fleet) = Fleet::start(values_with(json!({"webhooks": {"register": false}}))) else {
        return;
    };
    let register = |path: &str| {
        let port = fleet.release.proxy.address.port();
        let service =
            json!({"namespace": "tollgate", "name": "tollgate", "path": path, "port": port});
        let secret = fleet.release.cluster.get("/api/v1/namespaces/tollgate/secrets/tollgate-ca");
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "by-hand"},
            "webhooks": [{
                "name": "pods.example.com",
                "clientConfig": {"service": service, "caBundle": secret.body["data"]["tls.crt"]},
                "rules": [rule("CREATE", "", "pods")],
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            }],
        });
        fleet.release.cluster.apply(&configuration.to_string());
    };
    register("/validate/no-privileged");
    let traffic = fleet.traffic();
    fleet.configure(&[guard("renamed")]);
    (0..2).for_each(|replica| fleet.deliver(replica));
    wait::until("/health names the old path", || {
        fleet.replicas.iter().any(|replica| {
            replica
                .probe("/health")
                .text()
                .unwrap()
                .contains("/validate/no-privileged is still called")
        })
    });
    traffic.wait_for_calls(200);
    register("/validate/renamed");
    wait::until("the new path is called", || {
        fleet.replicas.iter().any(|replica| replica.policy("renamed")["state"] == "live")
    });
    traffic.finish();
}

#[test]
fn a_file_that_is_being_written_in_place_drops_none_of_its_policies() {
    let Some(fleet) = Fleet::start(values()) else { return };
    let traffic = fleet.traffic();
    let first =
        Policy::validator("first", json!({})).with("rules", json!([rule("CREATE", "", "pods")]));
    let files =
        fleet.replicas.iter().map(|each| File::create(each.work.join(POLICY_FILE)).unwrap());
    let mut files: Vec<_> = files.collect();
    let mut append = |policy: Policy| {
        let text = yaml(&[policy]);
        files.iter_mut().for_each(|file| file.write_all(text.as_bytes()).unwrap());
    };
    append(first);
    // A resource makes each replica read the half-written file.
    fleet.release.apply(&guard("other").with("mode", "audit"));
    for replica in &fleet.replicas {
        wait::until("it has reloaded", || !replica.policy("other").is_null());
        assert!(replica.policy("first").is_null());
    }
    traffic.wait_for_calls(100);
    append(Policy::no_privileged());
    drop(files);
    fleet.wait_until_live(&["first", "no-privileged", "other"]);
    traffic.finish();
}

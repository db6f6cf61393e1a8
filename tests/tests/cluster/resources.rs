use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    chart::{Release, VALIDATING},
    documents::{Policy, rule, stamp, stamped},
    registry::Registry,
    server::Server,
    wait,
};

use crate::{load, values, values_with};

fn status(release: &Release, name: &str) -> Value {
    release.cluster.get(&format!("/apis/tollgate.dev/v1/policies/{name}")).body["status"].take()
}

fn apply_and_wait(release: &Release, policy: &Policy) {
    release.apply(policy);
    let name = format!("policies.tollgate.dev/{}", policy.0["metadata"]["name"].as_str().unwrap());
    release.cluster.wait_until_ready(&name);
}

fn images(registry: &str) -> Policy {
    Policy::new("images", "std:trusted-images").with("settings", json!({"registries": [registry]}))
}

#[test]
fn apply_edit_break_and_delete_fail_no_request_and_the_status_is_true_at_each_step() {
    let Some(release) = Release::install(json!({"leaseDuration": "600s"})) else { return };
    let [leader] = release.start(["a"]);
    let [mut follower] = release.start(["b"]);
    release.route_to(&[&leader, &follower]);
    let load = load(&release, false, &[201, 403]);
    let revisions = |follower: &Server| {
        [&leader, follower].map(|replica| replica.policy("images")["revision"].take())
    };

    apply_and_wait(&release, &images("other.example.com"));
    assert_contains!(release.try_pod(false).is(403).message(), "registry.example.com/app");
    assert_eq!(status(&release, "images")["digest"], follower.policy("images")["digest"]);
    let table = release.cluster.kubectl(&["get", "policies.tollgate.dev"], "").exits(0).stdout;
    assert_contains!(table, "READY", "std:trusted-images", "True", "Enforced");
    load.finish();

    follower.process.signal(libc::SIGSTOP);
    release.apply(&images("third.example.com"));
    wait::until("only the stopped replica lacks it", || {
        let condition = &release.wait_for_reason("images", "Propagating")["conditions"][0];
        assert_eq!(condition["status"], "False");
        condition["message"] == "waiting for b"
    });
    follower.process.signal(libc::SIGCONT);
    release.wait_for_reason("images", "Enforced");

    let load = crate::load(&release, false, &[201, 403]);
    apply_and_wait(&release, &images("registry.example.com"));
    release.try_pod(false).is(201);
    let good = revisions(&follower);
    assert_eq!(good[0], good[1]);

    release.apply(&images("x").with("settings", json!({"misspelt": 1})));
    let failed = release.wait_for_reason("images", "LoadFailed");
    assert_contains!(failed["error"].as_str().unwrap(), "misspelt");
    assert_eq!(
        failed["lastGood"]["spec"]["settings"],
        json!({"registries": ["registry.example.com"]})
    );
    assert_eq!(revisions(&follower), good);
    let mut newcomer = Server::ready(release.spawn("c"), Some(""));
    newcomer.wait_until_ready();
    assert_eq!(newcomer.policy("images")["revision"], good[0]);

    release.cluster.kubectl(&["delete", "policies.tollgate.dev", "images"], "").exits(0);
    wait::until("it is gone", || {
        release.paths(VALIDATING).is_empty() && revisions(&follower) == [Value::Null, Value::Null]
    });
    load.finish();
}

#[test]
fn broken_resources_hold_up_no_other() {
    let Some(release) = Release::install(values()) else { return };
    let [leader] = release.start(["a"]);
    let local = release
        .cluster
        .kubectl(&["apply", "--filename=-"], &Policy::new("local", "/etc/passwd").0.to_string());
    assert_contains!(local.exits(1).stderr, "spec.module");

    let services = json!([rule("CREATE", "", "services")]);
    release.apply(&Policy::new("unknown", "std:unknown").with("rules", services));
    release.apply(&Policy::new("gated", "std:no-privileged").with("gate", "Off"));
    release.apply(&Policy::new("no-privileged", "std:no-privileged").with("mode", "audit"));
    let invalid_label = json!({"matchLabels": {"not a key": "x"}});
    release.apply(&Policy::new("odd", "std:no-privileged").with("objectSelector", invalid_label));
    apply_and_wait(&release, &images("registry.example.com"));

    assert_contains!(
        release.wait_for_reason("unknown", "LoadFailed")["error"].as_str().unwrap(),
        "no such standard policy"
    );
    assert_contains!(
        release.wait_for_reason("no-privileged", "LoadFailed")["error"].as_str().unwrap(),
        "two policies"
    );
    assert_contains!(release.wait_for_reason("odd", "LoadFailed").to_string(), "not a key");
    release.wait_for_reason("gated", "GatedOff");
    assert_eq!(
        release.paths(VALIDATING),
        [leader.policy("images")["sharedPath"].as_str().unwrap()]
    );
    assert_eq!(leader.policy("no-privileged")["mode"], "enforce");

    release.try_pod(false).is(201);

    release
        .cluster
        .merge_patch(
            VALIDATING,
            &json!({"metadata": {"annotations": {"tollgate.dev/paused": "true"}}}),
        )
        .is(200);
    release.wait_for_reason("images", "Paused");
}

#[test]
fn a_new_replica_loads_the_pinned_digest_when_the_tag_has_gone_bad() {
    let Some(registry) = Registry::start() else { return };
    let key = std::fs::read_to_string(registry.generate_key("team")).unwrap();
    let options =
        json!({"insecure": [registry.proxy.address], "pollInterval": "200ms", "verifyKeys": [key]});
    let Some(release) = Release::install(values_with(json!({"registry": options}))) else { return };
    let _leader = release.start(["a"]);
    let publish = |wasm: Vec<u8>| {
        let digest = registry.push_module(wasm, "stamped:next");
        registry.sign("team", "stamped", &digest, tollgate_tests::registry::Format::Bundle);
        registry.tag("stamped", &digest, "live");
        digest
    };
    let good = publish(stamped(1));
    apply_and_wait(
        &release,
        &Policy::new("stamped", &registry.reference("stamped:live"))
            .with("rules", json!([rule("CREATE", "", "pods")])),
    );
    assert_eq!(
        status(&release, "stamped")["lastGood"]["module"],
        registry.reference(&format!("stamped@{good}"))
    );

    publish(b"\0asm\x01\0\0\0".to_vec());
    release.wait_for_reason("stamped", "LoadFailed");
    let [newcomer] = release.start(["b"]);
    let client = release.endpoint_of(&newcomer).client_for("tollgate");
    client
        .admit(&release.with_token("/validate/stamped"), &tollgate_tests::review::Review::pod())
        .assert_denied(&stamp(1));
}

#[test]
fn the_charts_audit_writes_reports_with_its_own_account() {
    let Some(release) = Release::install(values_with(json!({"audit": {"enabled": true}}))) else {
        return;
    };
    release.cluster.apply(
        &std::fs::read_to_string(tollgate_tests::paths::root("deploy/policy-reports.yaml"))
            .unwrap(),
    );
    release
        .cluster
        .create(
            "/api/v1/namespaces/default/pods",
            &tollgate_tests::review::pod_manifest("old", true),
        )
        .is(201);
    let deployment = "/apis/apps/v1/namespaces/tollgate/deployments/tollgate-audit";
    let template = release.cluster.get(deployment).is(200).body["spec"]["template"].take();
    assert_eq!(template["metadata"]["labels"]["app.kubernetes.io/component"], "audit");
    let _running = release.command("audit", &template["spec"]).spawn();
    let report = "/apis/wgpolicyk8s.io/v1alpha2/namespaces/default/policyreports/tollgate";
    let failures = || release.cluster.get(report).body["summary"]["fail"].take();
    wait::until("the chart's policy is reported", || failures() == 1);
    release.apply(&images("other.example.com"));
    wait::until("the resource is reported too", || failures() == 2);
}

#[test]
fn a_resource_with_no_status_yet_is_behind_its_generation() {
    let Some(release) = Release::install(values()) else { return };
    release.apply(&images("registry.example.com"));
    assert_eq!(status(&release, "images"), json!({"observedGeneration": -1}));
    let _replicas = release.start(["a"]);
    release.wait_for_reason("images", "Enforced");
}

#[test]
fn running_and_new_replicas_agree_once_the_teams_crd_is_deleted() {
    let Some(release) = Release::install(values()) else { return };
    let [running] = release.start(["a"]);
    release.cluster.apply(&Policy::cel("own", "pod != null").of_team("default").0.to_string());
    wait::until("it is served", || running.policies().len() == 2);
    release.cluster.kubectl(&["delete", "crd", "namespacedpolicies.tollgate.dev"], "").exits(0);
    wait::until("it misses the kind", || {
        !running.logged("not in use until it can be listed").is_empty()
    });
    let [new] = release.start(["b"]);
    for replica in [&running, &new] {
        replica.wait_for_health(200);
        assert_eq!(replica.policies().len(), 1);
    }
}

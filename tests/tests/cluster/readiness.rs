use serde_json::json;
use tollgate_tests::{
    assert_contains,
    chart::{Release, SECRETS, VALIDATING},
    server::Server,
};

use crate::{values, values_with};

#[test]
fn one_replica_starts_from_an_empty_cluster_once_the_service_names_it() {
    let Some(release) = Release::install_without_endpoint(values()) else { return };
    let mut leader = Server::ready(release.spawn("a"), Some(""));
    release.route_to(&[&leader]);
    leader.wait_for_check("[-]service failed: the Service tollgate/tollgate has no endpoint");
    assert!(leader.logged("not ready").iter().any(|line| line["gate"] == "service"));

    // A follower needs no endpoint, and another pod's counts only if it is ready.
    Server::ready(release.spawn("b"), Some("")).wait_until_ready();
    release.set_endpoint("b", false);
    assert_eq!(leader.probe("/readyz").status(), 503);
    release.set_endpoint("a", false);
    leader.wait_until_ready();
    // An entry would fail every request until the Service leads somewhere.
    assert!(release.paths(VALIDATING).is_empty());
    let by_ipv6 = json!({
        "metadata": {"name": "by-ipv6", "labels": {"kubernetes.io/service-name": "tollgate"}},
        "addressType": "IPv6",
        "endpoints": [{"addresses": ["2001:db8::1"], "conditions": {"ready": true}}],
    });
    release
        .cluster
        .create("/apis/discovery.k8s.io/v1/namespaces/tollgate/endpointslices", &by_ipv6)
        .is(201);
    release.wait_until_enforced();
    release.try_pod(false).is(201);
    leader.wait_for_health(200);

    release.cluster.kubectl(&["delete", "endpointslice", "--all", "-n", "tollgate"], "").exits(0);
    assert_eq!(leader.wait_for_health(503)["parts"]["service"]["status"], "down");
    assert_eq!(leader.probe("/readyz").status(), 200);
}

#[test]
fn three_replicas_start_together_and_agree_on_one_leader_and_one_certificate() {
    let Some(release) = Release::install_without_endpoint(values()) else { return };
    release.set_endpoint("other", true);
    let replicas = release.start(["a", "b", "c"]);
    release.wait_until_enforced();
    let leaders: f64 =
        replicas.iter().map(|replica| replica.metrics().sum("tollgate_leader", &[])).sum();
    assert_eq!(leaders, 1.0);
    for name in [
        "tollgate",
        "tollgate.tollgate",
        "tollgate.tollgate.svc",
        "tollgate.tollgate.svc.cluster.local",
    ] {
        for replica in &replicas {
            assert_eq!(release.endpoint_of(replica).client_for(name).get("/healthz").status(), 200);
        }
    }
    let page = replicas[0].probe("/ui").text().unwrap();
    assert_contains!(page.split_once("Leader").unwrap().1, &format!(">{}<", release.leader()));
}

#[test]
fn a_leader_that_cannot_reconcile_says_why_and_exits() {
    let Some(release) = Release::install(values_with(json!({"initTimeout": "3s"}))) else { return };
    let without_create =
        r#"[{"op": "replace", "path": "/rules/4/verbs", "value": ["get", "list", "watch"]}]"#;
    release
        .cluster
        .kubectl(
            &["patch", "role", "tollgate", "-n", "tollgate", "--type=json", "-p", without_create],
            "",
        )
        .exits(0);
    let output = release.spawn("a").process.finish().exits(2);
    assert_contains!(
        output.stderr,
        "--init-timeout",
        "cannot write Secret tollgate-ca",
        "forbidden"
    );
    release.cluster.get(&format!("{SECRETS}/tollgate-ca")).is(404);
    assert_eq!(release.leader(), "");
    let event = &release.cluster.get("/api/v1/namespaces/tollgate/events").body["items"][0];
    assert_eq!(
        (&event["type"], &event["involvedObject"]["name"]),
        (&json!("Warning"), &json!("tollgate"))
    );
    assert_contains!(event["message"].as_str().unwrap(), "cannot write Secret tollgate-ca");
}

#[test]
fn under_leader_only_a_standby_is_unready_until_it_leads() {
    let Some(release) = Release::install(values()) else { return };
    let pod = release.pod_spec().to_string().replace("--readiness=all", "--readiness=leader-only");
    let pod = serde_json::from_str(&pod).unwrap();
    let start = |name| Server::ready(release.command(name, &pod).spawn(), Some(""));
    let mut active = start("a");
    active.wait_until_ready();
    let mut standby = start("b");
    standby.wait_for_check("[+]certificate ok\n[+]leader ok\n[+]policies ok\n[+]replicas ok");
    standby.wait_for_check("[-]active failed");
    assert_eq!(standby.probe("/readyz").status(), 503);
    active.stop();
    standby.wait_until_ready();
}

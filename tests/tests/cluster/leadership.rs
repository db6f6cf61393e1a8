use serde_json::{Value, json};
use tollgate_tests::{
    chart::{LEASES, Release, SECRETS, VALIDATING},
    load::Load,
    review::Review,
    server::Server,
    wait,
};

use crate::{load, values, values_with};

fn lease(release: &Release) -> Value {
    release.cluster.get(&format!("{LEASES}/tollgate-leader")).body["spec"].take()
}

/// By the Lease's own record, which a busy machine does not stretch as it would a stopwatch.
fn seconds_between(earlier: &Value, later: &Value) -> f64 {
    let moment = |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    moment(later).duration_since(moment(earlier)).as_secs_f64()
}

fn leader_and_follower(release: &Release) -> (Server, Server) {
    let [leader] = release.start(["a"]);
    let [follower] = release.start(["b"]);
    release.wait_until_enforced();
    assert_eq!(release.leader(), "a");
    (leader, follower)
}

#[test]
fn a_killed_leader_is_replaced_when_its_lease_expires_and_no_sooner() {
    let Some(release) = Release::install(values_with(json!({"leaseDuration": "6s"}))) else {
        return;
    };
    let (mut leader, follower) = leader_and_follower(&release);
    let load = load(&release, true, &[403]);
    leader.process.signal(libc::SIGKILL);
    let mut last = lease(&release);
    let taken = wait::for_value("b leads", || {
        let now = lease(&release);
        if now["holderIdentity"] == "a" {
            last = now.clone();
        }
        (now["holderIdentity"] == "b").then_some(now)
    });
    let gap = seconds_between(&last["renewTime"], &taken["acquireTime"]);
    assert!((6.0..9.0).contains(&gap), "{gap}");
    assert_eq!(
        (&taken["leaseTransitions"], &taken["leaseDurationSeconds"]),
        (&json!(1), &json!(6))
    );
    release.set_endpoint("b", true);
    wait::until("a's own lease goes", || {
        release.cluster.get(&format!("{LEASES}/tollgate-replica-a")).status == 404
    });
    assert_eq!(follower.probe("/readyz").status(), 200);
    load.finish();
}

#[test]
fn a_terminated_leader_hands_over_while_it_still_serves() {
    // Neither the lease nor the delay runs out within the test, so only a release can pass it.
    let values = values_with(json!({"leaseDuration": "600s", "shutdownDelay": "600s"}));
    let Some(release) = Release::install(values) else { return };
    let (mut leader, _follower) = leader_and_follower(&release);
    release.route_to(&[&leader]);
    let load = load(&release, true, &[403]);
    leader.process.signal(libc::SIGTERM);
    wait::until("b leads", || release.leader() == "b");
    load.finish();
    release.cluster.get(&format!("{LEASES}/tollgate-replica-a")).is(200);
    leader.stop();
    release.cluster.get(&format!("{LEASES}/tollgate-replica-a")).is(404);
}

#[test]
fn a_leader_that_wakes_after_losing_its_lease_writes_nothing() {
    let Some(release) =
        Release::install(values_with(json!({"leaseDuration": "4s", "requeueInterval": "100ms"})))
    else {
        return;
    };
    let (mut old, new) = leader_and_follower(&release);
    old.process.signal(libc::SIGSTOP);
    // It fails its probes, and so leaves the Service.
    release.set_endpoint("b", true);
    // The new leader's world differs from the old one's in its CA and in its policies.
    new.work.write("etc/tollgate/config/policies.yaml", r#"{"apiVersion": "tollgate.dev/v1", "kind": "Policy", "metadata": {"name": "renamed"}, "spec": {"module": "std:no-privileged", "path": "/renamed"}}"#);
    let bundle = release.ca_bundle();
    wait::until("b leads", || release.leader() == "b");
    release.cluster.kubectl(&["delete", "secret", "tollgate-ca", "-n", "tollgate"], "").exits(0);
    wait::until("b has its way", || {
        release.paths(VALIDATING) == ["/renamed"] && !release.ca_bundle().contains(&bundle)
    });

    let writes = old.logged("written").len();
    let ca = release.cluster.get(&format!("{SECRETS}/tollgate-ca")).body;
    let stepped_down = old.logged("no longer leading").len();
    old.process.signal(libc::SIGCONT);
    wait::until("a steps down", || old.logged("no longer leading").len() > stepped_down);
    wait::until("a is back as a replica", || {
        release.cluster.get(&format!("{LEASES}/tollgate-replica-a")).status == 200
    });
    // A write that it had finished before it stopped may be logged only now, but there was none.
    assert_eq!(old.logged("written").len(), writes);
    assert_eq!(release.leader(), "b");
    assert_eq!(
        release.cluster.get(&format!("{SECRETS}/tollgate-ca")).body["data"]["tls.key"],
        ca["data"]["tls.key"]
    );
}

#[test]
fn replicas_answer_through_an_outage_of_the_api_server_and_recover() {
    let Some(mut release) = Release::install(values_with(json!({"leaseDuration": "4s"}))) else {
        return;
    };
    let (leader, follower) = leader_and_follower(&release);
    let clients = [&leader, &follower]
        .map(|replica| release.endpoint_of(replica).client_for("tollgate.tollgate.svc"));
    let path = release.with_token("/validate/no-privileged");
    let load = Load::start(1, move || {
        clients.iter().try_for_each(|client| {
            client
                .try_admit(&path, &Review::privileged_pod())
                .map(|answer| answer.assert_denied("privileged"))
        })
    });
    release.set_endpoint("a", true);
    follower.wait_for_health(200);
    release.cluster.stop_api_server();
    // Its term ends before its lease does, and the restart takes longer than the rest.
    wait::until("the leader steps down", || leader.metrics().sum("tollgate_leader", &[]) == 0.0);
    for replica in [&leader, &follower] {
        assert_eq!(replica.wait_for_health(503)["status"], "down");
        assert_eq!(replica.probe("/readyz").status(), 200);
    }
    release.cluster.start_api_server();
    release.cluster.merge_patch(VALIDATING, &json!({"webhooks": []})).is(200);
    wait::until("the entry is back", || release.paths(VALIDATING).len() == 1);
    leader.wait_for_health(200);
    follower.wait_for_health(200);
    load.finish();
}

#[test]
fn it_waits_out_another_electors_lease_whatever_its_dates() {
    let Some(release) = Release::install(values()) else { return };
    let held = json!({"holderIdentity": "other", "leaseDurationSeconds": 5, "renewTime": "2001-01-01T00:00:00.000000Z", "leaseTransitions": 7});
    let created = release
        .cluster
        .create(LEASES, &json!({"metadata": {"name": "tollgate-leader"}, "spec": held}))
        .is(201);
    let _replica = release.start(["a"]);
    let taken = lease(&release);
    assert_eq!((&taken["holderIdentity"], &taken["leaseTransitions"]), (&json!("a"), &json!(8)));
    assert!(
        seconds_between(&created.body["metadata"]["creationTimestamp"], &taken["acquireTime"])
            >= 5.0
    );
}

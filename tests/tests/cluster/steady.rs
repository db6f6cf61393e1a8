//! No rate of edits and no number of policies makes old versions or announcements grow without end.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::json;
use tollgate_tests::{
    assert_contains,
    chart::{LEASES, MUTATING, POLICIES, Release, VALIDATING},
    cli::Tollgate,
    documents::{Policy, rule},
    fleet::Fleet,
    load::Load,
    wait,
};

use crate::values_with;

fn auditing(name: &str) -> Policy {
    Policy::new(name, "std:no-privileged").with("mode", "audit")
}

/// A mutator is never live after this, so it holds up its owner's removals.
fn pause_mutators(release: &Release) {
    let paused = json!({"metadata": {"annotations": {"tollgate.dev/paused": "true"}}});
    release.cluster.merge_patch(MUTATING, &paused).is(200);
}

fn labelling(name: &str) -> Policy {
    Policy::inject(name, json!({"labels": {"seen": "yes"}}))
}

fn announcement(release: &Release, pod: &str) -> String {
    let lease = release.cluster.get(&format!("{LEASES}/tollgate-replica-{pod}")).is(200).body;
    lease["metadata"]["annotations"]["tollgate.dev/serving"].as_str().unwrap().to_owned()
}

/// Gives the Policy a new revision twice a second.
fn keep_editing(release: &Release, name: &'static str) -> Load {
    let admin = release.cluster.admin();
    let edits = Arc::new(AtomicUsize::new(0));
    Load::start(1, move || {
        let edit = json!({"spec": {"order": edits.fetch_add(1, Ordering::Relaxed) + 1}});
        admin.merge_patch(&format!("{POLICIES}/{name}"), &edit).is(200);
        thread::sleep(Duration::from_millis(500));
        Ok(())
    })
}

#[test]
fn a_deleted_policy_stops_while_others_are_edited_twice_a_second() {
    let Some(fleet) = Fleet::start(json!({})) else { return };
    let release = &fleet.release;
    release.apply(
        &auditing("busy")
            .with("mode", "enforce")
            .with("rules", json!([rule("CREATE", "apps", "deployments")]))
            .with("path", "/busy"),
    );
    release.apply(&auditing("restless").with("path", "/restless"));
    release.enforce(&Policy::no_privileged());
    release.wait_until_enforced();
    let editors = ["busy", "restless"].map(|name| keep_editing(release, name));
    editors[0].wait_for_calls(4);

    release.delete("no-privileged");
    let judges_on_some_replica = || {
        let mut retiring = fleet.replicas.iter().flat_map(|replica| replica.retiring());
        retiring.any(|each| each["name"] == "no-privileged" && each["waitingFor"] != json!([]))
    };
    wait::until("it stops", || release.try_pod(true).status == 201 && !judges_on_some_replica());
    wait::until("its entry goes", || release.paths(VALIDATING) == ["/busy", "/restless"]);

    // Now nothing can be let go of, and only the cap holds.
    pause_mutators(release);
    release.apply(&labelling("stuck"));
    release.wait_for_reason("stuck", "Paused");
    editors[0].wait_for_calls(12);
    for replica in &fleet.replicas {
        let retiring = replica.retiring();
        assert_eq!(retiring.iter().filter(|it| it["name"] == "busy").count(), 2, "{retiring:#?}");
    }
    for editor in editors {
        editor.finish();
    }
}

#[test]
fn a_team_that_makes_and_deletes_policies_with_fresh_names_holds_up_only_itself() {
    let Some(fleet) = Fleet::start(values_with(json!({"teams": {"mutators": true}}))) else {
        return;
    };
    let release = &fleet.release;
    let collection =
        |team: &str| format!("/apis/tollgate.dev/v1/namespaces/{team}/namespacedpolicies");
    let create = |team: &str, policy: Policy| {
        let name = format!("{team}/{}", policy.name());
        release.cluster.create(&collection(team), &policy.of_team(team).0).is(201);
        wait::until("it loads", || fleet.replicas.iter().all(|it| !it.policy(&name).is_null()));
    };
    let delete = |team: &str, name: &str| {
        release.cluster.delete(&format!("{}/{name}", collection(team))).is(200);
    };
    let traffic = fleet.traffic();
    pause_mutators(release);
    for team in ["busy", "calm"] {
        release.cluster.create_namespace(team, json!({}));
        create(team, auditing("first"));
    }
    create("busy", labelling("stuck"));
    wait::until("each team has an entry", || release.paths(VALIDATING).len() == 3);

    for number in 0..30 {
        let name = format!("fresh-{number:050}");
        create("busy", auditing(&name));
        delete("busy", &name);
    }
    // It never had more than four policies, and may keep two old versions for each and four more.
    for replica in &fleet.replicas {
        let count = replica.retiring().len();
        assert!((1..=12).contains(&count), "{count}");
    }
    assert!(announcement(release, "pod-1").matches("fresh-").count() <= 2 * 12);

    delete("calm", "first");
    wait::until("the other team's entry goes", || release.paths(VALIDATING).len() == 2);
    release.enforce(&auditing("added").with("path", "/added"));
    release.delete("added");
    wait::until("the cluster's entry goes", || release.paths(VALIDATING).len() == 2);
    traffic.finish();
}

#[test]
fn more_names_than_a_lease_can_hold_are_announced_and_changes_go_on() {
    let Some(mut fleet) = Fleet::install(json!({})) else { return };
    let rules = json!([rule("CREATE", "apps", "deployments")]);
    let long = |number: usize| auditing(&format!("p{number:0240}")).with("rules", rules.clone());
    fleet.configure(&(0..1100).map(long).chain([Policy::no_privileged()]).collect::<Vec<_>>());
    fleet.grow();
    fleet.grow();
    let release = &fleet.release;
    let traffic = fleet.traffic();
    assert_contains!(announcement(release, "pod-2"), r#""clusterPolicies":1101"#);

    release.enforce(&auditing("added").with("path", "/added"));
    release.delete("added");
    wait::until("its entry goes", || !release.paths(VALIDATING).contains(&"/added".into()));
    let status = || Tollgate::new("status").env("KUBECONFIG", release.cluster.kubeconfig()).run();
    wait::until("all is well", || status().code == Some(0));
    assert_contains!(status().stdout, "1101 more");
    traffic.finish();
}

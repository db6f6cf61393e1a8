use std::fs;

use serde_json::{Value, json};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule, yaml};
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, paths, wait};

use crate::record::{files, recording};

fn labelling(value: &str) -> Policy {
    Policy::inject("label", json!({"labels": {"added": value}}))
}

/// Three pods through a mutator and a validator.
fn recorded() -> String {
    let mut server = Server::start(recording(&[Policy::no_privileged(), labelling("a")]));
    // With labels like the third, so that all get the same patch.
    let pod = Review::pod().with("object/metadata/labels/app", "hello");
    for review in [pod.clone(), pod.in_namespace("shop"), Review::privileged_pod()] {
        server.admit("/mutate/label", &review);
        server.admit("/validate/no-privileged", &review);
    }
    server.stop();
    fs::read_to_string(&files(&server.work.join("recording"))[0]).unwrap()
}

fn replay(policies: &[Policy], lines: &str) -> Tollgate {
    Tollgate::new("replay").arg("-p").policies(policies).file("requests.jsonl", lines)
}

/// Policy, namespace, change and count of each group.
fn groups(replay: Tollgate) -> Vec<String> {
    let report = replay.flag("-o", "json").run().exits(1).json();
    let line = |group: &Value| {
        let text = |field: &str| group[field].as_str().unwrap().to_owned();
        format!("{} {} {} {}", text("policy"), text("namespace"), text("change"), group["count"])
    };
    report["groups"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn reports_each_kind_of_change_by_policy_and_namespace() {
    let lines = recorded();
    let same = [Policy::no_privileged(), labelling("a")];
    assert_contains!(replay(&same, &lines).run().exits(0).stdout, "0 of 6 requests would change");

    let added = [Policy::no_privileged(), labelling("a"), Policy::denying("new", "no")];
    assert_eq!(groups(replay(&added, &lines)), ["new demo new_denial 1", "new shop new_denial 1"]);
    assert_eq!(groups(replay(&[labelling("a")], &lines)), ["no-privileged demo new_allow 1"]);
    assert_eq!(
        groups(replay(&[Policy::no_privileged(), labelling("b")], &lines)),
        ["label demo different_patch 2", "label shop different_patch 1"]
    );
}

#[test]
fn a_torn_last_line_is_left_out_but_damage_elsewhere_is_an_error() {
    let lines = recorded();
    let policies = [Policy::no_privileged(), labelling("a")];
    let torn = replay(&policies, &lines[..lines.len() - 100]).run().exits(0);
    assert_contains!(torn.stdout, "0 of 5");
    assert_contains!(torn.stderr, "line 6", "incomplete");
    let damaged = format!("{}\n{lines}", &lines[..100]);
    assert_contains!(replay(&policies, &damaged).run().exits(2).stderr, "requests.jsonl: line 1");
    let newer = lines.replace("{\"version\":1,", "{\"version\":2,");
    assert_contains!(replay(&policies, &newer).run().exits(2).stderr, "upgrade");
    replay(&policies, "").run().exits(2);
}

#[test]
fn saved_tests_pass_with_the_old_policies_and_fail_with_the_new() {
    let test = |policies: &[Policy], saved: &[u8]| {
        let test = Tollgate::new("test").file("saved.yaml", saved);
        let policies: Vec<_> = policies.iter().cloned().map(Policy::or_for_everything).collect();
        test.work.write("policies.yaml", yaml(&policies));
        test.run()
    };
    let new = [Policy::denying("no-privileged", "no").for_everything(), labelling("b")];
    let mut running = replay(&new, &recorded()).flag("--save-tests", "saved.yaml").spawn();
    running.process.finish().exits(1);
    let saved = fs::read(running.work.join("saved.yaml")).unwrap();
    assert_contains!(test(&new, &saved).exits(1).stdout, "0 passed, 4 failed");
    assert_contains!(
        test(&[Policy::no_privileged(), labelling("a")], &saved).exits(0).stdout,
        "4 passed"
    );
}

/// The file stays as the first release wrote it.
#[test]
fn reads_a_recording_of_version_1() {
    let lines = fs::read_to_string(paths::root("tests/stored/recording-v1.jsonl")).unwrap();
    assert_eq!(
        groups(replay(&[Policy::validator("pods", json!({"deny": "no"}))], &lines)),
        ["pods shop new_denial 1"]
    );
}

#[test]
fn reads_the_audit_log_of_a_real_api_server() {
    let Some(cluster) = Cluster::start_audited() else { return };
    cluster.create_namespace("shop", json!({}));
    let pods = "/api/v1/namespaces/shop/pods";
    cluster.create(pods, &pod_manifest("plain", false)).is(201);
    cluster.create(pods, &pod_manifest("root", true)).is(201);
    cluster.create(pods, &pod_manifest("root", true)).is(409);
    cluster
        .merge_patch(&format!("{pods}/root"), &json!({"metadata": {"labels": {"last": "write"}}}))
        .is(200);
    let log = wait::for_value("the last write is logged", || {
        fs::read_to_string(cluster.audit_log())
            .ok()
            .filter(|log| log.contains("\"last\"") && log.ends_with('\n'))
    });
    assert_eq!(
        groups(replay(&[Policy::no_privileged()], &log)),
        ["no-privileged shop new_denial 2"]
    );
}

#[test]
fn finds_deletions_of_objects_and_of_collections_in_an_audit_log() {
    let Some(cluster) = Cluster::start_audited() else { return };
    let maps = "/api/v1/namespaces/default/configmaps";
    for (name, tier) in
        [("a", "kept"), ("b", "kept"), ("c", "kept"), ("d", "loose"), ("e", "loose")]
    {
        cluster
            .create(maps, &json!({"metadata": {"name": name, "labels": {"tier": tier}}}))
            .is(201);
    }
    for path in [format!("{maps}/a"), format!("{maps}/d"), maps.into()] {
        cluster.delete(&path).is(200);
    }
    let log = wait::for_value("the last write is logged", || {
        let log = fs::read_to_string(cluster.audit_log()).ok();
        log.filter(|log| {
            log.contains("ConfigMapList") && log.contains("deletecollection") && log.ends_with('\n')
        })
    });
    let every =
        Policy::denying("every", "no").with("rules", json!([rule("DELETE", "", "configmaps")]));
    let kept = [every.clone().with("objectSelector", json!({"matchLabels": {"tier": "kept"}}))];
    assert_eq!(groups(replay(std::slice::from_ref(&every), &log)), ["every default new_denial 5"]);
    assert_eq!(groups(replay(&kept, &log)), ["every default new_denial 3"]);

    // With no earlier sight of the objects, those deleted one by one are known by name alone.
    let later: String = log
        .lines()
        .filter(|line| !line.contains(r#""verb":"create""#))
        .flat_map(|line| [line, "\n"])
        .collect();
    assert_contains!(replay(&[every], &later).run().exits(1).stdout, "5 ", "ConfigMap a");
    assert_eq!(groups(replay(&kept, &later)), ["every default new_denial 2"]);
}

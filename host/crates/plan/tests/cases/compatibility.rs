//! What clusters store, and replicas of other releases read, must stay as it is.

use serde_json::{Value, from_str, from_value, json};
use tollgate_api::config::{PolicyDocument, Rule};
use tollgate_plan::{Announcement, Endpoint, MAX_ANNOUNCED_BYTES, Stage, Version};

use crate::fixture::{Replica, entries, mutator_at, peer, plain, policy, registration};

/// The annotations of Leases, as replicas of these commits wrote them.
const FIRST: &str = include_str!("stored/announcement-2319b7e.json");
const SECOND: &str = include_str!("stored/announcement-e99ea4d.json");

#[test]
fn the_announcements_of_every_release_open() {
    for text in [FIRST, SECOND] {
        let stored: Announcement = from_str(text).unwrap();
        assert_eq!(stored.stage, Stage::Serving);
        assert_eq!(json!(stored.policies), from_str::<Value>(text).unwrap()["policies"]);
        assert!(stored.is_complete && !stored.takes_detours);
        assert!(!stored.paths.is_empty() && !stored.certificate.is_empty());
    }
}

#[test]
fn a_replica_and_one_of_the_last_release_take_each_other_to_serve_the_same() {
    // This is what the sample's replica served.
    let digest = "sha256:7955388ff6b946539c1fcfb94cebc3cecc3dfb0e55e35f66747ad98decf10e89";
    let document = PolicyDocument::named("pods", &json!({"module": "std:no-privileged"})).unwrap();
    let rule = |group: &str, resources: &[&str]| {
        let operations = ["CREATE", "UPDATE"];
        json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": resources, "operations": operations})
    };
    let rules = json!([
        rule("", &["pods", "pods/ephemeralcontainers", "replicationcontrollers"]),
        rule("apps", &["daemonsets", "deployments", "replicasets", "statefulsets"]),
        rule("batch", &["cronjobs", "jobs"]),
    ]);
    let rules: Vec<Rule> = from_value(rules).unwrap();
    let pods = Version::new(document, &rules, [from_value(json!(digest)).unwrap(), None]);
    let mut replica = Replica::serving(&[&pods]);
    replica.see(&[from_str(SECOND).unwrap()]);
    assert_eq!(replica.state("pods"), "live");

    // The entry's digest covers the Service's port.
    let mut registration = registration();
    registration.endpoint = Endpoint::Service("tollgate/tollgate:38863".parse().unwrap());
    let written = json!(replica.plan.announcement.within(MAX_ANNOUNCED_BYTES));
    let theirs: Value = from_str(SECOND).unwrap();
    for field in ["policies", "members", "isComplete", "stage", "faulting", "retiring"] {
        assert_eq!(written[field], theirs[field], "{field}");
    }
    let entry = &entries(&[&pods])[0];
    assert!(written["paths"][&entry.path].is_string());
    assert_eq!(theirs["paths"][&entry.path], registration.digest(entry));
}

#[test]
fn beside_a_replica_of_the_last_release_a_mutator_moves_without_a_detour() {
    let old = mutator_at("a", "/old");
    let mut replica = Replica::serving(&[&old]);
    replica.see(&[Announcement { takes_detours: false, ..peer(&[&old]) }]);
    replica.load(&[&mutator_at("a", "/new")]);
    assert_eq!(replica.on("/old"), ["a~"]);
    assert_eq!(replica.on("/new"), ["a"]);
}

#[test]
fn the_shared_paths_of_plain_policies_never_change() {
    let entries = entries(&[&plain("a"), &policy("b", json!({"phase": "mutate"}))]);
    let paths: Vec<_> = entries.into_iter().map(|entry| entry.path).collect();
    assert_eq!(paths, ["/entries/mutate/2f5b511cb0af2ac4/1", "/entries/validate/2f5b511cb0af2ac4"]);
}

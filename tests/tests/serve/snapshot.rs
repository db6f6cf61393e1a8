//! Settings that are slow to apply.

use serde_json::{Map, json};
use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

const SNAPSHOTTED: &str = "its settings are slow to apply, so requests start from a snapshot";

#[test]
fn a_snapshot_has_its_own_settings() {
    let required = |name, prefix: &str| {
        let labels: Map<_, _> =
            (0..500).map(|n| (format!("key-{n}"), json!(format!("{prefix}[0-9]+")))).collect();
        Policy::new(name, "std:required-metadata").with("settings", json!({"labels": labels}))
    };
    let server = Server::with(&[required("a", "a"), required("b", "b")]);
    let labels: Map<_, _> = (0..500).map(|n| (format!("key-{n}"), json!("a1"))).collect();
    let review = Review::pod().with("object/metadata/labels", labels);
    for name in ["a", "b"] {
        server.wait_for_log(SNAPSHOTTED, name);
    }
    server.admit("/validate/a", &review).assert_passed();
    server.admit("/validate/b", &review).assert_denied("b[0-9]+");
}

#[test]
fn every_request_starts_from_the_same_snapshot() {
    let script = json!({"onConfigure": {"allocateMebibytes": 8}, "act": "count"});
    let server = Server::with(&[Policy::validator("p", script)]);
    server.wait_for_log(SNAPSHOTTED, "p");
    for _ in 0..3 {
        assert_eq!(server.admit("/validate/p", &Review::pod()).warnings, ["count=0"]);
    }
}

#[test]
fn what_configuring_learnt_from_the_host_is_never_frozen() {
    let server =
        Server::with(&[Policy::validator("p", json!({"onConfigure": {"sleepMillis": 5}}))]);
    server.admit("/validate/p", &Review::pod()).assert_passed();
    assert!(server.logged(SNAPSHOTTED).is_empty());
}

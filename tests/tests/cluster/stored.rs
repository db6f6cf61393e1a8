//! The first formats of Secrets, Leases and status still open.
//!
//! Commit e99ea4d wrote the sample, less the fields that commit 2319b7e did not have. Its keys
//! protect nothing.

use serde_json::{Value, json};
use tollgate_tests::chart::{POLICIES, Release, SECRETS, decode};
use tollgate_tests::{assert_contains, paths};

use crate::values_with;

#[test]
fn the_first_secrets_leases_and_status_are_taken_over_whole() {
    let lifetimes = json!({"certificates": {"caLifetime": "36500d", "lifetime": "36000d"}});
    let Some(release) = Release::install(values_with(lifetimes)) else { return };
    let sample = std::fs::read(paths::root("tests/stored/cluster-v1.json")).unwrap();
    let sample: Vec<Value> = serde_json::from_slice(&sample).unwrap();
    for object in &sample {
        release.cluster.apply(&object.to_string());
    }
    let of_kind = |kind: &'static str| sample.iter().filter(move |object| object["kind"] == kind);
    let policy = of_kind("Policy").next().unwrap();
    let status = json!({"status": policy["status"]});
    release.cluster.merge_patch(&format!("{POLICIES}/images/status"), &status).is(200);

    let [replica] = release.start(["a"]);
    release.route_to(&[&replica]);
    release.wait_until_enforced();
    // Its spec is broken, so only the stored status can have told the replica what to serve.
    let status = release.wait_for_reason("images", "LoadFailed");
    assert_eq!(
        status["lastGood"]["spec"]["settings"],
        policy["status"]["lastGood"]["spec"]["settings"]
    );
    assert!(replica.policy("images")["digest"].is_string());
    assert_eq!(of_kind("Secret").count(), 2);
    for secret in of_kind("Secret") {
        let name = secret["metadata"]["name"].as_str().unwrap();
        assert_eq!(release.cluster.get(&format!("{SECRETS}/{name}")).body["data"], secret["data"]);
        assert_contains!(release.ca_bundle(), decode(&secret["data"]["ca.crt"]).as_str());
    }
}

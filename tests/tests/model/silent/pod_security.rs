//! `latest` is the cluster's version.

use serde_json::json;
use tollgate_tests::documents::Policy;
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, cli};

#[test]
fn latest_follows_the_snapshot_and_without_one_has_no_later_allowance() {
    let mut pod = pod_manifest("web", false);
    pod["spec"]["hostUsers"] = false.into();
    pod["spec"]["containers"][0]["securityContext"] = json!({"procMount": "Unmasked"});
    let check = |version: &str, cluster: Option<u32>| {
        let settings = json!({"level": "baseline", "version": version});
        let policy = Policy::new("standard", "std:pod-security").with("settings", settings);
        let mut check = cli::check(&[policy]).file("pod.json", pod.to_string());
        if let Some(minor) = cluster {
            let snapshot = json!({"apiVersion": "tollgate.dev/v1", "kind": "APIModel", "minorVersion": minor, "resources": [], "kinds": {}, "schemas": {}});
            check = check.arg("--context").file("snapshot.json", snapshot.to_string());
        }
        check.run()
    };
    assert_contains!(check("latest", None).exits(1).stdout, "baseline:v1.34", "procMount");
    assert_contains!(check("latest", Some(33)).exits(1).stdout, "baseline:v1.33");
    assert_contains!(check("v1.99", None).exits(1).stdout, "baseline:v1.34");
    check("latest", Some(35)).exits(0);
    check("latest", Some(40)).exits(0);
    check("v1.34", Some(35)).exits(1);
    check("v1.35", None).exits(0);
}

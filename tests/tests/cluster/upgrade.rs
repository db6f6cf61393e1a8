//! A rolling upgrade from the last release and back, with requests flowing.

use serde_json::json;
use tollgate_tests::chart::VALIDATING;
use tollgate_tests::deployer::Deployer;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, paths};

use crate::hooks::stale_crds;
use crate::values;

#[test]
#[ignore = "`make test-upgrade` builds the last release, and runs this"]
fn helm_upgrades_the_last_release_and_goes_back_with_no_gap() {
    let Some(mut deployer) = Deployer::start("helm", values()) else { return };
    deployer.release.binary = paths::last_release();
    let chart =
        std::mem::replace(&mut deployer.chart, paths::last_release().with_file_name("chart"));
    deployer.helm("install", json!({})).exits(0);
    deployer.until("the Service leads to both", |it| it.endpoints.len() == 2);

    // The new replicas must find its last good version in the status that the old ones wrote.
    let images = Policy::new("images", "std:trusted-images");
    let trusting = images.clone().with("settings", json!({"registries": ["registry.example.com"]}));
    deployer.release.enforce(&trusting);
    deployer.release.apply(&images.with("settings", json!({"misspelt": 1})));
    deployer.release.wait_for_reason("images", "LoadFailed");
    // The last release loads this, and only the new one has a finding in it.
    let misspelt = Policy::cel("misspelt", "!has(object.spec.hostNetwrok)");
    deployer.release.enforce(&misspelt.with("rules", json!([rule("CREATE", "", "pods")])));
    let traffic = deployer.release.traffic();

    deployer.release.binary = paths::binary();
    deployer.chart = chart;
    assert!(!stale_crds(&deployer.release.cluster).is_empty());
    deployer.helm("upgrade", json!({})).exits(0);
    assert_eq!(stale_crds(&deployer.release.cluster), [""; 0]);
    deployer.until("both new replicas have all three live", |it| {
        let live =
            |policy: &serde_json::Value| policy["state"] == "live" && policy["findings"].is_array();
        let policies = it.servers().flat_map(|server| server.policies());
        it.servers().count() == 2 && policies.filter(live).count() == 6
    });
    deployer.until("the paths have the token, and no replica answers without it", |it| {
        let has_token = |path: &String| path.starts_with(&it.release.with_token("/"));
        let refuses = |server: &Server| {
            let client = it.release.endpoint_of(server).client_for("tollgate");
            let call = client.post("/validate/no-privileged", Review::pod().0.to_string());
            call.send().unwrap().status() == 403
        };
        it.release.whole_paths(VALIDATING).iter().all(has_token) && it.servers().all(refuses)
    });
    traffic.wait_for_calls(50);
    deployer.until("the finding shows", |it| {
        it.release.wait_for_reason("misspelt", "Enforced")["conditions"]
            .to_string()
            .contains("hostNetwork")
    });
    assert_contains!(
        deployer.release.wait_for_reason("images", "LoadFailed")["lastGood"].to_string(),
        "registry.example.com"
    );

    deployer.release.binary = paths::last_release();
    deployer.chart = paths::last_release().with_file_name("chart");
    deployer.helm("upgrade", json!({})).exits(0);
    deployer.until("both old replicas have all three live", |it| {
        let live =
            |policy: &serde_json::Value| policy["state"] == "live" && policy["findings"].is_null();
        let policies = it.servers().flat_map(|server| server.policies());
        it.servers().count() == 2 && policies.filter(live).count() == 6
    });
    assert_eq!(deployer.release.whole_paths(VALIDATING), deployer.release.paths(VALIDATING));
    traffic.wait_for_calls(50);
    traffic.finish();
}

//! The last release's binary and this one, side by side.

use serde_json::json;
use tollgate_tests::{
    chart::VALIDATING, deployer::Deployer, documents::Policy, fleet::Fleet, paths, tools, wait,
};

use crate::{values, values_with};

#[test]
fn an_upgrade_moves_to_shared_entries_and_a_rollback_moves_back_with_no_gap() {
    if !paths::last_release().exists() {
        return tools::note_skipped("`make last-release`");
    }
    // Both binaries get the flags of today's chart, and the last release has none for teams.
    let Some(mut fleet) = Fleet::install(values_with(json!({"teams": {"enabled": false}}))) else {
        return;
    };
    fleet.release.binary = paths::last_release();
    fleet.grow();
    fleet.grow();
    let images = Policy::new("images", "std:trusted-images");
    let trusting = images.clone().with("settings", json!({"registries": ["registry.example.com"]}));
    fleet.release.enforce(&trusting);
    // The new replicas must find its last good version in the status that the old ones wrote.
    fleet.release.apply(&images.with("settings", json!({"misspelt": 1})));
    fleet.release.wait_for_reason("images", "LoadFailed");
    let separate = ["/validate/images", "/validate/no-privileged"];
    assert_eq!(fleet.release.paths(VALIDATING), separate);
    let traffic = fleet.traffic();

    fleet.release.binary = paths::binary();
    fleet.restart();
    fleet.wait_until_live(&["images", "no-privileged"]);
    let shared = fleet.replicas[0].policy("images")["sharedPath"].take();
    wait::until("they share", || fleet.release.paths(VALIDATING) == [shared.as_str().unwrap()]);
    traffic.wait_for_calls(50);

    fleet.release.binary = paths::last_release();
    let old = fleet.spawn();
    // The last release is ready without regard to the entries, so here the test waits for it.
    wait::until("they part", || fleet.release.paths(VALIDATING) == separate);
    traffic.wait_for_calls(50);
    fleet.add(old);
    fleet.terminate_oldest();
    fleet.terminate_oldest();
    traffic.wait_for_calls(50);
    traffic.finish();
}

#[test]
fn helm_upgrades_the_last_release_with_no_gap_even_to_leader_only() {
    if !paths::last_release().exists() {
        return tools::note_skipped("`make last-release`");
    }
    let Some(mut deployer) = Deployer::start("helm", values()) else { return };
    deployer.release.binary = paths::last_release();
    let chart =
        std::mem::replace(&mut deployer.chart, paths::last_release().with_file_name("chart"));
    deployer.helm("install", json!({"extraArgs": []})).exits(0);
    deployer.until("the Service leads to both", |it| it.endpoints.len() == 2);
    let traffic = deployer.release.traffic();

    (deployer.release.binary, deployer.chart) = (paths::binary(), chart);
    deployer.helm("upgrade", json!({"readiness": "leader-only"})).exits(0);
    deployer.until("they share", |it| it.release.paths(VALIDATING)[0].starts_with("/entries/"));
    deployer.helm("upgrade", json!({})).exits(0);
    deployer.until("only the leader is called", |it| it.endpoints == [it.release.leader()]);
    traffic.finish();
}

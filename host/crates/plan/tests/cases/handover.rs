//! Which old versions judge and patch, where, and for how long.

use std::sync::Arc;

use serde_json::json;
use tollgate_api::config::{Mode, Phase};
use tollgate_plan::{Announcement, Cause, Fallback, Origin, Unit, Version, Webhooks};

use crate::fixture::*;

fn by_hand(versions: Versions) -> Replica {
    let mut replica = Replica::new();
    replica.neighbours.webhooks = Webhooks::ByHand;
    replica.load(versions);
    replica.wait(10.0);
    replica
}

fn revisions_on(replica: &Replica, path: &str) -> Vec<String> {
    let retiring = replica.plan.retiring.iter().filter(|each| each.path == path);
    retiring.map(|each| each.version.revision.clone()).collect()
}

fn loading(version: &Arc<Version>) -> Unit {
    failing(resource(&unavailable(version)), Cause::Pending)
}

#[test]
fn a_vacated_path_judges_while_it_may_be_called_and_then_allows_for_a_while() {
    let mut replica = Replica::serving(&[&at("old", "/old")]);
    assert!(!replica.plan.is_in_motion);
    replica.load(&[&at("new", "/new")]);
    assert_eq!(replica.state("new"), "waiting for its webhook entry");
    assert_eq!(replica.plan.announcement.retiring, ["old".to_owned()].into());
    replica.lead();
    assert!(replica.plan.announcement.retiring.is_empty());
    replica.wait(30.0);
    replica.call("/old");
    replica.wait(59.0);
    assert_eq!(replica.on("/old"), ["old~"]);
    assert!(!replica.plan.retiring[0].needs_registering);
    replica.wait(1.0);
    assert_eq!(replica.on("/old"), NOTHING);
    replica.wait(30.0);
    replica.call("/old");
    replica.wait(59.0);
    assert!(replica.plan.routes.contains_key("/old") && replica.plan.is_in_motion);
    replica.wait(1.0);
    assert!(!replica.plan.routes.contains_key("/old") && !replica.plan.is_in_motion);
}

#[test]
fn a_version_is_live_once_its_entry_has_stood_for_a_second() {
    let mut replica = Replica::serving(&[]);
    replica.load(&[&plain("a")]);
    replica.lead();
    replica.wait(0.9);
    assert!(replica.state("a") != "live" && replica.plan.is_in_motion);
    replica.wait(0.1);
    assert_eq!(replica.state("a"), "live");
}

#[test]
fn by_hand_a_renamed_policy_judges_while_its_old_path_is_called() {
    let mut replica = by_hand(&[&plain("old")]);
    assert_eq!(replica.state("old"), "live");
    replica.call("/validate/old");
    replica.load(&[&plain("new")]);
    assert_eq!(replica.state("new"), "waiting for its first call");
    assert!(!replica.plan.retiring[0].needs_registering);
    replica.wait(1.0);
    replica.call("/validate/old");
    assert!(replica.plan.retiring[0].needs_registering);
    replica.call("/validate/new");
    // Its successor is renamed in turn.
    replica.load(&[&plain("newer")]);
    replica.call("/validate/newer");
    replica.wait(59.0);
    assert_eq!(replica.on("/validate/old"), ["old~"]);
    replica.wait(1.0);
    assert_eq!(replica.on("/validate/old"), NOTHING);
}

#[test]
fn by_hand_a_deleted_policy_stops_once_the_additions_are_called_and_an_edit_at_once() {
    let kept = policy("kept", json!({"module": "std:kept"}));
    let added = policy("added", json!({"module": "std:other"}));
    let mut replica = by_hand(&[&plain("deleted"), &kept]);
    replica.load(&[&added, &edited(&kept, 1)]);
    assert_eq!(replica.on("/validate/deleted"), ["deleted~"]);
    assert_eq!(replica.on("/validate/kept"), ["kept"]);
    replica.call("/validate/added");
    assert_eq!(replica.on("/validate/deleted"), NOTHING);
}

#[test]
fn by_hand_a_policy_that_moves_with_another_module_has_still_moved() {
    let mut replica = by_hand(&[&mutator_at("a", "/old")]);
    replica
        .load(&[&policy("a", json!({"module": "std:other", "phase": "mutate", "path": "/new"}))]);
    replica.call("/new");
    assert_eq!(replica.on("/old"), ["a~"]);
}

#[test]
fn by_hand_a_mutator_that_is_renamed_on_its_path_does_not_patch_beside_its_successor() {
    let mut replica = by_hand(&[&mutator_at("old", "/m")]);
    replica.load(&[&mutator_at("new", "/m"), &mutator_at("other", "/other")]);
    assert_eq!(replica.on("/m"), ["new", "old?"]);
}

#[test]
fn a_path_with_no_entry_keeps_a_retiree_only_if_it_has_been_called() {
    let mut replica = Replica::serving(&[&plain("called"), &plain("idle")]);
    replica.call("/validate/called");
    replica.load(&[&at("new", "/new")]);
    assert_eq!(replica.on("/validate/called"), ["called~"]);
    assert_eq!(replica.on("/validate/idle"), NOTHING);
}

#[test]
fn a_retiree_waits_for_no_converter_and_for_no_later_addition() {
    let kept = at("kept", "/kept");
    let mut replica = Replica::serving(&[&at("old", "/old"), &kept]);
    replica.load(&[&kept, &policy("converter", json!({"phase": "convert"}))]);
    assert_eq!(replica.on("/old"), NOTHING);

    let first = at("first", "/first");
    replica.load(&[&first]);
    replica.load(&[&first, &at("later", "/later")]);
    assert_eq!(replica.plan.retiring[0].awaited, ["first".into()]);
    replica.store(entries(&[&kept, &first]));
    replica.wait(1.0);
    assert_eq!(replica.on("/kept"), NOTHING);
}

#[test]
fn a_retiree_takes_the_mode_of_its_successors_and_ends_when_it_is_back() {
    let old = at("a", "/old");
    let mut replica = Replica::serving(&[&old]);
    replica.load(&[&at("a", "/new")]);
    replica.load(&[&old]);
    assert_eq!(revisions_on(&replica, "/old"), NOTHING);
    replica.wait(100.0);
    replica.load(&[&at("b", "/new")]);
    replica.load(&[&at("c", "/new").with_mode(Mode::Audit)]);
    assert_eq!(replica.on("/old"), ["a~ audit"]);
}

#[test]
fn a_retiree_waits_for_a_policy_that_has_yet_to_load() {
    let new = mutator_at("new", "/new");
    let mut replica = Replica::serving(&[&mutator_at("old", "/old")]);
    replica.load_units(&[loading(&new)]);
    replica.wait(100.0);
    assert_eq!(replica.on("/old"), ["old~"]);
    replica.load_units(&[resource(&new)]);
    assert_eq!(replica.on("/old"), ["old~"]);
    assert_eq!(replica.on("/new"), ["new?"]);
}

#[test]
fn a_deleted_mutator_patches_only_while_something_may_rely_on_that() {
    let mutator = mutator_at("m", "/m");
    let validator = at("v", "/v");
    let added = at("added", "/added");
    let after = |kept: Versions, peers: &[Announcement]| {
        let mut replica = Replica::serving(&[&mutator, &validator]);
        replica.see(peers);
        replica.load(kept);
        replica.on("/m")
    };
    assert_eq!(after(&[&validator, &added], &[]), ["m?"]);
    assert_eq!(after(&[&added], &[]), ["m~"]);
    assert_eq!(after(&[&validator, &added], &[peer(&[&mutator, &validator])]), ["m~"]);
}

#[test]
fn an_earlier_version_that_every_peer_has_had_is_enough() {
    let busy = at("busy", "/busy");
    let versions = Vec::from_iter((0..4).map(|number| edited(&busy, number)));
    let mut replica = Replica::serving(&[&at("old", "/old"), &versions[0]]);
    replica.see(&[peer(&[&versions[0]])]);
    replica.load(&[&versions[1]]);
    replica.load(&[&versions[2]]);
    replica.load(&[&versions[3]]);
    replica.see(&[peer(&[&versions[2]])]);
    replica.wait(0.9);
    assert_eq!(replica.on("/old"), ["old~"]);
    replica.wait(0.1);
    assert_eq!(replica.on("/old"), NOTHING);
}

#[test]
fn a_peer_that_sees_other_states_of_a_busy_policy_is_waited_for_only_so_long() {
    let busy = at("busy", "/busy");
    let judges_after = |seconds: f64, theirs: &Arc<Version>| {
        let mut replica = Replica::serving(&[&at("old", "/old"), &busy]);
        replica.see(&[peer(&[&busy])]);
        replica.load(&[&edited(&busy, 1)]);
        replica.load(&[&edited(&busy, 3)]);
        replica.see(&[peer(&[theirs])]);
        replica.wait(seconds);
        replica.wait(1.0);
        !replica.on("/old").is_empty()
    };
    assert!(judges_after(89.0, &edited(&busy, 2)));
    assert!(!judges_after(90.0, &edited(&busy, 2)));
    assert!(judges_after(900.0, &busy));
    assert!(judges_after(900.0, &at("busy", "/elsewhere")));
}

#[test]
fn a_policy_keeps_two_old_versions_and_the_second_waits_for_the_rest() {
    let busy = at("busy", "/busy");
    let versions = Vec::from_iter((0..5).map(|number| edited(&busy, number)));
    let first = at("first", "/first");
    let last = at("last", "/last");
    let mut replica = Replica::serving(&[&versions[0]]);
    versions[1..4].iter().for_each(|version| replica.load(&[version, &first]));
    replica.load(&[&versions[4], &first, &last]);
    assert_eq!(revisions_on(&replica, "/busy"), [&*versions[0].revision, &*versions[1].revision]);
    assert_eq!(replica.on("/busy"), ["busy", "busy?", "busy?"]);
    replica.store(entries(&[&busy, &first]));
    replica.wait(1.0);
    assert_eq!(revisions_on(&replica, "/busy"), [&*versions[1].revision]);
}

#[test]
fn an_owner_keeps_the_old_versions_that_served_longest_up_to_its_cap() {
    let veteran = at("veteran", "/busy");
    let other = at("other", "/other");
    let stuck = at("stuck", "/stuck");
    let last = at("last", "/last");
    let fresh = |number: usize| at(&format!("fresh-{number:02}"), "/busy");
    let mut replica = Replica::serving(&[&veteran, &other]);
    for number in 0..20 {
        replica.load(&[&veteran, &other, &stuck, &fresh(number)]);
    }
    replica.load(&[&other, &stuck, &last]);
    // It has had four policies at once.
    assert_eq!(replica.plan.retiring.len(), 2 * 4 + 4);
    assert!(replica.on("/busy").contains(&"veteran~".to_owned()));
    // The newer half wait for what the dropped ones did.
    replica.store(entries(&[&veteran, &other, &stuck]));
    replica.wait(1.0);
    assert_eq!(replica.plan.retiring.len(), 6);

    // With no retiree left, the cap follows the number of policies down.
    replica.load(&[&veteran]);
    replica.wait(100.0);
    for number in 0..20 {
        replica.load(&[&last, &fresh(number)]);
    }
    assert_eq!(replica.plan.retiring.len(), 2 * 2 + 4);
}

#[test]
fn a_retiree_waits_for_no_other_owner_and_for_no_version_that_faults() {
    let mut replica = Replica::serving(&[&at("old", "/old")]);
    replica.load(&[&plain("team/new"), &unavailable(&at("broken", "/broken"))]);
    assert_eq!(replica.on("/old"), NOTHING);
}

#[test]
fn a_teams_retiree_waits_for_its_own_teams_additions() {
    let old = plain("team/old");
    let mut replica = Replica::serving(&[&old]);
    replica.load(&[&policy("team/new", json!({"failurePolicy": "Ignore"})), &at("a", "/a")]);
    assert_eq!(replica.plan.retiring[0].awaited, ["team/new".into()]);
}

#[test]
fn another_owners_edits_do_not_delay_a_retiree() {
    let busy = at("busy", "/busy");
    let mut replica = Replica::serving(&[&at("old", "/old"), &busy]);
    replica.see(&[peer(&[&busy])]);
    replica.load(&[&edited(&busy, 1)]);
    replica.load(&[&edited(&busy, 2)]);
    for number in 0..70 {
        replica.load(&[&edited(&busy, 3), &edited(&plain("team/a"), number)]);
    }
    replica.see(&[peer(&[&edited(&busy, 2)])]);
    replica.wait(1.0);
    assert_eq!(replica.on("/old"), NOTHING);
}

#[test]
fn an_owners_cap_is_its_own_and_outlasts_a_fall_in_its_policies() {
    let stuck = at("stuck", "/stuck");
    let many = Vec::from_iter((0..8).map(|number| plain(&format!("p{number}"))));
    let mut replica = Replica::serving(&Vec::from_iter(many.iter().chain([&plain("team/a")])));
    replica.load(&[&stuck, &plain("team/a")]);
    replica.load(&[&stuck, &policy("team/b", json!({"failurePolicy": "Ignore"}))]);
    replica.load(&[&edited(&stuck, 1), &policy("team/c", json!({"phase": "mutate"}))]);
    assert_eq!(replica.on(&entries(&[&many[0]])[0].path).len(), 8);
}

#[test]
fn a_path_that_the_leader_may_be_about_to_register_keeps_a_retiree() {
    let mut replica = Replica::serving(&[&plain("kept")]);
    replica.load(&[&at("a", "/first")]);
    replica.load(&[&at("a", "/second")]);
    assert_eq!(replica.on("/first"), ["a~"]);
    // With no entry at all, nothing is called.
    replica.store(Vec::new());
    assert_eq!(replica.on("/first"), NOTHING);
}

#[test]
fn a_path_is_taken_to_have_an_entry_for_a_minute_after_it_had_one() {
    let a = at("a", "/a");
    let other = at("other", "/other");
    let after = |seconds| {
        let mut replica = Replica::serving(&[&a, &other]);
        replica.store(entries(&[&other]));
        replica.wait(seconds);
        replica.load(&[&edited(&a, 1), &at("added", "/added")]);
        replica.on("/a")
    };
    assert_eq!(after(59.0), ["a", "a?"]);
    assert_eq!(after(60.0), ["a"]);
}

#[test]
fn a_later_addition_does_not_make_a_retiree_stricter_for_longer() {
    let new = at("new", "/new");
    let later = at("later", "/later");
    let mut replica = Replica::serving(&[&at("old", "/old")]);
    replica.load(&[&new]);
    replica.lead();
    replica.wait(1.0);
    replica.load(&[&new.with_mode(Mode::Audit), &later]);
    assert_eq!(replica.on("/old"), ["old~ audit"]);
}

#[test]
fn the_second_old_version_of_a_mutator_patches_only_once_the_policy_has_left_its_path() {
    let busy = mutator_at("busy", "/busy");
    let stuck = mutator_at("stuck", "/stuck");
    let mut replica = Replica::serving(&[&busy]);
    (1..4).for_each(|number| replica.load(&[&edited(&busy, number), &stuck]));
    let patches =
        |replica: &Replica| Vec::from_iter(replica.plan.retiring.iter().map(|it| it.patches));
    assert_eq!(patches(&replica), [false, false]);
    replica.load(&[&stuck]);
    assert_eq!(patches(&replica), [false, true]);
}

#[test]
fn a_source_that_was_never_read_faults_wherever_its_policies_may_be() {
    let own = at("own", "/own");
    let shared = plain("shared");
    let open =
        policy("open", json!({"path": "/open", "failurePolicy": "Ignore", "phase": "mutate"}));
    let origin = Origin::Source { source: 1, name: "bundle".into() };
    let bundle = Unit { origin, fallback: Fallback::RunningOrFaulting, ..file("", &[]) };
    let stored = entries(&[&own, &shared, &open, &at("closed", "/closed")]);
    let mut replica = Replica::new();
    replica.set_entries(stored.clone());
    replica.load_units(&[file("a", &[&own, &shared]), failing(bundle, Cause::Unreachable)]);
    replica.wait(2.0);
    assert_eq!(replica.on("/own"), ["own"]);
    assert_eq!(replica.on(&entries(&[&shared])[0].path), ["bundle~", "shared"]);
    let fault = |path: &str| replica.plan.routes[path].chains.values().next().unwrap()[0].clone();
    assert!(fault("/closed").version.fails_closed());
    assert!(!fault("/open").version.fails_closed());
    assert_eq!(fault("/open").version.spec.phase, Phase::Mutate);
    assert!(replica.plan.announcement.faulting.contains("bundle"));

    replica.set_entries(Vec::new());
    replica.lead();
    assert_eq!(replica.stored_paths(), NOTHING);
}

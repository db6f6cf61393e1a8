//! When a starting replica waits, and what it serves meanwhile.

use std::sync::Arc;

use serde_json::json;
use tollgate_api::config::Phase;
use tollgate_plan::{Announcement, Cause, Entry, Fallback, Stage, Unit, Version, View, Webhooks};

use crate::fixture::*;

const JOINING: &str = "it is joining the other replicas and the webhook entries";

fn start(units: &[Unit], peers: &[Announcement], stored: Vec<Entry>) -> Replica {
    let mut replica = Replica::new();
    replica.set_peers(peers);
    replica.set_entries(stored);
    replica.load_units(units);
    replica
}

/// Beside one peer, whose policies are registered.
fn start_beside(own: Versions, theirs: Versions, basis: &str) -> Replica {
    let peer = Announcement { basis: basis.into(), ..peer(theirs) };
    start(&[file("a", own)], &[peer], entries(theirs))
}

fn without_module(name: &str) -> Unit {
    let unit = file("a", &[&unavailable(&plain(name))]);
    failing(Unit { fallback: Fallback::RunningOrFaulting, ..unit }, Cause::Unreachable)
}

#[test]
fn the_first_replica_serves_at_once_and_a_later_one_once_the_others_know_of_it() {
    let a = plain("a");
    assert_eq!(start(&[file("a", &[&a])], &[], Vec::new()).obstacle(), "none");
    assert_eq!(start(&[file("a", &[&a])], &[], entries(&[&a])).obstacle(), JOINING);
    let mut replica = start(&[file("a", &[&a])], &[peer(&[&a])], Vec::new());
    replica.wait(1.9);
    assert_eq!(replica.obstacle(), JOINING);
    assert!(replica.plan.is_in_motion);
    replica.wait(0.1);
    assert_eq!(replica.obstacle(), "none");
}

#[test]
fn it_waits_a_while_for_the_clusters_entries_and_not_for_a_teams() {
    let a = plain("a");
    let is_ready_after = |seconds, added: &str| {
        let added = policy(added, json!({"failurePolicy": "Ignore"}));
        let mut replica = start(&[file("a", &[&a, &added])], &[], entries(&[&a]));
        replica.wait(seconds);
        replica.obstacle() == "none"
    };
    assert!(!is_ready_after(29.0, "b"));
    assert!(is_ready_after(30.0, "b"));
    assert!(is_ready_after(2.0, "team/b"));
}

#[test]
fn it_waits_for_the_api_server_and_without_it_starts_only_if_it_has_all_it_needs() {
    let obstacle = |peers, entries, unit| {
        let mut replica = Replica::new();
        replica.neighbours.peers = peers;
        replica.neighbours.webhooks = Webhooks::Registered(entries);
        replica.load_units(&[unit]);
        replica.obstacle().to_owned()
    };
    let works = || file("a", &[&plain("a")]);
    let hidden = || View::Hidden("forbidden".into());
    assert_eq!(
        obstacle(View::Awaited, View::Seen(Vec::new()), works()),
        "the API server has not answered"
    );
    assert_eq!(obstacle(hidden(), View::Awaited, works()), "the API server has not answered");
    assert_eq!(obstacle(hidden(), View::Seen(Vec::new()), works()), "none");
    assert_eq!(
        obstacle(hidden(), View::Seen(Vec::new()), without_module("a")),
        "a: it is Unreachable; and it cannot see the other replicas: forbidden"
    );
}

#[test]
fn it_waits_without_limit_for_what_a_ready_peer_has_and_it_cannot_load() {
    let a = plain("a");
    let waits = |unit: Unit, peer: Announcement| {
        let mut replica = start(&[unit], &[peer], entries(&[&a]));
        replica.wait(1000.0);
        replica.obstacle().starts_with("replica pod-0 serves, and this one cannot do as it does")
            && replica.obstacle().contains(": it is ")
    };
    let works = || peer(&[&a]);
    let faulting = |name: &str| Announcement { faulting: [name.into()].into(), ..works() };
    let joining = |peer| Announcement { stage: Stage::Joining, ..peer };
    let other_release = |peer| Announcement { basis: "other".into(), ..peer };
    assert!(waits(without_module("a"), works()));
    assert!(waits(without_module("a"), joining(works())));
    assert!(waits(without_module("a"), faulting("b")));
    assert!(!waits(without_module("a"), joining(faulting("b"))));
    assert!(!waits(without_module("a"), faulting("a")));
    assert!(!waits(without_module("a"), Announcement { stage: Stage::Draining, ..works() }));

    let broken = |last_good| {
        let fallback = Fallback::LastGood { version: last_good, is_current: true, mode: None };
        failing(Unit { fallback, ..resource(&unavailable(&a)) }, Cause::Invalid)
    };
    assert!(waits(broken(None), other_release(works())));
    assert!(waits(broken(Some(edited(&a, 1))), works()));
    assert!(!waits(broken(Some(edited(&a, 1))), other_release(works())));
    assert!(!waits(broken(Some(edited(&a, 1))), peer(&[])));
    assert!(!waits(broken(Some(a.clone())), works()));
    let of_a_team = plain("team/a");
    assert!(!waits(failing(resource(&of_a_team), Cause::Invalid), peer(&[&of_a_team])));

    let unreadable = || failing(file("a", &[]), Cause::Invalid);
    assert!(waits(unreadable(), works()));
    assert!(!waits(unreadable(), peer(&[])));
}

#[test]
fn it_waits_ninety_seconds_from_its_last_load_for_a_peer_that_differs() {
    const DIFFERS: &str = "replica pod-0 serves another version of policy a";
    let a = plain("a");
    let mut replica = start_beside(&[&edited(&a, 1)], &[&a], "basis");
    replica.wait(50.0);
    replica.load(&[&edited(&a, 2)]);
    replica.wait(50.0);
    replica.load(&[&edited(&a, 2), &plain("team/b")]);
    replica.wait(39.0);
    assert_eq!(replica.obstacle(), DIFFERS);
    replica.wait(1.0);
    assert_eq!(replica.obstacle(), JOINING);

    let beside = |peers: &[Announcement]| {
        start(&[file("a", &[&a])], peers, entries(&[&a])).obstacle().to_owned()
    };
    let other = || peer(&[&edited(&a, 1)]);
    let old_pod = || Announcement { basis: "other".into(), ..other() };
    assert_eq!(beside(&[old_pod()]), JOINING);
    assert_eq!(beside(&[Announcement { is_complete: false, ..other() }]), JOINING);
    assert_eq!(beside(&[Announcement { faulting: ["a".into()].into(), ..other() }]), JOINING);
    let retiring = || Announcement { retiring: ["a".into()].into(), ..peer(&[&a]) };
    assert_eq!(beside(&[retiring()]), DIFFERS);
    assert_eq!(beside(&[retiring(), old_pod()]), JOINING);
    let moving = || Announcement { moving: [("a".into(), "/a".into())].into(), ..peer(&[&a]) };
    assert_eq!(beside(&[moving()]), DIFFERS);
    assert_eq!(beside(&[moving(), old_pod()]), JOINING);
}

#[test]
fn steady_edits_keep_it_waiting_for_no_more_than_three_minutes() {
    let a = plain("a");
    let mut replica = start_beside(&[&edited(&a, 0)], &[&a], "basis");
    for number in 1..=18 {
        assert!(replica.obstacle().contains("another version"));
        replica.wait(10.0);
        replica.load(&[&edited(&a, number)]);
    }
    replica.wait(2.0);
    assert_eq!(replica.obstacle(), "none");
}

#[test]
fn its_version_stands_in_where_the_peers_have_that_policy_or_one_that_it_lacks() {
    let other = at("other", "/other");
    let moved = start_beside(&[&at("a", "/new"), &other], &[&at("a", "/old"), &other], "other");
    assert_eq!(moved.on("/old"), ["a~"]);

    // Once the new entry is there, it stands in only where a peer has it.
    let stored = entries(&[&at("a", "/old"), &at("b", "/new"), &other]);
    let peers = [peer(&[&at("a", "/old"), &other])];
    let mut replica = start(&[file("a", &[&at("a", "/new"), &other])], &peers, stored.clone());
    assert_eq!(replica.on("/old"), ["a~"]);
    assert_eq!(replica.on("/other"), ["other"]);
    // An API server may still call the old entry after the peer has followed.
    replica.see(&[peer(&[&at("a", "/new"), &other])]);
    assert_eq!(replica.on("/old"), ["a~"]);

    let renamed = start(&[file("a", &[&at("b", "/new"), &other])], &peers, stored);
    assert_eq!(renamed.on("/old"), ["b~"]);
}

#[test]
fn each_stand_in_is_kept_once_from_step_to_step() {
    let own = [file("a", &[&at("a", "/new"), &at("b", "/newer")])];
    let mut replica = start(&own, &[], entries(&[&at("a", "/first"), &at("b", "/second")]));
    replica.wait(0.1);
    assert_eq!(replica.plan.retiring.len(), 4);
    replica.store(entries(&[&at("a", "/first"), &at("b", "/newer")]));
    assert_eq!(replica.on("/first"), ["a~", "b~"]);
    assert_eq!(replica.on("/second"), ["a~", "b~"]);
}

#[test]
fn a_mutator_that_stands_in_patches_only_where_the_peers_make_its_patch() {
    let first = mutator_at("first", "/first");
    let theirs = mutator_at("a", "/old");
    for name in ["a", "renamed"] {
        let replica =
            start_beside(&[&first, &mutator_at(name, "/new")], &[&first, &theirs], "other");
        assert_eq!(replica.on("/old"), [format!("{name}~")]);
        assert_eq!(replica.on("/new"), [format!("{name}?")]);
        assert!(replica.on("/first").contains(&format!("{name}?")));
    }
    let in_place = start_beside(&[&mutator_at("b", "/old")], &[&first, &theirs], "other");
    assert_eq!(in_place.on("/old"), ["b"]);
    assert_eq!(in_place.on("/first"), ["b?"]);
    let added = start_beside(&[&first, &mutator_at("b", "/new")], &[&first], "other");
    assert_eq!(added.on("/new"), ["b"]);

    let own = [file("a", &[&first, &mutator_at("a", "/new")])];
    let alone = start(&own, &[], entries(&[&first, &theirs]));
    assert_eq!(alone.on("/old"), ["a~"]);

    let mut moving = Replica::serving(&[&first, &theirs]);
    moving.load_units(&own);
    let stored = entries(&[&first, &theirs, &mutator_at("b", "/new")]);
    let beside_a_move = start(&own, &[moving.plan.announcement], stored);
    assert_eq!(beside_a_move.on("/old"), ["a~"]);
    assert_eq!(beside_a_move.on("/new"), ["a?"]);
}

#[test]
fn it_waits_where_a_policy_may_have_moved_and_cannot_stand_in() {
    const MOVED: &str = "policy a may have moved, and is not live in its new place yet";
    let selective = policy("a", json!({"namespaceSelector": {"matchLabels": {"a": "b"}}}));
    let kept = plain("kept");
    let old_path = entries(&[&kept]).remove(0).path;
    let mut replica = start_beside(&[&selective, &kept], &[&plain("a"), &kept], "other");
    assert_eq!(replica.obstacle(), MOVED);
    assert_eq!(replica.on(&old_path), ["kept"]);
    // These peers will never follow.
    replica.wait(90.0);
    assert_eq!(replica.obstacle(), JOINING);
    assert_eq!(replica.on(&old_path), ["a~", "kept"]);

    let mut replica = start_beside(&[&selective, &kept], &[&plain("renamed"), &kept], "basis");
    replica.wait(900.0);
    assert_eq!(replica.obstacle(), MOVED);
    assert_eq!(start_beside(&[&selective, &kept], &[&kept], "other").obstacle(), JOINING);

    let own = [file("a", &[&selective, &kept])];
    let old_pod = || Announcement { basis: "other".into(), ..peer(&[&selective, &kept]) };
    let retiring = Announcement { retiring: ["a".into()].into(), ..old_pod() };
    let mut replica = start(&own, &[retiring], entries(&[&kept]));
    assert_eq!(replica.obstacle(), MOVED);
    replica.wait(90.0);
    assert_eq!(replica.obstacle(), JOINING);
    let with_vacated = || entries(&[&kept, &at("b", "/vacated")]);
    assert_eq!(start(&own, &[old_pod()], with_vacated()).obstacle(), MOVED);
    let joining = Announcement { stage: Stage::Joining, ..old_pod() };
    assert_eq!(start(&own, &[joining], with_vacated()).obstacle(), JOINING);
}

#[test]
fn it_does_not_wait_where_each_policy_stands_in_on_an_entry_that_sends_all_its_requests() {
    let selective = |name: &str, mode: &str, resource: &str| {
        let selector = json!({"matchLabels": {name: "yes"}});
        let rules = [rule("", resource)];
        policy(name, json!({"mode": mode, "namespaceSelector": selector, "rules": rules}))
    };
    let a = selective("a", "audit", "pods");
    let b = selective("b", "audit", "pods");
    let old_path = entries(&[&a]).remove(0).path;
    let enforced = selective("a", "enforce", "pods");
    let replica =
        start_beside(&[&enforced, &selective("b", "enforce", "pods")], &[&a, &b], "other");
    assert_eq!(replica.obstacle(), JOINING);
    assert_eq!(replica.on(&old_path), ["a~"]);

    // An entry that is in such use is no sign that a new policy has come from there.
    let added = selective("c", "enforce", "pods");
    assert_eq!(start_beside(&[&enforced, &added], &[&a], "other").obstacle(), JOINING);

    // It is one if it no longer sends its policy all that the policy is for.
    let elsewhere = selective("b", "enforce", "services");
    let replica = start_beside(&[&enforced, &elsewhere, &added], &[&a, &b], "other");
    assert_eq!(replica.obstacle(), "policy c may have moved, and is not live in its new place yet");
}

#[test]
fn a_vacated_entry_is_no_reason_to_wait_for_a_policy_that_has_its_entry_or_needs_none() {
    let mutator = mutator_at("m", "/m");
    let vacated = at("gone", "/gone");
    let converter = policy("c", json!({"phase": "convert"}));
    let own = [&mutator, &converter];
    let mut replica = start(&[file("a", &own)], &[peer(&own)], entries(&[&mutator, &vacated]));
    assert_eq!(replica.obstacle(), JOINING);
    replica.neighbours.paused = vec![Phase::Mutate];
    replica.store(entries(&[&vacated]));
    assert_eq!(replica.obstacle(), JOINING);
}

#[test]
fn a_version_stands_in_where_the_selector_is_its_own_or_it_has_none() {
    let selective = |name, path: &str| {
        policy(name, json!({"path": path, "namespaceSelector": {"matchLabels": {"a": "b"}}}))
    };
    let own = [file("a", &[&at("a", "/a"), &selective("b", "/b")])];
    let replica = start(&own, &[], entries(&[&at("x", "/all"), &selective("y", "/some")]));
    assert_eq!(replica.on("/all"), ["a~"]);
    assert_eq!(replica.on("/some"), ["a~", "b~"]);
}

#[test]
fn alone_a_mutator_patches_on_the_entry_that_is_likeliest_to_send_its_requests() {
    let of_services = |name, path: &str| {
        policy(name, json!({"phase": "mutate", "path": path, "rules": [rule("", "services")]}))
    };
    let patches_on = |stored: Versions| {
        let replica = start(&[file("a", &[&mutator_at("m", "/own")])], &[], entries(stored));
        replica.plan.announcement.moving.get("m").map_or("/own".into(), String::clone)
    };
    assert_eq!(patches_on(&[&of_services("x", "/x")]), "/x");
    assert_eq!(patches_on(&[&of_services("x", "/x"), &mutator_at("y", "/y")]), "/y");
    assert_eq!(patches_on(&[&of_services("m", "/own"), &of_services("x", "/x")]), "/own");
    assert_eq!(patches_on(&[&of_services("m", "/own"), &mutator_at("y", "/y")]), "/y");
}

#[test]
fn a_version_whose_rules_are_unknown_keeps_off_the_paths_of_others() {
    let unknown = policy("unknown", json!({"rules": []}));
    let own = at("own", "/own");
    let shared = plain("shared");
    let stored = entries(&[&own, &shared, &at("gone", "/gone")]);
    let replica = start(&[file("a", &[&unknown, &own, &shared])], &[], stored);
    assert_eq!(replica.on("/own"), ["own"]);
    assert_eq!(replica.on("/gone"), ["unknown~"]);
    assert_eq!(replica.on(&entries(&[&shared])[0].path), ["shared", "unknown"]);
    assert_eq!(replica.state("unknown"), "waiting for its webhook entry");
}

#[test]
fn a_replica_that_first_sees_the_entries_while_it_serves_stands_in_then() {
    let mut replica = Replica::new();
    replica.neighbours.webhooks = Webhooks::Registered(View::Hidden("forbidden".into()));
    replica.load(&[&at("a", "/new")]);
    assert_eq!(replica.obstacle(), "none");
    replica.store(entries(&[&at("a", "/old")]));
    assert_eq!(replica.on("/old"), ["a~"]);
}

#[test]
fn a_policy_that_cannot_load_faults_on_its_old_entry_through_every_later_try() {
    let mut rule = rule("", "pods");
    rule["apiVersions"] = json!(["v1"]);
    let loaded = policy("a", json!({"rules": [rule]}));
    let stored = entries(&[&loaded]);
    let path = stored[0].path.clone();
    // With no module and no rules of its own, it cannot know which entry is its own.
    let lacking = |version: &Arc<Version>| {
        let unit = failing(file("a", &[&unavailable(version)]), Cause::Unreachable);
        [Unit { fallback: Fallback::RunningOrFaulting, ..unit }]
    };
    let written = policy("a", json!({"rules": []}));
    let mut replica = start(&lacking(&written), &[], stored);
    replica.wait(100.0);
    assert_eq!(replica.plan.obstacle, None);
    for version in [&written, &written, &edited(&written, 1)] {
        replica.load_units(&lacking(version));
        replica.wait(100.0);
        assert_eq!(replica.on(&path).len(), 1);
    }
    replica.load_units(&[file("a", &[&loaded])]);
    replica.wait(100.0);
    assert_eq!(replica.on(&path), ["a"]);
}

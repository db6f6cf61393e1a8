//! How a mutator changes entry, and which version patches meanwhile.

use serde_json::json;
use tollgate_api::config::Mode;
use tollgate_plan::Cause;

use crate::fixture::*;

#[test]
fn a_mutator_moves_by_a_detour() {
    let stays = mutator_at("a", "/old");
    let mut replica = Replica::serving(&[&stays, &mutator_at("b", "/old")]);
    replica.load(&[&stays, &mutator_at("c", "/new")]);
    assert_eq!(replica.on("/old"), ["a", "b~"]);
    assert_eq!(replica.on("/new"), ["c?"]);
    assert_eq!(json!(replica.plan.announcement.moving), json!({"b": "/old", "c": "/old"}));

    replica.lead();
    let detours = replica.stored_paths();
    assert_eq!(replica.on(&detours[0]), ["c"]);
    assert_eq!(replica.on(&detours[1]), ["a", "b?"]);
    replica.wait(0.9);
    assert_eq!(replica.on("/new"), ["c?"]);
    replica.wait(0.1);
    assert_eq!(replica.on("/old"), ["a"]);
    assert_eq!(replica.on("/new"), ["c"]);

    replica.wait(100.0);
    replica.lead();
    assert_eq!(replica.stored_paths(), ["/new", "/old"]);
    replica.wait(9.0);
    assert!(replica.plan.is_in_motion);
    assert_eq!(replica.on(&detours[0]), ["c"]);
    replica.wait(1.0);
    assert_eq!(replica.on(&detours[0]), NOTHING);
}

#[test]
fn a_detour_keeps_its_members_and_few_linger() {
    let mut replica = Replica::serving(&[&mutator_at("a", "/old")]);
    replica.load(&[&mutator_at("a", "/new")]);
    replica.lead();
    let registered = replica.stored_paths().remove(0);
    for number in 0..20 {
        replica.wait(0.1);
        replica.load(&[&mutator_at("a", &format!("/next-{number}")).with_mode(Mode::Audit)]);
    }
    let in_use = replica.plan.routes.iter().filter(|(_, route)| !route.chains.is_empty());
    // The wanted one, the registered one, and fifteen more.
    assert_eq!(in_use.filter(|(path, _)| path.starts_with("/entries/detour/")).count(), 17);
    replica.wait(100.0);
    assert_eq!(replica.on(&registered), ["a~ audit"]);
    assert_eq!(replica.on("/old"), ["a~ audit"]);

    // A replica that starts now has never heard of it.
    let mut late = Replica::new();
    late.neighbours = replica.neighbours;
    late.load(&[&mutator_at("b", "/new")]);
    assert_eq!(late.on(&registered), ["b"]);
}

#[test]
fn a_move_ends_when_no_mutator_is_left() {
    let mut replica = Replica::serving(&[&mutator_at("a", "/old")]);
    replica.load(&[&mutator_at("a", "/new")]);
    replica.load(&[]);
    assert_eq!(replica.on("/old"), NOTHING);
}

#[test]
fn a_rename_on_one_entry_is_no_move_unless_a_mutator_elsewhere_is_not_live() {
    let live = mutator_at("live", "/live");
    let renamed = mutator_at("b", "/m");
    let after = |added| {
        let mut replica = Replica::serving(&[&mutator_at("a", "/m"), &live]);
        replica.load(&[&mutator_at("a", "/m"), &live, &added]);
        replica.load(&[&renamed, &live, &added]);
        replica.on("/m")
    };
    assert_eq!(after(at("added", "/added")), ["a?", "b"]);
    assert_eq!(after(mutator_at("added", "/added")), ["a~", "b?"]);
}

#[test]
fn a_mutator_that_comes_during_a_move_joins_it_and_one_that_never_patched_does_not_start_to() {
    let deleted = mutator_at("deleted", "/new");
    let moved = mutator_at("a", "/new");
    let added = mutator_at("added", "/added");
    let mut replica = Replica::serving(&[&mutator_at("a", "/old"), &deleted]);
    replica.load(&[&moved, &deleted]);
    replica.load(&[&moved, &deleted, &added]);
    assert_eq!(replica.on("/added"), ["added?"]);
    replica.load(&[&added]);
    assert_eq!(replica.on("/new"), ["a?", "deleted~"]);
}

#[test]
fn a_move_takes_over_its_owners_retired_mutators_and_no_others() {
    let of_a_team = |name: &str| policy(name, json!({"phase": "mutate"}));
    let team_path = entries(&[&of_a_team("team/old")]).remove(0).path;
    let loading = failing(resource(&unavailable(&of_a_team("team/new"))), Cause::Pending);
    let moved = mutator_at("a", "/a");
    let stuck = mutator_at("stuck", "/stuck");
    let before = [&moved, &mutator_at("deleted", "/deleted"), &of_a_team("team/old"), &stuck];
    let mut replica = Replica::serving(&before);
    replica.store(entries(&before[..3]));
    replica.load_units(&[file("1", &[&moved, &stuck]), loading.clone()]);
    replica.load_units(&[file("1", &[&mutator_at("a", "/b"), &stuck]), loading]);
    assert_eq!(json!(replica.plan.announcement.moving), json!({"a": "/a", "deleted": "/deleted"}));
    assert_eq!(replica.on(&team_path), ["team/old~"]);
}

#[test]
fn the_leader_takes_the_detours_once_every_replica_answers_there() {
    let new = [
        &mutator_at("a", "/new"),
        &plain("validator"),
        &policy("team/b", json!({"phase": "mutate"})),
    ];
    let mut leader = Replica::serving(&[&mutator_at("a", "/old"), new[1], new[2]]);
    let mut follower = Replica::serving(&new);
    leader.see(&[follower.plan.announcement.clone()]);
    leader.load(&new);
    leader.wait(1.0);
    let detours = |leader: &mut Replica| {
        leader.lead();
        leader.stored_paths().iter().filter(|path| path.starts_with("/entries/detour/")).count()
    };
    assert_eq!(detours(&mut leader), 0);
    follower.see(&[leader.plan.announcement.clone()]);
    assert_eq!(follower.plan.announcement.paths.len(), 4);
    leader.see(&[follower.plan.announcement]);
    assert_eq!(detours(&mut leader), 1);

    // A replica that starts now has no move to take part in.
    let mut late = Replica::new();
    late.neighbours = leader.neighbours.clone();
    late.set_peers(&[leader.plan.announcement.clone()]);
    late.load(&new);
    assert!(late.plan.retiring.is_empty());

    leader.wait(1.0);
    assert!(leader.plan.announcement.moving.is_empty());
}

#[test]
fn a_set_of_detours_goes_although_one_of_its_paths_is_in_the_next() {
    let stays = mutator_at("a", "/a");
    let mut replica = Replica::serving(&[&stays, &mutator_at("b", "/b")]);
    replica.load(&[&stays, &mutator_at("b", "/c")]);
    replica.lead();
    let earlier = replica.stored_paths().remove(1);
    replica.load(&[&stays, &mutator_at("b", "/d")]);
    replica.lead();
    replica.wait(10.0);
    assert_eq!(replica.on(&earlier), NOTHING);
}

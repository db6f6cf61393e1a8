//! What the leader writes: entries, and the status of each resource.

use serde_json::json;
use tollgate_api::config::Phase;
use tollgate_plan::{
    Announcement, Cause, Peers, Plan, Reason, Refusals, Stage, Unit, readiness, register,
};

use crate::fixture::*;

#[test]
fn an_entry_is_added_once_all_serve_it_and_removed_once_all_agree() {
    let first = at("first", "/first");
    let old = at("old", "/old");
    let new = at("new", "/new");
    let paths_beside = |peer: Announcement| {
        let mut leader = Replica::serving(&[&first, &old]);
        leader.see(&[peer]);
        leader.load(&[&first, &new]);
        leader.lead();
        leader.stored_paths().join(" ")
    };
    assert_eq!(paths_beside(peer(&[&first, &old])), "/first /old");
    assert_eq!(paths_beside(peer(&[&first, &old, &new])), "/first /old /new");
    let agreeing = || peer(&[&first, &new]);
    assert_eq!(paths_beside(Announcement { is_complete: false, ..agreeing() }), "/first /old /new");
    assert_eq!(paths_beside(agreeing()), "/first /new");
    assert_eq!(paths_beside(Announcement { stage: Stage::Waiting, ..peer(&[]) }), "/first /new");
}

#[test]
fn a_leader_that_is_not_ready_changes_nothing() {
    let mut leader = Replica::new();
    leader.set_peers(&[peer(&[&plain("a")])]);
    leader.load(&[&plain("a"), &plain("b")]);
    leader.lead();
    assert!(leader.stored_paths().is_empty());
}

#[test]
fn an_entry_stays_until_the_other_phase_has_its_entries_however_often_that_is_edited() {
    let old = at("old", "/old");
    let mutator = mutator_at("m", "/m");
    let mut leader = Replica::serving(&[&old]);
    leader.load(&[&mutator]);
    leader.lead();
    leader.wait(0.9);
    leader.lead();
    assert_eq!(leader.stored_paths(), ["/old", "/m"]);
    leader.wait(0.1);
    leader.load(&[&edited(&mutator, 1)]);
    leader.lead();
    assert_eq!(leader.stored_paths(), ["/m"]);
}

/// A plan is published, and the leader woken, only if it differs from the last.
#[test]
fn plans_that_differ_in_anything_are_unequal() {
    let mut replica = Replica::serving(&[&at("old", "/old")]);
    replica.load(&[&plain("a")]);
    replica.lead();
    replica.wait(0.5);
    replica.load(&[&edited(&plain("a"), 1)]);
    let mut plan_after = |seconds| {
        replica.wait(seconds);
        std::mem::take(&mut replica.plan)
    };
    let first = plan_after(0.0);
    assert_eq!(plan_after(0.4), first);
    let changes: [fn(&mut Plan); 8] = [
        |plan| plan.selection = Default::default(),
        |plan| plan.routes = Default::default(),
        |plan| plan.progress = Default::default(),
        |plan| plan.retiring.clear(),
        |plan| plan.paused.push(Phase::Mutate),
        |plan| plan.announcement.basis.clear(),
        |plan| plan.obstacle = Some(String::new()),
        |plan| plan.is_in_motion = false,
    ];
    for change in changes {
        let mut plan = plan_after(0.0);
        change(&mut plan);
        assert_ne!(plan, first);
    }
    // All that has changed now is that its entry has stood for a second.
    assert_ne!(plan_after(0.1), first);
}

#[test]
fn a_live_policy_of_the_other_phase_holds_nothing_up() {
    let mutator = mutator_at("m", "/m");
    let mut leader = Replica::serving(&[&at("old", "/old"), &mutator]);
    leader.load(&[&mutator]);
    leader.lead();
    assert_eq!(leader.stored_paths(), ["/m"]);
}

#[test]
fn a_teams_entry_stays_while_one_of_its_policies_loads_and_holds_up_no_other() {
    let mut leader = Replica::serving(&[&plain("a/old"), &plain("a-b/old"), &plain("old")]);
    leader.load_units(&[failing(resource(&plain("a/new")), Cause::Pending)]);
    leader.lead();
    assert_eq!(leader.stored_paths(), [entries(&[&plain("a/old")]).remove(0).path]);
}

#[test]
fn a_refused_entry_is_left_out_and_keeps_the_old_ones_in() {
    let shared = policy("shared", json!({"rules": [rule("", "services")]}));
    let plan = Replica::serving(&[&at("own", "/own"), &shared, &plain("good")]).plan;
    let stored = entries(&[&at("old", "/old")]);
    let written = |refused: &str| {
        let refusals = Refusals::from([(refused.into(), String::new())]);
        register(&plan, &roster(&[]), Phase::Validate, &stored, &refusals)
    };
    assert_eq!(written("/own"), [stored.clone(), entries(&[&shared, &plain("good")])].concat());
    let others = entries(&[&at("own", "/own"), &plain("good")]);
    assert_eq!(written("/validate/shared"), [stored.clone(), others].concat());
}

#[test]
fn a_status_names_the_first_thing_that_stands_in_the_way() {
    let a = plain("a");
    let origin = resource(&a).origin;
    let status = |replica: &Replica, refusals: &Refusals| {
        let peers =
            Peers::read(replica.neighbours.peers.seen().unwrap(), &replica.plan.announcement);
        readiness(&origin, &replica.plan, &peers, refusals)
    };
    let reason = |replica: &Replica| status(replica, &Refusals::new()).0;
    let mut replica = Replica::new();
    replica.load_units(&[Unit { versions: Vec::new(), ..resource(&a) }]);
    assert_eq!(reason(&replica), Reason::GatedOff);
    replica.load_units(&[failing(resource(&a), Cause::Pending)]);
    assert_eq!(reason(&replica), Reason::Propagating);
    replica.load_units(&[failing(resource(&a), Cause::Invalid)]);
    assert_eq!(reason(&replica), Reason::LoadFailed);
    replica.load_units(&[resource(&a)]);
    assert_eq!(reason(&replica), Reason::Propagating);
    let refusals = Refusals::from([("/validate/a".into(), "no".into())]);
    assert_eq!(status(&replica, &refusals), (Reason::Unregistrable, "no".into()));
    replica.lead();
    replica.wait(1.0);
    assert_eq!(reason(&replica), Reason::Enforced);
    replica.see(&[Announcement { retiring: ["a".into()].into(), ..peer(&[&a]) }]);
    assert_eq!(reason(&replica), Reason::Propagating);
    replica.without_lookups.insert("a".into(), "stale".into());
    replica.wait(0.0);
    assert_eq!(reason(&replica), Reason::Faulting);
    replica.neighbours.paused = vec![Phase::Validate];
    replica.load_units(&[failing(resource(&a), Cause::Invalid)]);
    assert_eq!(reason(&replica), Reason::Paused);
}

//! Which version of each policy serves when units fail, conflict or do not pass their tests.

use std::sync::Arc;

use serde_json::json;
use tollgate_api::config::Mode;
use tollgate_plan::{Cause, Failure, Fallback, Origin, Selection, Test, Unit, Version};

use crate::fixture::*;

/// A running replica's selection, after it has loaded each of these in turn.
fn after(loads: &[&[Unit]]) -> Selection {
    let mut selection = Selection::default();
    for (at, units) in loads.iter().enumerate() {
        selection = select(&selection, units, at == 0);
    }
    selection
}

fn served(selection: &Selection) -> Vec<Arc<Version>> {
    selection.layout.placed().map(|(version, _)| version.clone()).collect()
}

fn refused(selection: &Selection) -> Vec<String> {
    selection.failures.keys().map(Origin::to_string).collect()
}

fn bad(name: &str) -> Arc<Version> {
    policy(name, json!({"settings": "bad"}))
}

fn testing(policies: &[&str]) -> Unit {
    let policies = policies.iter().map(|name| name.to_string()).collect();
    let tests = vec![Test { id: "the test".into(), name: "t".into(), policies }];
    Unit { tests, origin: Origin::Source { source: 1, name: "tests".into() }, ..file("", &[]) }
}

fn with_last_good(unit: Unit, version: Option<&Arc<Version>>, is_current: bool) -> Unit {
    Unit {
        fallback: Fallback::LastGood { version: version.cloned(), is_current, mode: None },
        ..unit
    }
}

#[test]
fn in_a_conflict_a_resource_gives_way_then_what_is_new_then_what_is_later() {
    let a = plain("a");
    let other = edited(&a, 1);
    let both = [file("1", &[&a]), file("2", &[&other])];
    assert_eq!(refused(&after(&[&both])), ["2"]);
    assert_eq!(refused(&after(&[&both[1..], &both])), ["1"]);
    assert_eq!(refused(&after(&[&[resource(&a)], &[resource(&a), both[1].clone()]])), ["Policy a"]);
    let doubled = [file("1", &[&a, &a]), file("2", &[&plain("b")])];
    assert_eq!(served(&after(&[&[file("1", &[&a])], &doubled])), [a.clone(), plain("b")]);

    let validator = at("v", "/shared");
    let mutator = mutator_at("m", "/shared");
    let recorded = with_last_good(resource(&mutator), Some(&mutator), true);
    let selection = after(&[&[resource(&validator), recorded]]);
    assert_eq!(refused(&selection), ["Policy v"]);
    assert!(selection.errors["v"].contains("share the path /shared but not a phase"));

    // A version that is only fallen back on goes, and its unit keeps its own error.
    let broken =
        failing(with_last_good(resource(&validator), Some(&validator), true), Cause::Invalid);
    let selection = after(&[&[broken, with_last_good(resource(&mutator), Some(&mutator), true)]]);
    assert_eq!(served(&selection), [mutator]);
    assert_eq!(selection.errors["v"], "Policy v: it is Invalid");
}

#[test]
fn a_broken_file_keeps_its_policies_and_its_source_loses_none() {
    let a = plain("a");
    let b = plain("b");
    let before = [file("1", &[&a]), file("2", &[&b])];
    let broken = failing(file("1", &[]), Cause::Invalid);
    let selection = after(&[&before, &[broken.clone(), file("2", &[])]]);
    assert_eq!(served(&selection), [a.clone(), b.clone()]);
    assert_eq!(selection.errors["b"], "1: it is Invalid");
    assert!(selection.unread().next().is_none());

    let selection = after(&[&before, &[broken.clone(), file("2", &[&b])]]);
    assert!(!selection.errors.contains_key("b"));
    let taking = file("2", &[&edited(&a, 1)]);
    assert_eq!(served(&after(&[&before, &[broken.clone(), taking]])), [a.clone(), b.clone()]);
    let elsewhere =
        Unit { origin: Origin::Source { source: 1, name: "3".into() }, ..file("", &[&b]) };
    assert_eq!(served(&after(&[&[before[0].clone(), elsewhere], &[broken]])), [a]);
}

#[test]
fn a_new_mutator_waits_while_a_failure_keeps_one_that_it_may_replace() {
    let old = mutator_at("old", "/m");
    let new = mutator_at("new", "/m");
    let unlike = policy("new", json!({"module": "std:other", "phase": "mutate"}));
    let broken = |versions: Versions| failing(file("1", versions), Cause::Invalid);
    let is_held = |before: [Versions; 2], first: Unit, second: Versions| {
        let before = [file("1", before[0]), file("2", before[1])];
        refused(&after(&[&before, &[first, file("2", second)]])) == ["1", "2"]
    };
    assert!(is_held([&[], &[&old]], broken(&[]), &[&unlike]));
    assert!(is_held([&[&old], &[]], broken(&[&plain("v")]), &[&unlike]));
    assert!(is_held([&[&old], &[]], broken(&[]), &[&new]));
    assert!(!is_held([&[&old], &[]], broken(&[]), &[&unlike]));
    assert!(!is_held([&[&old], &[]], broken(&[&old]), &[&new]));
    assert!(!is_held([&[&old], &[&new]], broken(&[]), &[&edited(&new, 1)]));
    assert!(!is_held([&[&old], &[]], broken(&[]), &[&plain("v")]));
    assert!(!is_held([&[&plain("v")], &[]], broken(&[]), &[&new]));
}

#[test]
fn a_source_is_unread_only_if_it_has_been_out_of_reach_from_the_start() {
    let is_unread = |loads: &[&[Unit]]| after(loads).unread().next().is_some();
    let away = [failing(file("1", &[]), Cause::Unreachable)];
    assert!(is_unread(&[&away, &away]));
    assert!(!is_unread(&[&[], &away]));
    assert!(!is_unread(&[&[file("1", &[])], &away]));
    assert!(!is_unread(&[&[failing(file("1", &[]), Cause::Invalid)]]));
    assert!(!is_unread(&[&[failing(resource(&plain("a")), Cause::Unreachable)]]));
}

#[test]
fn a_replica_is_complete_once_it_knows_the_rules_of_all_the_clusters_policies() {
    let is_complete = |unit: Unit| {
        let mut replica = Replica::new();
        replica.load_units(&[unit]);
        replica.plan.announcement.is_complete
    };
    let faulting = |name: &str, fields| file("1", &[&unavailable(&policy(name, fields))]);
    assert!(is_complete(faulting("a", json!({}))));
    assert!(is_complete(faulting("team/a", json!({"rules": []}))));
    assert!(is_complete(file("1", &[&policy("a", json!({"rules": []}))])));
    assert!(is_complete(failing(resource(&plain("team/a")), Cause::Pending)));
    assert!(!is_complete(faulting("a", json!({"rules": []}))));
    assert!(!is_complete(failing(resource(&plain("a")), Cause::Pending)));
    assert!(!is_complete(failing(file("1", &[]), Cause::Invalid)));
}

#[test]
fn a_failing_resource_serves_what_its_status_records_once_that_is_current() {
    let running = plain("a");
    let recorded = edited(&running, 1);
    let serves = |last_good: Option<&Arc<Version>>, is_current, before: &[Unit]| {
        let unit = with_last_good(resource(&bad("a")), last_good, is_current);
        served(&after(&[before, &[failing(unit, Cause::Invalid)]])).pop()
    };
    let before = [resource(&running)];
    assert_eq!(serves(Some(&recorded), true, &before), Some(recorded.clone()));
    assert_eq!(serves(Some(&recorded), false, &before), Some(running.clone()));
    assert_eq!(serves(Some(&unavailable(&recorded)), true, &before), Some(running.clone()));
    assert_eq!(serves(Some(&unavailable(&recorded)), true, &[]), None);
    assert_eq!(serves(None, true, &before), None);

    // A starting replica faults on it rather than go without.
    let lacking = unavailable(&recorded);
    let unit = with_last_good(resource(&bad("a")), Some(&lacking), true);
    assert_eq!(served(&after(&[&[failing(unit, Cause::Unreachable)]])), [lacking]);

    let failure = || Failure::invalid("");
    let untried = |is_refused| [Unit::unloaded(before[0].origin.clone(), failure(), is_refused)];
    assert_eq!(served(&after(&[&before, &untried(false)])).len(), 1);
    assert_eq!(served(&after(&[&before, &untried(true)])).len(), 0);

    let version = Some(recorded.clone());
    let fallback = Fallback::LastGood { version, is_current: true, mode: Some(Mode::Audit) };
    let freed = failing(Unit { fallback, ..resource(&running) }, Cause::Invalid);
    assert_eq!(served(&after(&[&[freed]])), [recorded.with_mode(Mode::Audit)]);
}

#[test]
fn a_failing_test_refuses_as_few_units_as_it_can() {
    let before = [file("1", &[&plain("a")]), file("2", &[&plain("b")]), testing(&["a", "b"])];
    let refuses = |before: &[Unit], a: Arc<Version>, b: Arc<Version>| {
        refused(&after(&[before, &[file("1", &[&a]), file("2", &[&b]), testing(&["a", "b"])]]))
    };
    assert_eq!(refuses(&before, bad("a"), plain("b")), ["1"]);
    assert_eq!(refuses(&before, bad("a"), edited(&plain("b"), 1)), ["1"]);
    assert_eq!(refuses(&before, edited(&plain("a"), 1), bad("b")), ["2"]);
    assert_eq!(refuses(&before, bad("a"), bad("b")), ["1", "2"]);
    // Without the second, which is new, the test cannot run.
    assert_eq!(refuses(&before[..1], bad("a"), bad("b")), ["2"]);
    // With no new version, it is the test that is refused.
    let untested = [file("1", &[&bad("a")]), file("2", &[&plain("b")])];
    assert_eq!(refuses(&untested, bad("a"), plain("b")), ["tests"]);
    let unrelated = [file("1", &[&bad("a")]), file("2", &[&plain("c")]), testing(&["a"])];
    assert_eq!(refused(&after(&[&untested[..1], &unrelated])), ["tests"]);
}

#[test]
fn a_test_stays_in_force_while_its_file_is_broken() {
    let before = [file("1", &[&plain("a")]), testing(&["a"])];
    let broken = failing(Unit { tests: Vec::new(), ..testing(&[]) }, Cause::Invalid);
    let selection = after(&[&before, &[file("1", &[&bad("a")]), broken]]);
    assert_eq!(selection.errors["a"], "1: the test fails");
    // Nor do the tests of a broken file replace those that it had.
    let rewritten = failing(testing(&["b"]), Cause::Invalid);
    assert_eq!(served(&after(&[&before, &[file("1", &[&bad("a")]), rewritten]])), [plain("a")]);
    // One that has lacked a module from the start tests the others all the same.
    let lacking = [file("1", &[&bad("a")]), failing(testing(&["a"]), Cause::Unreachable)];
    assert_eq!(served(&after(&[&lacking, &lacking])), []);
}

#[test]
fn a_test_of_an_unknown_policy_is_refused_unless_that_may_be_in_a_unit_that_fails() {
    let beside = |unit: Unit| refused(&after(&[&[unit, testing(&["a"])]]));
    assert_eq!(beside(file("1", &[])), ["tests"]);
    assert!(beside(Unit { gated_off: vec!["a".into()], ..file("1", &[]) }).is_empty());
    assert!(beside(file("1", &[&unavailable(&plain("a"))])).is_empty());
    assert_eq!(beside(failing(file("1", &[]), Cause::Invalid)), ["1"]);
    let of_a_team = failing(resource(&plain("team/b")), Cause::Invalid);
    assert_eq!(beside(of_a_team), ["tests", "NamespacedPolicy team/b"]);
}

#[test]
fn a_starting_replica_serves_what_it_can_of_a_file_but_not_past_a_test() {
    let lacking = unavailable(&plain("b"));
    let partly = |a: &Arc<Version>| {
        let unit = Unit { fallback: Fallback::RunningOrFaulting, ..file("1", &[a, &lacking]) };
        [failing(unit, Cause::Unreachable), testing(&["a"])]
    };
    assert_eq!(served(&after(&[&partly(&plain("a"))])), [plain("a"), lacking.clone()]);
    assert_eq!(served(&after(&[&partly(&bad("a"))])), [unavailable(&bad("a")), lacking.clone()]);
    assert_eq!(served(&after(&[&[], &partly(&plain("a"))])), []);

    // The test is of another file's policy.
    let units = [partly(&plain("c"))[0].clone(), file("2", &[&bad("a")]), testing(&["a"])];
    assert_eq!(served(&after(&[&units])), [lacking.clone(), plain("c")]);
}

#[test]
fn a_policy_that_runs_from_a_copy_says_so() {
    let from_copies = vec![("a".into(), "the registry is down".into())];
    let selection = after(&[&[Unit { from_copies, ..file("1", &[&plain("a"), &plain("b")]) }]]);
    assert_eq!(json!(Vec::from_iter(selection.errors.values())), json!(["the registry is down"]));
    assert!(selection.errors.contains_key("a"));
}

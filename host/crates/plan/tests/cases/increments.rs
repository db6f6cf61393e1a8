//! A planner that has followed many edits plans as a new one does, and shares what has not changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;
use tollgate_plan::Version;

use crate::fixture::{Replica, edited, entries, peer, plain, policy, rule};

fn random_policy(name: &str, rng: &mut Rng) -> Arc<Version> {
    let phase = ["validate", "mutate"][rng.usize(..2)];
    let mut fields = json!({
        "phase": phase,
        "order": rng.u8(..2),
        "failurePolicy": (["Fail", "Ignore"][rng.usize(..2)]),
        "rules": [rule("", ["pods", "secrets"][rng.usize(..2)])],
    });
    if rng.bool() {
        fields["path"] = format!("/{phase}-{}", rng.u8(..2)).into();
    }
    policy(name, fields)
}

#[test]
fn any_series_of_edits_ends_in_the_plan_of_a_new_replica() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        let mut policies = BTreeMap::from([("kept", plain("kept"))]);
        let mut replica = Replica::serving(&[&policies["kept"]]);
        for _ in 0..12 {
            let name = ["a", "b", "c", "d"][rng.usize(..4)];
            match rng.u8(..4) {
                0 => policies.remove(name),
                _ => policies.insert(name, random_policy(name, &mut rng)),
            };
            replica.load(&Vec::from_iter(policies.values()));
            if rng.bool() {
                replica.lead();
            }
            replica.wait(rng.f64());
        }
        // Long enough for every detour, retiree and vacated path to go.
        for _ in 0..12 {
            replica.lead();
            replica.wait(30.0);
        }
        let mut new = Replica::serving(&Vec::from_iter(policies.values()));
        new.wait(100.0);
        new.wait(100.0);
        assert_eq!(replica.plan.routes, new.plan.routes, "seed {seed}");
        assert_eq!(replica.plan.progress, new.plan.progress, "seed {seed}");
        assert_eq!(replica.plan.announcement, new.plan.announcement, "seed {seed}");
    }
}

#[test]
fn a_step_shares_what_it_does_not_change() {
    let kept = plain("kept");
    let other = plain("other");
    let mut replica = Replica::serving(&[&kept, &other]);
    let before = replica.plan.routes.clone();
    replica.load(&[&kept, &edited(&other, 1)]);
    let after = replica.plan.routes.clone();
    assert!(Arc::ptr_eq(&before["/validate/kept"], &after["/validate/kept"]));
    assert_ne!(before["/validate/other"], after["/validate/other"]);

    let progress = replica.plan.progress.clone();
    replica.wait(0.2);
    assert!(Arc::ptr_eq(&after, &replica.plan.routes));
    assert!(Arc::ptr_eq(&progress, &replica.plan.progress));
}

#[test]
fn a_live_policy_is_assessed_again_when_a_peer_or_an_entry_changes() {
    let a = plain("a");
    let mut replica = Replica::serving(&[&a]);
    replica.see(&[peer(&[])]);
    assert_eq!(replica.state("a"), "waiting for pod-0");
    replica.see(&[peer(&[&a])]);
    replica.wait(1.0);
    assert_eq!(replica.state("a"), "live");
    replica.store(Vec::new());
    assert_eq!(replica.state("a"), "waiting for its webhook entry");
    replica.store(entries(&[&a]));
    replica.wait(1.0);
    assert_eq!(replica.state("a"), "live");
}

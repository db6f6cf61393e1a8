//! An announcement has a bounded size, and its reader is never told more than is true.

use std::sync::Arc;

use serde_json::{from_slice, from_value, json, to_vec};
use tollgate_api::config::Phase;
use tollgate_plan::{
    Announcement, MAX_ANNOUNCED_BYTES, Peers, Refusals, Stage, Summary, Version, register,
};

use crate::fixture::{Replica, at, edited, peer, plain, roster};

/// With this many names of the cluster's and of teams', each in every list.
fn crowded(cluster: usize, teams: usize) -> Announcement {
    let of_cluster = (0..cluster).map(|n| (format!("p{n:0100}"), format!("/p{n:0100}")));
    let of_teams =
        (0..teams).map(|n| (format!("t{n}/p{n:060}"), format!("/entries/team-x/{n:016}")));
    let mut announcement = Announcement::default();
    for (position, (name, path)) in of_cluster.chain(of_teams).enumerate() {
        Arc::make_mut(&mut announcement.policies).insert(name.clone(), "0".repeat(16));
        announcement.paths.insert(path.clone(), "0".repeat(16));
        Arc::make_mut(&mut announcement.members).insert(path.clone(), vec![position]);
        announcement.faulting.insert(name.clone());
        announcement.retiring.insert(name.clone());
        announcement.moving.insert(name, path);
    }
    announcement
}

/// What a replica that announces `own` makes of a peer that summarises everything.
fn read(peer: Announcement, own: &Announcement) -> Announcement {
    let roster = roster(&[from_slice(&to_vec(&peer.within(0)).unwrap()).unwrap()]);
    Peers::read(&roster, own).iter().next().unwrap().1.clone()
}

#[test]
fn any_number_of_names_fits() {
    let summarised = crowded(1000, 3000).within(MAX_ANNOUNCED_BYTES);
    assert!(to_vec(&summarised).unwrap().len() < 90 << 10);
    assert_eq!(summarised.summary.cluster_policies, 1000);
    assert_eq!(summarised.summary.team_policies, 3000);
    assert!(summarised.summary.has_cluster_faults());
}

#[test]
fn what_fits_is_listed_and_teams_give_way_first() {
    let small = crowded(150, 0);
    assert_eq!(small.clone().within(MAX_ANNOUNCED_BYTES), small);
    assert_eq!(small.clone().within(to_vec(&small).unwrap().len()), small);

    assert_eq!(json!(small).get("summary"), None);

    let mixed = crowded(100, 800).within(MAX_ANNOUNCED_BYTES);
    let alone = crowded(100, 0);
    assert_eq!(Announcement { summary: Default::default(), ..mixed.clone() }, alone);
    assert!(!mixed.summary.has_cluster_faults());
    assert!(mixed.summary.agrees_on_the_cluster(&alone.summary));
    assert!(!mixed.summary.agrees_on_the_cluster(&alone.within(0).summary));
}

#[test]
fn the_buckets_of_names_and_paths_never_change() {
    let summary = json!(crowded(1, 1).within(0).summary);
    let keys = |table: &str| Vec::from_iter(summary[table].as_object().unwrap().keys().cloned());
    assert_eq!(json!([keys("policies"), keys("paths")]), json!([["252", "559"], ["76", "1024"]]));
    let is_the_clusters = |bucket: u16| {
        from_value::<Summary>(json!({"faulting": [bucket]})).unwrap().has_cluster_faults()
    };
    assert!(is_the_clusters(255) && !is_the_clusters(256));
}

#[test]
fn a_reader_with_the_same_policies_learns_all_that_was_summarised() {
    let own = crowded(5, 5);
    let read = read(own.clone(), &own);
    assert!(read.moving.keys().eq(own.moving.keys()));
    assert_eq!(
        Announcement { summary: Default::default(), moving: own.moving.clone(), ..read },
        own
    );
}

#[test]
fn a_summarised_difference_holds_up_only_what_differs() {
    let versions = [plain("same"), at("edited", "/edited"), plain("a/same"), plain("b/edited")];
    let versions: Vec<&Arc<Version>> = versions.iter().collect();
    let mut replica = Replica::serving(&versions);
    let theirs =
        peer(&[versions[0], &at("edited", "/other"), versions[2], &edited(versions[3], 1)]);
    replica.see(&[theirs.clone().within(0)]);
    let states = ["same", "edited", "a/same", "b/edited"].map(|name| replica.state(name));
    assert_eq!(states, ["live", "waiting for pod-0", "live", "waiting for pod-0"]);
    let read = read(theirs, &replica.plan.announcement);
    assert!(read.faulting.is_empty() && !read.paths.contains_key("/edited"));
}

#[test]
fn an_entry_stays_for_a_summarised_policy_that_the_leader_lacks() {
    let kept = plain("kept");
    let deleted = at("deleted", "/deleted");
    let stored = crate::fixture::entries(&[&kept, &deleted]);
    let plan = Replica::serving(&[&kept]).plan;
    let count = |peer: Announcement| {
        register(&plan, &roster(&[peer.within(0)]), Phase::Validate, &stored, &Refusals::new())
            .len()
    };
    assert_eq!(count(peer(&[&kept, &deleted])), 2);
    assert_eq!(count(peer(&[&kept])), 1);
}

#[test]
fn a_replica_whose_lease_has_expired_is_waited_for_while_it_is_called() {
    assert_eq!(peer(&[]).after_lapse(false), None);
    let mut replica = Replica::serving(&[&plain("new")]);
    replica.see(&[peer(&[]).after_lapse(true).unwrap()]);
    assert_eq!(replica.state("new"), "waiting for pod-0 (ready, but cut off from the API server)");
}

#[test]
fn a_stage_is_shown_as_it_is_stored() {
    assert_eq!(Stage::Draining.to_string(), "draining");
}

//! What clusters store, and replicas of other releases read, must stay as it is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, from_value, json};
use tollgate_api::config::{Phase, PolicyDocument};
use tollgate_api::digest::Digest;
use tollgate_plan::{
    Announcement, Calls, Endpoint, Layout, Neighbours, Plan, Planner, Refusals, Registration,
    Roster, Selection, Setup, Stage, Style, Surroundings, Version, register,
};

fn plain(name: &str, phase: &str) -> Arc<Version> {
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]});
    let spec = json!({"module": "std:check", "phase": phase, "rules": [rule]});
    Version::new(PolicyDocument::named(name, &spec).unwrap(), &[], [Some(Digest::of("")), None])
}

/// That of a lone replica that serves the validator `pods`.
fn plan() -> Plan {
    let registration = Registration {
        name: "tollgate".into(),
        endpoint: Endpoint::Service("tollgate/tollgate".parse().unwrap()),
        ca_bundle: None,
        include_kube_system: false,
    };
    let mut selection = Selection::default();
    selection.layout = Layout::new([plain("pods", "validate")]).unwrap();
    let around = Surroundings {
        neighbours: &Neighbours::none(),
        calls: &Calls::new(),
        without_lookups: &BTreeMap::new(),
        now: Duration::ZERO,
    };
    let identity = Setup { basis: "basis".into(), registration: Some(registration) };
    Planner::new(identity).step(&selection.into(), &around)
}

/// As the release before shared entries writes it, for the same validator.
fn old_announcement(plan: &Plan) -> Value {
    json!({
        "policies": {"pods": plan.announcement.policies["pods"]},
        "paths": {"/validate/pods": plan.announcement.paths["/validate/pods"]},
        "gatedOff": ["trial"],
        "isComplete": true,
        "certificate": ["MIIB"],
    })
}

#[test]
fn an_announcement_from_before_shared_entries_is_that_of_a_serving_replica() {
    let plan = plan();
    let old: Announcement = from_value(old_announcement(&plan)).unwrap();
    assert_eq!(old.stage, Stage::Serving);
    assert!(old.counts() && old.is_complete && old.gated_off.contains("trial"));
    assert_eq!(old.certificate, ["MIIB"]);

    let peers = Roster::from([("old".to_owned(), old)]);
    let entries = register(&plan, &peers, Phase::Validate, &[], &Refusals::new());
    let paths: Vec<_> = entries.iter().map(|entry| &entry.path).collect();
    assert_eq!(paths, ["/validate/pods"], "it would answer 404 on a shared path");
}

#[test]
fn every_field_that_the_release_before_shared_entries_reads_is_still_written() {
    let plan = plan();
    let mut written = json!(Announcement {
        gated_off: ["trial".to_owned()].into(),
        certificate: vec!["MIIB".into()],
        ..plan.announcement.clone()
    });
    // That release looks up only the paths that it serves itself.
    written["paths"].as_object_mut().unwrap().retain(|path, _| path == "/validate/pods");
    for (field, value) in old_announcement(&plan).as_object().unwrap() {
        assert_eq!(written[field], *value, "{field}");
    }
}

#[test]
fn the_shared_paths_of_plain_policies_never_change() {
    let layout = Layout::new([plain("a", "validate"), plain("b", "mutate")]).unwrap();
    let paths: Vec<_> = layout.entries(Style::Shared).into_iter().map(|each| each.path).collect();
    assert_eq!(paths, ["/entries/mutate/2f5b511cb0af2ac4/1", "/entries/validate/2f5b511cb0af2ac4"]);
}

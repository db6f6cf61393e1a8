//! This module makes the view of a whole installation from what the API server holds.

use std::collections::{BTreeMap, HashSet};

use tollgate_api::config::Mode;
use tollgate_cluster::installation::Installation;
use tollgate_cluster::overview::{Overview, TeamPolicy};
use tollgate_cluster::summary::{State, Summary};
use tollgate_engine::activity::{Activity, Effect, Lane};
use tollgate_plan::Stage;

use super::view::{Health, PolicyLine, Scope, Standing, View};

pub fn view(overview: Overview) -> View {
    let Overview { time, namespace, installations, incidents, events_left_out, .. } = overview;
    let mut view = View {
        time,
        scope: namespace.map_or(Scope::Cluster, Scope::Namespace),
        shows_requests: true,
        reported: overview.reported,
        ..View::default()
    };
    match incidents {
        Some(incidents) => view.incidents = incidents,
        None => view.unlisted.push(
            "You may not list Events here, so none is shown. Name your namespace with -n.".into(),
        ),
    }
    if events_left_out > 0 {
        view.unlisted.push(format!("{events_left_out} older Events are left out."));
    }
    match installations.as_deref() {
        Some([installation, ..]) => add_installation(&mut view, installation),
        Some([]) => {
            view.health = Health::NotReady;
            let problem = "No replica announces itself. Only a server with --leader-elect does.";
            view.problems.push(problem.into());
            add_policies_heard_of(&mut view);
        }
        None => {
            view.notices.push(
                "You may not read Tollgate's Leases, so its state and its counts are not shown. If \
                 you may read those of one namespace, give --service."
                    .into(),
            );
            view.policies.extend(overview.team_policies.into_iter().map(team_policy));
            add_policies_heard_of(&mut view);
        }
    }
    view
}

fn add_installation(view: &mut View, installation: &Installation) {
    let summary = Summary::of(installation, view.time);
    let serving = summary.replicas.iter().filter(|it| it.stage == Stage::Serving).count();
    view.health = Health::of(&summary, serving > 0, !summary.problems.is_empty());
    view.policies = PolicyLine::all_of(&summary);
    view.facts = vec![
        ("Service", "", summary.service.clone()),
        ("Replicas serving", "", format!("{serving} of {}", summary.replicas.len())),
        ("Leader", "", installation.leader.clone().unwrap_or("None at present".into())),
    ];
    if view.scope != Scope::Cluster {
        view.notices.push("A policy's counts and its plot are those of all namespaces.".into());
    }
    view.notices.extend(summary.omissions());
    view.notices.extend(summary.notices().iter().map(|(label, text)| format!("{label}: {text}")));
    view.unlisted.extend(summary.caveats.iter().map(|caveat| super::html::sentence(caveat)));
    view.last_gap = installation.ledger.last_gap;
    view.silent_replicas = summary.silent_replicas;
    view.problems.extend(summary.problems);
    view.replicas = summary.replicas;
    view.exceptions = summary.exceptions;
}

/// A team's policy as its own status tells of it.
fn team_policy(TeamPolicy { name, mode, status }: TeamPolicy) -> PolicyLine {
    let ready = status.conditions.first().cloned().unwrap_or_default();
    let standing = match ready.reason.as_str() {
        "Enforced" => Standing::Served(State::Live),
        "Paused" => Standing::Served(State::Paused),
        "Faulting" => Standing::Served(State::Broken),
        "NeverCalled" => Standing::Served(State::Uncalled),
        _ if status.error.is_none() => Standing::Served(State::Waiting),
        _ if status.digest.is_some() => Standing::Served(State::Stale),
        _ => Standing::Unloaded,
    };
    let is_live = standing == Standing::Served(State::Live);
    PolicyLine {
        name,
        standing,
        detail: status.error.or((!is_live).then_some(ready.message)).unwrap_or_default(),
        mode: Some(mode),
        revision: status.usage.as_ref().map(|usage| usage.revision.clone()).unwrap_or_default(),
        activity: status.usage.map(|usage| Activity {
            since: usage.since,
            last_matched: Some(usage.last_matched),
            counts: usage.counts,
            ..Activity::default()
        }),
        ..PolicyLine::default()
    }
}

/// Without the Leases, a policy is known by its report, or else by its latest Event.
fn add_policies_heard_of(view: &mut View) {
    let mut heard = BTreeMap::new();
    let mut incidents: Vec<_> = view.incidents.iter().collect();
    incidents.sort_by_key(|incident| incident.last);
    for incident in incidents {
        // An Event does not tell `warn` from `audit`, nor the mode of an ignored fault.
        let mode = match incident.effect {
            Effect::FaultIgnored => None,
            effect if effect.lane() == Lane::Refused => Some(Mode::Enforce),
            _ => Some(Mode::Audit),
        };
        heard.insert(&incident.policy, (incident.revision.clone(), mode));
    }
    for (name, judged) in view.reported.iter().flat_map(|reported| &reported.policies) {
        let Some(revision) = judged.revisions.iter().flatten().next() else { continue };
        let known = heard.get(name).filter(|(known, _)| known == revision);
        let mode = judged.mode.or(known.and_then(|(_, mode)| *mode));
        heard.insert(name, (revision.clone(), mode));
    }
    let listed: HashSet<_> = view.policies.iter().map(|line| line.name.clone()).collect();
    for (name, (revision, mode)) in heard.into_iter().filter(|(name, _)| !listed.contains(*name)) {
        let detail = "known from its Events or reports".into();
        let line = PolicyLine { name: name.clone(), revision, mode, detail, ..Default::default() };
        view.policies.push(line);
    }
}

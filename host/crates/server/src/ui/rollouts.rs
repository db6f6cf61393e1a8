//! The status page's account of each policy in `warn` or `audit` mode: whether it is safe to
//! enforce, the evidence, and the workloads that it would refuse or change.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use tollgate_api::config::Mode;
use tollgate_cluster::overview::Existing;
use tollgate_engine::activity::{History, Incident, Lane, Workload};

use super::html::{Cell, cell, count_cell, element, fact, folding, table, time_cell, unknown_cell};
use super::incidents::workload_cell;
use super::plot;
use super::safety::{self, Assessment, Safety};
use super::view::{PolicyLine, View};

const COLUMNS: [(&str, &str); 6] = [
    ("Workload", ""),
    ("Requests", "number"),
    ("Stored objects", "number"),
    ("Since", "short"),
    ("Last request", "short"),
    ("Cause", "long"),
];
const MAX_WORKLOADS: usize = 200;
/// With more policies than this, each starts folded.
const MAX_OPEN: usize = 4;

/// What a policy would do to one workload.
#[derive(Default)]
struct Affected<'a> {
    incident: Option<Incident>,
    existing: Option<&'a Existing>,
}

pub fn render(view: &View) -> String {
    let mut by_revision = HashMap::<_, Vec<&Incident>>::new();
    for incident in view.incidents.iter().filter(|it| it.effect.lane() == Lane::Admitted) {
        by_revision.entry((&incident.policy, &incident.revision)).or_default().push(incident);
    }
    let assessed = view.policies.iter().filter_map(|line| {
        let incidents = by_revision.remove(&(&line.name, &line.revision)).unwrap_or_default();
        // A policy in `enforce` mode may have another mode in some namespaces.
        let holds_back = line.mode.is_some_and(|mode| mode != Mode::Enforce)
            || safety::held_back(line.activity.as_ref(), &incidents) != (0, 0);
        holds_back.then(|| (safety::assess(line, &incidents, view), line, incidents))
    });
    let mut assessed: Vec<_> = assessed.collect();
    if assessed.is_empty() {
        return element("p", "none", "No policy is known to be in warn or audit mode.");
    }
    assessed.sort_by_key(|(assessment, line, _)| (assessment.safety, &line.name));
    let is_open = assessed.len() <= MAX_OPEN;
    let cards = assessed.iter().map(|(assessment, line, incidents)| {
        let body = evidence(line, assessment, incidents, view) + &workloads(line, incidents, view);
        folding(&line.name, is_open, &heading(line, assessment), &body)
    });
    cards.collect()
}

fn heading(line: &PolicyLine, assessment: &Assessment) -> String {
    let (class, verdict) = match assessment.safety {
        Safety::WouldRefuse => ("verdict key bad", "Not safe"),
        Safety::WouldChange => ("verdict key warn", "Review its changes"),
        Safety::Unknown => ("verdict key none", "Not known"),
        Safety::Safe => ("verdict key good", "Safe to enforce"),
    };
    [
        element("span", "name key", &line.name),
        element("span", class, verdict),
        element("span", "reason", &assessment.reason),
    ]
    .join(" ")
}

fn evidence(
    line: &PolicyLine,
    assessment: &Assessment,
    incidents: &[&Incident],
    view: &View,
) -> String {
    let facts = [
        fact("Seen", "", &assessment.seen),
        fact("Already there", "", &assessment.stored),
        fact("Dropped", "", &assessment.dropped),
    ];
    // The counts reach further back than Events, but not every user may read them.
    let activity = line.activity.as_ref();
    let mut history = activity.map(|it| it.history.clone()).unwrap_or_default();
    if history == History::default() {
        incidents.iter().for_each(|incident| history.add(&incident.history));
    }
    let start = activity.map(|it| it.since).or(incidents.iter().map(|it| it.first).min());
    let plot =
        start.map(|start| plot::render(&history, start, view.time, "Would refuse or change"));
    format!("<div class=\"evidence\"><dl>{}</dl>{}</div>", facts.concat(), plot.unwrap_or_default())
}

fn workloads(line: &PolicyLine, incidents: &[&Incident], view: &View) -> String {
    let mut affected = BTreeMap::<&Workload, Affected>::new();
    for incident in incidents.iter().filter(|_| view.shows_requests) {
        match &mut affected.entry(&incident.workload).or_default().incident {
            Some(total) => total.add(incident),
            none => *none = Some((*incident).clone()),
        }
    }
    let judged = view.reported.as_ref().and_then(|reported| reported.policies.get(&line.name));
    for (workload, existing) in judged.iter().flat_map(|judged| &judged.workloads) {
        affected.entry(workload).or_default().existing = Some(existing);
    }
    if affected.is_empty() {
        return String::new();
    }
    let mut affected = Vec::from_iter(affected);
    affected.sort_by_key(|(_, it)| Reverse(it.incident.as_ref().map(|incident| incident.count)));
    let more = affected.len().saturating_sub(MAX_WORKLOADS);
    affected.truncate(MAX_WORKLOADS);
    let listed: u64 = affected.iter().filter_map(|(_, it)| Some(it.existing?.objects)).sum();
    let is_cut = more > 0 || judged.is_some_and(|it| it.fail.saturating_add(it.error) > listed);
    let note = is_cut.then(|| element("p", "notice", "There are more. Name a namespace with -n."));
    let rows = affected.iter().map(|(workload, it)| row(workload, it, judged.is_some(), view.time));
    format!("<div class=\"bounded\">{}</div>{}", table(&COLUMNS, rows), note.unwrap_or_default())
}

fn row(workload: &Workload, affected: &Affected, is_reported: bool, now: Timestamp) -> [Cell; 6] {
    let incident = affected.incident.as_ref();
    let existing = affected.existing;
    let firsts = incident.map(|it| it.first).into_iter().chain(existing.and_then(|it| it.since));
    let message = incident.map(|it| &it.message).or(existing.map(|it| &it.message));
    [
        workload_cell(workload),
        count_cell("number warn", incident.map_or(0, |it| it.count)),
        match is_reported {
            true => count_cell("number warn", existing.map_or(0, |it| it.objects)),
            false => unknown_cell(),
        },
        time_cell(firsts.min(), now, "–"),
        time_cell(incident.map(|it| it.last), now, "–"),
        cell("wide text key", message.map_or("", String::as_str)),
    ]
}

#[cfg(test)]
mod tests {
    use tollgate_engine::activity::Effect;

    use super::*;

    fn incident(effect: Effect, namespace: &str) -> Incident {
        Incident {
            policy: "staged".into(),
            revision: String::new(),
            effect,
            workload: Workload { namespace: namespace.into(), ..Workload::default() },
            request: String::new(),
            user: String::new(),
            message: String::new(),
            count: 1,
            first: Timestamp::UNIX_EPOCH,
            last: Timestamp::UNIX_EPOCH,
            history: History::default(),
        }
    }

    #[test]
    fn a_policy_that_is_enforced_in_some_namespaces_is_assessed_by_the_others() {
        let line =
            PolicyLine { name: "staged".into(), mode: Some(Mode::Enforce), ..Default::default() };
        let mut view = View { policies: vec![line], shows_requests: true, ..View::default() };
        view.incidents.push(incident(Effect::Denied, "canary"));
        assert!(!render(&view).contains("staged"));
        view.incidents.push(incident(Effect::WouldDeny, "shop"));
        let page = render(&view);
        assert!(page.contains("it would refuse 1 request") && page.contains("shop/"), "{page}");
        assert!(!page.contains("canary"), "{page}");
    }
}

//! The status page's list of refusals, would-be refusals and changes, and faults. Real refusals come
//! first, and have room of their own.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use tollgate_engine::activity::{Effect, Incident, Lane, Workload};

use super::html::{Cell, cell, element, paragraphs, table, time_cell};
use super::view::{Scope, View};

const COLUMNS: [(&str, &str); 6] = [
    ("Result", "short"),
    ("Last", "short"),
    ("Policy", "medium"),
    ("Workload", ""),
    ("User", "narrow"),
    ("Cause", "long"),
];
const NAMELESS_COLUMNS: [(&str, &str); 3] =
    [("Result", "short"), ("Last", "short"), ("Policy", "")];
/// The most rows of those that refused, and of the others.
const MAX_ROWS: usize = 1000;

pub fn render(view: &View) -> String {
    let mut notes = view.unlisted.clone();
    let totals;
    let mut incidents: Vec<_> = view.incidents.iter().collect();
    if !view.shows_requests {
        notes.push(
            "Anyone can read this port, so it names no object, user or cause. Run tollgate ui to \
             see them, or start the server with --expose-decisions."
                .into(),
        );
        totals = by_policy(&view.incidents);
        incidents = totals.iter().collect();
    }
    incidents.sort_by_key(|incident| Reverse(incident.last));
    let (refused, admitted): (Vec<_>, Vec<_>) =
        incidents.into_iter().partition(|it| it.effect.lane() == Lane::Refused);
    let left_out = refused.len().saturating_sub(MAX_ROWS) + admitted.len().saturating_sub(MAX_ROWS);
    if left_out > 0 {
        notes.push(format!("{left_out} older rows are left out. Name a namespace with -n."));
    }
    let notes = paragraphs("notice", &notes);
    if refused.is_empty() && admitted.is_empty() {
        let none = match view.scope {
            Scope::Replica(_) => "None on this replica since it started.",
            _ => "No Event tells of one. The API server keeps an Event for an hour, by default.",
        };
        return notes + &element("p", "none", none);
    }
    let served: HashSet<_> = view.policies.iter().map(|it| (&it.name, &it.revision)).collect();
    let shown = refused.into_iter().take(MAX_ROWS).chain(admitted.into_iter().take(MAX_ROWS));
    let rows = shown.map(|it| row(it, served.contains(&(&it.policy, &it.revision)), view));
    let columns = if view.shows_requests { &COLUMNS[..] } else { &NAMELESS_COLUMNS };
    format!("{notes}<div class=\"bounded\">{}</div>", table(columns, rows))
}

fn row(incident: &Incident, is_served: bool, view: &View) -> [Cell; 6] {
    let (class, result) = match incident.effect {
        Effect::Denied => ("result bad", "Denied"),
        Effect::FaultDenied => ("result bad", "Fault, denied"),
        Effect::WouldDeny => ("result warn", "Would deny"),
        Effect::FaultWouldDeny => ("result warn", "Fault, would deny"),
        Effect::WouldPatch => ("result warn", "Would patch"),
        Effect::FaultIgnored => ("result warn", "Fault, allowed"),
    };
    let times = (incident.count > 1).then(|| format!("{} times", incident.count));
    [
        cell(class, result).with_detail(times.unwrap_or_default()),
        time_cell(Some(incident.last), view.time, ""),
        cell("wide name key policy", &incident.policy).with_detail(if is_served {
            ""
        } else {
            "an earlier revision"
        }),
        workload_cell(&incident.workload).with_detail(&incident.request),
        cell("wide key user", &incident.user),
        cell("wide text key cause", &incident.message),
    ]
}

pub fn workload_cell(Workload { namespace, kind, name }: &Workload) -> Cell {
    let slash = if namespace.is_empty() { "" } else { "/" };
    cell("wide key workload", format!("{kind} {namespace}{slash}{name}"))
}

/// One incident for each revision and effect, with nothing of any request.
fn by_policy(incidents: &[Incident]) -> Vec<Incident> {
    let mut totals = BTreeMap::<_, Incident>::new();
    for incident in incidents {
        let nameless = Incident {
            workload: Workload::default(),
            request: String::new(),
            user: String::new(),
            message: String::new(),
            ..incident.clone()
        };
        let total = totals.entry((&incident.policy, &incident.revision, incident.effect));
        total.and_modify(|total| total.add(&nameless)).or_insert(nameless);
    }
    totals.into_values().collect()
}

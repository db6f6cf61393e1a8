//! The status page's table of policies, with those that need attention first.

use jiff::Timestamp;
use tollgate_cluster::summary::State;

use super::html::{Cell, cell, count_cell, element, minute, table, time_cell, unknown_cell};
use super::view::{PolicyLine, Scope, Standing, View};

const COLUMNS: [(&str, &str); 10] = [
    ("Policy", ""),
    ("State", "medium"),
    ("Revision", "revision"),
    ("Matched", "number"),
    ("Denied", "number"),
    ("Patched", "number"),
    ("Would deny", "number"),
    ("Would patch", "number"),
    ("Faults", "number"),
    ("Last match", "short"),
];

pub fn render(view: &View) -> String {
    if view.policies.is_empty() {
        return element("p", "none", "None is known.");
    }
    let is_one_replica = matches!(view.scope, Scope::Replica(_));
    let mut columns = COLUMNS;
    if is_one_replica {
        columns[COLUMNS.len() - 1] = ("Mean time", "number");
    }
    let mut lines: Vec<_> = view.policies.iter().collect();
    lines.sort_by_key(|line| (line.standing, &line.name));
    let rows = lines.into_iter().enumerate();
    table(&columns, rows.map(|(rank, line)| row(line, rank, is_one_replica, view.time)))
}

fn row(line: &PolicyLine, rank: usize, is_one_replica: bool, now: Timestamp) -> [Cell; 10] {
    let (class, word) = match line.standing {
        Standing::Unloaded => ("wide key bad", "Not loaded"),
        Standing::Served(State::Paused) => ("wide key bad", "Paused"),
        Standing::Served(State::Broken) => ("wide key bad", "Broken"),
        Standing::Served(State::Unregistered) => ("wide key bad", "Unregistered"),
        Standing::Served(State::Stale) => ("wide key warn", "Stale"),
        Standing::Served(State::Differs) => ("wide key warn", "Differs"),
        Standing::Served(State::Uncalled) => ("wide key warn", "Never called"),
        Standing::Served(State::Waiting) => ("wide key warn", "Waiting"),
        Standing::Served(State::Live) => ("wide key", "Live"),
        Standing::Retiring => ("wide key none", "Retiring"),
        Standing::Off => ("wide key none", "Off"),
        Standing::Unknown => ("wide key none", "Not known"),
    };
    let mode = line.mode.map(|mode| format!(", {mode}")).unwrap_or_default();
    let activity = line.activity.as_ref();
    let counts = activity.map(|it| it.counts).unwrap_or_default();
    let count = |class, count| match activity {
        Some(_) => count_cell(class, count),
        None => unknown_cell(),
    };
    let since = activity.map(|it| format!("since {}", minute(it.since)));
    let about = [since.unwrap_or_default(), line.module.clone()].join("\n");
    let last = match (is_one_replica, line.mean_time) {
        (true, Some(mean)) => cell("number", format!("{mean:.0?}")).ordered_by(mean.as_nanos()),
        (true, None) => unknown_cell(),
        (false, _) => {
            let otherwise = if activity.is_some() { "never" } else { "–" };
            time_cell(activity.and_then(|it| it.last_matched), now, otherwise)
        }
    };
    [
        cell("wide name key", &line.name),
        cell(class, format!("{word}{mode}")).with_detail(&line.detail).ordered_by(rank as u64),
        cell("wide code digest", &line.revision).with_detail(about.trim()),
        count("number", counts.matched),
        count("number", counts.denied),
        count("number", counts.patched),
        count("number warn", counts.would_deny),
        count("number warn", counts.would_patch),
        count("number bad", counts.faults),
        last,
    ]
}

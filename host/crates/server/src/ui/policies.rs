//! The status page's table of policies, with those that need attention first.

use tollgate_engine::policy::Policy;
use tollgate_engine::serving::Catalog;
use tollgate_plan::Progress;

use super::html::{Cell, cell, second, table};

const COLUMNS: [(&str, &str); 10] = [
    ("Policy", ""),
    ("State", "medium"),
    ("Revision", "short"),
    ("Allowed", "number"),
    ("Denied", "number"),
    ("Patched", "number"),
    ("Would deny", "number"),
    ("Would patch", "number"),
    ("Faults", "number"),
    ("Mean time", "number"),
];

/// From the most urgent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Broken,
    Paused,
    Stale,
    Waiting,
    Live,
}

pub fn render(catalog: &Catalog) -> String {
    let mut policies: Vec<_> =
        catalog.loaded.policies.iter().map(|it| (state(it, catalog), &**it)).collect();
    policies.sort_by_key(|((state, _), policy)| (*state, &policy.name));
    table(COLUMNS, policies.into_iter().map(|((state, detail), policy)| row(policy, state, detail)))
}

fn state(policy: &Policy, Catalog { plan, .. }: &Catalog) -> (State, String) {
    let error = plan.selection.errors.get(&policy.name).cloned();
    let progress = &plan.progress[&policy.name];
    match (error, policy.check_lookups()) {
        _ if plan.paused.contains(&policy.spec.phase) => {
            (State::Paused, "no request is sent to it".into())
        }
        (error, _) if !policy.is_available() => (State::Broken, error.unwrap_or_default()),
        (_, Err(error)) => (State::Broken, error.to_string()),
        (Some(error), _) => (State::Stale, format!("an older version is serving: {error}")),
        _ if matches!(progress, Progress::Live | Progress::Uncalled) => {
            (State::Live, String::new())
        }
        _ => (State::Waiting, progress.to_string()),
    }
}

fn row(policy: &Policy, state: State, detail: String) -> [Cell; 10] {
    let (class, word) = match state {
        State::Broken => ("wide bad", "Broken"),
        State::Paused => ("wide bad", "Paused"),
        State::Stale => ("wide warn", "Stale"),
        State::Waiting => ("wide warn", "Waiting"),
        State::Live => ("wide", "Live"),
    };
    let module = policy.module().map(|module| {
        let version = module.metadata.version.as_deref().unwrap_or_default();
        format!("module {version} {}, loaded {}", module.digest.short(), second(policy.loaded_at))
    });
    let totals = policy.totals();
    let count = |count: u64, class| {
        cell(if count > 0 { class } else { "number none" }, count).ordered_by(count)
    };
    let mean = totals.mean_latency.map_or("–".to_owned(), |mean| format!("{mean:.0?}"));
    [
        cell("wide name", &policy.name).with_detail(&policy.path),
        cell(class, format!("{word}, {}", policy.spec.mode))
            .with_detail(detail)
            .ordered_by(state as u8),
        cell("wide code", &policy.revision).with_detail(module.unwrap_or_default()),
        count(totals.allowed, "number"),
        count(totals.denied, "number"),
        count(totals.patched, "number"),
        count(totals.would_deny, "number warn"),
        count(totals.would_patch, "number warn"),
        count(totals.faults, "number bad"),
        cell("number", mean).ordered_by(totals.mean_latency.unwrap_or_default().as_nanos()),
    ]
}

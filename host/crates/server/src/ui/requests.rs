//! The status page's two lists of requests: recent refusals, and those on which a shadow differs.
//! Both show requests only under `--expose-decisions`.

use std::sync::Arc;

use tollgate_engine::policy::Policy;
use tollgate_engine::rollout::TrialReport;
use tollgate_engine::serving::Catalog;

use super::html::{cell, element, fact, second, table};
use crate::refusals::Repeated;
use crate::state::Server;

pub fn refusals(server: &Server) -> String {
    let latest = server.refusals.latest();
    if !server.options.expose_decisions {
        return element(
            "p",
            "none",
            "Start the server with --expose-decisions to see them here. The log has them too.",
        );
    } else if latest.is_empty() {
        return element("p", "none", "None on this replica since it started.");
    }
    let rows = latest.into_iter().map(|Repeated { refusal, last, count }| {
        let (class, result) = match (refusal.is_fault, refusal.denies) {
            (false, true) => ("bad", "Denied"),
            (false, false) => ("warn", "Would deny"),
            (true, true) => ("bad", "Fault, denied"),
            (true, false) => ("warn", "Fault, allowed"),
        };
        [
            cell(class, result).with_detail(if count > 1 {
                format!("{count} times")
            } else {
                String::new()
            }),
            cell("none", second(last)),
            cell("wide name", refusal.policy),
            cell("wide", refusal.action).with_detail(refusal.namespace),
            cell("wide", refusal.user),
            cell("wide text", refusal.cause),
        ]
    });
    table(
        [
            ("Result", "short"),
            ("Time", "short"),
            ("Policy", ""),
            ("Object", ""),
            ("User", ""),
            ("Cause", "long"),
        ],
        rows,
    )
}

pub fn shadows(server: &Server, catalog: &Catalog) -> String {
    let is_exposed = server.options.expose_decisions;
    let section = |policy: &Arc<Policy>| {
        let report = server.options.shadows.report(policy, is_exposed)?;
        Some(element("h2", "", format!("Shadow of {}", policy.name)) + &shadow(&report, is_exposed))
    };
    catalog.loaded.policies.iter().filter_map(section).collect()
}

fn shadow(report: &TrialReport, is_exposed: bool) -> String {
    let count = |name, count: u64| fact(name, if count > 0 { "bad" } else { "none" }, count);
    let facts = [
        fact("Agreements", "good", report.agreements),
        count("New denials", report.new_denials),
        count("New allows", report.new_allows),
        count("Different patches", report.different_patches),
        count("Faults", report.faults),
        count("Dropped", report.dropped),
    ];
    let rows = report.differences.iter().filter_map(|difference| {
        let details = difference.details.as_ref()?;
        Some([
            cell("", difference.change.words()),
            cell("none", second(difference.time)),
            cell("wide", format!("{} {}", details.kind, details.name))
                .with_detail(&details.namespace),
            cell("wide", &details.user),
            cell("wide text", &details.message),
        ])
    });
    let list = match (is_exposed, report.differences.is_empty()) {
        (false, _) => element(
            "p",
            "none",
            "Start the server with --expose-decisions to see which requests differ.",
        ),
        (true, true) => String::new(),
        (true, false) => table(
            [
                ("Change", "short"),
                ("Time", "short"),
                ("Object", ""),
                ("User", ""),
                ("Message", "long"),
            ],
            rows,
        ),
    };
    format!("<dl>{}</dl>{list}", facts.concat())
}

//! The status page's account of how each shadow differs from its policy. Only a replica knows that.

use tollgate_engine::rollout::TrialReport;

use super::html::{cell, element, fact, table, time_cell};
use super::view::View;

const COLUMNS: [(&str, &str); 5] =
    [("Change", "short"), ("Last", "short"), ("Object", ""), ("User", ""), ("Message", "long")];

pub fn render(view: &View) -> String {
    let section = |(policy, report): &(String, TrialReport)| {
        element("h2", "", format!("Shadow of {policy}")) + &shadow(report, view)
    };
    view.shadows.iter().map(section).collect()
}

fn shadow(report: &TrialReport, view: &View) -> String {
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
        let times = (difference.count > 1).then(|| format!("{} times", difference.count));
        Some([
            cell("result", difference.change.words()).with_detail(times.unwrap_or_default()),
            time_cell(Some(difference.time), view.time, ""),
            cell("wide", format!("{} {}", details.kind, details.name))
                .with_detail(&details.namespace),
            cell("wide user", &details.user),
            cell("wide text", &details.message),
        ])
    });
    let hidden = "Start the server with --expose-decisions to see which requests differ.";
    let list = match (view.shows_requests, report.differences.is_empty()) {
        (false, _) => element("p", "none", hidden),
        (true, true) => String::new(),
        (true, false) => table(&COLUMNS, rows),
    };
    format!("<dl>{}</dl>{list}", facts.concat())
}

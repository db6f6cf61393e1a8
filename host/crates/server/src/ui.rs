//! This module renders the status page. The page has no script, and [`cell`] escapes all its text.

use http::StatusCode;
use http::header::CONTENT_SECURITY_POLICY;
use quick_xml::escape::escape;
use tollgate_engine::policy::Policy;
use tollgate_engine::rollout::TrialReport;
use tollgate_engine::serving::Catalog;

use super::ports::Server;
use super::reply::{self, Reply};

const PAGE: &str = include_str!("ui.html");

pub fn page(server: &Server) -> Reply {
    let catalog = server.catalog.borrow().clone();
    let mut body = overview(server, &catalog);
    let headings = [
        "Policy",
        "Path",
        "Mode",
        "Module",
        "Loaded",
        "Allowed",
        "Denied",
        "Patched",
        "Faults",
        "Mean latency",
    ];
    body += "<h2>Policies</h2>";
    body += &table(
        "policies",
        &headings,
        catalog.loaded.policies.iter().map(|policy| policy_rows(policy, &catalog)),
    );
    for policy in catalog.loaded.policies.iter() {
        if let Some(report) = server.options.shadows.report(policy, server.options.expose_decisions)
        {
            body += &shadow(policy, &report, server.options.expose_decisions);
        }
    }
    let reply = reply::with_type(
        StatusCode::OK,
        "text/html; charset=utf-8",
        PAGE.replace("<!-- body -->", &body),
    );
    reply::with_header(
        reply,
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
    )
}

/// An HTML element with `text` escaped.
fn cell(tag: &'static str, class: &'static str, text: impl ToString) -> String {
    format!("<{tag} class=\"{class}\">{}</{tag}>", escape(text.to_string()))
}

fn table(class: &'static str, headings: &[&str], rows: impl Iterator<Item = String>) -> String {
    let headings: String = headings.iter().map(|heading| cell("th", "", heading)).collect();
    format!(
        "<div class=\"scroll\"><table class=\"{class}\"><tr>{headings}</tr>{}</table></div>",
        rows.collect::<String>()
    )
}

fn fact(name: &str, class: &'static str, value: impl ToString) -> String {
    format!("<div>{}{}</div>", cell("dt", "", name), cell("dd", class, value))
}

fn second(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

fn overview(server: &Server, catalog: &Catalog) -> String {
    let (class, state) =
        if server.health.readiness().ready { ("good", "Ready") } else { ("bad", "Not ready") };
    let (certificate_class, certificate) = match server.tls.identity() {
        Some(identity) if identity.is_expired() => {
            ("bad", format!("Expired {}", second(identity.not_after)))
        }
        Some(identity) => ("", format!("Expires {}", second(identity.not_after))),
        None => ("bad", "None yet".to_owned()),
    };
    let leader = match &server.options.leader {
        Some(leader) => leader.borrow().clone().unwrap_or_else(|| "None at present".to_owned()),
        None => "No election".to_owned(),
    };
    let facts = [
        fact("State", class, state),
        fact("Certificate", certificate_class, certificate),
        fact("Leader", "", leader),
        fact("Version", "", env!("CARGO_PKG_VERSION")),
    ];
    let errors = super::admin::parts(server).into_values().flatten();
    let elsewhere =
        errors.filter(|error| !catalog.plan.selection.errors.values().any(|shown| shown == error));
    format!(
        "<dl>{}</dl>{}",
        facts.concat(),
        elsewhere.map(|error| cell("p", "error", error)).collect::<String>()
    )
}

fn policy_rows(policy: &Policy, catalog: &Catalog) -> String {
    let module = policy.module().map_or("not loaded".to_owned(), |module| {
        let version = module.metadata.version.as_deref().unwrap_or_default();
        format!("{version} {}", module.digest.short())
    });
    let totals = policy.totals();
    let count =
        |count: u64, class| cell("td", if count > 0 { class } else { "number none" }, count);
    let cells = [
        cell("td", "name", &policy.name),
        cell("td", "code", &policy.path),
        cell("td", "", policy.spec.mode),
        cell("td", "code", module),
        cell("td", "none", second(policy.loaded_at)),
        count(totals.allowed, "number"),
        count(totals.denied, "number"),
        count(totals.patched, "number"),
        count(totals.faults, "number bad"),
        cell(
            "td",
            "number",
            totals.mean_latency.map_or("–".to_owned(), |mean| format!("{mean:.0?}")),
        ),
    ];
    let error = catalog.plan.selection.errors.get(&policy.name).map(|error| {
        format!(
            "<tr class=\"note\"><td colspan=\"{}\">{}</td></tr>",
            cells.len(),
            cell("p", "error", error)
        )
    });
    format!("<tr>{}</tr>{}", cells.concat(), error.unwrap_or_default())
}

fn shadow(policy: &Policy, report: &TrialReport, with_details: bool) -> String {
    let count = |name, count: u64| fact(name, if count > 0 { "bad" } else { "none" }, count);
    let facts = [
        fact("Agreements", "good", report.agreements),
        count("New denials", report.new_denials),
        count("New allows", report.new_allows),
        count("Different patches", report.different_patches),
        count("Faults", report.faults),
        count("Dropped", report.dropped),
    ];
    let mut section =
        cell("h2", "", format!("Shadow of {}", policy.name)) + "<dl>" + &facts.concat() + "</dl>";
    if !with_details {
        section += &cell(
            "p",
            "none",
            "Start the server with --expose-decisions to see which requests differ.",
        );
    } else if !report.differences.is_empty() {
        let rows = report.differences.iter().filter_map(|difference| {
            let details = difference.details.as_ref()?;
            let cells = [
                cell("td", "none", second(difference.time)),
                cell("td", "", difference.change.words()),
                cell("td", "", &details.namespace),
                cell("td", "", format!("{} {}", details.kind, details.name)),
                cell("td", "", &details.user),
                cell("td", "text", &details.message),
            ];
            Some(format!("<tr>{}</tr>", cells.concat()))
        });
        section += &table(
            "differences",
            &["Time", "Change", "Namespace", "Object", "User", "Message"],
            rows,
        );
    }
    section
}

use std::fs;

use serde_json::{Value, json};
use tollgate_tests::{
    cli, documents::Policy, folder::Folder, paths, process, review::Review, server::Server, tools,
    wait,
};

/// What Prometheus itself adds to a series.
const TARGET_LABELS: [&str; 2] = ["namespace", "pod"];

fn queries() -> Vec<String> {
    let read = |name| fs::read_to_string(paths::root("deploy/chart/files").join(name)).unwrap();
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let of_panels =
        targets.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "5m"));
    let alerts = read("alerts.yaml");
    of_panels
        .chain(
            alerts.lines().filter_map(|line| Some(line.trim().strip_prefix("expr: ")?.to_owned())),
        )
        .collect()
}

/// A scrape in which every family has a series.
fn scrape() -> String {
    let policies = [
        Policy::no_privileged().with("shadow", json!({"settings": {}})),
        Policy::validator("broken", json!({"act": {"fail": "no"}})),
    ];
    let server = Server::start(cli::serve().flag("--record", "recording").policies(&policies));
    server.admit("/validate/no-privileged", &Review::pod()).assert_passed();
    assert!(!server.admit("/validate/broken", &Review::pod()).allowed);
    server.rewrite(&policies[..1]);
    wait::for_value("every family has a series", || {
        let metrics = server.metrics();
        let families = ["reloads", "records", "shadow_evaluations"];
        families
            .iter()
            .all(|name| metrics.sum(&format!("tollgate_{name}_total"), &[]) > 0.0)
            .then_some(metrics.0)
    })
}

#[test]
fn every_query_names_only_metrics_and_labels_that_the_server_exports() {
    let (scrape, queries) = (scrape(), queries());
    assert!(queries.len() > 10);
    for query in queries {
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let name = query.split(|c| !is_word(c)).find(|word| word.starts_with("tollgate_")).unwrap();
        let series = scrape.lines().find(|line| line.split(['{', ' ']).next() == Some(name));
        let series = series.unwrap_or_else(|| panic!("{name} is not exported"));
        let between = |open, close| {
            query
                .split(open)
                .skip(1)
                .flat_map(move |rest: &str| rest.split(close).next().unwrap().split(','))
        };
        for term in between("by (", ")").chain(between("{", "}")) {
            let label = term.trim().split(|c| !is_word(c)).next().unwrap();
            assert!(
                TARGET_LABELS.contains(&label) || series.contains(&format!("{label}=")),
                "{name} has no label {label}"
            );
        }
    }
}

#[test]
fn prometheus_accepts_the_alerts_and_the_dashboards_queries() {
    if tools::skip_without(&["promtool"]) {
        return;
    }
    let rules: Vec<_> =
        queries().iter().map(|query| json!({"record": "query", "expr": query})).collect();
    let folder = Folder::default();
    let mut promtool = tools::command("promtool");
    promtool.args(["check", "rules"]).arg(paths::root("deploy/chart/files/alerts.yaml"));
    promtool.arg(
        folder.write(
            "queries.yaml",
            json!({"groups": [{"name": "all", "rules": rules}]}).to_string(),
        ),
    );
    process::run(promtool).exits(0);
}

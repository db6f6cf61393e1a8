use std::fs;

use serde_json::{Value, json};
use tollgate_tests::{
    cli, client, cluster::Cluster, documents::Policy, folder::Folder, paths, port::Port,
    process::Process, review::Review, server::Server, tools, wait,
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
fn scrape(cluster: &Cluster) -> String {
    let lookups = json!([{"apiVersion": "v1", "kind": "Namespace"}]);
    let policies = [
        Policy::no_privileged().with("shadow", json!({"settings": {}})),
        Policy::validator("broken", json!({"act": {"fail": "no"}})),
        Policy::new("looking", "std:no-privileged").with("lookups", lookups),
    ];
    let serve = cli::serve().env("KUBECONFIG", cluster.kubeconfig());
    let server = Server::start(serve.flag("--record", "recording").policies(&policies));
    server.admit("/validate/no-privileged", &Review::pod()).assert_passed();
    assert!(!server.admit("/validate/broken", &Review::pod()).allowed);
    server.rewrite(&[&policies[..], &[Policy::denying("added", "no")]].concat());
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
    let Some(cluster) = Cluster::start() else { return };
    let scrape = scrape(&cluster);
    let queries = queries();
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
fn prometheus_scrapes_the_server_runs_each_query_and_raises_an_alert() {
    if tools::skip_without(&["prometheus"]) {
        return;
    }
    let server = Server::with(&[Policy::no_privileged()]);
    let folder = Folder::default();
    let port = Port::reserve();
    let config = json!({
        "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
        "rule_files": [paths::root("deploy/chart/files/alerts.yaml")],
        "scrape_configs": [{"job_name": "tollgate", "static_configs": [{"targets": [server.health_address]}]}],
    });
    folder.write("prometheus.yml", config.to_string());
    let mut command = tools::command("prometheus");
    command.current_dir(folder.path()).arg(format!("--web.listen-address={}", port.address()));
    let mut prometheus = Process::spawn(command);
    let http = client::builder("").build().unwrap();
    let ask = |query: &str| {
        let url = reqwest::Url::parse_with_params(
            &format!("http://{}/api/v1/query", port.address()),
            [("query", query)],
        );
        http.get(url.unwrap()).send().and_then(|answer| answer.json::<Value>()).unwrap_or_default()
    };
    server.work.write("policies.yaml", "broken: [");
    wait::until("the alert is raised", || {
        prometheus.assert_running();
        ask(r#"ALERTS{alertname="TollgatePartDown",part="policies"}"#)["data"]["result"][0]
            .is_object()
    });
    for query in queries() {
        assert_eq!(ask(&query)["status"], "success", "{query}");
    }
}

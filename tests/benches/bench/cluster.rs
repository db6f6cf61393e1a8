//! Look-ups and audits as a cluster grows.

use std::ops::Range;
use std::thread;

use serde_json::json;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

use crate::measure::{self, REVIEW, SERVER_CPU, Target};

const WRITERS: usize = 16;

fn create(cluster: &Cluster, numbers: Range<usize>) {
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            let numbers = numbers.clone().skip(writer).step_by(WRITERS);
            scope.spawn(move || {
                for number in numbers {
                    let map = json!({"metadata": {"name": format!("map-{number}")}, "data": {"text": "x".repeat(1000)}});
                    cluster.create("/api/v1/namespaces/default/configmaps", &map).is(201);
                }
            });
        }
    });
}

pub fn run() {
    let cluster = Cluster::start().expect("etcd and kube-apiserver are needed");
    let getting =
        [Policy::validator("get", json!({"get": ["v1", "ConfigMap", "default", "map-50"]}))
            .with("lookups", json!([{"apiVersion": "v1", "kind": "ConfigMap"}]))];
    let denying =
        [Policy::denying("maps", "no").with("rules", json!([rule("CREATE", "", "configmaps")]))];
    println!(
        "| Objects | CPU per request with a get | Audit | Audit's peak memory |\n|---|---|---|---|"
    );
    for numbers in [0..100, 100..1_000, 1_000..10_000] {
        let count = numbers.end;
        create(&cluster, numbers);
        let server = Server::start(
            cli::serve_pinned(SERVER_CPU)
                .env("KUBECONFIG", cluster.kubeconfig())
                .policies(&getting),
        );
        let target = Target::of("", &server, "/validate/get", &Review::path(REVIEW));
        target.admit(&Review::pod()).assert_warned(&["map-50"]);
        let micros = measure::compare(&[target])[0].cpu_micros;

        let audit =
            Tollgate::new("audit").env("KUBECONFIG", cluster.kubeconfig()).flag("-n", "default");
        let (output, elapsed, peak) = measure::command(audit.arg("-p").policies(&denying));
        assert!(output.stdout.contains(&format!("{count} violations")), "{}", output.stderr);
        println!("| {count} | {micros:.0} µs | {elapsed:.1?} | {peak:.0} MiB |");
    }
}

//! What chains, a large policy, heavy settings and large bodies cost.

use serde_json::{Map, Value, json};
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::folder::Folder;
use tollgate_tests::review::Review;
use tollgate_tests::{cli, server::Server};

use crate::measure::{self, REVIEW, Target};
use crate::servers::tollgate;

/// Labels `key-0` and up, each with an expression of its own.
fn required(name: &str, count: usize) -> Policy {
    let expression =
        |n| (format!("key-{n}"), json!(format!("(team|app)-[a-z]+-{n}(\\.[0-9]{{1,3}})?")));
    Policy::new(name, "std:required-metadata")
        .with("rules", json!([rule("CREATE", "", "pods")]))
        .with("settings", json!({"labels": (0..count).map(expression).collect::<Map<_, _>>()}))
}

pub fn costs() {
    let mut policies = vec![
        Policy::no_privileged(),
        Policy::new("restricted", "std:pod-security")
            .with("settings", json!({"level": "restricted"})),
        required("one", 1),
        required("fifty", 50),
    ];
    policies.extend(
        (0..10)
            .map(|n| Policy::new(&format!("link-{n}"), "std:no-privileged").with("path", "/ten")),
    );
    let server = tollgate(&policies);
    let folder = Folder::default();
    let body = Review::path(REVIEW);
    let labelled = (0..50).fold(Review::captured(REVIEW), |review, n| {
        review.with(&format!("object/metadata/labels/key-{n}"), format!("team-shop-{n}.1"))
    });
    let labelled_body = folder.write("labelled.json", labelled.0.to_string());
    let targets = [
        Target::of("no-privileged", &server, "/validate/no-privileged", &body),
        Target::of("A chain of ten", &server, "/ten", &body),
        Target::of("pod-security, restricted", &server, "/validate/restricted", &body),
        Target::of("required-metadata, 1 expression", &server, "/validate/one", &labelled_body),
        Target::of("required-metadata, 50", &server, "/validate/fifty", &labelled_body),
    ];
    for target in &targets {
        target.admit(&labelled).assert_passed();
        assert!(!target.admit(&Review::privileged_pod()).allowed);
    }
    let figures = measure::compare(&targets);
    assert_eq!(server.metrics().sum("tollgate_faults_total", &[]), 0.0);
    measure::print_table(&targets, &figures);
    let ratio = |row: usize, base: usize| figures[row].cpu_micros / figures[base].cpu_micros;
    println!(
        "\nTen cost {:.1} times one, pod-security {:.1} times no-privileged, and 50 expressions {:.1} times one.",
        ratio(1, 0),
        ratio(2, 0),
        ratio(4, 3),
    );
}

/// The typical pod, grown to about `bytes` by containers, every one of which the policy reads.
pub fn grown(bytes: usize) -> Review {
    let review = Review::captured(REVIEW);
    let container = review.request()["object"]["spec"]["containers"][0].clone();
    let count = 1 + bytes.saturating_sub(review.0.to_string().len()) / container.to_string().len();
    review.with("object/spec/containers", Value::Array(vec![container; count]))
}

pub fn sizes() {
    println!("| Body | CPU per request | Per MB | Peak memory above idle |\n|---|---|---|---|");
    for kilobytes in [10, 100, 1_000, 10_000] {
        let server = tollgate(&[Policy::no_privileged()]);
        let idle = measure::reset_peak_memory(server.process.id());
        let folder = Folder::default();
        let text = grown(kilobytes * 1000).0.to_string();
        let body = folder.write("body.json", &text);
        let target = Target::of("", &server, "/validate/no-privileged", &body).over(1);
        let micros = measure::compare(&[target])[0].cpu_micros;
        assert_eq!(server.metrics().sum("tollgate_faults_total", &[]), 0.0);
        let growth = measure::mebibytes(server.process.id(), "VmHWM") - idle;
        let megabytes = text.len() as f64 / 1e6;
        println!(
            "| {:.0} KB | {micros:.0} µs | {:.2} ms | {growth:.1} MiB |",
            megabytes * 1e3,
            micros / 1e3 / megabytes
        );
    }
}

/// With a chain of mutators, whose cost leaves the load generator little of the second core to take.
pub fn cores() {
    let link = |name: String| Policy::inject(&name, json!({"labels": {&name: "yes"}}));
    let policies: Vec<_> = (0..10).map(|n| link(format!("p{n}")).with("path", "/p")).collect();
    let servers =
        ["0", "0,1"].map(|cpus| (cpus, Server::start(cli::serve_pinned(cpus).policies(&policies))));
    let targets = servers.each_ref().map(|(cpus, server)| {
        Target::of(&format!("inject on CPUs {cpus}"), server, "/p", &Review::path(REVIEW))
    });
    let figures = measure::compare(&targets);
    for (_, server) in &servers {
        assert_eq!(server.metrics().sum("tollgate_faults_total", &[]), 0.0);
    }
    measure::print_table(&targets, &figures);
    println!(
        "\nTwo cores serve {:.2} times what one does.",
        figures[1].per_second / figures[0].per_second
    );
}

//! What `std:verify-images` costs once its answers are cached, and what a hanging registry costs
//! another path.

use std::time::Instant;

use serde_json::{Value, json};
use tollgate_tests::cli;
use tollgate_tests::documents::Policy;
use tollgate_tests::proxy::Fault;
use tollgate_tests::registry::{Format, Registry};
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

use crate::measure::{self, REVIEW, SERVER_CPU, Target};
use crate::overload::beside;

/// The usual pod, with these images in its three containers.
fn pod(images: &[String]) -> Review {
    let mut review = Review::captured(REVIEW);
    let containers = review.0["request"]["object"]["spec"]["containers"].as_array_mut().unwrap();
    for (container, image) in containers.iter_mut().zip(images) {
        container["image"] = Value::from(&**image);
    }
    review
}

pub fn run() {
    let registry = Registry::start().expect("run `make peers`");
    let key = registry.new_key("team");
    let mut tagged = Vec::new();
    let mut pinned = Vec::new();
    for name in ["storefront", "proxy", "exporter"] {
        let digest = registry.push_image(&format!("{name}:1"));
        registry.sign("team", name, &digest, Format::Bundle);
        tagged.push(registry.name(&format!("{name}:1")));
        pinned.push(registry.name(&format!("{name}:1@{digest}")));
    }
    let verifying = |name: &str, phase: &str| {
        Policy::new(name, "std:verify-images")
            .with("phase", phase)
            .with(
                "capabilities",
                json!({"registries": [registry.address(), registry.proxy.address]}),
            )
            .with("settings", json!({"rules": [{"images": ["*"], "keys": [key]}]}))
    };
    let policies = [Policy::no_privileged(), verifying("v", "validate"), verifying("m", "mutate")];
    let server =
        Server::start(registry.allow(cli::serve_pinned(SERVER_CPU)).cold().policies(&policies));

    let tagged = pod(&tagged);
    let pinned = pod(&pinned);
    let started = Instant::now();
    let answer = server.admit("/mutate/m", &tagged);
    println!("A pod with three new images takes {:.0?}, on loopback.\n", started.elapsed());
    assert_eq!(answer.patched(&tagged), pinned.request()["object"]);
    server.admit("/validate/v", &pinned).assert_passed();

    let [tagged, pinned] = [("tagged", tagged), ("pinned", pinned)]
        .map(|(name, review)| registry.folder.write(name, review.0.to_string()));
    let targets = [
        Target::of("std:no-privileged", &server, "/validate/no-privileged", &pinned),
        Target::of("Validating three digests", &server, "/validate/v", &pinned),
        Target::of("The same as a mutator", &server, "/mutate/m", &pinned),
        Target::of("Pinning three tags", &server, "/mutate/m", &tagged),
    ];
    let figures = measure::compare(&targets);
    assert_eq!(server.metrics().sum("tollgate_faults_total", &[]), 0.0);
    measure::print_table(&targets, &figures);
    let [validating, mutating, pinning] =
        [1, 2, 3].map(|row| figures[row].cpu_micros / figures[0].cpu_micros);
    println!(
        "\nThese cost {validating:.2}, {mutating:.2} and {pinning:.2} times std:no-privileged."
    );
    hanging(&registry, &server);
}

fn hanging(registry: &Registry, server: &Server) {
    let p99 = || {
        let healthy = Target::of("", server, "/validate/no-privileged", &Review::path(REVIEW));
        measure::compare(&[healthy.at(1000)]).remove(0).p99_millis
    };
    let quiet = p99();
    registry.proxy.set(Fault::Hang);
    let stuck = pod(&[0, 1, 2].map(|tag| format!("{}/app:{tag}", registry.proxy.address)));
    let busy = beside(server, 64, "/mutate/m", &stuck.0.to_string(), p99);
    assert!(registry.proxy.connections() > 0);
    assert_eq!(server.metrics().decisions("no-privileged", "fault"), 0.0);
    println!(
        "At 1,000 requests/s another path has a p99 of {quiet:.2} ms, and of {busy:.2} ms while 64 clients wait on a registry that hangs."
    );
}

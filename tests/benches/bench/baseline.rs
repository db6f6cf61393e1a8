//! One rule on a typical pod: Tollgate, OPA, and Tollgate with no policy to run.

use serde_json::json;
use tollgate_tests::{
    documents::{Policy, rule},
    folder::Folder,
    rego,
    review::Review,
};

use crate::{
    measure::{self, REVIEW, Target},
    servers::{Opa, tollgate},
};

pub fn run() {
    let unmatched = Policy::new("unmatched", "std:no-privileged")
        .with("rules", json!([rule("CREATE", "batch", "jobs")]));
    let source = include_str!("no_privileged.rego");
    let folder = Folder::default();
    let compiled = folder.write("rego.wasm", rego::compile(source, "system/main"));
    let built = Policy::new("built", compiled.to_str().unwrap());
    let in_rego = Policy::new("rego", "std:rego")
        .with("settings", json!({"source": source}))
        .with("rules", json!([rule("CREATE", "", "pods")]));
    let server = tollgate(&[Policy::no_privileged(), unmatched, in_rego, built]);
    let opa = Opa::start(source);
    let body = Review::path(REVIEW);
    let targets = [
        Target::new("OPA", &opa.process, &opa.endpoint, "/", &body),
        Target::of("no-privileged", &server, "/validate/no-privileged", &body),
        Target::of("The same Rego, in std:rego", &server, "/validate/rego", &body),
        Target::of("The same Rego, from opa build", &server, "/validate/built", &body),
        Target::of("Floor", &server, "/validate/unmatched", &body),
    ];

    let [.., floor] = &targets;
    floor.admit(&Review::privileged_pod()).assert_passed();
    for target in &targets[..4] {
        target.admit(&Review::captured(REVIEW)).assert_passed();
        target.admit(&Review::privileged_pod()).assert_denied("privileged");
        for list in ["initContainers", "ephemeralContainers"] {
            let containers = json!([{"name": "extra", "securityContext": {"privileged": true}}]);
            let review = Review::captured(REVIEW).with(&format!("object/spec/{list}"), containers);
            target.admit(&review).assert_denied("extra");
        }
    }

    let figures = measure::compare(&targets);
    // A fault is an HTTP 200 too, so the load generator cannot tell.
    let metrics = server.metrics();
    assert_eq!(metrics.sum("tollgate_faults_total", &[]), 0.0);
    assert!(metrics.decisions("no-privileged", "allowed") >= figures[1].requests as f64);
    assert_eq!(metrics.sum("tollgate_decisions_total", &[("policy", "unmatched")]), 0.0);

    measure::print_table(&targets, &figures);
    let [opa, policy, in_rego, floor] = [0, 1, 2, 4].map(|row| figures[row].cpu_micros);
    println!(
        "\nno-privileged serves {:.1} times OPA's requests per CPU second, and costs {:.1} times \
         the floor. In std:rego the rule costs {:.2} times as much.",
        opa / policy,
        policy / floor,
        in_rego / policy,
    );
}

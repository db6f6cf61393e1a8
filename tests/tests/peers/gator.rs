//! `tollgate test` on gator's suites.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains, cli::Tollgate, folder::Folder, process::Output, review::pod_manifest,
};

use crate::gatekeeper::{constraint, template};

const TWINS: &str = r#"package twins
violation[{"msg": msg}] {
  data.inventory.namespace[where][_][_][input.review.object.metadata.name]
  msg := sprintf("a twin in %v", [where])
}"#;

fn run(assertions: Value) -> Output {
    let (folder, pod) = (Folder::default(), |name, namespace: &str| {
        let mut pod = pod_manifest(name, false);
        pod["metadata"]["namespace"] = namespace.into();
        pod.to_string()
    });
    folder.write("template.yaml", template("Twins", json!({"rego": TWINS})).to_string());
    folder.write(
        "constraint.yaml",
        constraint("Twins", "twins", json!({"enforcementAction": "dryrun"})).to_string(),
    );
    folder.write(
        "invalid.yaml",
        constraint("Twins", "twins", json!({"parameters": {"word": 1}})).to_string(),
    );
    folder.write("pod.yaml", pod("web", "a"));
    folder.write("others.yaml", format!("{}\n---\n{}", pod("web", "b"), pod("web", "c")));
    let cases = json!([
        {"name": "alone", "object": "pod.yaml", "assertions": [{"violations": "no"}]},
        {"name": "among-twins", "object": "pod.yaml", "inventory": ["others.yaml"], "assertions": assertions},
    ]);
    let tests = json!([
        {"name": "twins", "template": "template.yaml", "constraint": "constraint.yaml", "cases": cases},
        {"name": "mistyped", "template": "template.yaml", "constraint": "invalid.yaml", "invalid": true},
    ]);
    folder.write(
        "suite.yaml",
        json!({"apiVersion": "test.gatekeeper.sh/v1alpha1", "kind": "Suite", "tests": tests})
            .to_string(),
    );
    Tollgate::new("test").arg(folder.path()).run()
}

#[test]
fn a_suite_is_found_and_counts_each_violation() {
    let passed = run(
        json!([{"violations": "yes"}, {"violations": 2}, {"violations": 1, "message": "in [b]$"}]),
    );
    assert_contains!(passed.exits(0).stdout, "3 passed");
    assert_contains!(
        run(json!([{"violations": 1}])).exits(1).stdout,
        "among-twins",
        "expected 1 violations, but got 2"
    );
    assert_contains!(run(json!([])).exits(2).stderr, "suite.yaml", "no assertion");
}

//! The health port says where a problem is, and quotes no setting.

use serde_json::json;
use tollgate_tests::documents::{Policy, rule, yaml};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, wait};

const SECRET: &str = "hunter2";

/// A Policy as YAML, whose `spec` begins on line 5.
fn policy(spec: &str) -> String {
    format!("apiVersion: tollgate.dev/v1\nkind: Policy\nmetadata: {{name: a}}\nspec:\n{spec}\n")
}

#[test]
fn a_broken_setting_is_named_by_file_line_and_field_and_only_the_log_quotes_it() {
    let cel = |expression: &str| {
        policy(&format!(
            "  module: std:cel\n  settings:\n    validations:\n    - expression: {expression}"
        ))
    };
    let with_field = |line: &str| policy(&format!("  module: std:no-privileged\n  {line}"));
    let test = json!({
        "apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"},
        "spec": {"policies": ["a"], "cases": [{
            "name": "harmless",
            "object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}},
            "expect": {"allowed": true},
        }]},
    });
    let maps = json!([rule("CREATE", "", "configmaps")]);
    let constraint = "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: a}\n\
        spec: {validationFailureAction: hunter2, rules: [{name: r, \
        match: {any: [{resources: {kinds: [Pod]}}]}, validate: {pattern: {a: b}}}]}";
    let cases = [
        (
            policy("  module: std:trusted-images\n  settings:\n    registries: hunter2"),
            "line 6: policy a: spec.settings.registries is refused",
        ),
        (
            cel("pod.x == 'hunter2' +"),
            "policy a: spec.settings.validations[0].expression is refused",
        ),
        (cel("pod.spec.hunter2"), "line 8: policy a: spec.settings.validations[0].expression has"),
        (with_field("mode: hunter2"), "line 6: policy a: spec.mode is refused"),
        (with_field("limits: {timeout: hunter2}"), "line 6: policy a: spec.limits is refused"),
        (with_field("settings: {hunter2: 1, hunter2: 2}"), "line 6: it does not parse"),
        (
            with_field("matchConditions: [{name: b, expression: \"'hunter2' +\"}]"),
            "line 6: policy a: spec.matchConditions is refused",
        ),
        (
            yaml(&[Policy::validator("a", json!({"onConfigure": {"fail": SECRET}}))]),
            "policy a: spec.settings is refused",
        ),
        (
            yaml(&[Policy::denying("a", SECRET).with("rules", maps), Policy(test)]),
            "PolicyTest t: case",
        ),
        (constraint.to_owned(), "ClusterPolicy a: spec.validationFailureAction is refused"),
    ];
    let good = [Policy::denying("a", "old")];
    let server = Server::with(&good);
    for (file, place) in cases {
        let logged = server.process.stderr().matches(SECRET).count();
        server.work.write("policies.yaml", &file);
        assert_contains!(server.wait_for_health(503).to_string(), "policies.yaml: ", place);
        assert_contains!(server.probe("/ui").text().unwrap(), place);
        for page in ["/health", "/ui", "/policies", "/readyz?verbose", "/metrics"] {
            let text = server.probe(page).text().unwrap();
            assert!(!text.contains(SECRET), "{page} for {file}: {text}");
        }
        wait::until(&format!("the log has the cause of {file}"), || {
            server.process.stderr().matches(SECRET).count() > logged
        });
        server.rewrite(&good);
        server.wait_for_health(200);
    }
}

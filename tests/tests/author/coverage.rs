//! `tollgate test --coverage` names exactly the validations and rules that no case made fail.

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::documents::{Policy, rule};

fn on_config_maps(name: &str, module: &str, settings: Value) -> Value {
    let rules = json!([rule("CREATE", "", "configmaps")]);
    Policy::new(name, module).with("rules", rules).with("settings", settings).0
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "shop"}})
}

/// A case for each ConfigMap's name, with whether it is allowed.
fn policy_test(policy: &str, cases: &[(&str, bool)]) -> Value {
    let case = |(name, allowed): &(&str, bool)| json!({"name": name, "object": config_map(name), "expect": {"allowed": allowed}});
    json!({
        "apiVersion": "tollgate.dev/v1",
        "kind": "PolicyTest",
        "metadata": {"name": policy},
        "spec": {"policies": [policy], "cases": Vec::from_iter(cases.iter().map(case))},
    })
}

fn test(files: &[(&str, &[Value])]) -> Tollgate {
    let test = Tollgate::new("test").arg("--coverage");
    for (name, documents) in files {
        let documents: Vec<_> = documents.iter().map(Value::to_string).collect();
        test.work.write(name, documents.join("\n---\n"));
    }
    test
}

/// For each group of policies, their names and then each check, after `+` if it is covered.
#[track_caller]
fn coverage(test: Tollgate) -> Vec<String> {
    let report = test.flag("-o", "json").run().exits(0).json();
    let mut lines = Vec::new();
    for group in report["coverage"].as_array().unwrap() {
        lines.push(group["policies"].to_string());
        for check in group["checks"].as_array().unwrap() {
            let sign = if check["covered"] == true { '+' } else { '-' };
            lines.push(format!("{sign} {}", check["label"].as_str().unwrap()));
        }
    }
    lines
}

fn cel_documents() -> [Value; 3] {
    let validations = json!([
        {"expression": "object.metadata.name != 'a'", "message": "not a"},
        {"expression": "!object.metadata.name.startsWith('a')"},
        {"expression": "object.metadata.name != 'b'", "message": "not b"},
    ]);
    [
        on_config_maps("names", "std:cel", json!({"validations": validations})),
        on_config_maps("forgotten", "std:cel", json!({"validations": [{"expression": "true"}]})),
        policy_test("names", &[("a", false), ("c", true)]),
    ]
}

#[test]
fn each_validation_in_cel_counts_even_where_the_denial_tells_only_of_the_first() {
    assert_eq!(
        coverage(test(&[("all.yaml", &cel_documents())])),
        [
            r#"["names"]"#,
            "+ validations[0]: not a",
            "+ validations[1]: !object.metadata.name.startsWith('a')",
            "- validations[2]: not b",
            r#"["forgotten"]"#,
            "- validations[0]: true",
        ]
    );
    let text = test(&[("all.yaml", &cel_documents())]).run().exits(0).stdout;
    assert_contains!(
        text,
        "names (tested in ./all.yaml)\n  never failed  validations[2]: not b\n",
        "forgotten (no test names it)",
        "Cases made 2 of 4 validations and rules fail",
    );
    assert!(!text.contains("not a"), "{text}");
}

const REGO: &str = r#"package names
name := input.review.object.metadata.name
violation[{"msg": "named"}] { print("once"); name == input.parameters.name }
violation[{"msg": input.review.missing}] { true }
violation[it] { found[it] }
found[{"msg": "x"}] { name == "x" } {
  name == "y" }
unused[{"msg": "never heard"}] { true }"#;

#[test]
fn policies_with_the_same_rego_cover_it_together() {
    let policy = |name| {
        let settings = json!({"version": "v0", "source": REGO, "parameters": {"name": name}});
        on_config_maps(name, "std:rego", settings)
    };
    let documents = [
        policy("a"),
        policy("b"),
        policy_test("a", &[("a", false)]),
        policy_test("b", &[("y", false)]),
    ];
    let lines = coverage(test(&[("all.yaml", &documents)]));
    let starts: Vec<_> = lines.iter().map(|line| line.split(": ").next().unwrap()).collect();
    assert_eq!(
        starts,
        [
            r#"["a","b"]"#,
            "+ source:3",
            "- source:4",
            "+ source:5",
            "- source:6",
            "+ source:7",
            "- source:8"
        ]
    );
    let printed = test(&[("all.yaml", &documents)]).run().exits(0).stderr;
    assert_eq!(printed.matches("once").count(), 2, "{printed}");
}

#[test]
fn a_gator_suite_covers_its_template() {
    let template = json!({
        "apiVersion": "templates.gatekeeper.sh/v1",
        "kind": "ConstraintTemplate",
        "metadata": {"name": "names"},
        "spec": {
            "crd": {"spec": {"names": {"kind": "Names"}}},
            "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": REGO}],
        },
    });
    let constraint = json!({
        "apiVersion": "constraints.gatekeeper.sh/v1beta1",
        "kind": "Names",
        "metadata": {"name": "names"},
    });
    let case = json!({"name": "x", "object": "x.yaml", "assertions": [{"violations": 1}]});
    let suite = json!({
        "apiVersion": "test.gatekeeper.sh/v1alpha1",
        "kind": "Suite",
        "tests": [{"name": "t", "template": "t.yaml", "constraint": "c.yaml", "cases": [case]}],
    });
    let lines = coverage(test(&[
        ("t.yaml", &[template]),
        ("c.yaml", &[constraint]),
        ("x.yaml", &[config_map("x")]),
        ("suite.yaml", &[suite]),
    ]));
    let signs: String = lines[1..].iter().map(|line| &line[..1]).collect();
    assert_eq!(signs, "--++--", "{lines:?}");
}

#[test]
fn a_kyverno_test_covers_a_rule_through_its_copy_for_workloads() {
    let on_pods = |name: &str, action: &str, body: Value| json!({"name": name, "match": {"any": [{"resources": {"kinds": ["Pod"]}}]}, action: body});
    let expressions = json!([{"expression": "true"}, {"expression": "has(object.spec.nodeName)", "message": "placed"}]);
    let policy = json!({
        "apiVersion": "kyverno.io/v1",
        "kind": "ClusterPolicy",
        "metadata": {"name": "pods"},
        "spec": {"rules": [
            on_pods("host", "validate", json!({"message": "needs a host", "pattern": {"spec": {"hostname": "?*"}}})),
            on_pods("image", "validate", json!({"pattern": {"spec": {"containers": [{"image": "?*"}]}}})),
            on_pods("node", "validate", json!({"cel": {"expressions": expressions}})),
        ]},
    });
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {"template": {"spec": {"containers": [{"name": "app", "image": "app"}]}}},
    });
    let result = json!({"policy": "pods", "rule": "autogen-host", "kind": "Deployment", "resources": ["web"], "result": "fail"});
    let suite = json!({
        "apiVersion": "cli.kyverno.io/v1alpha1",
        "kind": "Test",
        "metadata": {"name": "t"},
        "policies": ["policy.yaml"],
        "resources": ["web.yaml"],
        "results": [result],
    });
    let files = [
        ("policy.yaml", &[policy][..]),
        ("web.yaml", &[deployment]),
        ("kyverno-test.yaml", &[suite]),
    ];
    assert_eq!(
        coverage(test(&files))[1..],
        [
            "+ rule host: needs a host",
            "- rule image",
            "- rule node, validations[0]: true",
            "+ rule node, validations[1]: placed",
        ]
    );
}

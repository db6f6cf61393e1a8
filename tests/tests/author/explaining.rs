//! `check --explain`, and messages that lead to the cause.

use std::fs;

use serde_json::{Value, json};
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, paths};

use crate::results;

fn labelling(name: &str) -> Policy {
    Policy::inject(name, json!({"labels": {name: "yes"}}))
}

fn pod() -> String {
    let mut pod = pod_manifest("web", true);
    pod["metadata"]["labels"] = json!({"app": "web"});
    pod.to_string()
}

#[test]
fn every_policy_is_explained() {
    let denying = |name| Policy::denying(name, "no");
    let condition = json!([{"name": "gpu", "expression": "has(object.metadata.labels.gpu)"}]);
    let policies = [
        (labelling("first"), true, "changed /metadata/labels/first"),
        (labelling("trial").with("mode", "warn"), true, "would change /metadata/labels/trial"),
        (Policy::no_privileged(), true, "denied: container \"app\" is privileged"),
        (
            denying("after-mutation")
                .with("objectSelector", json!({"matchLabels": {"first": "yes"}})),
            true,
            "denied: no",
        ),
        (denying("audited").with("mode", "audit"), true, "would deny, but its mode is audit"),
        (
            denying("excused")
                .with("exceptions", json!([{"groups": ["ops"], "reason": "on call"}])),
            true,
            "excepted: on call",
        ),
        (
            Policy::validator("broken", json!({"act": {"fail": "oops"}})),
            true,
            "failed, which denies: oops",
        ),
        (denying("jobs").with("rules", json!([rule("CREATE", "batch", "jobs")])), false, "no rule"),
        (denying("prod").with("namespaces", json!(["prod"])), false, "spec.namespaces"),
        (
            denying("tier").with("namespaceSelector", json!({"matchLabels": {"a": "b"}})),
            false,
            "namespaceSelector",
        ),
        (
            denying("label").with("objectSelector", json!({"matchLabels": {"a": "b"}})),
            false,
            "objectSelector",
        ),
        (denying("gpus").with("matchConditions", condition), false, "match condition gpu"),
        (denying("later").with("gate", "Later"), false, "feature gate"),
    ];
    let documents: Vec<_> = policies.iter().map(|(policy, ..)| policy.clone()).collect();
    let check =
        || cli::check(&documents).file("pod.json", pod()).arg("--explain").flag("--group", "ops");
    let explanation = results(check(), 1)[0]["explanation"].take();
    assert_eq!(explanation.as_array().unwrap().len(), policies.len());
    let text = check().run().exits(1).stdout;
    for (policy, matched, reason) in &policies {
        let own = explanation
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["policy"] == policy.name())
            .unwrap();
        assert_eq!(
            (&own["matched"], own["microseconds"].is_u64()),
            (&json!(matched), *matched),
            "{own}"
        );
        assert_contains!(own["reason"].as_str().unwrap(), reason);
        assert_contains!(text, &format!("{}: {}", policy.name(), own["reason"].as_str().unwrap()));
    }
    assert_eq!(explanation[0]["patch"][0]["value"], "yes");
    assert_eq!(
        results(cli::check(&documents).file("pod.json", pod()), 1)[0].get("explanation"),
        None
    );
}

#[test]
fn a_policy_behind_a_refusing_mutator_is_said_not_to_have_run() {
    let policies =
        [Policy::mutator("refusing", json!({"patchText": "["})), Policy::no_privileged()];
    let result = &results(cli::check(&policies).file("pod.json", pod()).arg("--explain"), 1)[0];
    assert_contains!(result["explanation"][1]["reason"].as_str().unwrap(), "not run");
}

#[test]
fn audit_annotations_name_each_mutator_and_its_paths() {
    let server = Server::with(
        &[labelling("a"), labelling("b"), labelling("c").with("mode", "audit")]
            .map(|it| it.with("path", "/all")),
    );
    let answer =
        server.admit("/all", &Review::pod().with("object/metadata/labels", json!({"app": "web"})));
    assert_eq!(
        json!(answer.annotations),
        json!({"a.patched": "/metadata/labels/a", "b.patched": "/metadata/labels/b"})
    );
}

#[test]
fn the_charts_values_are_a_source() {
    let values = "replicas: 3\nfeatureGates: {Strict: true}\nsources: [std:no-privileged]\npolicies:\n  removed: null\n  names:\n    module: std:cel\n    gate: Strict\n    settings: {validations: [{expression: \"object.metadata.name != 'web'\"}]}\n    rules: [{apiGroups: [''], resources: [pods], operations: [CREATE]}]\n";
    let check = |values: &str| {
        Tollgate::new("check").arg("-p").file("values.yaml", values).file("pod.json", pod())
    };
    let verdicts = results(check(values), 1)[0]["verdicts"].take();
    let denying: Vec<_> =
        verdicts.as_array().unwrap().iter().map(|it| (&it["policy"], &it["outcome"])).collect();
    assert_eq!(json!(denying), json!([["names", "denied"], ["no-privileged", "denied"]]));
    assert_contains!(
        check(&values.replace("gate:", "gait:")).run().exits(2).stderr,
        "values.yaml: line 8",
        "gait"
    );
}

#[test]
fn a_misspelt_field_is_reported_at_its_own_line() {
    let text = "# A comment.\n---\napiVersion: tollgate.dev/v1\nkind: Policy\nmetadata:\n  name: a\nspec:\n  module: std:cel\n  mode: warn\n  rules:\n  - apiGroups: ['']\n    resources: [pods]\n    operations: [CREATE]\n  settings:\n    validations:\n    - expression: 'true'\n      message: never\n";
    for (right, wrong, line) in [
        ("  name:", "  name: a\n  lables:", 7),
        ("mode:", "mod:", 9),
        ("warn", "warning", 9),
        ("operations", "operation", 13),
        ("message", "mesage", 17),
    ] {
        for newline in ["\n", "\r\n"] {
            let file = text.replacen(right, wrong, 1).replace('\n', newline);
            let check =
                Tollgate::new("check").arg("-p").file("a.yaml", file).file("pod.json", pod());
            assert_contains!(check.run().exits(2).stderr, &format!("a.yaml: line {line}: "));
        }
    }
}

#[test]
fn no_standard_policy_words_a_denial_as_rust_prints_a_value() {
    let mut pod = pod_manifest("web", true);
    pod["spec"]["containers"][0]["securityContext"]["capabilities"] =
        json!({"add": ["NET_ADMIN", "SYS_TIME"]});
    pod["spec"]["securityContext"] = json!({"sysctls": [{"name": "kernel.msgmax", "value": "1"}]});
    let mut check = Tollgate::new("check").file("pod.json", pod.to_string());
    let validators =
        ["no-privileged", "pod-security", "required-metadata", "resource-limits", "trusted-images"];
    for name in validators {
        check = check.arg("-p").file(
            &format!("{name}.yaml"),
            fs::read(paths::root(&format!("policies/{name}/policy.yaml"))).unwrap(),
        );
    }
    let result: &Value = &results(check, 1)[0];
    let message = result["message"].as_str().unwrap();
    assert_contains!(
        message,
        "capabilities.add must not hold \"NET_ADMIN\", \"SYS_TIME\"",
        "\"kernel.msgmax\""
    );
    assert!(
        ![" [\"", "Some(", "None", " {\""].iter().any(|mark| message.contains(mark)),
        "{message}"
    );
}

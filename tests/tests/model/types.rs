//! CEL's type checker, in every place that holds CEL.

mod mutants;
mod oracle;

use serde_json::{Value, json};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::process::Output;
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, kyverno, paths};

/// Checks a privileged pod against the documents.
fn check_documents(documents: &[Value], flags: &[&str]) -> Output {
    let check = flags.iter().fold(Tollgate::new("check"), Tollgate::arg);
    let check = check.file("pod.json", pod_manifest("web", true).to_string());
    check.arg("-p").file("policies.yaml", kyverno::stream(documents)).run()
}

fn check(policies: &[Policy]) -> Output {
    check_documents(&policies.iter().map(|it| it.0.clone()).collect::<Vec<_>>(), &[])
}

fn for_pods(policy: Policy) -> Policy {
    policy.with("rules", json!([rule("CREATE", "", "pods")]))
}

#[test]
fn everyday_mistakes_refuse_a_policy_and_name_the_fix() {
    let on_pods = |expression| for_pods(Policy::cel("p", expression));
    let is_unprivileged =
        "object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false))";
    check(&[on_pods(is_unprivileged)]).exits(1);
    let cases = [
        (
            on_pods("!has(object.spec.containres) || false"),
            "PodSpec has no field `containres`; did you mean `containers`?",
        ),
        (
            on_pods(&is_unprivileged.replace("privileged", "priviliged")),
            "did you mean `privileged`?",
        ),
        (Policy::cel("p", "!pod.spec.?hostNetwrok.orValue(false)"), "did you mean `hostNetwork`?"),
        (
            on_pods("object.spec.containers.all(c, c.securityContext.privileged != 'true')"),
            "bool never equals string",
        ),
        (
            Policy::cel("p", "!has(object.spec.containers)")
                .with("rules", json!([rule("CREATE", "apps", "deployments")])),
            "did you mean `template.spec.containers`?",
        ),
        // The module's default rules give `object` its kinds.
        (Policy::cel("p", "pod == null || has(object.sepc)"), "did you mean `spec`?"),
        (on_pods("request.userInfo.name != 'a'"), "UserInfo has no field `name`"),
        (on_pods("has(namespaceObject.metadata.lables)"), "did you mean `labels`?"),
        (on_pods("object.spec.hostname"), "the result must be bool"),
    ];
    for (policy, expected) in cases {
        let errors = check(&[policy]).exits(2).stderr;
        assert_contains!(errors, "policies.yaml", "validations[0].expression", expected, "^");
    }
}

#[test]
fn every_expression_of_a_policy_is_checked() {
    let with = |settings| for_pods(Policy::new("p", "std:cel")).with("settings", settings);
    let mutating = |mutation| with(json!({"mutations": [mutation]})).with("phase", "mutate");
    let conditional = |expression: &str| {
        Policy::no_privileged()
            .with("matchConditions", json!([{"name": "c", "expression": expression}]))
    };
    let cases = [
        (conditional("has(object.metadata.lables)"), "matchConditions[0].expression", "`labels`"),
        (
            conditional("has(namespaceObject.metadata)"),
            "matchConditions[0].expression",
            "always null",
        ),
        (
            with(json!({
                "variables": [{"name": "all", "expression": "object.spec.containers"}],
                "validations": [{"expression": "true", "messageExpression": "variables.all[0].nmae"}],
            })),
            "validations[0].messageExpression",
            "`name`",
        ),
        (
            with(json!({
                "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
                "auditAnnotations": [{"key": "k", "valueExpression": "params.spec.limit"}],
            })),
            "auditAnnotations[0].valueExpression",
            "ConfigMap has no field `spec`",
        ),
        (
            mutating(
                json!({"applyConfiguration": {"expression": "Object{spec: Object.spec{priority: '1'}}"}}),
            ),
            "mutations[0].applyConfiguration.expression",
            "writes string where int belongs",
        ),
        (
            mutating(
                json!({"jsonPatch": {"expression": "[JSONPatch{op: 'remove', path: '/spec/hostPid'}]"}}),
            ),
            "mutations[0].jsonPatch.expression",
            "`hostPID`",
        ),
    ];
    for (policy, field, expected) in cases {
        assert_contains!(check(&[policy]).exits(2).stderr, field, expected);
    }
}

#[test]
fn what_may_work_is_no_finding() {
    let on = |name, rules: Value, expression| Policy::cel(name, expression).with("rules", rules);
    let pods = rule("CREATE", "", "pods");
    let output = check(&[
        on(
            "one-kind",
            json!([pods, rule("CREATE", "apps", "deployments")]),
            "!has(object.spec.replicas)",
        ),
        on("wildcard", json!([rule("CREATE", "", "*")]), "!has(object.anything)"),
        on(
            "unknown",
            json!([pods, rule("CREATE", "example.com", "widgets")]),
            "!has(object.spec.size)",
        ),
        on("key", json!([pods]), "!object.metadata.?labels.?anything.hasValue()"),
        on("escape", json!([pods]), "!has(dyn(object.spec).newerField)"),
        on(
            "scale",
            json!([rule("UPDATE", "apps", "deployments/scale")]),
            "object.spec.replicas > 0",
        ),
    ]);
    assert!(!output.exits(0).stderr.contains("finding"));
}

#[test]
fn a_custom_kind_is_checked_by_its_definition() {
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let run = |expression| {
        let policy = Policy::cel("p", expression)
            .with("rules", json!([rule("CREATE", "example.com", "widgets")]));
        let check = Tollgate::new("check").file("pod.json", pod_manifest("web", true).to_string());
        let check = check.arg("--context").file("crd.json", definition.to_string());
        check.arg("-p").policies(&[policy]).run()
    };
    run("object.spec.size > 1 && object.kind + object.apiVersion != object.metadata.name").exits(0);
    assert_contains!(run("object.spec.szie > 1").exits(2).stderr, "did you mean `size`?");
}

/// Each engine's documents, around one validation for pods.
fn foreign(expression: &str) -> [Vec<Value>; 4] {
    let document = |api_version: &str, kind: &str, name: &str, spec| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let validations = json!([{"expression": expression}]);
    let mut pods = rule("CREATE", "", "pods");
    pods["apiVersions"] = json!(["v1"]);
    let policy = json!({"matchConstraints": {"resourceRules": [pods]}, "validations": validations});
    let binding = json!({"policyName": "p", "validationActions": ["Deny"]});
    let code = json!([{"engine": "K8sNativeValidation", "source": {"validations": validations}}]);
    let template = json!({
        "crd": {"spec": {"names": {"kind": "Sample"}}},
        "targets": [{"target": "admission.k8s.gatekeeper.sh", "code": code}],
    });
    let constraint = json!({"match": {"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]}});
    let of_kind = |kind: &str, validations: &Value| {
        json!({
            "name": kind.to_lowercase(),
            "match": {"any": [{"resources": {"kinds": [kind]}}]},
            "validate": {"failureAction": "Enforce", "cel": {"expressions": validations}},
        })
    };
    // The second rule's kind has `replicas`, which must not excuse the first.
    let of_deployments = json!([{"expression": "object.spec.replicas > 0"}]);
    let rules = [of_kind("Pod", &validations), of_kind("Deployment", &of_deployments)];
    let admission = "admissionregistration.k8s.io/v1";
    [
        vec![
            document(admission, "ValidatingAdmissionPolicy", "p", policy.clone()),
            document(admission, "ValidatingAdmissionPolicyBinding", "b", binding),
        ],
        vec![
            document("templates.gatekeeper.sh/v1", "ConstraintTemplate", "sample", template),
            document("constraints.gatekeeper.sh/v1beta1", "Sample", "p", constraint),
        ],
        vec![document("kyverno.io/v1", "ClusterPolicy", "p", json!({"rules": rules}))],
        vec![document("policies.kyverno.io/v1alpha1", "ValidatingPolicy", "p", policy)],
    ]
}

#[test]
fn another_engines_document_loads_with_its_finding_unless_strict() {
    for documents in foreign("!has(object.spec.replicas)") {
        let warnings = check_documents(&documents, &[]).exits(0).stderr;
        assert_eq!(warnings.matches("PodSpec has no field `replicas`").count(), 1, "{warnings}");
        assert_contains!(check_documents(&documents, &["--strict"]).exits(2).stderr, "`replicas`");
    }
    let for_two_kinds =
        "object.kind == 'Service' ? has(object.spec.ports) : has(object.spec.containers)";
    for documents in foreign(for_two_kinds) {
        check_documents(&documents, &["--strict"]).exits(0);
    }
}

#[test]
fn a_rule_that_autogen_cannot_redirect_has_a_finding() {
    let [.., documents] = foreign("!object.?spec.?hostNetwork.orValue(false)");
    let warnings = check_documents(&documents, &[]).exits(0).stderr;
    assert_contains!(warnings, "did you mean `template.spec.hostNetwork`?");
}

#[test]
fn a_condition_on_an_attestation_is_checked() {
    let attestation = json!({"predicateType": "https://example.com/scan", "conditions": ["checkedAt > timestamp(0)"]});
    let signer = json!({"issuer": "https://example.com", "subject": "a"});
    let rule = json!({"images": ["registry.example/*"], "keyless": [signer], "attestations": [attestation]});
    let policy = Policy::new("p", "std:verify-images")
        .with("capabilities", json!({"registries": ["registry.example"]}))
        .with("settings", json!({"rules": [rule]}));
    let errors = check(&[policy]).exits(2).stderr;
    assert_contains!(errors, "rules[0].attestations[0].conditions[0]", "(string, timestamp)");
}

#[test]
fn the_cookbook_has_no_finding() {
    let output = Tollgate::new("test").arg("--strict").arg(paths::root("examples/cookbook")).run();
    assert!(!output.exits(0).stderr.contains("finding"));
}

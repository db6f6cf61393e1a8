//! A rule that cannot work does not load, whatever its module.

use serde_json::{Value, json};
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::fleet::Fleet;
use tollgate_tests::process::Output;
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, wait};

use crate::definition;

fn with_rule(rule: Value) -> Policy {
    Policy::no_privileged().with("rules", json!([rule]))
}

fn check(policy: Policy) -> Tollgate {
    cli::check(&[policy]).file("pod.json", pod_manifest("web", false).to_string())
}

#[test]
fn a_rule_that_no_request_can_match_is_refused_with_its_fix() {
    let edited = |field: &str, value: Value, mut rule: Value| {
        rule[field] = value;
        rule
    };
    let cases = [
        (rule("CREATE", "networking.k8s.io", "ingress"), r#"did you mean "ingresses"?"#),
        (rule("CREATE", "", "deployments"), r#"it is in "apps""#),
        (rule("CREATE", "app", "deployments"), r#"it is in "apps""#),
        (rule("CONNECT", "", "pods/exce"), r#"did you mean "pods/exec"?"#),
        (edited("apiVersions", json!(["v1beta1"]), rule("CREATE", "batch", "cronjobs")), "v1?"),
        (edited("scope", json!("Cluster"), rule("CREATE", "", "pods")), "scope"),
        (rule("CREATE", "", "pods/exec"), "only as CONNECT"),
        (rule("*", "", "pods/log"), "only read"),
        (
            rule("*", "admissionregistration.k8s.io", "validatingwebhookconfigurations"),
            "never sends",
        ),
        (rule("*", "admissionregistration.k8s.io", "validatingadmissionpolicies"), "never sends"),
        (rule("*", "coordination.k8s.io", "leases"), "never registers"),
        (rule("*", "tollgate.dev", "policies"), "never registers"),
    ];
    for (rule, fix) in cases {
        let refusal = check(with_rule(rule)).run().exits(2).stderr;
        assert_contains!(refusal, "policies.yaml", "spec.rules[0].resources[0]", fix);
    }
}

#[test]
fn a_cross_product_and_an_unknown_group_are_no_findings() {
    let product = json!({"apiGroups": ["", "apps"], "resources": ["pods", "deployments"], "operations": ["CREATE"]});
    let rules = [
        product,
        rule("CREATE", "example.com", "widgets"),
        rule("*", "*", "routes"),
        rule("*", "*", "*/*"),
    ];
    for rule in rules {
        assert_eq!(check(with_rule(rule)).run().exits(0).stderr, "");
    }
}

#[test]
fn a_crd_among_the_files_makes_a_misspelt_plural_a_finding() {
    let context = definition("Widget", "widgets", "Namespaced", &["size"]).to_string();
    let check = |resource| {
        let policy = with_rule(rule("CREATE", "example.com", resource));
        check(policy).arg("--context").file("crd.json", &context).run()
    };
    assert_contains!(check("widget").exits(2).stderr, r#"did you mean "widgets"?"#);
    // The group may have more CRDs than the one at hand.
    check("sprockets").exits(0);
}

#[test]
fn a_namespace_that_the_webhooks_leave_out_is_a_finding() {
    let by_label = json!({"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}});
    for (field, value) in [("namespaces", json!(["kube-system"])), ("namespaceSelector", by_label)]
    {
        let policy = Policy::no_privileged().with(field, value);
        assert_contains!(
            check(policy.clone()).run().exits(2).stderr,
            field,
            "--include-kube-system"
        );
        check(policy).arg("--include-kube-system").run().exits(0);
    }
}

#[test]
fn a_policy_with_no_rules_gets_the_clusters_error() {
    let check =
        Tollgate::new("check").arg("-p").file("p.json", Policy::cel("all", "false").0.to_string());
    let check = check.file("pod.json", pod_manifest("web", false).to_string());
    assert_contains!(check.run().exits(2).stderr, "policy all has no rules");
}

fn admission_policy(resource: &str) -> String {
    let version = "admissionregistration.k8s.io/v1";
    let policy = json!({
        "apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "theirs"},
        "spec": {
            "matchConstraints": {"resourceRules": [rule("CREATE", "networking.k8s.io", resource)]},
            "validations": [{"expression": "false"}],
        },
    });
    let binding = json!({
        "apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "theirs"},
        "spec": {"policyName": "theirs", "validationActions": ["Deny"]},
    });
    format!("{policy}\n{binding}")
}

#[test]
fn another_engines_document_loads_with_its_finding_unless_strict() {
    let check = || {
        let check =
            Tollgate::new("check").arg("-p").file("theirs.json", admission_policy("ingress"));
        check.file("pod.json", pod_manifest("web", false).to_string())
    };
    assert_contains!(check().run().exits(0).stderr, "policy theirs has a finding", "ingresses");
    assert_contains!(check().arg("--strict").run().exits(2).stderr, "ingresses");
}

fn status(fleet: &Fleet, arguments: &[&str]) -> Output {
    let status = Tollgate::new("status").env("KUBECONFIG", fleet.release.cluster.kubeconfig());
    arguments.iter().fold(status, Tollgate::arg).run()
}

#[test]
fn in_a_cluster_a_crd_is_awaited_and_a_later_finding_takes_nothing_out_of_force() {
    let rules = json!([rule("CREATE", "example.com", "widgets")]);
    let sized = |name| Policy::cel(name, "object.spec.size < 10").with("rules", rules.clone());
    let values = json!({"policies": {"in-a-file": sized("in-a-file").0["spec"]}});
    let Some(mut fleet) = Fleet::start(values) else { return };
    fleet.release.apply(&sized("sized"));
    let waiting = fleet.release.wait_for_reason("sized", "WaitingForCRD");
    assert_contains!(waiting.to_string(), "widgets.example.com");
    wait::until("status shows the wait", || status(&fleet, &[]).stdout.contains("waiting:"));

    let define = |fleet: &Fleet, fields: &[&str]| {
        let definition = definition("Widget", "widgets", "Namespaced", fields);
        fleet.release.cluster.apply(&definition.to_string());
    };
    define(&fleet, &["size"]);
    fleet.release.wait_for_reason("sized", "Enforced");
    let misspelt = Policy::cel("misspelt", "object.spec.szie < 10").with("rules", rules.clone());
    fleet.release.apply(&misspelt);
    let refused = fleet.release.wait_for_reason("misspelt", "LoadFailed");
    assert_contains!(refused["error"].as_str().unwrap(), "szie", "size");
    fleet.release.cluster.kubectl(&["delete", "policies.tollgate.dev", "misspelt"], "").exits(0);

    define(&fleet, &["length"]);
    let has_the_finding = |fleet: &Fleet| {
        let status = fleet.release.wait_for_reason("sized", "Enforced");
        status["conditions"][0]["message"].as_str().unwrap().contains("validations[0].expression")
    };
    wait::until("status shows the finding", || has_the_finding(&fleet));
    fleet.restart();
    fleet.wait_until_live(&["in-a-file", "sized"]);
    wait::until("the new leader shows it too", || has_the_finding(&fleet));
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {}});
    let answer =
        fleet.release.cluster.create("/apis/example.com/v1/namespaces/default/widgets", &widget);
    assert_contains!(answer.message(), "sized", "in-a-file");
    wait::until("all is well", || status(&fleet, &[]).stdout.contains("all is well"));
    assert_contains!(
        status(&fleet, &["--strict"]).exits(1).stdout,
        "policy in-a-file",
        "policy sized"
    );
}

#[test]
fn another_engines_document_that_is_never_called_is_not_enforced() {
    let Some(fleet) = Fleet::start(json!({})) else { return };
    let settings = json!({"policyName": "theirs", "bindingName": "theirs", "validations": [{"expression": "false"}]});
    let imported = Policy::new("theirs", "std:cel").with("settings", settings);
    fleet.release.apply(&imported.with("rules", json!([rule("CREATE", "", "deployments")])));
    let never = fleet.release.wait_for_reason("theirs", "NeverCalled");
    assert_eq!(never["conditions"][0]["status"], "False");
    wait::until("status says so", || status(&fleet, &[]).stdout.contains("can never be called"));
}

//! `check` stops where its verdict would rest on a guess, and says nothing where it would not.

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::{Review, pod_manifest};

use crate::definition;

fn check(policy: &Policy, object: &Value) -> Tollgate {
    cli::check(std::slice::from_ref(policy)).file("object.json", object.to_string())
}

fn with_context(check: Tollgate, context: impl ToString) -> Tollgate {
    check.arg("--context").file("context.json", context.to_string())
}

fn namespace(labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": labels}})
}

fn in_production() -> Policy {
    Policy::no_privileged()
        .with("namespaceSelector", json!({"matchLabels": {"stage": "production"}}))
}

fn mouse() -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Mouse", "metadata": {"name": "m"}, "spec": {}})
}

fn no(resource: &str) -> Policy {
    Policy::cel("none", "false").with("rules", json!([rule("CREATE", "example.com", resource)]))
}

#[test]
fn a_namespaces_labels_are_asked_for_only_where_the_verdict_rests_on_them() {
    let policy = in_production();
    let bad = pod_manifest("web", true);
    let stopped = check(&policy, &bad).run().exits(2);
    assert_contains!(stopped.stderr, "object.json", r#"Namespace "default""#, "--context");
    assert_eq!(stopped.stdout, "");
    check(&policy, &bad).arg("--allow-guesses").run().exits(0);
    with_context(check(&policy, &bad), namespace(json!({"stage": "production"}))).run().exits(1);
    with_context(check(&policy, &bad), namespace(json!({}))).run().exits(0);

    assert_eq!(check(&policy, &pod_manifest("web", false)).run().exits(0).stderr, "");
    assert_eq!(check(&policy.clone().with("mode", "audit"), &bad).run().exits(0).stderr, "");
    let both = [policy, Policy::new("everywhere", "std:no-privileged")];
    assert_eq!(cli::check(&both).file("pod.json", bad.to_string()).run().exits(1).stderr, "");
}

#[test]
fn a_rule_that_reads_an_unknown_namespace_is_a_guess_unless_it_never_gets_that_far() {
    let expression =
        "object.metadata.name == 'safe' || !has(namespaceObject.metadata.labels.frozen)";
    let policy =
        Policy::cel("frozen", expression).with("rules", json!([rule("CREATE", "", "pods")]));
    assert_contains!(check(&policy, &pod_manifest("web", false)).run().exits(2).stderr, "frozen");
    assert_eq!(check(&policy, &pod_manifest("safe", false)).run().exits(0).stderr, "");
}

#[test]
fn a_namespaces_name_is_no_guess() {
    let policy = Policy::cel("named", "namespaceObject.metadata.name != 'default'");
    assert_eq!(check(&policy, &pod_manifest("web", false)).run().exits(1).stderr, "");
}

#[test]
fn a_review_tells_its_own_plural_and_a_command_that_must_guess_one_says_so() {
    let rule = json!({
        "name": "none", "match": {"any": [{"resources": {"kinds": ["Mouse"]}}]},
        "validate": {"failureAction": "Enforce", "deny": {}},
    });
    let theirs = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "none"}, "spec": {"rules": [rule]}});
    let command = |name| Tollgate::new(name).arg("-p").file("theirs.json", theirs.to_string());
    let review = Review::pod()
        .with("kind", json!({"group": "example.com", "version": "v1", "kind": "Mouse"}))
        .with("resource", json!({"group": "example.com", "version": "v1", "resource": "mice"}))
        .with("object", mouse());
    command("check").file("review.json", review.0.to_string()).run().exits(1);
    let manifests = command("manifests").flag("--service", "tollgate/tollgate").run().exits(0);
    assert_contains!(manifests.stderr, "Mouse", "CustomResourceDefinition");
}

#[test]
fn a_custom_kinds_plural_and_scope_are_asked_for_only_where_the_verdict_rests_on_them() {
    assert_contains!(check(&no("mice"), &mouse()).run().exits(2).stderr, "plural of Mouse");
    let defined = definition("Mouse", "mice", "Cluster", &[]);
    with_context(check(&no("mice"), &mouse()), &defined).run().exits(1);

    let elsewhere = no("*").with("excludeNamespaces", json!(["default"]));
    assert_contains!(check(&elsewhere, &mouse()).run().exits(2).stderr, "scope of Mouse");
    with_context(check(&elsewhere, &mouse()), &defined).run().exits(1);

    assert_eq!(check(&no("*"), &mouse()).run().exits(1).stderr, "");
    assert_eq!(check(&Policy::no_privileged(), &mouse()).run().exits(0).stderr, "");
}

#[test]
fn an_update_is_judged_as_a_change_from_the_object_in_the_context() {
    let bad = pod_manifest("web", true);
    let update = |policy| check(&policy, &bad).flag("--operation", "UPDATE");
    update(Policy::no_privileged()).run().exits(1);
    with_context(update(Policy::no_privileged()), &bad).run().exits(0);
    with_context(update(Policy::no_privileged()), pod_manifest("web", false)).run().exits(1);
}

#[test]
fn a_snapshot_stands_in_for_the_cluster() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.apply(&definition("Mouse", "mice", "Cluster", &["size"]).to_string());
    cluster.apply(&namespace(json!({"stage": "production"})).to_string());
    let snapshot =
        || Tollgate::new("snapshot").env("KUBECONFIG", cluster.kubeconfig()).run().exits(0).stdout;
    let taken = snapshot();
    assert_eq!(taken, snapshot());

    with_context(check(&in_production(), &pod_manifest("web", true)), &taken).run().exits(1);
    with_context(check(&no("mice"), &mouse()), &taken).run().exits(1);
    // A snapshot has all of a group's resources.
    let refusal = with_context(check(&no("sprockets"), &mouse()), &taken).run().exits(2);
    assert_contains!(refusal.stderr, "no resource \"sprockets\"");
    let misspelt = Policy::cel("size", "object.spec.szie < 10")
        .with("rules", no("mice").0["spec"]["rules"].clone());
    assert_contains!(
        with_context(check(&misspelt, &mouse()), &taken).run().exits(2).stderr,
        "szie"
    );
}

#[test]
fn an_update_in_a_cluster_is_a_change_from_the_stored_object() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.apply(&Tollgate::new("crd").run().exits(0).stdout);
    let map = |value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"key": value}});
    cluster.apply(&map("stored").to_string());
    let fixed = Policy::cel("fixed", "object.data == oldObject.data");
    let fixed = fixed.with("rules", json!([rule("UPDATE", "", "configmaps")]));
    for (value, code) in [("stored", 0), ("changed", 1)] {
        let update = check(&fixed, &map(value)).flag("--operation", "UPDATE").arg("--cluster");
        update.env("KUBECONFIG", cluster.kubeconfig()).run().exits(code);
    }
}

//! `check` sees what the API server would, or says that it cannot.

use serde_json::{Value, json};
use tollgate_tests::{assert_contains, cli, documents::Policy, review::pod_manifest};

fn requiring(expression: &str) -> Policy {
    Policy::new("p", "std:cel")
        .with("settings", json!({"validations": [{"expression": expression}]}))
}

fn bare_pod() -> Value {
    let mut pod = pod_manifest("web", true);
    pod["metadata"].as_object_mut().unwrap().remove("namespace");
    pod
}

#[test]
fn an_object_has_the_requests_namespace_but_is_printed_as_written() {
    let both = "[object, oldObject].all(it, it == null || it.metadata.namespace == 'shop')";
    let policies = [requiring(both), Policy::inject("label", json!({"labels": {"a": "b"}}))];
    for (operation, written) in
        [("CREATE", json!(null)), ("UPDATE", json!("")), ("DELETE", json!(null))]
    {
        let mut pod = bare_pod();
        if written.is_string() {
            pod["metadata"]["namespace"] = written;
        }
        let check = |namespace| {
            let check =
                cli::check(&policies).file("pod.json", pod.to_string()).flag("-n", namespace);
            check.flag("--operation", operation).flag("-o", "json").run()
        };
        let printed = check("shop").exits(0).json()["results"][0]["object"].take();
        assert_eq!(printed["metadata"].get("namespace"), pod["metadata"].get("namespace"));
        check("lab").exits(1);
    }
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}});
    cli::check(&[requiring("!has(object.metadata.namespace)")])
        .file("node.json", node.to_string())
        .run()
        .exits(0);
}

#[test]
fn a_namespace_whose_labels_are_needed_and_unknown_is_named_once() {
    let selecting = |key: &str| {
        requiring("false").with("namespaceSelector", json!({"matchLabels": {key: "prod"}}))
    };
    let check = |policy: Policy, more: &str| {
        let manifests = format!("{0}\n{0}\n{more}", bare_pod());
        cli::check(&[policy]).file("all.json", manifests).flag("-n", "shop").run().stderr
    };
    let shop =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}).to_string();
    for policy in [
        selecting("env"),
        requiring("namespaceObject == null || !has(namespaceObject.metadata.labels.env)"),
    ] {
        let warned = check(policy.clone(), "");
        assert_contains!(warned, "\"shop\", which is unknown", "--context");
        assert_eq!(warned.matches("is unknown").count(), 1);
        assert_eq!(check(policy, &shop), "");
    }
    assert_eq!(check(selecting("kubernetes.io/metadata.name"), ""), "");
}

#[test]
fn later_objects_find_the_earlier_ones_that_were_allowed() {
    let ingress = |name: &str, hosts: &[&str]| {
        let rules: Vec<_> =
            hosts.iter().map(|host| json!({"host": format!("{host}.example.com")})).collect();
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name}, "spec": {"rules": rules}}).to_string()
    };
    let lookups = json!([{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}]);
    let manifests = [
        ingress("first", &["a"]),
        ingress("second", &["a", "b"]),
        ingress("third", &["b"]),
        ingress("old", &["d"]),
        ingress("heir", &["c"]),
    ];
    let check =
        cli::check(&[Policy::new("hosts", "std:unique-ingress-host").with("lookups", lookups)]);
    let check = check
        .file("all.json", manifests.join("\n"))
        .arg("--context")
        .file("cluster.json", ingress("old", &["c"]));
    let results = check.flag("-o", "json").run().exits(1).json()["results"].take();
    let allowed: Vec<_> =
        results.as_array().unwrap().iter().map(|it| it["allowed"] == true).collect();
    assert_eq!(allowed, [true, false, true, true, true]);
}

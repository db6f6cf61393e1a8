//! The look-ups that `std:cel` is granted by its expressions: Namespaces, parameters and CRDs.

use serde_json::{Value, json};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::{assert_contains, cli, wait};

use crate::{account, applying, cel, check_pod, policy_test, serve};

/// Denies everything, with the namespace's own name and its `env` label.
fn showing_namespace() -> Policy {
    let labels = "namespaceObject.metadata.labels";
    let message =
        format!("{labels}['kubernetes.io/metadata.name'] + ' is ' + {labels}.?env.orValue('bare')");
    cel(
        "p",
        json!({"validations": [{"expression": "namespaceObject == null", "messageExpression": message}]}),
    )
}

fn widgets() -> Value {
    let tags =
        json!({"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string"}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {
                "openAPIV3Schema": {"type": "object", "properties": {"tags": tags}},
            }}],
        },
    })
}

fn widget() -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "tags": ["a"]})
}

#[test]
fn offline_a_namespace_is_from_the_context_or_the_input_or_else_empty() {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": {"env": "prod"}}});
    let check = || check_pod(showing_namespace());
    assert_contains!(check().arg("--allow-guesses").run().exits(1).stdout, "default is bare");
    for check in [check(), check().arg("--context")] {
        assert_contains!(
            check.file("ns.json", namespace.to_string()).run().exits(1).stdout,
            "default is prod"
        );
    }
    let pod = pod_manifest("web", false);
    let cases = json!([
        {"name": "known", "object": pod, "context": namespace, "expect": {"message": "default is prod"}},
        {"name": "unknown", "object": pod, "expect": {"message": "default is bare"}},
    ]);
    policy_test(showing_namespace(), json!([]), cases).run().exits(0);
}

#[test]
fn a_replay_learns_a_namespace_from_the_request_that_made_it() {
    let line = |review: Review| {
        let record = json!({
            "version": 1, "time": "2026-01-01T00:00:00Z", "path": "/validate/p", "phase": "validate",
            "redacted": false, "answer": {"allowed": true, "verdicts": []}, "review": review.0,
        });
        format!("{record}\n")
    };
    let making = Review::captured("namespace-create").with("object/metadata/labels/env", "prod");
    for (is_dry_run, expected) in [(false, "team-blue is prod"), (true, "team-blue is bare")] {
        let lines = line(making.clone().with("dryRun", is_dry_run))
            + &line(Review::pod().in_namespace("team-blue"));
        let replay = Tollgate::new("replay").arg("-p").policies(&[showing_namespace()]);
        assert_contains!(replay.file("past.jsonl", lines).run().exits(1).stdout, expected);
    }
}

#[test]
fn only_the_requests_own_namespace_is_made_up() {
    let policy = Policy::cel(
        "p",
        "namespaceObject != null && lookup.get('v1', 'Namespace', 'other') == null",
    );
    check_pod(policy).flag("--context", "pod.json").run().exits(0);
    let ungranted = check_pod(Policy::cel("p", "lookup.list('v1', 'Secret') == []"));
    assert_contains!(ungranted.flag("--context", "pod.json").run().exits(1).stdout, "spec.lookups");
}

#[test]
fn offline_a_custom_kind_merges_by_the_definition_in_the_context() {
    let check =
        || cli::check(&[applying("p", "Object{tags: ['b']}")]).file("w.json", widget().to_string());
    assert_contains!(check().run().exits(2).stderr, "schema of Widget", "--context");
    assert_contains!(check().arg("--allow-guesses").run().exits(1).stdout, "widgets.example.com");
    let known = check().arg("--context").file("crd.json", widgets().to_string()).flag("-o", "json");
    assert_eq!(known.run().exits(0).json()["results"][0]["object"]["tags"], json!(["a", "b"]));
}

#[test]
fn a_namespace_that_the_cache_lacks_is_asked_for() {
    let Some(cluster) = Cluster::start() else { return };
    // Without `watch` the cache is out of date between lists, so a new namespace is a miss.
    let rules = json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]}]);
    let servers = [account(&cluster, rules), cluster.kubeconfig()]
        .map(|it| serve(it, &[showing_namespace()]));
    for number in 0..10 {
        let name = format!("new-{number}");
        let review = Review::pod().in_namespace(&name);
        servers
            .iter()
            .for_each(|it| it.admit("/validate/p", &review).assert_fault("p", "not found"));
        cluster.create_namespace(&name, json!({"env": "fresh"}));
        for server in &servers {
            assert_eq!(server.admit("/validate/p", &review).message, format!("p: {name} is fresh"));
        }
    }

    cluster.create("/api/v1/namespaces/new-0/pods", &pod_manifest("web", false)).is(201);
    let audit = Tollgate::new("audit").env("KUBECONFIG", cluster.kubeconfig()).arg("-p");
    let of_pods = showing_namespace().with("rules", json!([rule("CREATE", "", "pods")]));
    assert_contains!(audit.policies(&[of_pods]).run().exits(1).stdout, "new-0 is fresh");
}

#[test]
fn parameters_and_definitions_come_from_the_cluster_with_no_spec_lookups() {
    let Some(cluster) = Cluster::start() else { return };
    let with_params = cel(
        "params",
        json!({
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
            "paramRef": {"name": "limits", "namespace": "default", "parameterNotFoundAction": "Deny"},
            "validations": [{"expression": "params.data.open == 'yes'"}],
        }),
    );
    let server =
        serve(cluster.kubeconfig(), &[with_params, applying("tags", "Object{tags: ['b']}")]);
    assert_contains!(server.admit("/validate/params", &Review::pod()).message, "no params found");
    cluster.kubectl(&["create", "configmap", "limits", "--from-literal=open=yes"], "").exits(0);
    wait::until("the parameter is seen", || {
        server.admit("/validate/params", &Review::pod()).allowed
    });

    let review = Review::pod()
        .with("resource", json!({"group": "example.com", "version": "v1", "resource": "widgets"}))
        .with("object", widget());
    server.admit("/mutate/tags", &review).assert_fault("tags", "widgets.example.com");
    cluster.apply(&widgets().to_string());
    wait::until("the definition is seen", || server.admit("/mutate/tags", &review).allowed);
    assert_eq!(server.admit("/mutate/tags", &review).patched(&review)["tags"], json!(["a", "b"]));
}

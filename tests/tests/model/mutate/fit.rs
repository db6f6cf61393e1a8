//! A patch that writes the wrong type is the policy's fault, and never reaches the API server.

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::cli;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::wait;

use super::{add, applying, cel, patching, review_of};

const GRACE: &str = "/spec/terminationGracePeriodSeconds";

/// The API server answers 400 to an object that it cannot decode, and 201 or 422 to any other.
#[test]
fn a_patch_is_a_fault_exactly_if_the_api_server_cannot_decode_its_result() {
    let Some(cluster) = Cluster::start() else { return };
    let container = json!({
        "name": "app", "image": "app:1", "resources": {"limits": {}}, "readinessProbe": {"tcpSocket": {}},
    });
    let metadata = json!({"name": "a", "labels": {}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {}});
    let places = [
        (&pod, "pods", GRACE),
        (&pod, "pods", "/spec/priority"),
        (&pod, "pods", "/spec/hostPID"),
        (&pod, "pods", "/spec/unheardOf"),
        (&pod, "pods", "/spec/containers/-"),
        (&pod, "pods", "/spec/containers/0/args"),
        (&pod, "pods", "/spec/containers/0/resources/limits/cpu"),
        (&pod, "pods", "/spec/containers/0/readinessProbe/tcpSocket/port"),
        (&pod, "pods", "/metadata/labels/a~1b"),
        (&pod, "pods", "/metadata/deletionTimestamp"),
        (&secret, "secrets", "/data/key"),
    ];
    let values = json!([
        null, true, 1, 1.0, 1.5, 3_000_000_000_u64, "", "30", "1.5Gi", "1GB", "1e3", "YQ==",
        "2030-01-02T03:04:05Z", "2030-01-02", ["a"], [1], {"name": "b"}, {"ports": [{"hostPort": "80"}]},
    ]);
    let mut cases = Vec::new();
    for (object, resource, path) in places {
        for value in values.as_array().unwrap() {
            cases.push((object, resource, json!([add(path, value.clone())])));
        }
    }
    for (from, path) in [("/metadata/name", GRACE), ("/metadata/name", "/spec/hostname")] {
        cases.push((&pod, "pods", json!([{"op": "copy", "from": from, "path": path}])));
    }
    cases.push((&pod, "pods", json!([add(GRACE, "30"), add(GRACE, 30)])));
    let policies: Vec<_> = cases
        .iter()
        .enumerate()
        .map(|(at, case)| Policy::patching(&format!("p{at}"), case.2.clone()))
        .collect();
    let server = Server::with(&policies);

    let mut refused = 0;
    let mut wrong = Vec::new();
    for (at, (object, resource, patch)) in cases.iter().enumerate() {
        let mut patched = (*object).clone();
        let operations: json_patch::Patch = serde_json::from_value(patch.clone()).unwrap();
        json_patch::patch(&mut patched, &operations).unwrap();
        let theirs =
            cluster.create(&format!("/api/v1/namespaces/default/{resource}?dryRun=All"), &patched);
        let review = review_of(object);
        let ours = server.admit(&format!("/mutate/p{at}"), &review);
        refused += usize::from(!ours.allowed);
        if ours.allowed == (theirs.status == 400) {
            wrong.push(format!("{patch}: {:?} against {}", ours.message, theirs.body["message"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!((50..cases.len() - 50).contains(&refused), "{refused}");
}

#[test]
fn the_fault_names_the_field_and_under_ignore_only_that_patch_is_dropped() {
    let side = json!({"name": "side", "ports": [{"containerPort": "80"}]});
    let wrong = |name| Policy::patching(name, json!([add("/spec/containers/-", side.clone())]));
    let right = json!([add("/spec/hostname", "h")]);
    let server = Server::with(&[
        wrong("closed"),
        wrong("open").with("failurePolicy", "Ignore").with("path", "chain"),
        Policy::patching("right", right.clone()).with("path", "chain"),
    ]);
    let why = "spec.containers[1].ports[0].containerPort takes an integer, and was given a string";
    server.admit("/mutate/closed", &Review::pod()).assert_fault("closed", why);
    let answer = server.admit("/chain", &Review::pod());
    assert_contains!(answer.warnings[0], why);
    assert_eq!(answer.patch, Some(right));
}

/// The value is a parameter, since the type checker would refuse a literal.
#[test]
fn among_one_policys_mutations_only_the_wrong_one_is_dropped() {
    let by_patch =
        patching(&format!("[JSONPatch{{op: 'add', path: '{GRACE}', value: dyn(params)}}]"));
    let by_merge =
        applying("Object{spec: Object.spec{terminationGracePeriodSeconds: dyn(params)}}");
    let policy = |name, wrong: &Value, failure_policy: &str| {
        let mutations = json!([wrong, applying("Object{spec: Object.spec{hostname: 'h'}}")]);
        cel(name, json!({"params": "30", "mutations": mutations}))
            .with("failurePolicy", failure_policy)
    };
    let server = Server::with(&[
        policy("patch-open", &by_patch, "Ignore"),
        policy("merge-open", &by_merge, "Ignore"),
        policy("patch", &by_patch, "Fail"),
        policy("merge", &by_merge, "Fail"),
    ]);
    let admit = |name: &str| server.admit(&format!("/mutate/{name}"), &Review::pod());
    for name in ["patch-open", "merge-open"] {
        assert_eq!(admit(name).patch, Some(json!([add("/spec/hostname", "h")])), "{name}");
    }
    admit("patch").assert_fault("patch", "spec.terminationGracePeriodSeconds takes an integer");
    admit("merge").assert_denied(".spec.terminationGracePeriodSeconds: expected an integer");
}

fn definition() -> Value {
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

fn widget() -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {}})
}

fn sizing(size: Value) -> Policy {
    Policy::patching("p", json!([add("/spec/size", size)]))
        .with("rules", json!([rule("CREATE", "*", "*")]))
}

#[test]
fn a_custom_kind_is_held_to_its_definition_offline() {
    let check = |size: Value| {
        cli::check(&[sizing(size)])
            .arg("--context")
            .file("crd.json", definition().to_string())
            .file("widget.json", widget().to_string())
            .run()
    };
    check(json!(2.0)).exits(0);
    assert_contains!(check(json!("2")).exits(1).stdout, "spec.size takes an integer");
}

#[test]
fn a_custom_kind_is_held_to_a_definition_that_arrives_in_the_cluster() {
    let Some(cluster) = Cluster::start() else { return };
    let serve = cli::serve().env("KUBECONFIG", cluster.kubeconfig());
    let server = Server::start(serve.policies(&[sizing(json!("2"))]));
    let review = review_of(&widget());
    assert!(server.admit("/mutate/p", &review).patch.is_some());
    cluster.apply(&definition().to_string());
    wait::until("the definition is seen", || !server.admit("/mutate/p", &review).allowed);
    server.admit("/mutate/p", &review).assert_fault("p", "spec.size takes an integer");
}

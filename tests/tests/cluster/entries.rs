//! Shared webhook entries give what separate ones do, with the real API server as the oracle.

use fastrand::Rng;
use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    cluster::{ApiResponse, Cluster},
    documents::{Policy, rule},
    review::pod_manifest,
    server::Server,
    wait,
};

/// Registers the server's policies, and waits until the API server has read the configurations.
fn register(cluster: &Cluster, server: &Server, is_shared: bool) -> Value {
    let manifests = Tollgate::new("manifests")
        .flag("-p", server.work.join("policies.yaml"))
        .flag("--url", format!("https://localhost:{}", server.endpoint.address.port()))
        .flag("--ca-bundle", server.state.join("ca.crt"))
        .flag("-o", "json");
    let list = if is_shared { manifests.arg("--shared") } else { manifests }.run().exits(0).json();
    for configuration in list["items"].as_array().unwrap() {
        // A webhook that always fails, for one ConfigMap, shows when this version is in use.
        let mut marked = configuration.clone();
        let mark = format!("m{}", fastrand::u32(..));
        let unknown_path = format!("https://localhost:{}/{mark}", server.endpoint.address.port());
        marked["webhooks"].as_array_mut().unwrap().push(json!({
            "name": format!("{mark}.example.com"),
            "clientConfig": {"url": unknown_path},
            "rules": [rule("CREATE", "", "configmaps")],
            "objectSelector": {"matchLabels": {"mark": mark}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }));
        cluster.apply(&marked.to_string());
        let map = json!({"metadata": {"name": "a", "labels": {"mark": mark}}});
        wait::until("the configuration is in use", || {
            cluster.create("/api/v1/namespaces/default/configmaps?dryRun=All", &map).status == 500
        });
    }
    list
}

fn on_pods(policy: Policy) -> Policy {
    policy.with("rules", json!([rule("CREATE", "", "pods")]))
}

fn try_pod(cluster: &Cluster, labels: Value) -> ApiResponse {
    let mut pod = pod_manifest("probe", false);
    pod["metadata"]["labels"] = labels;
    cluster.create("/api/v1/namespaces/default/pods?dryRun=All", &pod)
}

/// Mutators that set and select labels, so that order and reinvocation show in the result.
fn random_policies(rng: &mut Rng) -> Vec<Policy> {
    let label = |rng: &mut Rng| *rng.choice(&["a", "b", "c"]).unwrap();
    let mut policies = Vec::new();
    for name in ["m1", "m2", "m3", "m4"] {
        let patch = json!([{"op": "add", "path": format!("/metadata/labels/{}", label(rng)), "value": name}]);
        let script = json!({"patchText": patch.to_string(), "report": format!("/metadata/labels/{}", label(rng))});
        let selector = json!({"matchExpressions": [{"key": label(rng), "operator": "Exists"}]});
        let policy = on_pods(Policy::mutator(name, script));
        policies.push(if rng.bool() { policy.with("objectSelector", selector) } else { policy });
    }
    let selector = json!({"matchLabels": {label(rng): "m1"}});
    policies.push(on_pods(Policy::denying("v1", "refused")).with("objectSelector", selector));
    policies.push(on_pods(Policy::denying("v2", "advice")).with("mode", "warn"));
    policies.push(on_pods(Policy::validator("v3", json!({}))));
    policies
}

#[test]
fn verdicts_order_and_reinvocation_are_those_of_separate_entries() {
    let Some(cluster) = Cluster::start() else { return };
    let mut statuses = Vec::new();
    for seed in 0..8 {
        let server = Server::with(&random_policies(&mut Rng::with_seed(seed)));
        let [separate, shared] = [false, true].map(|is_shared| {
            let list = register(&cluster, &server, is_shared);
            let entries = list["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["webhooks"].as_array().unwrap().len());
            assert_eq!(entries.sum::<usize>(), if is_shared { 3 } else { 7 });
            [json!({"z": "z"}), json!({"a": "z"}), json!({"b": "z", "c": "z"})].map(|labels| {
                let answer = try_pod(&cluster, labels);
                let verdict =
                    answer.message().split_once("denied the request").map(|it| it.1.to_owned());
                (answer.status, verdict, answer.body["metadata"]["labels"].clone())
            })
        });
        assert_eq!(shared, separate, "seed {seed}");
        statuses.extend(shared.map(|(status, ..)| status));
    }
    assert!(statuses.contains(&201) && statuses.contains(&403), "{statuses:?}");
}

#[test]
fn a_slow_member_leaves_the_others_their_time_and_one_that_cannot_match_does_not_run() {
    let Some(cluster) = Cluster::start() else { return };
    let sleeper = |name| {
        let policy = on_pods(Policy::validator(name, json!({"act": {"sleepMillis": 60_000}})));
        policy.with("failurePolicy", "Ignore").with("limits", json!({"timeout": "7s"}))
    };
    let server = Server::with(&[
        sleeper("a-slow"),
        sleeper("b-slow"),
        on_pods(Policy::denying("c-strict", "refused")).with("failurePolicy", "Ignore"),
        Policy::denying("d-other", "unused")
            .with("failurePolicy", "Ignore")
            .with("rules", json!([rule("CREATE", "", "services")])),
    ]);
    register(&cluster, &server, true);
    // One after the other, the two would outlast the entry's ten seconds, and the pod would pass.
    assert_contains!(try_pod(&cluster, json!({})).is(403).message(), "c-strict: refused");
    assert_eq!(server.metrics().sum("tollgate_decisions_total", &[("policy", "d-other")]), 0.0);
}

#[test]
fn a_policy_for_any_version_is_never_sent_an_object_converted_for_another() {
    let Some(cluster) = Cluster::start() else { return };
    let version = |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": {"type": "object"}}});
    cluster.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {"group": "example.com", "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version("v1"), version("v2")]},
    }).to_string());
    let echoing = |name, version| {
        let mut rule = rule("CREATE", "example.com", "widgets");
        rule["apiVersions"] = json!([version]);
        Policy::validator(name, json!({"echo": true}))
            .with("mode", "warn")
            .with("rules", json!([rule]))
    };
    let policies = [echoing("any", "*"), echoing("named", "v1")];
    let chained = policies.clone().map(|policy| policy.with("path", "/widgets"));
    assert_contains!(
        cli::serve().policies(&chained).run().exits(2).stderr,
        "different versions of widgets"
    );

    let server = Server::with(&policies);
    register(&cluster, &server, true);
    let widget =
        json!({"apiVersion": "example.com/v2", "kind": "Widget", "metadata": {"name": "a"}});
    let warnings =
        cluster.create("/apis/example.com/v2/widgets?dryRun=All", &widget).is(201).warnings;
    for (policy, version) in [("any", "v2"), ("named", "v1")] {
        let echo = warnings.iter().find(|text| text.contains(&format!("{policy}: "))).unwrap();
        let first_version = echo.split("version").nth(1).unwrap();
        assert_contains!(first_version[..12], version);
    }
}

//! A mutator runs as often as its own engine would run it.

use std::fs;

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    cluster::Cluster,
    documents::rule,
    kyverno::stream,
    paths,
    review::pod_manifest,
    server::Server,
    wait,
};

use super::{check, document};

/// What the last release's `import` wrote of two policies of Kyverno's and three Assigns.
const IMPORTED: &str = "tests/stored/imported-v1/mutators.yaml";

fn assign(name: &str, location: &str, value: Value, tests: &[(&str, &str)]) -> Value {
    let test = |(path, condition): &(&str, &str)| json!({"subPath": path, "condition": condition});
    let spec = json!({
        "applyTo": [{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}], "location": location,
        "parameters": {"assign": {"value": value}, "pathTests": tests.iter().map(test).collect::<Value>()},
    });
    document("mutations.gatekeeper.sh/v1", "Assign", name, spec)
}

/// Each needs what the next one makes, so they take three passes.
fn three_assigns() -> [Value; 3] {
    let side = "spec.containers[name: side]";
    let port = format!("{side}.ports[name: web]");
    let web = json!({"name": "web", "containerPort": 80});
    [
        assign("a", &format!("{port}.hostPort"), json!(80), &[(&port, "MustExist")]),
        assign("b", &port, web, &[(side, "MustExist"), (&port, "MustNotExist")]),
        assign("c", side, json!({"name": "side", "image": "side:1"}), &[(side, "MustNotExist")]),
    ]
}

/// Adds the label `name` to a pod that has the label `needed`, in a namespace with the label `zone`.
fn labelling(name: &str, needed: Option<&str>, zone: Option<&str>) -> Value {
    let having = |key: &str| json!({"matchExpressions": [{"key": key, "operator": "Exists"}]});
    let spec = json!({
        "match": {
            "kinds": [{"apiGroups": [""], "kinds": ["Pod"]}],
            "labelSelector": needed.map(having), "namespaceSelector": zone.map(having),
        },
        "location": format!("metadata.labels.{name}"), "parameters": {"assign": {"value": "yes"}},
    });
    document("mutations.gatekeeper.sh/v1", "AssignMetadata", name, spec)
}

fn mutated(check: Tollgate) -> Value {
    check.run().exits(0).json()["results"][0]["object"].take()
}

#[test]
fn assigns_that_feed_each_other_reach_a_fixed_point() {
    let pod = mutated(check(&three_assigns(), &pod_manifest("web", false)));
    assert_eq!(pod["spec"]["containers"][1]["ports"][0]["hostPort"], 80, "{pod}");
}

#[test]
fn assigns_see_no_defaults_between_them_and_the_last_to_write_wins() {
    let side = "spec.containers[name: side]";
    let pull = format!("{side}.imagePullPolicy");
    let documents = [
        assign("a", &format!("{side}.image"), json!("side:1"), &[]),
        assign("b", &pull, json!("Never"), &[(&pull, "MustNotExist")]),
        assign("c", "spec.hostname", json!("first"), &[]),
        assign("d", "spec.hostname", json!("last"), &[]),
    ];
    let pod = mutated(check(&documents, &pod_manifest("web", false)));
    assert_eq!(pod["spec"]["containers"][1]["imagePullPolicy"], "Never");
    assert_eq!(pod["spec"]["hostname"], "last");
}

#[test]
fn assigns_that_never_settle_are_a_fault() {
    let setting = |name: &str, field: &str, value: &str, condition: &str| {
        let mut settings = assign(name, &format!("spec.{field}"), json!(value), &[])["spec"].take();
        settings["kind"] = "Assign".into();
        let spec = json!({
            "module": "std:assign", "phase": "mutate", "rules": [rule("CREATE", "", "pods")],
            "matchConditions": [{"name": "due", "expression": condition}], "settings": settings,
        });
        document("tollgate.dev/v1", "Policy", name, spec)
    };
    // Each pass turns the hostname from `on` to `off`, or back.
    let documents = [
        setting("a", "subdomain", "on", "object.spec.?hostname.orValue('off') == 'off'"),
        setting("b", "subdomain", "off", "object.spec.?hostname.orValue('off') == 'on'"),
        setting("c", "hostname", "on", "object.spec.subdomain == 'on'"),
        setting("d", "hostname", "off", "object.spec.subdomain == 'off'"),
    ];
    let output = check(&documents, &pod_manifest("web", false)).run();
    assert_eq!(output.json()["results"][0]["allowed"], false);
    assert_contains!(output.stdout, "still change the object after 5 passes");
}

#[test]
fn what_the_last_release_imported_runs_as_often() {
    let check = Tollgate::new("check").flag("-o", "json").flag("-p", paths::root(IMPORTED));
    let written = pod_manifest("web", false);
    assert_imported_ran(&written, &mutated(check.file("pod.json", written.to_string())));
}

#[track_caller]
fn assert_imported_ran(written: &Value, pod: &Value) {
    let image = written["spec"]["containers"][0]["image"].as_str().unwrap();
    assert_eq!(pod["spec"]["containers"][0]["image"], format!("cache.example.com/{image}"));
    assert_eq!(pod["spec"]["containers"][1]["ports"][0]["hostPort"], 80, "{pod}");
    assert_eq!(pod["metadata"]["labels"]["team"], "shop");
}

#[test]
fn an_api_server_gets_what_check_does_whatever_entries_the_mutators_are_in() {
    let Some(cluster) = Cluster::start() else { return };
    let labels = json!({"east": "yes", "north": "yes"});
    cluster.create_namespace("shop", labels.clone());
    // The API server calls each entry twice, and these need five passes across four selectors.
    let feeding = [
        labelling("l1", Some("l2"), Some("east")),
        labelling("l2", Some("l3"), None),
        labelling("l3", Some("l4"), Some("north")),
        labelling("l4", Some("l5"), Some("east")),
        labelling("l5", None, None),
        labelling("l6", None, Some("south")),
    ];
    let source = fs::read_to_string(paths::root(IMPORTED)).unwrap() + &stream(&feeding);
    let serve = cli::serve().file("in.yaml", &source).env("KUBECONFIG", cluster.kubeconfig());
    let server = Server::start(serve);
    let manifests = Tollgate::new("manifests")
        .flag("-p", server.work.join("in.yaml"))
        .flag("--url", format!("https://localhost:{}", server.endpoint.address.port()))
        .flag("--ca-bundle", server.state.join("ca.crt"));
    cluster.apply(&manifests.run().exits(0).stdout);

    let mut written = pod_manifest("web", false);
    written["metadata"]["namespace"] = "shop".into();
    let create = || cluster.create("/api/v1/namespaces/shop/pods?dryRun=All", &written);
    let is_labelled = || create().body["metadata"]["labels"]["l1"] == "yes";
    wait::until("the first label is added, which takes every pass", is_labelled);
    let stored = create().is(201).body;
    assert_imported_ran(&written, &stored);
    assert!(stored["metadata"]["labels"]["l6"].is_null(), "{stored}");

    let metadata = json!({"name": "shop", "labels": labels});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    let check = Tollgate::new("check").flag("-o", "json").arg("-p").file("in.yaml", source);
    let check = check.arg("--context").file("shop.json", namespace.to_string());
    let checked = mutated(check.file("pod.json", written.to_string()));
    assert_eq!(checked["metadata"]["labels"], stored["metadata"]["labels"]);
}

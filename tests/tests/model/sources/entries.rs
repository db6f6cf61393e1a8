//! Webhook entries send what their policies can match and no more, with a real API server.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    chart::VALIDATING,
    cli::{self, Tollgate},
    cluster::{ApiResponse, Cluster},
    documents::{Policy, rule},
    fleet::Fleet,
    folder::Folder,
    server::Server,
    wait,
};

use super::{admission_policy, constraint, definition, folder, object, pod, refusing, template};

/// Registers shared entries that lead to the server, and returns their configurations.
pub fn register(cluster: &Cluster, server: &Server, source: &Folder) -> String {
    let manifests = Tollgate::new("manifests").arg("--shared").flag("-p", source.path());
    let manifests = manifests.flag("--url", format!("https://{}", server.endpoint.address));
    let entries = manifests.flag("--ca-bundle", server.state.join("ca.crt")).run().exits(0).stdout;
    cluster.kubectl(&["create", "--filename=-"], &entries).exits(0);
    entries
}

/// A dry run of creating the object, which is in no namespace if that is empty.
fn create(cluster: &Cluster, namespace: &str, plural: &str, object: &Value) -> ApiResponse {
    let version = object["apiVersion"].as_str().unwrap();
    let prefix = if version == "v1" { "api" } else { "apis" };
    let place =
        if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    let mut object = object.clone();
    object["metadata"]["namespace"] = namespace.into();
    cluster.create(&format!("/{prefix}/{version}/{place}{plural}?dryRun=All"), &object)
}

fn denying(name: &str, resource: &str) -> Policy {
    Policy::cel(name, "false").with("rules", json!([rule("CREATE", "", resource)]))
}

fn conditions(expression: &str) -> Value {
    json!([{"name": "only", "expression": expression}])
}

#[test]
fn with_the_server_down_only_what_a_policy_would_judge_is_held_up() {
    let Some(cluster) = Cluster::start() else { return };
    for namespace in ["shop", "bank", "team-a"] {
        cluster.create_namespace(namespace, json!({}));
    }
    cluster.apply(
        &definition("cert-manager.io", "Certificate", "certificates", "Namespaced").to_string(),
    );
    cluster.apply(&definition("zoo.example", "Goose", "geese", "Namespaced").to_string());
    let native = json!({
        "matchConstraints": {"resourceRules": [rule("CREATE", "", "serviceaccounts")]},
        "matchConditions": conditions("object.metadata.name.startsWith('robot-')"),
        "validations": [{"expression": "false"}],
    });
    let mut in_bank = constraint("secrets", &["*"], &["Secret"]);
    in_bank["spec"]["match"]["namespaces"] = json!(["bank"]);
    let source = folder(&[
        (
            "kyverno.yaml",
            &[
                refusing("certificates", json!({"kinds": ["Certificate"]})),
                refusing("shop", json!({"kinds": ["*"], "namespaces": ["shop"]})),
            ],
        ),
        ("gatekeeper.yaml", &[template(), in_bank]),
        ("native.yaml", &admission_policy("robots", native, json!({}))),
        (
            "own.yaml",
            &[
                denying("teams", "pods").with("namespaces", json!(["team-*"])).0,
                denying("nodes", "nodes")
                    .with(
                        "matchConditions",
                        conditions(
                            "has(object.metadata.labels) && 'gpu' in object.metadata.labels",
                        ),
                    )
                    .0,
            ],
        ),
    ]);
    // What `import` writes is never translated again, so it must do without the plural.
    let geese = folder(&[("geese.yaml", &[refusing("geese", json!({"kinds": ["Goose"]}))])]);
    Tollgate::new("import").arg(geese.path()).flag("-o", source.join("imported")).run().exits(0);

    let mut gpu = object("v1", "Node", "a");
    gpu["metadata"]["labels"] = json!({"gpu": "yes"});
    let requests = [
        ("", "nodes", object("v1", "Node", "a"), false),
        ("", "nodes", gpu, true),
        ("", "namespaces", object("v1", "Namespace", "new"), false),
        ("default", "certificates", object("cert-manager.io/v1", "Certificate", "a"), true),
        ("default", "geese", object("zoo.example/v1", "Goose", "a"), true),
        ("shop", "configmaps", object("v1", "ConfigMap", "a"), true),
        ("bank", "configmaps", object("v1", "ConfigMap", "a"), false),
        ("bank", "secrets", object("v1", "Secret", "a"), true),
        ("default", "secrets", object("v1", "Secret", "a"), false),
        ("default", "serviceaccounts", object("v1", "ServiceAccount", "robot-a"), true),
        ("default", "serviceaccounts", object("v1", "ServiceAccount", "alice"), false),
        ("team-a", "pods", pod(), true),
        ("default", "pods", pod(), false),
    ];
    let mut server = Server::start(cli::serve().arg(source.path()));
    register(&cluster, &server, &source);
    wait::until("Tollgate is called", || create(&cluster, "team-a", "pods", &pod()).status != 201);
    for refusal in ["denied the request", "failed calling webhook"] {
        for (namespace, plural, object, is_judged) in &requests {
            let answer = create(&cluster, namespace, plural, object);
            assert_eq!(
                answer.status != 201,
                *is_judged,
                "{plural} in {namespace:?}: {}",
                answer.body
            );
            assert_eq!(answer.message().contains(refusal), *is_judged, "{}", answer.body);
        }
        if server.process.status().is_none() {
            server.stop();
        }
    }
}

/// The second entry, which has no condition, is the oracle for which requests a policy judges.
#[test]
fn an_entrys_condition_leaves_out_nothing_that_a_policy_would_judge() {
    let Some(cluster) = Cluster::start() else { return };
    let atoms = [
        "request.operation == 'CREATE'",
        "request.namespace != 'default'",
        "request.?name.orValue('') in ['a', 'c']",
        "request.resource.group == ''",
        "request.resource.?group.orValue('') in ['events.k8s.io']",
        "request.kind.kind.endsWith('Map')",
        "'system:masters' in request.userInfo.groups",
        "request.userInfo.groups.exists(group, group.startsWith('system:nodes'))",
        "has(request.subResource)",
        "object.metadata.labels.tier == 'a'",
        "object.metadata.?labels[?'tier'].orValue('none') != 'b'",
        "has(oldObject.metadata.labels)",
        "object.metadata.?annotations.hasValue()",
        "size(object.metadata.name) > 1",
    ];
    let mut rng = fastrand::Rng::with_seed(24);
    let mut atom =
        || format!("{}({})", if rng.bool() { "!" } else { "" }, rng.choice(atoms).unwrap());
    let rules =
        ["configmaps", "namespaces", "namespaces/status", "events"].map(|it| rule("*", "", it));
    let policies = (0..60).map(|n| {
        let expression = match n % 3 {
            0 => atom(),
            1 => format!("{} && {}", atom(), atom()),
            _ => format!("!({} || {}) || {}", atom(), atom(), atom()),
        };
        let policy = Policy::cel(&format!("p{n}"), "false").with("rules", json!(rules));
        policy.with("mode", "warn").with("matchConditions", conditions(&expression)).0
    });
    let source = folder(&[("all.yaml", &policies.collect::<Vec<_>>())]);
    let server = Server::start(cli::serve().arg(source.path()));
    let manifests = Tollgate::new("manifests").flag("-p", source.path()).flag("-o", "json");
    let manifests = manifests.flag("--url", format!("https://{}", server.endpoint.address));
    let narrow =
        manifests.flag("--ca-bundle", server.state.join("ca.crt")).run().exits(0).json()["items"]
            [0]
        .take();

    let labelled =
        |name: &str, tier: &str| json!({"metadata": {"name": name, "labels": {"tier": tier}}});
    cluster.create("/api/v1/namespaces/default/configmaps", &labelled("old", "a")).is(201);
    let event = json!({
        "metadata": {"name": "a"}, "regarding": {"namespace": "default"}, "eventTime": "2026-01-01T00:00:00.000000Z",
        "type": "Normal", "action": "A", "reason": "A", "reportingController": "example.com/a", "reportingInstance": "a",
    });
    let requests = [
        (Method::POST, "api/v1/namespaces/default/configmaps", labelled("a", "a")),
        (
            Method::POST,
            "api/v1/namespaces/default/configmaps",
            json!({"metadata": {"generateName": "b", "annotations": {"a": "b"}}}),
        ),
        (Method::PUT, "api/v1/namespaces/default/configmaps/old", labelled("old", "b")),
        (Method::DELETE, "api/v1/namespaces/default/configmaps/old", json!({"dryRun": ["All"]})),
        (Method::POST, "api/v1/namespaces", labelled("c", "b")),
        (Method::PUT, "api/v1/namespaces/default/status", labelled("default", "a")),
        (Method::POST, "apis/events.k8s.io/v1/namespaces/default/events", event),
    ];
    let send = |(method, path, body): &(Method, &str, Value)| {
        ApiResponse::to(cluster.request(method.clone(), &format!("/{path}?dryRun=All")).json(body))
    };
    // A few entries at a time, since the API server drops warnings beyond a budget.
    let mut sets = 0;
    let mut judged = |entries: &[Value]| {
        sets += 1;
        let mut mark = narrow["webhooks"][0].clone();
        let unknown_path = format!("https://{}/mark", server.endpoint.address);
        let name = format!("mark{sets}.example.com");
        let selector = json!({"matchLabels": {"tier": "mark"}});
        json_patch::merge(
            &mut mark,
            &json!({"name": name, "clientConfig": {"url": unknown_path}, "objectSelector": selector, "matchConditions": null}),
        );
        let mut configuration = narrow.clone();
        configuration["webhooks"] = entries.iter().chain([&mark]).cloned().collect();
        // An error in a condition must show, and not pass for a request left out.
        for entry in configuration["webhooks"].as_array_mut().unwrap() {
            entry["failurePolicy"] = "Fail".into();
        }
        cluster.apply(&configuration.to_string());
        let marked = (Method::POST, requests[0].1, labelled("a", "mark"));
        wait::until("these entries are in use", || send(&marked).message().contains(&name));
        requests.each_ref().map(|request| {
            let answer = send(request);
            assert!(answer.status < 300, "{}", answer.body);
            BTreeSet::from_iter(answer.warnings)
        })
    };
    let entries = narrow["webhooks"].as_array().unwrap();
    let mut warnings = 0;
    for some in entries.chunks(10) {
        let mut wide = some.to_vec();
        wide.iter_mut().for_each(|entry| entry["matchConditions"] = json!([]));
        let expected = judged(&wide);
        warnings += expected.iter().map(BTreeSet::len).sum::<usize>();
        assert_eq!(judged(some), expected, "{some:#?}");
    }
    assert!((100..350).contains(&warnings), "{warnings}");
    let narrowed = entries.iter().filter(|entry| entry["matchConditions"].is_array()).count();
    assert!(narrowed > 45, "{narrowed}");
}

#[test]
fn registered_entries_follow_edits_and_crds() {
    let Some(fleet) =
        Fleet::start(json!({"policies": {"no-privileged": {"module": "std:no-privileged"}}}))
    else {
        return;
    };
    let cluster = &fleet.release.cluster;
    cluster.create_namespace("shop", json!({}));
    let configure = |documents: &[Value]| {
        fleet.configure(&documents.iter().cloned().map(Policy).collect::<Vec<_>>());
        (0..2).for_each(|replica| fleet.deliver(replica));
    };
    let entry = || cluster.get(VALIDATING).body["webhooks"][0].take();
    let map = object("v1", "ConfigMap", "a");
    let is_refused = |namespace| create(cluster, namespace, "configmaps", &map).status != 201;

    let in_shop = denying("in-shop", "configmaps").with("namespaces", json!(["shop"])).0;
    configure(std::slice::from_ref(&in_shop));
    fleet.wait_until_live(&["in-shop"]);
    let only_shop =
        json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["shop"]});
    wait::until("the entry is narrowed", || {
        entry()["namespaceSelector"]["matchExpressions"][1] == only_shop
    });
    assert!(is_refused("shop") && !is_refused("default"));

    configure(&[in_shop, refusing("geese", json!({"kinds": ["Goose"]}))]);
    wait::until("the entry has the kind's usual plural", || entry().to_string().contains("gooses"));
    assert_contains!(fleet.replicas[0].policy("geese").to_string(), "never called");
    assert!(!entry()["rules"].to_string().contains(r#""resources":["*"]"#), "{}", entry());
    assert!(is_refused("shop"));
    cluster.apply(&definition("zoo.example", "Goose", "geese", "Namespaced").to_string());
    let goose = object("zoo.example/v1", "Goose", "a");
    wait::until("the new kind is judged", || {
        create(cluster, "default", "geese", &goose).message().contains("geese refuses")
    });

    fleet.wait_until_live(&["in-shop", "geese"]);

    configure(&[denying("everywhere", "configmaps").0]);
    fleet.wait_until_live(&["everywhere"]);
    assert!(is_refused("shop") && is_refused("default"));
    wait::until("the condition is gone", || entry()["matchConditions"].is_null());
}

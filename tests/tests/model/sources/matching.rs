//! Versions and groups under `matchPolicy: Equivalent`, with the API server as the oracle.

use serde_json::{Value, json};
use tollgate_tests::{
    cli, cluster::Cluster, documents::rule, kyverno::stream, server::Server, wait,
};

use super::entries::register;
use super::{admission_policy, definition, folder};

/// The sorted warnings of each of a few requests.
fn warnings(cluster: &Cluster) -> Vec<Vec<String>> {
    let about = json!({"kind": "Pod", "namespace": "default", "name": "a"});
    let scaler = json!({"spec": {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}}});
    let event = json!({
        "regarding": about, "eventTime": "2026-01-01T00:00:00.000000Z", "type": "Normal", "action": "A",
        "reason": "A", "reportingController": "example.com/a", "reportingInstance": "a",
    });
    let widget =
        |version| json!({"apiVersion": format!("example.com/{version}"), "kind": "Widget"});
    let requests = [
        ("api/v1", "configmaps", json!({})),
        ("api/v1", "events", json!({"involvedObject": about})),
        ("apis/events.k8s.io/v1", "events", event),
        ("apis/autoscaling/v1", "horizontalpodautoscalers", scaler.clone()),
        ("apis/autoscaling/v2", "horizontalpodautoscalers", scaler),
        ("apis/example.com/v1", "widgets", widget("v1")),
        ("apis/example.com/v1alpha1", "widgets", widget("v1alpha1")),
    ];
    let send = |(prefix, plural, mut body): (&str, &str, Value)| {
        body["metadata"] = json!({"name": "a", "namespace": "default"});
        let path = format!("/{prefix}/namespaces/default/{plural}?dryRun=All");
        let mut warnings = cluster.create(&path, &body).is(201).warnings;
        warnings.sort();
        warnings
    };
    requests.map(send).into()
}

#[test]
fn rules_and_exclusions_match_every_equivalent_resource_and_no_other() {
    let Some(cluster) = Cluster::start() else { return };
    let mut widgets = definition("example.com", "Widget", "widgets", "Namespaced");
    let mut alpha = widgets["spec"]["versions"][0].clone();
    json_patch::merge(&mut alpha, &json!({"name": "v1alpha1", "storage": false}));
    widgets["spec"]["versions"].as_array_mut().unwrap().push(alpha);
    cluster.apply(&widgets.to_string());

    // A few policies at a time, since the API server drops warnings beyond a budget.
    for (round, group) in
        ["*", "", "events.k8s.io", "autoscaling", "example.com"].iter().enumerate()
    {
        let documents = policies(round, group);
        let last = format!("'{}'", documents.last().unwrap()["metadata"]["name"].as_str().unwrap());
        let is_in_effect = || warnings(&cluster)[0].iter().any(|warning| warning.contains(&last));
        let source =
            folder(&[("all.yaml", &documents), ("crd.yaml", std::slice::from_ref(&widgets))]);
        let server = Server::start(cli::serve().arg(source.path()));
        let [ours, native] = [true, false].map(|is_ours| {
            let created = match is_ours {
                true => register(&cluster, &server, &source),
                false => {
                    cluster
                        .kubectl(&["create", "--filename=-", "--output=json"], &stream(&documents))
                        .exits(0)
                        .stdout
                }
            };
            wait::until("they are in effect", is_in_effect);
            let all = warnings(&cluster);
            cluster.kubectl(&["delete", "--wait=false", "--filename=-"], &created).exits(0);
            wait::until("they are gone", || warnings(&cluster).iter().all(Vec::is_empty));
            all
        });
        for (request, (ours, native)) in ours.iter().zip(&native).enumerate() {
            assert!((2..documents.len() / 2).contains(&native.len()), "{native:?}");
            assert_eq!(ours, native, "group {group:?}, request {request}");
        }
    }
}

/// Policies that name the group in an exclusion, in a binding's rule and in their own. The last
/// matches everything.
fn policies(round: usize, group: &str) -> Vec<Value> {
    let mut documents = Vec::new();
    let mut add = |constraints: Value, resources: Value| {
        let name = format!("p{round}-{}", documents.len() / 2);
        let policy =
            json!({"matchConstraints": constraints, "validations": [{"expression": "false"}]});
        let binding = json!({"validationActions": ["Warn"], "matchResources": resources});
        documents.extend(admission_policy(&name, policy, binding));
    };
    let all = json!([rule("CREATE", "*", "*")]);
    for version in ["*", "v1", "v2", "v1alpha1"] {
        for resource in ["*", "events"] {
            let mut named = rule("CREATE", group, resource);
            named["apiVersions"] = json!([version]);
            add(json!({"resourceRules": all, "excludeResourceRules": [named]}), json!({}));
            add(json!({"resourceRules": all}), json!({"resourceRules": [named]}));
            add(json!({"resourceRules": [named]}), json!({}));
        }
    }
    add(json!({"resourceRules": all}), json!({}));
    documents
}

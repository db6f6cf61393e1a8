use base64::prelude::*;
use serde_json::json;
use tollgate_tests::{cluster::Cluster, wait};

use crate::behind_service;

#[test]
fn the_api_server_converts_both_ways_and_loses_nothing() {
    let Some(cluster) = Cluster::start() else { return };
    let (server, _secret) = behind_service(&cluster, "policies/field-move/policy.yaml");
    let version = |name, storage| {
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
        json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}})
    };
    let service = json!({"namespace": "gate", "name": "tollgate", "path": "/convert/field-move", "port": server.endpoint.address.port()});
    let client =
        json!({"service": service, "caBundle": BASE64_STANDARD.encode(&server.endpoint.ca)});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [version("v1alpha1", true), version("v1", false)],
            "conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}},
        },
    });
    cluster.apply(&definition.to_string());

    let [old, new] =
        ["v1alpha1", "v1"].map(|version| format!("/apis/example.com/{version}/widgets"));
    let spec = json!({"replicas": 3, "endpoint": {"host": "a", "tls": true}, "big": 9_007_199_254_740_993_u64});
    for name in ["first", "second"] {
        let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec});
        wait::until("widgets are served", || cluster.create(&new, &widget).status == 201);
    }
    let stored = cluster.get(&format!("{old}/first")).is(200).body;
    assert_eq!(stored["spec"], json!({"size": 3, "host": "a", "big": spec["big"]}));

    cluster.merge_patch(&format!("{old}/first"), &json!({"spec": {"size": 5}})).is(200);
    let listed = cluster.get(&new).is(200).body;
    assert_eq!(listed["items"][1]["spec"], spec);
    assert_eq!(listed["items"][0]["spec"]["replicas"], 5);
    assert_eq!(listed["items"][0]["spec"]["endpoint"], spec["endpoint"]);
    assert!(listed["items"][0]["metadata"]["annotations"].is_null());
}

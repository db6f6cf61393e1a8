//! The chart grants the server what its values need, and no more.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tollgate_tests::chart::{MUTATING, Release, SECRETS, VALIDATING, decode, helm};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, cli, tools, wait};

const ACCOUNT: &str = "system:serviceaccount:tollgate:tollgate";

/// Each right of a role, as `VERB RESOURCE.GROUP`, with ` NAME` if it is limited to one.
fn rights(role: &Value) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for rule in role["rules"].as_array().unwrap() {
        let list = |field: &str| -> Vec<String> {
            serde_json::from_value(rule[field].clone()).unwrap_or(vec![String::new()])
        };
        for verb in list("verbs") {
            for resource in list("resources") {
                for group in list("apiGroups") {
                    let right =
                        |name| format!("{verb} {resource}.{group} {name}").trim().to_owned();
                    all.extend(list("resourceNames").into_iter().map(right));
                }
            }
        }
    }
    all
}

fn granted(values: &Value) -> BTreeSet<String> {
    let yaml =
        helm(&["template", "--show-only", "templates/rbac.yaml"], values, None).exits(0).stdout;
    let check = cli::check(&[Policy::no_privileged()]).flag("-o", "json").arg("-");
    let results = check.run_with_input(yaml).exits(0).json()["results"].take();
    let objects = results.as_array().unwrap().iter().map(|result| &result["object"]);
    objects.filter(|object| object["rules"].is_array()).flat_map(rights).collect()
}

/// The calls of the server so far that name a resource, each with its status.
fn calls(cluster: &Cluster) -> Vec<(Value, u64)> {
    let log = std::fs::read_to_string(cluster.audit_log()).unwrap();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let events = events.filter(|event| event["objectRef"].is_object());
    events
        .filter_map(|event| Some((event.clone(), event["responseStatus"]["code"].as_u64()?)))
        .collect()
}

/// The rights without which one of those calls would have been refused.
fn used(cluster: &Cluster) -> BTreeSet<String> {
    let mut used = BTreeSet::new();
    for (call, status) in calls(cluster).into_iter().filter(|(_, status)| *status < 300) {
        let text = |field: &str| call["objectRef"][field].as_str().unwrap_or_default();
        let resource = format!("{}/{}", text("resource"), text("subresource"));
        // An apply that creates needs both verbs.
        for verb in call["verb"].as_str().into_iter().chain((status == 201).then_some("create")) {
            let right = format!("{verb} {}.{}", resource.trim_end_matches('/'), text("apiGroup"));
            used.insert(format!("{right} {}", text("name")));
            if !has_a_named_right(text("resource"), text("name")) {
                used.insert(right);
            }
        }
    }
    used
}

/// A call for one of these proves no need to reach all the others of its kind.
fn has_a_named_right(resource: &str, name: &str) -> bool {
    name.starts_with("tollgate") && !["leases", "events"].contains(&resource)
}

#[test]
fn the_server_uses_each_default_right_and_is_refused_nothing() {
    let audit = json!({"level": "Metadata", "users": [ACCOUNT]});
    let Some(cluster) = Cluster::start_with(audit, &[]) else { return };
    let Some(release) = Release::uninstalled_in(cluster, json!({})) else { return };
    release.run_helm_install();
    release.set_endpoint("a", true);
    let cluster = &release.cluster;
    let [mut leader] = release.start(["a"]);

    let of_pods = json!([rule("CREATE", "", "pods")]);
    release.enforce(
        &Policy::cel("labelled", "has(namespaceObject.metadata.labels)").with("rules", of_pods),
    );
    release.enforce(&Policy::inject("labels", json!({"labels": {"a": "b"}})));
    let exception = Policy::exception("default", "web", "labelled");
    let overlay = Policy::overlay("local", "labelled").with("enabled", true);
    for resource in [Policy::no_privileged().of_team("default"), exception, overlay] {
        cluster.apply(&resource.0.to_string());
    }
    for (name, key) in [("ca", "tls.key"), ("tls", "tls.key"), ("token", "token")] {
        let path = format!("{SECRETS}/tollgate-{name}");
        cluster.merge_patch(&path, &json!({"stringData": {key: "corrupt"}})).is(200);
        wait::until("it is mended", || decode(&cluster.get(&path).body["data"][key]) != "corrupt");
    }
    for configuration in [VALIDATING, MUTATING] {
        cluster.delete(configuration).is(200);
    }
    wait::until("both are back", || {
        [VALIDATING, MUTATING].iter().all(|each| !release.paths(each).is_empty())
    });
    // The second refusal of a Deployment's pod counts into the Event of the first.
    release.enforce(&Policy::no_privileged());
    let mut pod = pod_manifest("web-5d4f-a", true);
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d4f", "uid": "1", "controller": true});
    pod["metadata"]["ownerReferences"] = json!([owner]);
    pod["metadata"]["labels"] = json!({"pod-template-hash": "5d4f"});
    wait::until("an Event counts several refusals", || {
        cluster.create("/api/v1/namespaces/default/pods", &pod).is(403);
        let path = "/api/v1/namespaces/default/events?labelSelector=tollgate.dev/incident";
        cluster.get(path).body["items"][0]["count"].as_u64() > Some(1)
    });
    let refused = calls(cluster).into_iter().filter(|(_, status)| *status == 403);
    assert_eq!(refused.collect::<Vec<_>>(), []);

    // What the values do not grant is named, with its fix.
    let descending = Policy::exception("default", "pods", "lenient")
        .with("objects", json!(["Deployment/web"]))
        .with("descendants", true);
    let lenient = Policy::new("lenient", "std:no-privileged");
    release.apply(&lenient.with("allowExceptions", json!({"namespaces": ["default"]})));
    cluster.apply(&descending.0.to_string());
    wait::until("its status names the missing right", || {
        let path = "/apis/tollgate.dev/v1/namespaces/default/policyexceptions/pods";
        cluster.get(path).body["status"].to_string().contains("rbac.owners")
    });
    let other = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "other", "annotations": {"tollgate.dev/inject": "tollgate/tollgate"}},
        "webhooks": [{"name": "a.example.com", "clientConfig": {"url": "https://localhost/a"}, "sideEffects": "None", "admissionReviewVersions": ["v1"]}],
    });
    cluster.apply(&other.to_string());
    wait::until("an Event names the missing right", || {
        let events = cluster.get("/api/v1/namespaces/tollgate/events").body.to_string();
        events.contains("name ValidatingWebhookConfiguration other in the chart's rbac.injectInto")
    });
    leader.stop();

    let granted = granted(&json!({}));
    assert!(granted.len() > 40, "{granted:?}");
    let mut unused = Vec::new();
    let patience = std::time::Instant::now() + std::time::Duration::from_secs(20);
    wait::until("the audit log has every call", || {
        unused = granted.difference(&used(cluster)).cloned().collect();
        unused.is_empty() || std::time::Instant::now() > patience
    });
    assert_eq!(unused, [""; 0]);
}

#[test]
fn each_value_adds_or_removes_just_its_own_rights() {
    if tools::skip_without(&["helm"]) {
        return;
    }
    let defaults = granted(&json!({}));
    let added = |values: Value| Vec::from_iter(&granted(&values) - &defaults).join(", ");
    let owners = "get cronjobs.batch, get deployments.apps, get jobs.batch, get replicasets.apps";
    let policy =
        |field: &str, value: Value| json!({"p": {"module": "std:no-privileged", field: value}});
    let exception =
        |descendants| json!([{"objects": ["web"], "descendants": descendants, "reason": "r"}]);
    let allowing = policy("allowExceptions", json!({"namespaces": ["shop"]}));
    for (values, expected) in [
        (json!({"rbac": {"owners": true}}), owners),
        (json!({"policies": policy("exceptions", exception(true))}), owners),
        (json!({"policies": policy("exceptions", exception(false))}), ""),
        (json!({"policies": allowing}), owners),
        (json!({"policies": allowing, "teams": {"enabled": false}}), ""),
        (
            json!({"rbac": {"injectInto": {"customResourceDefinitions": ["a.example.com"]}}}),
            "update customresourcedefinitions.apiextensions.k8s.io a.example.com",
        ),
    ] {
        assert_eq!(added(values.clone()), expected, "{values}");
    }

    let least = json!({
        "sources": ["std:no-privileged"], "watchCluster": false,
        "webhooks": {"register": false}, "certificates": {"source": "existing"},
    });
    let least = Vec::from_iter(granted(&least)).join(", ");
    assert_contains!(least, "update leases");
    for word in ["secrets", "services", "tollgate.dev", "update validating", "create mutating"] {
        assert!(!least.contains(word), "{least}");
    }
}

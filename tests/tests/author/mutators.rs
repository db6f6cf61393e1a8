//! Faults that other webhooks' mutators have shipped, tried on the standard ones.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    cluster::Cluster,
    documents::Policy,
    paths,
    review::Review,
    server::Server,
};

const ANNOTATIONS: &str = "object/metadata/annotations";

fn mutator(name: &str, settings: Value) -> Policy {
    Policy::new(name, &format!("std:{name}")).with("phase", "mutate").with("settings", settings)
}

fn mirroring() -> Policy {
    mutator("image-rewrite", json!({"rules": [{"from": "docker.io", "to": "mirror.example.com"}]}))
}

fn fetching() -> Value {
    json!({"config.scccmd.github.com/destination": "/config/a"})
}

#[test]
fn an_update_has_its_new_images_rewritten_and_no_others() {
    let server = Server::with(&[mirroring()]);
    let container = |name, image| json!({"name": name, "image": image});
    let old = Review::pod()
        .with("object/spec/containers", json!([container("a", "a:1"), container("b", "b:1")]));
    let update =
        old.clone().with("operation", "UPDATE").with("oldObject", old.request()["object"].clone());
    let changed = |review: Review| server.admit("/mutate/image-rewrite", &review).patch;
    let replacing = |path, image| Some(json!([{"op": "replace", "path": path, "value": image}]));

    assert_eq!(changed(update.clone()), None);
    let one_image = update
        .clone()
        .with("object/spec/containers", json!([container("a", "a:1"), container("b", "b:2")]));
    assert_eq!(
        changed(one_image),
        replacing("/spec/containers/1/image", "mirror.example.com/library/b:2")
    );
    let debugging = update.with("subResource", "ephemeralcontainers");
    let debugging =
        debugging.with("object/spec/ephemeralContainers", json!([container("debug", "busybox")]));
    assert_eq!(
        changed(debugging),
        replacing("/spec/ephemeralContainers/0/image", "mirror.example.com/library/busybox")
    );
}

#[test]
fn a_variable_comes_before_those_that_refer_to_it() {
    let variable = |name, value| json!({"name": name, "value": value});
    let added =
        [variable("ZONE", "a"), variable("REGION", "eu-$(ZONE)"), variable("LOG", "$(URL)/log")];
    let server = Server::with(&[mutator("inject", json!({"env": added}))]);
    let own = [variable("FIRST", "1"), variable("URL", "https://$(REGION).example.com")];
    let review = Review::pod().with("object/spec/containers", json!([{"name": "app", "env": own}]));
    let pod = server.admit("/mutate/inject", &review).patched(&review);
    let names: Vec<_> = pod["spec"]["containers"][0]["env"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["name"])
        .collect();
    assert_eq!(names, ["FIRST", "ZONE", "REGION", "URL", "LOG"]);
}

#[test]
fn an_added_container_fits_into_the_pods_own_resources() {
    let Some(cluster) = Cluster::start() else { return };
    let sidecar = json!({"name": "sidecar", "image": "sidecar", "resources": {"limits": {"cpu": "2", "memory": "1Gi"}}});
    let policies =
        [mutator("inject", json!({"containers": [sidecar]})), mutator("config-init", json!({}))];
    for resources in [
        json!({"limits": {"cpu": "500m"}}),
        json!({"limits": {"cpu": "50m"}}),
        json!({"requests": {"cpu": "50m"}}),
    ] {
        let app = json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": "50m"}}});
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "annotations": fetching()},
            "spec": {"resources": resources, "containers": [app]},
        });
        let pods = "/api/v1/namespaces/default/pods?dryRun=All";
        // A webhook sees the pod with its defaults.
        let defaulted = cluster.create(pods, &pod).is(201).body;
        let check =
            cli::check(&policies).file("pod.json", defaulted.to_string()).flag("-o", "json");
        let mutated = check.run().exits(0).json()["results"][0]["object"].take();
        assert_eq!(mutated["spec"]["containers"][1]["resources"]["limits"]["memory"], "1Gi");
        assert_eq!(mutated["spec"]["initContainers"][0]["name"], "config-init");
        cluster.create(pods, &mutated).is(201);
    }
}

#[test]
fn a_mirror_pod_gets_no_patch_and_a_windows_pod_no_linux_container() {
    let policies = [
        mirroring(),
        mutator("config-init", json!({})),
        mutator("inject", json!({"labels": {"a": "b"}})),
        mutator("workload-defaults", json!({"seccompProfile": "RuntimeDefault"})),
    ];
    let server = Server::with(&policies);
    let pod = Review::pod()
        .with("object/spec/containers", json!([{"name": "app", "image": "app"}]))
        .with(ANNOTATIONS, fetching());
    let mut annotations = fetching();
    annotations["kubernetes.io/config.mirror"] = "0123".into();
    for path in policies.map(|policy| format!("/mutate/{}", policy.name())) {
        assert!(server.admit(&path, &pod).patch.is_some(), "{path}");
        server.admit(&path, &pod.clone().with(ANNOTATIONS, annotations.clone())).assert_passed();
    }
    let answer = server
        .admit("/mutate/config-init", &pod.with("object/spec/os", json!({"name": "windows"})));
    assert!(answer.allowed && answer.patch.is_none());
    assert_contains!(answer.warnings[0], "Windows");
}

#[test]
fn a_pod_with_only_a_prefix_is_logged_by_it() {
    let server = Server::with(&[mutator("inject", json!({"labels": {"a": "b"}}))]);
    server.admit(
        "/mutate/inject",
        &Review::pod().with("name", "").with("object/metadata", json!({"generateName": "web-"})),
    );
    assert_eq!(server.wait_for_log("patched", "inject")["name"], "web-");
}

#[test]
fn the_examples_of_workload_defaults_and_pod_security_work_together() {
    let context = json!({"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let template = json!({"spec": {"containers": [{"name": "app", "image": "app", "securityContext": context}]}});
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": template}});
    let check = |names: &[&str]| {
        let example = |name| paths::root(&format!("policies/{name}/policy.yaml"));
        let check = names
            .iter()
            .fold(Tollgate::new("check"), |check, name| check.flag("-p", example(name)));
        check.file("web.json", deployment.to_string()).run()
    };
    assert_contains!(check(&["pod-security"]).exits(1).stdout, "seccompProfile");
    check(&["pod-security", "workload-defaults"]).exits(0);
}

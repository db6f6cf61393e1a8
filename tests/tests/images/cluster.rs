//! What a real kube-apiserver stores, with the policy's default rules.

use serde_json::json;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::folder::{Folder, Update};
use tollgate_tests::pki::Authority;
use tollgate_tests::proxy::Fault;
use tollgate_tests::registry::Format;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, wait};

use crate::{Signed, policy, serving};

const PODS: &str = "/api/v1/namespaces/default/pods";

#[test]
fn pods_and_debug_containers_are_pinned_and_an_old_pod_sheds_its_finalizer() {
    let Some((signed, cluster)) = Signed::start(Format::Bundle).zip(Cluster::start()) else {
        return;
    };
    signed.registry.push_image("app:unsigned");
    let host = signed.registry.proxy.address;
    let [good, bad] = ["v1", "unsigned"].map(|tag| format!("{host}/app:{tag}"));
    let pinned = format!("{good}@{}", signed.digest);
    let pod = |name: &str, image: &str| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "finalizers": ["example.com/keep"]}, "spec": {"containers": [{"name": "app", "image": image}]}});
    cluster.create(PODS, &pod("old", &format!("{host}/gone:v0"))).is(201);

    cluster.create_namespace("gate", json!({}));
    cluster.create_loopback_service("gate", "tollgate");
    let secret = Folder::default();
    let authority = Authority::default();
    let files =
        authority.issue(&["tollgate.gate.svc", "localhost"]).install(&secret, Update::Rename);
    let serve = serving(&[host], &[policy(&[host], &signed.rule)]).tls(files);
    let server = Server::start_trusting(serve, &authority.pem());
    let manifests = Tollgate::new("manifests")
        .flag("-p", server.work.join("policies.yaml"))
        .flag("--service", format!("gate/tollgate:{}", server.endpoint.address.port()));
    cluster
        .apply(&manifests.arg("--ca-bundle").file("ca.crt", authority.pem()).run().exits(0).stdout);
    wait::until("the webhook is called", || {
        cluster.create(&format!("{PODS}?dryRun=All"), &pod("probe", &bad)).status == 403
    });

    let stored = cluster.create(PODS, &pod("new", &good)).is(201).body;
    assert_eq!(stored["spec"]["containers"][0]["image"], pinned);
    let set = |path: &str, list: &str, name: &str, image: &str| {
        let patch = json!({"spec": {list: [{"name": name, "image": image}]}});
        cluster.merge_patch(&format!("{PODS}/{path}"), &patch)
    };
    assert_contains!(set("new", "containers", "app", &bad).is(403).message(), "but has none");
    let debug = |image| set("old/ephemeralcontainers", "ephemeralContainers", "debug", image);
    assert_contains!(debug(&bad).is(403).message(), "ephemeralContainers[0]");
    assert_eq!(debug(&good).is(200).body["spec"]["ephemeralContainers"][0]["image"], pinned);

    signed.registry.proxy.set(Fault::Down);
    let shed = json!({"metadata": {"finalizers": null}});
    let old = cluster.merge_patch(&format!("{PODS}/old"), &shed).is(200).body;
    assert_eq!(old["spec"]["containers"][0]["image"], format!("{host}/gone:v0"));
}

//! Where the requests come from.

use std::fs;

use serde_json::{Value, json};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::Policy;
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, kyverno};

use super::*;
use crate::record::{files, recording};

#[test]
fn nothing_to_compare_is_no_agreement() {
    let peer = peer(|_, _| allow());
    let comparing = || compare(&[Policy::no_privileged()], &peer, &["/v"]);
    assert_contains!(comparing().file("empty.yaml", "").run().exits(2).stderr, "no input");
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}});
    let unmatched = comparing().file("map.json", map.to_string()).run().exits(2);
    assert_contains!(unmatched.stderr, "no policy matches any input");
}

#[test]
fn a_recording_proves_agreement_only_where_nothing_was_redacted() {
    let record = |reviews: &[Review]| {
        let mut server = Server::start(recording(&[Policy::no_privileged()]));
        for review in reviews {
            server.admit("/validate/no-privileged", review);
        }
        server.stop();
        server
    };
    let peer = no_privileged();
    let comparing = || compare(&[Policy::no_privileged()], &peer, &["/v"]);
    let of = |pod: Value| Review::pod().with("object", pod);
    let plain = record(&[of(pod_manifest("good", false)), of(pod_manifest("bad", true))]);
    assert_eq!(report(comparing().arg(plain.work.join("recording")), 0)["inputs"]["agreeing"], 2);

    let mut pod = pod_manifest("web", false);
    pod["spec"]["containers"][0]["env"] = json!([{"name": "MODE", "value": "a-long-value-123"}]);
    let redacted = record(&[of(pod)]);
    let lines = fs::read(&files(&redacted.work.join("recording"))[0]).unwrap();
    let report = report(comparing().file("requests.jsonl", lines), 2);
    assert_eq!(report["unproven"][0]["cause"], "redacted");
    assert_contains!(
        report["unproven"][0]["detail"].as_str().unwrap(),
        "/spec/containers/env/value"
    );
}

#[test]
fn an_audit_log_must_have_the_objects_that_a_policy_judges() {
    let event = |verb: &str, resource: &str| {
        json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Event", "auditID": "1", "verb": verb,
            "stage": "ResponseComplete", "user": {"username": "someone"},
            "responseStatus": {"code": 200},
            "objectRef": {"apiVersion": "v1", "resource": resource, "namespace": "shop", "name": "web"},
        })
    };
    let mut creation = event("create", "pods");
    creation["requestObject"] = pod_manifest("web", true);
    let peer = no_privileged();
    let comparing = |second: Value| {
        let log = format!("{creation}\n{second}\n");
        compare(&[Policy::no_privileged()], &peer, &["/v"]).file("audit.log", log)
    };
    assert_eq!(report(comparing(event("patch", "configmaps")), 0)["inputs"]["agreeing"], 1);
    assert_eq!(sent(&peer)[0].1["userInfo"]["username"], "someone");
    let report = report(comparing(event("patch", "pods")), 2);
    assert_eq!(report["unproven"][0]["cause"], "no_body");
    assert_eq!(report["unproven"][0]["first"]["source"], "audit.log: line 2");
}

#[test]
fn with_no_file_the_clusters_objects_are_compared() {
    let Some(cluster) = Cluster::start() else { return };
    for pod in [pod_manifest("good", false), pod_manifest("bad", true)] {
        cluster.create("/api/v1/namespaces/default/pods", &pod).is(201);
    }
    let comparing = |peer: &Front| {
        let comparing = compare(&[Policy::no_privileged()], peer, &["/v"]).arg("--cluster");
        comparing.env("KUBECONFIG", cluster.kubeconfig())
    };
    assert_eq!(report(comparing(&no_privileged()), 0)["inputs"]["agreeing"], 2);
    let report = report(comparing(&peer(|_, _| allow())), 1);
    assert_eq!(differences(&report), ["bad no-privileged only_tollgate_denies"]);
}

#[test]
fn an_engines_resources_are_compared_where_tollgate_is_not_installed() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.apply(&Tollgate::new("crd").flag("--for", "kyverno").run().exits(0).stdout);
    cluster.apply(&kyverno::no_privileged("pods").to_string());
    let peer = no_privileged();
    let comparing = || {
        let compare = Tollgate::new("compare").arg("--cluster");
        let compare = compare.flag("--with", format!("http://{}/v", peer.address));
        with_pods(compare.env("KUBECONFIG", cluster.kubeconfig()))
    };
    assert_contains!(comparing().run().exits(2).stderr, "--follow or -p");
    let following = || comparing().flag("--follow", "kyverno");
    assert_eq!(report(following(), 0)["policies"]["clusterpolicy.pods"]["denied"], 1);

    let mut broken = kyverno::no_privileged("broken");
    broken["spec"]["rules"][0]["validate"]["patern"] = json!({});
    cluster.apply(&broken.to_string());
    let report = report(following(), 2);
    assert_eq!(report["inputs"]["agreeing"], 2);
    assert_contains!(report["problems"][0].as_str().unwrap(), "ClusterPolicy broken", "patern");
}

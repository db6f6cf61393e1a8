//! What `replace` writes in a cluster that never had the engines.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains, chart::Release, cluster::Cluster, fleet::Fleet, paths, registry::Registry,
    server::Server, wait,
};

use super::engines::install_and_remove_kubewarden;
use super::{CLUSTER_POLICIES, CRDS, TEMPLATES, apply, documents, own_crds, wait_for_status};

const READY: &str = "/conditions/0/status";

fn replacing(engine: &str, mut values: Value) -> Option<Fleet> {
    values["follow"] = json!({engine: "replace"});
    let mut fleet = Fleet::install(values)?;
    fleet.release.cluster.apply(&own_crds(engine));
    fleet.grow();
    Some(fleet)
}

/// What `kubectl get` prints, with single spaces.
fn table(cluster: &Cluster, arguments: &[&str]) -> String {
    let printed = cluster.kubectl(&[&["get"], arguments].concat(), "").exits(0).stdout;
    Vec::from_iter(printed.split_whitespace()).join(" ")
}

#[track_caller]
fn assert_refused(release: &Release, label: &str) {
    let pods = "/api/v1/namespaces/default/pods?dryRun=All";
    let answer = release.cluster.as_user().create(pods, &documents::pod(label));
    assert_contains!(answer.message(), &format!("{label} is forbidden"));
}

#[track_caller]
fn wait_for_problem(replica: &Server, fragment: &str) {
    wait::until(&format!("the health names {fragment}"), || {
        replica.probe("/health").text().unwrap().contains(fragment)
    });
}

/// How many patches of a status the API server has been sent, whether or not they changed anything.
fn status_patches(cluster: &Cluster) -> u64 {
    let metrics = cluster.kubectl(&["get", "--raw", "/metrics"], "").exits(0).stdout;
    let wanted = ["apiserver_request_total{", "kyverno.io", r#"subresource="status""#, "PATCH"];
    let lines = metrics.lines().filter(|line| wanted.iter().all(|part| line.contains(part)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
fn kyvernos_policies_are_ready_when_enforced_and_name_what_is_left() {
    let Some(mut fleet) = replacing("kyverno", json!({})) else { return };
    let cluster = &fleet.release.cluster;
    let generate = json!({
        "name": "copy",
        "match": {"any": [{"resources": {"kinds": ["Namespace"]}}]},
        "generate": {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "namespace": "b", "data": {}},
    });
    let mut mixed = documents::cluster_policy("mixed");
    mixed["spec"]["rules"].as_array_mut().unwrap().push(generate.clone());
    let mut generating = documents::cluster_policy("generating");
    generating["spec"]["rules"] = json!([generate]);
    let mut of_a_team = documents::in_namespace("default", documents::cluster_policy("team"));
    of_a_team["kind"] = "Policy".into();
    apply(cluster, &[mixed.clone(), generating, of_a_team, documents::validating_policy("cel")]);

    let path = format!("{CLUSTER_POLICIES}/mixed");
    let ready = wait_for_status(cluster, &path, READY, "True");
    assert_refused(&fleet.release, "mixed");
    assert_contains!(ready["status"]["conditions"][1]["message"].to_string(), "copy", "generate");
    let unserved =
        wait_for_status(cluster, &format!("{CLUSTER_POLICIES}/generating"), READY, "False");
    assert_contains!(unserved["status"]["conditions"][0]["message"].to_string(), "copy");
    wait_for_status(cluster, "/apis/kyverno.io/v1/namespaces/default/policies/team", READY, "True");
    assert_refused(&fleet.release, "team");
    let cel = "/apis/policies.kyverno.io/v1/validatingpolicies/cel";
    wait_for_status(cluster, cel, "/conditionStatus/ready", true);
    assert_refused(&fleet.release, "cel");
    assert_contains!(table(cluster, &["cpol", "mixed"]), "mixed true false True", "s Ready");
    assert!(table(cluster, &["vpol"]).ends_with(" true"));

    mixed["spec"]["rules"][0]["validate"]["patern"] = json!({});
    apply(cluster, &[mixed]);
    let broken = wait_for_status(cluster, &path, READY, "False");
    assert_contains!(broken["status"]["conditions"][0]["message"].to_string(), "patern");
    assert_eq!(broken["status"]["conditions"][0]["observedGeneration"], 2);
    assert_refused(&fleet.release, "mixed");

    // A new leader finds every status right. Its one write is for the policy that is added.
    let before = status_patches(cluster);
    fleet.restart();
    let cluster = &fleet.release.cluster;
    apply(cluster, &[documents::cluster_policy("later")]);
    wait_for_status(cluster, &format!("{CLUSTER_POLICIES}/later"), READY, "True");
    assert_eq!(cluster.get(&path).body["metadata"], broken["metadata"]);
    // On a slow machine, the new policy is first called not ready.
    assert!(status_patches(cluster) <= before + 2);
}

#[test]
fn a_template_gets_its_crd_and_a_constraint_keeps_its_violations() {
    let Some(fleet) = replacing("gatekeeper", json!({})) else { return };
    let cluster = &fleet.release.cluster;
    let template = format!("{TEMPLATES}/forbid");
    let constraint = "/apis/constraints.gatekeeper.sh/v1beta1/forbid/rego";
    let crd = format!("{CRDS}/forbid.constraints.gatekeeper.sh");
    let mut unstructured = documents::template("Loose");
    unstructured["spec"]["crd"]["spec"]["validation"] =
        json!({"openAPIV3Schema": {"properties": {"label": {"type": "string"}}}});
    let mut legacy = unstructured.clone();
    legacy["apiVersion"] = "templates.gatekeeper.sh/v1beta1".into();
    legacy["metadata"]["name"] = "legacy".into();
    legacy["spec"]["crd"]["spec"]["names"]["kind"] = "Legacy".into();
    apply(cluster, &[documents::template("Forbid"), unstructured, legacy]);

    let created = wait_for_status(cluster, &template, "/created", true);
    let owner = cluster.get(&crd).body["metadata"]["ownerReferences"][0].take();
    assert_eq!(owner["uid"], created["metadata"]["uid"]);
    wait_for_status(cluster, &format!("{TEMPLATES}/legacy"), "/created", true);
    let loose = format!("{TEMPLATES}/loose");
    let refused = wait_for_status(cluster, &loose, "/byPod/0/errors/0/code", "ingest_error");
    assert_contains!(refused["status"].to_string(), r#""created":false"#, "refuses its CRD");

    apply(cluster, &[documents::constraint("Forbid", "rego")]);
    wait_for_status(cluster, constraint, "/byPod/0/enforced", true);
    assert_refused(&fleet.release, "rego");

    // Gatekeeper calls these two enforced, although no request reaches either by itself.
    let mut early = documents::constraint("Forbid", "early");
    early["spec"]["match"]["kinds"] = json!([{"apiGroups": ["example.com"], "kinds": ["Widget"]}]);
    let mut of_generated = documents::gatekeeper_mutator("generated");
    of_generated["spec"]["match"]["source"] = "Generated".into();
    apply(cluster, &[early, of_generated]);
    let early = constraint.replace("rego", "early");
    let early = wait_for_status(cluster, &early, "/byPod/0/enforced", true);
    assert_contains!(early["status"].to_string(), "waiting for the CRD");
    let of_generated = "/apis/mutations.gatekeeper.sh/v1/assignmetadata/generated";
    wait_for_status(cluster, of_generated, "/byPod/0/enforced", true);

    let stale =
        json!({"status": {"totalViolations": 7, "byPod": [{"id": "old"}, {"id": "older"}]}});
    cluster.merge_patch(&format!("{constraint}/status"), &stale).is(200);
    let mended = wait_for_status(cluster, constraint, "/byPod/0/id", "tollgate");
    assert_eq!(mended["status"]["byPod"].as_array().unwrap().len(), 1);
    assert_contains!(table(cluster, &["constraints"]), "rego deny 7");

    let mut edited = documents::template("Forbid");
    let schema = &mut edited["spec"]["crd"]["spec"]["validation"]["openAPIV3Schema"];
    schema["properties"]["reason"] = json!({"type": "string"});
    apply(cluster, &[edited.clone()]);
    wait_for_status(cluster, &template, "/byPod/0/observedGeneration", 2);
    wait::until("the CRD has the parameter", || {
        cluster.get(&crd).body["spec"].to_string().contains("reason")
    });

    edited["spec"]["targets"][0]["rego"] = "package forbid\nviolation[".into();
    apply(cluster, &[edited]);
    wait_for_status(cluster, &template, "/byPod/0/errors/0/code", "ingest_error");
    wait_for_status(cluster, constraint, "/byPod/0/enforced", false);
    assert_refused(&fleet.release, "rego");

    apply(cluster, &[documents::generated_binding("gatekeeper-rego", &mended)]);
    wait_for_problem(&fleet.replicas[0], "gatekeeper-rego");
}

#[test]
fn kubewardens_policy_is_active_once_its_webhooks_are_gone_and_can_be_deleted() {
    let Some(registry) = Registry::start() else { return };
    registry.push(paths::guest("kubewarden/kubewarden-wapc"), "forbid:v1");
    let values = json!({"registry": {"insecure": [registry.address().to_string()]}});
    let Some(fleet) = replacing("kubewarden", values) else { return };
    let cluster = &fleet.release.cluster;
    let label = "app.kubernetes.io/part-of";
    apply(cluster, &[documents::webhook_configuration("clusterwide-probe", label, "kubewarden")]);
    wait_for_problem(&fleet.replicas[0], "clusterwide-probe");
    let module = format!("registry://{}", registry.name("forbid:v1"));
    apply(cluster, &[documents::kubewarden_policy("probe", &module)]);
    let pods = "/api/v1/namespaces/default/pods?dryRun=All";
    let is_refused = || cluster.create(pods, &documents::pod("any")).status >= 400;
    wait::until("the policy is enforced", is_refused);
    let path = "/apis/policies.kubewarden.io/v1/clusteradmissionpolicies/probe";
    assert_eq!(cluster.get(path).body["status"], Value::Null);

    install_and_remove_kubewarden(cluster);
    wait_for_status(cluster, path, "/policyStatus", "active");
    assert_contains!(table(cluster, &["cap"]), "probe default false true protect protect active");

    cluster.delete(path).is(200);
    wait::until("the policy is gone", || cluster.get(path).status == 404);
    wait::until("it no longer judges", || !is_refused());
}

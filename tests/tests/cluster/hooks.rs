//! The Jobs that upgrade the CRDs and pause the webhooks, and what a cloud's identity needs of a pod.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    chart::{MUTATING, Release, VALIDATING, helm},
    cli::Tollgate,
    cluster::{CRDS, Cluster},
    process::Output,
    tools, wait,
};

use crate::{values, values_with};

const JOBS: &str = "/apis/batch/v1/namespaces/tollgate/jobs";

fn crd(plural: &str) -> String {
    format!("{CRDS}/{plural}.tollgate.dev")
}

fn parse(yaml: &str) -> Vec<Value> {
    let documents = yaml.split("\n---").map(|text| serde_saphyr::from_str(text).unwrap());
    documents.filter(|document: &Value| document.is_object()).collect()
}

/// As after an earlier release: one CRD lacks a field, and another is not there.
pub fn make_crds_stale(cluster: &Cluster) {
    let mut versions = cluster.get(&crd("policies")).is(200).body["spec"]["versions"].take();
    let spec = &mut versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"].as_object_mut().unwrap().remove("shadow").unwrap();
    cluster.merge_patch(&crd("policies"), &json!({"spec": {"versions": versions}})).is(200);
    cluster.delete(&crd("policyexceptions")).is(200);
    wait::until("the CRD is gone", || cluster.get(&crd("policyexceptions")).status == 404);
}

/// The plurals of the CRDs that the cluster lacks, or has otherwise than this binary prints them.
pub fn stale_crds(cluster: &Cluster) -> Vec<String> {
    let current = parse(&Tollgate::new("crd").run().exits(0).stdout);
    let schema = |crd: &Value| crd["spec"]["versions"][0]["schema"].clone();
    let plural = |crd: &Value| crd["spec"]["names"]["plural"].as_str().unwrap().to_owned();
    let is_stale = |it: &&Value| schema(&cluster.get(&crd(&plural(it))).body) != schema(it);
    current.iter().filter(is_stale).map(plural).collect()
}

/// Runs a Job that the cluster holds, with its own account.
fn run_job(release: &Release, name: &str) -> Output {
    let job = release.cluster.get(&format!("{JOBS}/tollgate-{name}-see-logs")).is(200).body;
    release.command(name, &job["spec"]["template"]["spec"]).run()
}

#[test]
fn the_crd_job_writes_only_its_own_crds_and_none_of_a_later_version() {
    let Some(release) = Release::install(values()) else { return };
    let cluster = &release.cluster;
    for template in ["templates/jobs-account.yaml", "templates/crds.yaml"] {
        cluster.apply(&release.render_with("upgradeCrds", true.into(), template));
    }
    make_crds_stale(cluster);
    let later = json!({"metadata": {"annotations": {"tollgate.dev/version": "100.0.0"}}});
    cluster.merge_patch(&crd("policies"), &later).is(200);
    let output = run_job(&release, "crds").exits(0);
    assert_contains!(output.stderr, "policies.tollgate.dev is from Tollgate 100.0.0");
    assert_eq!(stale_crds(cluster), ["policies"]);

    let account = "--as=system:serviceaccount:tollgate:tollgate-jobs";
    for action in ["create crd", "patch crd/other.example.com", "delete crd/policies.tollgate.dev"]
    {
        let mut arguments = vec!["auth", "can-i", account];
        arguments.extend(action.split(' '));
        assert_eq!(cluster.kubectl(&arguments, "").stdout.trim(), "no", "{action}");
    }

    cluster.kubectl(&["delete", "clusterrolebinding", "tollgate-jobs"], "").exits(0);
    let refused = wait::for_value("the right is gone", || {
        Some(run_job(&release, "crds")).filter(|output| output.code != Some(0))
    });
    assert_contains!(refused.exits(2).stderr, "forbidden", "upgradeCrds=false");
}

#[test]
fn the_pause_job_lets_requests_through_when_no_replica_runs() {
    let Some(release) = Release::install(values()) else { return };
    let cluster = &release.cluster;
    let replicas = release.start(["a"]);
    release.wait_until_enforced();
    drop(replicas);
    assert_eq!(release.try_pod(false).status, 500);

    let connected = ["template", "--dry-run=server", "--show-only", "templates/pause.yaml"];
    cluster.apply(&helm(&connected, &release.values, Some(cluster.kubeconfig())).exits(0).stdout);
    cluster.delete(MUTATING).is(200);
    run_job(&release, "pause").exits(0);
    let stored = cluster.get(VALIDATING).body;
    assert_eq!(stored["metadata"]["annotations"]["tollgate.dev/paused"], "true");
    wait::until("a pod is admitted", || release.try_pod(true).status == 201);
}

#[test]
fn every_pod_that_loads_policies_gets_the_identity_and_the_volumes() {
    if tools::skip_without(&["helm"]) {
        return;
    }
    let render = |role: &str| {
        let values = values_with(json!({
            "serviceAccount": {"annotations": {"example.com/role": role}},
            "podLabels": {"example.com/identity": "true", "example.com/sidecar": "true"},
            "jobPodLabels": {"example.com/sidecar": "false"},
            "env": [{"name": "TOKEN_FILE", "value": "/token/token"}],
            "extraVolumes": [{"name": "token", "projected": {"sources": []}}],
            "extraVolumeMounts": [{"name": "token", "mountPath": "/token"}],
            "providerIdentitySecret": "client-certificate",
            "audit": {"enabled": true},
        }));
        parse(&helm(&["template"], &values, None).exits(0).stdout)
    };
    let find = |objects: &[Value], kind: &str, name: &Value| {
        let is_it = |it: &&Value| it["kind"] == kind && it["metadata"]["name"] == *name;
        objects.iter().find(is_it).unwrap_or_else(|| panic!("no {kind} {name}")).clone()
    };
    let objects = render("first");
    let with_another_role = render("second");
    for (kind, name) in [
        ("Deployment", "tollgate"),
        ("Deployment", "tollgate-audit"),
        ("Job", "tollgate-check-see-logs"),
    ] {
        let pod = find(&objects, kind, &name.into())["spec"]["template"].take();
        let account = find(&objects, "ServiceAccount", &pod["spec"]["serviceAccountName"]);
        assert_eq!(account["metadata"]["annotations"]["example.com/role"], "first", "{name}");
        let labels = &pod["metadata"]["labels"];
        assert_eq!(labels["example.com/identity"], "true", "{name}");
        assert_eq!(labels["example.com/sidecar"] == "false", kind == "Job", "{name}");
        assert_contains!(pod["spec"]["volumes"].to_string(), "projected", "client-certificate");
        let container = &pod["spec"]["containers"][0];
        assert_contains!(container["volumeMounts"].to_string(), "/token", "/provider-identity");
        assert_contains!(container["args"].to_string(), "--provider-identity=");
        assert_contains!(container["env"].to_string(), "TOKEN_FILE");
        if kind == "Deployment" {
            let other = find(&with_another_role, kind, &name.into());
            assert_ne!(pod, other["spec"]["template"], "{name} would keep its old identity");
        }
    }
}

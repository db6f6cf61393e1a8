use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tollgate_tests::{assert_contains, chart::Release, fleet::Fleet, review::pod_manifest, wait};

use super::{
    RECORDS, apply, install_crds, namespace, try_pod, until_privileged_gets, until_problem,
    until_recorded,
};
use crate::switching::documents::expansion_template;

const GUARD: &str = "gatekeeper.ignore-label";
const IGNORE: &str = "admission.gatekeeper.sh/ignore";
const REGO: &str = r#"package safe
violation[{"msg": "a container is privileged"}] {
  input.review.object.spec.containers[_].securityContext.privileged
}"#;

fn template(rego: &str) -> Value {
    json!({
        "apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate",
        "metadata": {"name": "safe"},
        "spec": {
            "crd": {"spec": {"names": {"kind": "Safe"}}},
            "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": rego}],
        },
    })
}

/// As Gatekeeper makes it for the template.
fn definition() -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "safe.constraints.gatekeeper.sh"},
        "spec": {
            "group": "constraints.gatekeeper.sh", "scope": "Cluster",
            "names": {"kind": "Safe", "plural": "safe"},
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

fn constraint(name: &str) -> Value {
    json!({
        "apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": "Safe", "metadata": {"name": name},
        "spec": {"match": {"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]}},
    })
}

fn config(namespace: &str, excluded: &str) -> Value {
    json!({
        "apiVersion": "config.gatekeeper.sh/v1alpha1", "kind": "Config",
        "metadata": {"name": "config", "namespace": namespace},
        "spec": {"match": [{"excludedNamespaces": [excluded], "processes": ["*"]}]},
    })
}

fn label(release: &Release, namespace: &str, labels: Value) -> u16 {
    let path = format!("/api/v1/namespaces/{namespace}");
    release.cluster.merge_patch(&path, &json!({"metadata": {"labels": labels}})).status
}

#[test]
fn constraints_come_and_go_with_their_kind_and_outlast_a_broken_template() {
    let Some(mut fleet) = Fleet::install(json!({"follow": {"gatekeeper": "enforce"}})) else {
        return;
    };
    install_crds(&fleet.release, "gatekeeper");
    fleet.release.cluster.create_namespace("ignored", json!({IGNORE: "yes"}));
    for name in ["gatekeeper-system", "shop", "excluded"] {
        namespace(&fleet.release, name);
    }
    fleet.grow();
    fleet.grow();
    let release = &fleet.release;
    for document in [template(REGO), definition(), constraint("first")] {
        apply(release, &document);
    }
    fleet.wait_until_live(&[GUARD, "safe.first"]);
    let traffic = fleet.traffic();

    apply(release, &config("shop", "shop"));
    apply(release, &config("gatekeeper-system", "exclu*"));
    wait::until("every replica has the Config", || {
        let revisions = fleet.replicas.iter().map(|it| it.policy("safe.first")["revision"].take());
        let revisions = Vec::from_iter(revisions);
        try_pod(release, "excluded", true).status == 201 && revisions[0] == revisions[1]
    });
    for (namespace, status) in [("shop", 403), ("ignored", 201), ("gatekeeper-system", 201)] {
        assert_eq!(try_pod(release, namespace, true).status, status, "{namespace}");
    }
    assert_eq!(label(release, "shop", json!({IGNORE: "yes"})) / 100, 4);
    assert_eq!(label(release, "gatekeeper-system", json!({IGNORE: "yes"})), 200);
    assert_eq!(label(release, "ignored", json!({"team": "a"})), 200);

    until_recorded(release, "a container is privileged");
    apply(release, &template("package safe\nviolation[{"));
    fleet.replicas.iter().for_each(|it| until_problem(it, "Safe first"));
    apply(release, &constraint("second"));
    fleet.grow();
    fleet.wait_until_live(&[GUARD, "safe.first", "safe.second"]);
    let release = &fleet.release;
    assert_contains!(try_pod(release, "shop", true).is(403).message(), "safe.first", "safe.second");
    traffic.finish();

    release.cluster.kubectl(&["delete", "crd", "safe.constraints.gatekeeper.sh"], "").exits(0);
    until_privileged_gets(release, "default", 201);
    fleet.replicas[0].wait_for_health(200);
}

#[test]
fn a_mutator_outlasts_its_provider_on_a_new_replica_too() {
    let Some(mut fleet) = Fleet::install(json!({"follow": {"gatekeeper": "enforce"}})) else {
        return;
    };
    install_crds(&fleet.release, "gatekeeper");
    fleet.grow();
    fleet.wait_until_live(&[GUARD]);
    // No request of this test is for a ReplicationController, so the Provider is never asked.
    let provider = json!({
        "apiVersion": "externaldata.gatekeeper.sh/v1beta1", "kind": "Provider", "metadata": {"name": "tags"},
        "spec": {"url": "https://127.0.0.1:1/", "caBundle": BASE64_STANDARD.encode(fleet.release.ca_bundle())},
    });
    let mutator = json!({
        "apiVersion": "mutations.gatekeeper.sh/v1", "kind": "Assign", "metadata": {"name": "pin"},
        "spec": {
            "applyTo": [{"groups": [""], "versions": ["v1"], "kinds": ["ReplicationController"]}],
            "location": "spec.template.spec.containers[name:*].image",
            "parameters": {"assign": {"externalData": {"provider": "tags"}}},
        },
    });
    apply(&fleet.release, &provider);
    apply(&fleet.release, &mutator);
    fleet.wait_until_live(&[GUARD, "assign.pin"]);
    until_recorded(&fleet.release, "127.0.0.1:1");
    until_recorded(&fleet.release, "ReplicationController");

    fleet.release.cluster.kubectl(&["delete", "provider", "tags"], "").exits(0);
    until_problem(&fleet.replicas[0], "Assign pin");
    fleet.restart();
    fleet.wait_until_live(&[GUARD, "assign.pin"]);

    fleet.release.cluster.kubectl(&["delete", "assign", "pin"], "").exits(0);
    wait::until("the Provider's record goes with the last policy that needs it", || {
        fleet.release.cluster.get(RECORDS).body["items"] == json!([])
    });
}

#[test]
fn an_expansion_template_brings_workloads_under_a_constraint_until_it_is_deleted() {
    let Some(mut fleet) = Fleet::install(json!({"follow": {"gatekeeper": "enforce"}})) else {
        return;
    };
    install_crds(&fleet.release, "gatekeeper");
    for document in [template(REGO), definition(), constraint("pods")] {
        apply(&fleet.release, &document);
    }
    fleet.grow();
    fleet.wait_until_live(&[GUARD, "safe.pods"]);
    let cluster = &fleet.release.cluster;
    let try_job = |is_privileged| {
        let mut spec = pod_manifest("web", is_privileged)["spec"].take();
        spec["restartPolicy"] = "Never".into();
        let job = json!({"metadata": {"name": "web"}, "spec": {"template": {"spec": spec}}});
        cluster.create("/apis/batch/v1/namespaces/default/jobs?dryRun=All", &job)
    };
    try_job(true).is(201);

    apply(&fleet.release, &expansion_template("jobs"));
    wait::until("the Job is refused", || try_job(true).message().contains("is privileged"));
    try_job(false).is(201);

    cluster.kubectl(&["delete", "expansiontemplate", "jobs"], "").exits(0);
    wait::until("the Job is admitted", || try_job(true).status == 201);
    try_pod(&fleet.release, "default", true).is(403);
}

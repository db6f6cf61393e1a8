//! Kubewarden's kinds and their status, as of Kubewarden 1.36.

use serde_json::{Value, json};

use super::definition::{Definition, age_column, column, defaulting_to, open, wide_column};
use super::standing::{Condition, Standing, Writer};
use super::{Replaceable, group_and_kind};

const GROUP: &str = "policies.kubewarden.io";

pub const KUBEWARDEN: Replaceable = Replaceable {
    name: "kubewarden",
    domain: "kubewarden.io",
    webhook_label: ("app.kubernetes.io/part-of", "kubewarden"),
    // The second is from before Kubewarden 1.14.
    finalizers: &["kubewarden.io/finalizer", "kubewarden"],
    generates_admission_policies: false,
    definitions,
    status,
};

fn definitions() -> Vec<Definition> {
    let spec = open(json!({
        "backgroundAudit": defaulting_to(true),
        "mode": defaulting_to("protect"),
        "policyServer": defaulting_to("default"),
        "timeoutSeconds": defaulting_to(10),
    }));
    let annotation = |name| format!(r".metadata.annotations['io\.kubewarden\.policy\.{name}']");
    let columns = [
        column("Policy Server", "string", ".spec.policyServer"),
        column("Mutating", "boolean", ".spec.mutating"),
        column("BackgroundAudit", "boolean", ".spec.backgroundAudit"),
        column("Mode", "string", ".spec.mode"),
        column("Observed mode", "string", ".status.mode"),
        column("Status", "string", ".status.policyStatus"),
        age_column("Age"),
        wide_column("Severity", "string", &annotation("severity")),
        wide_column("Category", "string", &annotation("category")),
    ];
    let older_columns = [&columns[..2], &columns[3..6]].concat();
    let group = |kind, plural, short_name| {
        let kind = Definition::new(GROUP, kind, plural).short_name(short_name);
        kind.versions(&["v1"], &spec, &columns)
    };
    let policy = |kind, plural, short_name| {
        group(kind, plural, short_name).versions(&["v1alpha2"], &spec, &older_columns)
    };
    let server_columns =
        [column("Replicas", "string", ".spec.replicas"), column("Image", "string", ".spec.image")];
    vec![
        policy("ClusterAdmissionPolicy", "clusteradmissionpolicies", "cap"),
        policy("AdmissionPolicy", "admissionpolicies", "ap").namespaced(),
        group("ClusterAdmissionPolicyGroup", "clusteradmissionpolicygroups", "capg"),
        group("AdmissionPolicyGroup", "admissionpolicygroups", "apg").namespaced(),
        // Nothing runs for one, but a repository that holds it must still apply.
        Definition::new(GROUP, "PolicyServer", "policyservers").short_name("ps").versions(
            &["v1", "v1alpha2"],
            &open(json!({})),
            &server_columns,
        ),
    ]
}

fn status(resource: &Value, standing: &Standing, writer: &Writer) -> Option<Value> {
    if !group_and_kind(resource).1.contains("AdmissionPolicy") {
        return None;
    }
    let holds = standing.is_enforced();
    let summary = standing.obstacle().unwrap_or("Tollgate enforces it");
    let message = &[&[summary.to_owned()], &standing.notes[..]].concat().join("; ");
    let condition = |kind, if_true, if_false| {
        let reason = if holds { if_true } else { if_false };
        let stored = &resource["status"]["conditions"];
        Condition { kind, holds, reason, message }.document(stored, standing, writer)
    };
    let mode = resource["spec"]["mode"].as_str().unwrap_or("protect");
    Some(json!({
        "policyStatus": if holds { "active" } else { "pending" },
        "mode": if holds { mode } else { "unknown" },
        "conditions": [
            condition("PolicyActive", "PolicyActive", "PolicyActive"),
            condition(
                "PolicyServerConfigurationUpToDate",
                "ConfigurationVersionMatch",
                "ConfigurationVersionMismatch",
            ),
            condition(
                "PolicyUniquelyReachable",
                "LatestReplicaSetIsUniquelyReachable",
                "LatestReplicaSetIsNotUniquelyReachable",
            ),
        ],
    }))
}

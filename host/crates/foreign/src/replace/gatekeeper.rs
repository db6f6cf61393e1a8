//! Gatekeeper's kinds and their status, as of Gatekeeper 3.21.
//!
//! Gatekeeper has an entry in `status.byPod` for each of its pods. Tollgate has one for all its
//! replicas, since it calls a policy enforced only when they all serve it.

use serde_json::{Value, json};

use super::definition::{Definition, defaulting_to, open};
use super::standing::{Outcome, Standing, Writer};
use super::{Replaceable, group_and_kind};

pub const CONSTRAINTS: &str = "constraints.gatekeeper.sh";
const TEMPLATES: &str = "templates.gatekeeper.sh";
const MUTATIONS: &str = "mutations.gatekeeper.sh";
const EXPANSION: &str = "expansion.gatekeeper.sh";
const CONFIG: &str = "config.gatekeeper.sh";

pub const GATEKEEPER: Replaceable = Replaceable {
    name: "gatekeeper",
    domain: "gatekeeper.sh",
    webhook_label: ("gatekeeper.sh/system", "yes"),
    finalizers: &[],
    generates_admission_policies: true,
    definitions,
    status,
};

fn definitions() -> Vec<Definition> {
    let kind = |group, kind: &str, plural, versions| {
        Definition::new(group, kind, plural).versions(versions, &open(json!({})), &[])
    };
    let every_version = &["v1", "v1alpha1", "v1beta1"][..];
    vec![
        Definition::new(TEMPLATES, "ConstraintTemplate", "constrainttemplates")
            .versions(&["v1"], &template_spec(false), &[])
            .versions(&["v1alpha1", "v1beta1"], &template_spec(true), &[]),
        kind(MUTATIONS, "Assign", "assign", every_version),
        kind(MUTATIONS, "AssignMetadata", "assignmetadata", every_version),
        kind(MUTATIONS, "ModifySet", "modifyset", every_version),
        kind(MUTATIONS, "AssignImage", "assignimage", &["v1alpha1"]),
        kind(EXPANSION, "ExpansionTemplate", "expansiontemplate", &["v1alpha1", "v1beta1"]),
        kind(CONFIG, "Config", "configs", &["v1alpha1"]).namespaced(),
        kind("syncset.gatekeeper.sh", "SyncSet", "syncsets", &["v1alpha1"]).without_status(),
        kind("externaldata.gatekeeper.sh", "Provider", "providers", &["v1beta1", "v1alpha1"]),
    ]
}

/// A template is read in one version whichever it was written in, so the API server must store
/// the default that differs between them.
fn template_spec(is_legacy: bool) -> Value {
    let mut validation = open(json!({"legacySchema": defaulting_to(is_legacy)}));
    validation["default"] = json!({"legacySchema": is_legacy});
    open(json!({"crd": open(json!({"spec": open(json!({"validation": validation}))}))}))
}

fn status(resource: &Value, standing: &Standing, writer: &Writer) -> Option<Value> {
    let (group, _) = group_and_kind(resource);
    let uid = &resource["metadata"]["uid"];
    let (uid_field, error_field, operation) = match group {
        TEMPLATES => ("templateUID", "code", "webhook"),
        CONSTRAINTS => ("constraintUID", "code", "webhook"),
        MUTATIONS => ("mutatorUID", "type", "mutation-webhook"),
        EXPANSION => ("templateUID", "type", "webhook"),
        CONFIG => ("configUID", "type", "webhook"),
        _ => return None,
    };
    let mut entry = json!({
        "id": writer.name,
        "observedGeneration": standing.generation,
        "operations": [operation],
        uid_field: uid,
    });
    if [CONSTRAINTS, MUTATIONS].contains(&group) {
        entry["enforced"] = standing.is_enforced().into();
    }
    let error = match &standing.outcome {
        Outcome::Enforced => None,
        Outcome::Pending(reason) => Some(("pending", reason)),
        Outcome::Failed(reason) => Some(("ingest_error", reason)),
    };
    if let Some((code, message)) = error {
        entry["errors"] = json!([{error_field: code, "message": message}]);
    }
    // Readers take any entry of `errors` for a failure, so notes go where Gatekeeper puts its own.
    if group == CONSTRAINTS && !standing.notes.is_empty() {
        entry["enforcementPointsStatus"] = json!([{
            "enforcementPoint": "validation.gatekeeper.sh",
            "state": "noted",
            "message": standing.notes.join("; "),
            "observedGeneration": standing.generation,
        }]);
    }
    let mut patch = json!({"byPod": [entry]});
    if group == TEMPLATES {
        patch["created"] = standing.is_defined.into();
    }
    Some(patch)
}

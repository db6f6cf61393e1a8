//! Kyverno's kinds and their status, as of Kyverno 1.19.

use serde_json::{Value, json};

use super::definition::{Definition, age_column, column, defaulting_to, open, wide_column};
use super::standing::{Condition, Standing, Writer};
use super::{Replaceable, group_and_kind};

const CLASSIC: &str = "kyverno.io";
const CEL: &str = "policies.kyverno.io";
const CATEGORIES: &[&str] = &["kyverno"];
/// A condition of our own, for what does not fit in Ready.
const NOTES: &str = "tollgate.dev/Notes";

pub const KYVERNO: Replaceable = Replaceable {
    name: "kyverno",
    domain: "kyverno.io",
    webhook_label: ("webhook.kyverno.io/managed-by", "kyverno"),
    finalizers: &[],
    generates_admission_policies: true,
    definitions,
    status,
};

fn definitions() -> Vec<Definition> {
    let any = open(json!({}));
    let context_columns = [
        age_column("AGE"),
        column("REFRESH INTERVAL", "string", ".spec.apiCall.refreshInterval"),
        column("LAST REFRESH", "date", ".status.lastRefreshTime"),
    ];
    let mut all = vec![
        classic_policy("ClusterPolicy", "clusterpolicies", "cpol"),
        classic_policy("Policy", "policies", "pol").namespaced(),
        Definition::new(CLASSIC, "PolicyException", "policyexceptions")
            .short_name("polex")
            .categories(CATEGORIES)
            .namespaced()
            .without_status()
            .versions(&["v2", "v2beta1"], &any, &[]),
        Definition::new(CLASSIC, "GlobalContextEntry", "globalcontextentries")
            .short_name("gctxentry")
            .categories(CATEGORIES)
            .versions(&["v2beta1", "v2", "v2alpha1"], &any, &context_columns),
        Definition::new(CEL, "PolicyException", "policyexceptions")
            .namespaced()
            .without_status()
            .versions(&["v1beta1", "v1", "v1alpha1"], &any, &[]),
    ];
    for (verb, short_name) in
        [("Validating", "vpol"), ("Mutating", "mpol"), ("ImageValidating", "ivpol")]
    {
        all.push(cel_policy(verb, short_name, &["v1beta1", "v1", "v1alpha1"]));
        let namespaced =
            cel_policy(&format!("Namespaced{verb}"), &format!("n{short_name}"), &["v1beta1", "v1"]);
        all.push(namespaced.namespaced());
    }
    all
}

fn classic_policy(kind: &str, plural: &str, short_name: &str) -> Definition {
    let ready = r#".status.conditions[?(@.type == "Ready")]"#;
    let columns = [
        column("ADMISSION", "boolean", ".spec.admission"),
        column("BACKGROUND", "boolean", ".spec.background"),
        column("READY", "string", &format!("{ready}.status")),
        age_column("AGE"),
        wide_column("FAILURE POLICY", "string", ".spec.failurePolicy"),
        wide_column("VALIDATE", "integer", ".status.rulecount.validate"),
        wide_column("MUTATE", "integer", ".status.rulecount.mutate"),
        wide_column("GENERATE", "integer", ".status.rulecount.generate"),
        wide_column("VERIFY IMAGES", "integer", ".status.rulecount.verifyimages"),
        column("MESSAGE", "string", &format!("{ready}.message")),
    ];
    // The translation knows every default. These two are here so that their columns have a value.
    let spec = open(json!({"admission": defaulting_to(true), "background": defaulting_to(true)}));
    let kind = Definition::new(CLASSIC, kind, plural).short_name(short_name);
    kind.categories(CATEGORIES).versions(&["v1", "v2beta1"], &spec, &columns)
}

fn cel_policy(prefix: &str, short_name: &str, versions: &[&'static str]) -> Definition {
    let columns = [age_column("AGE"), column("READY", "string", ".status.conditionStatus.ready")];
    let plural = format!("{}policies", prefix.to_lowercase());
    let kind = Definition::new(CEL, &format!("{prefix}Policy"), &plural).short_name(short_name);
    kind.categories(CATEGORIES).versions(versions, &open(json!({})), &columns)
}

fn status(resource: &Value, standing: &Standing, writer: &Writer) -> Option<Value> {
    match group_and_kind(resource) {
        (CLASSIC, "ClusterPolicy" | "Policy") => Some(classic_status(resource, standing, writer)),
        (CEL, kind) if kind.ends_with("Policy") => Some(cel_status(resource, standing, writer)),
        _ => None,
    }
}

fn classic_status(resource: &Value, standing: &Standing, writer: &Writer) -> Value {
    let stored = &resource["status"]["conditions"];
    // Argo CD calls a Policy healthy only if the message is exactly "Ready".
    let ready = success("Ready", "Ready", standing);
    let mut conditions = vec![ready.document(stored, standing, writer)];
    if !standing.notes.is_empty() {
        let message = &standing.notes.join("; ");
        let notes = Condition { kind: NOTES, holds: true, reason: "Noted", message };
        conditions.push(notes.document(stored, standing, writer));
    }
    let count = |action: &str| {
        let rules = resource["spec"]["rules"].as_array().into_iter().flatten();
        rules.filter(|rule| has_content(&rule[action])).count()
    };
    json!({
        "conditions": conditions,
        "rulecount": {
            "validate": count("validate"),
            "mutate": count("mutate"),
            "generate": count("generate"),
            "verifyimages": count("verifyImages"),
        },
        "validatingadmissionpolicy": {"generated": false, "message": ""},
        // What Kyverno left in these would grow stale at the next edit.
        "autogen": {"rules": null},
        "ready": null,
    })
}

fn cel_status(resource: &Value, standing: &Standing, writer: &Writer) -> Value {
    let stored = &resource["status"];
    let configured = success("WebhookConfigured", "Webhook configured.", standing);
    let conditions = &stored["conditionStatus"]["conditions"];
    let mut patch = json!({
        "conditionStatus": {
            "ready": standing.is_enforced(),
            "conditions": [configured.document(conditions, standing, writer)],
            "message": standing.notes.join("; "),
        },
        "autogen": null,
    });
    // Not every kind has this field. It says that a ValidatingAdmissionPolicy does the judging.
    if stored["generated"] == true {
        patch["generated"] = false.into();
    }
    patch
}

/// The condition that says whether a policy is in force, with Kyverno's reasons.
fn success<'a>(kind: &'a str, message: &'a str, standing: &'a Standing) -> Condition<'a> {
    match standing.obstacle() {
        None => Condition { kind, holds: true, reason: "Succeeded", message },
        Some(message) => Condition { kind, holds: false, reason: "Failed", message },
    }
}

/// Older versions of Kyverno stored `mutate: {}` and the like in every rule.
fn has_content(action: &Value) -> bool {
    match action {
        Value::Object(fields) => fields.values().any(has_content),
        Value::Array(items) => !items.is_empty(),
        other => !other.is_null(),
    }
}

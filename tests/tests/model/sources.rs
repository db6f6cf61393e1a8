//! What a SOURCE holds, what its translations match, and what their webhook entries send.

mod entries;
mod matching;
mod translations;
mod tree;

use serde_json::{Value, json};
use tollgate_tests::{cli::Tollgate, folder::Folder, kyverno, review::pod_manifest};

/// A folder with each list of documents in the file of that name.
fn folder(files: &[(&str, &[Value])]) -> Folder {
    let folder = Folder::default();
    for (name, documents) in files {
        folder.write(name, kyverno::stream(documents));
    }
    folder
}

fn check(sources: &[&Folder], object: &Value) -> Tollgate {
    let given = sources.iter().fold(Tollgate::new("check"), |all, it| all.flag("-p", it.path()));
    given.file("object.json", object.to_string())
}

fn pod() -> Value {
    pod_manifest("web", false)
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

fn with_spec(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let mut document = object(api_version, kind, name);
    document["spec"] = spec;
    document
}

/// A ClusterPolicy that refuses all that these `resources` describe.
fn refusing(name: &str, resources: Value) -> Value {
    let validate = json!({"message": format!("{name} refuses"), "deny": {}});
    let mut policy = kyverno::policy(
        name,
        json!({"match": {"any": [{"resources": resources}]}, "validate": validate}),
    );
    policy["metadata"]["annotations"] =
        json!({"pod-policies.kyverno.io/autogen-controllers": "none"});
    policy
}

/// A template whose Constraints, of the kind Refuse, refuse all that they match.
fn template() -> Value {
    let source =
        json!({"validations": [{"expression": "false", "message": "the template refuses"}]});
    let target = json!({"code": [{"engine": "K8sNativeValidation", "source": source}]});
    let spec = json!({"crd": {"spec": {"names": {"kind": "Refuse"}}}, "targets": [target]});
    with_spec("templates.gatekeeper.sh/v1", "ConstraintTemplate", "refuse", spec)
}

fn constraint(name: &str, groups: &[&str], kinds: &[&str]) -> Value {
    let spec = json!({"match": {"kinds": [{"apiGroups": groups, "kinds": kinds}]}});
    with_spec("constraints.gatekeeper.sh/v1beta1", "Refuse", name, spec)
}

/// A ValidatingAdmissionPolicy and its binding, which denies unless `binding` says otherwise.
fn admission_policy(name: &str, policy: Value, binding: Value) -> [Value; 2] {
    let version = "admissionregistration.k8s.io/v1";
    let mut bound = json!({"policyName": name, "validationActions": ["Deny"]});
    json_patch::merge(&mut bound, &binding);
    [
        with_spec(version, "ValidatingAdmissionPolicy", name, policy),
        with_spec(version, "ValidatingAdmissionPolicyBinding", name, bound),
    ]
}

/// A CRD whose objects have a `spec.most` of 2 by default.
fn definition(group: &str, kind: &str, plural: &str, scope: &str) -> Value {
    let most = json!({"most": {"type": "integer", "default": 2}});
    let schema =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": most}}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({"group": group, "names": {"kind": kind, "plural": plural}, "scope": scope, "versions": [version]});
    let name = format!("{plural}.{group}");
    let mut definition =
        with_spec("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, spec);
    definition["metadata"]["annotations"] =
        json!({"api-approved.kubernetes.io": "unapproved, a test's"});
    definition
}

//! Policies and requests for the crate's unit tests. No policy here has a module.

use std::sync::Arc;

use json_patch::PatchOperation;
use serde_json::{Value, json};
use tollgate_api::config::PolicyDocument;
use tollgate_api::json;
use tollgate_api::review::{Request, assemble};
use tollgate_plan::{Role, Version};

use crate::policy::Policy;

/// `spec` needs no `module`.
pub fn version(name: &str, mut spec: Value) -> Arc<Version> {
    spec["module"] = "std:cel".into();
    let document = PolicyDocument { name: name.into(), spec: json::typed(&spec).unwrap() };
    Version::unavailable(document, &[])
}

pub fn policy(name: &str, spec: Value) -> Arc<Policy> {
    Policy::unavailable(version(name, spec), Role::Current).into()
}

/// The CREATE of an object of the core group.
pub fn request(kind: &str, namespace: &str, object: Value) -> Request {
    let envelope = json!({
        "uid": "1", "operation": "CREATE", "namespace": namespace, "kind": {"kind": kind},
        "resource": {"group": "", "version": "v1", "resource": kind.to_lowercase() + "s"},
    });
    let review = assemble(&json::bytes(&envelope), [Some(&json::bytes(&object)), None]);
    Request::scan(&review, None).unwrap()
}

pub fn pod(namespace: &str) -> Request {
    request("Pod", namespace, json!({"metadata": {"name": "web"}}))
}

pub fn patch(operations: Value) -> Vec<PatchOperation> {
    serde_json::from_value(operations).unwrap()
}

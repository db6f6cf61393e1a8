//! A raw request is any JSON object, judged by one of Kubewarden's raw policies.
//!
//! It travels as the object of a request for a resource that no cluster has. The matcher then keeps
//! raw requests and admission requests apart, with no code of its own.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Request, ReviewError, as_text, assemble};
use crate::config::{Rule, RuleOperation, Scope};
use crate::json;

/// Followed by the policy's name.
pub const PATH: &str = "/validate_raw/";
const GROUP: &str = "raw.tollgate.dev";
const RESOURCE: &str = "requests";

pub fn rule() -> Rule {
    Rule {
        api_groups: vec![GROUP.into()],
        api_versions: vec!["*".into()],
        resources: vec![RESOURCE.into()],
        operations: vec![RuleOperation::Create],
        scope: Scope::Any,
    }
}

/// Reads `{"request": {…}}`.
pub fn scan(body: &Bytes) -> Result<Request, ReviewError> {
    let body = as_text(body);
    let object =
        json::member(&body, "request").ok_or(ReviewError::Type("a JSON object with a request"))?;
    let uid = json::member(object, "uid").and_then(|it| serde_json::from_slice::<String>(it).ok());
    let envelope: Value = json!({
        "uid": uid.unwrap_or_default(), "operation": "CREATE",
        "kind": {"kind": "Request"}, "resource": {"group": GROUP, "resource": RESOURCE},
    });
    Request::scan(&assemble(&json::bytes(&envelope), [Some(object), None]), None)
}

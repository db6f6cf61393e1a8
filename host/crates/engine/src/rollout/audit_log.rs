//! This module rebuilds admission requests from Kubernetes audit events, for `tollgate replay`.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tollgate_api::json;
use tollgate_api::kinds;
use tollgate_api::review;

use super::record::{Answer, Verdict};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event<'a> {
    #[serde(rename = "auditID")]
    audit_id: String,
    stage: String,
    verb: String,
    user: Value,
    impersonated_user: Option<Value>,
    object_ref: Option<ObjectRef>,
    #[serde(default)]
    response_status: Status,
    #[serde(borrow)]
    request_object: Option<&'a RawValue>,
    #[serde(borrow)]
    response_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ObjectRef {
    api_group: String,
    api_version: String,
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Type {
    api_version: String,
    kind: String,
}

pub enum AuditLine {
    /// An AdmissionReview, and what the cluster answered.
    Write(Bytes, Answer),
    /// A write whose object the audit policy left out.
    Bodiless,
    /// A read, an earlier stage, or a write that failed for some other reason than a webhook.
    Irrelevant,
}

impl Event<'_> {
    pub fn read(self) -> AuditLine {
        let operation = match self.verb.as_str() {
            "create" => "CREATE",
            "update" | "patch" if self.response_status.code == 201 => "CREATE",
            "update" | "patch" => "UPDATE",
            "delete" => "DELETE",
            _ => return AuditLine::Irrelevant,
        };
        let (Some(target), Some(answer), "ResponseComplete") =
            (&self.object_ref, self.answer(), &*self.stage)
        else {
            return AuditLine::Irrelevant;
        };
        // Prefer the stored object: it has its defaults, as at admission, and for a patch it is the
        // only whole object.
        let sent = self.request_object.filter(|_| matches!(&*self.verb, "create" | "update"));
        let typed = |raw: &'_ RawValue| {
            serde_json::from_str::<Type>(raw.get()).ok().filter(|t| t.kind != "Status")
        };
        let mut objects = self.response_object.into_iter().chain(sent);
        let Some((object, Type { api_version, kind })) =
            objects.find_map(|raw| Some((raw, typed(raw)?)))
        else {
            return AuditLine::Bodiless;
        };
        let (group, version) = kinds::split(&api_version);
        let kind = json!({"group": group, "version": version, "kind": kind});
        let resource = json!({"group": target.api_group, "version": target.api_version, "resource": target.resource});
        let is_namespace = target.api_group.is_empty() && target.resource == "namespaces";
        let envelope = json!({
            "uid": self.audit_id,
            "kind": kind, "requestKind": kind,
            "resource": resource, "requestResource": resource,
            "subResource": target.subresource,
            "name": target.name,
            "namespace": if is_namespace { &target.name } else { &target.namespace },
            "operation": operation,
            "userInfo": self.impersonated_user.as_ref().unwrap_or(&self.user),
            "dryRun": false,
        });
        let object = Some(object.get().as_bytes());
        let objects = if operation == "DELETE" { [None, object] } else { [object, None] };
        AuditLine::Write(review::assemble(&json::bytes(&envelope), objects), answer)
    }

    fn answer(&self) -> Option<Answer> {
        let Status { code, message } = &self.response_status;
        if *code < 300 {
            return Some(Answer { allowed: true, ..Answer::default() });
        }
        let (webhook, reason) =
            message.strip_prefix("admission webhook \"")?.split_once("\" denied the request")?;
        let message = Some(reason.trim_start_matches([':', ' ']).to_owned());
        let verdict =
            Verdict { policy: webhook.to_owned(), outcome: "denied".into(), denies: true, message };
        Some(Answer {
            allowed: false,
            code: Some(*code),
            verdicts: vec![verdict],
            ..Answer::default()
        })
    }
}

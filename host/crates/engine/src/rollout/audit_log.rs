//! This module rebuilds admission requests from Kubernetes audit events, for `tollgate replay`.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tollgate_api::json;
use tollgate_api::kinds;
use tollgate_api::review;

use super::deleted::ObjectRef;
pub use super::deleted::Sightings;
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

#[derive(Deserialize)]
struct List<'a> {
    kind: String,
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

pub enum AuditLine {
    /// An AdmissionReview for each object that was written, and what the cluster answered.
    Writes(Vec<Bytes>, Answer),
    /// A write whose object the audit policy left out.
    Bodiless,
    /// A read, an earlier stage, or a write that failed for some other reason than a webhook.
    Irrelevant,
}

impl Event<'_> {
    /// `seen` has the objects of earlier events, and gains this one's.
    pub fn read(self, seen: &mut Sightings) -> AuditLine {
        let operation = match self.verb.as_str() {
            "create" => "CREATE",
            "update" | "patch" if self.response_status.code == 201 => "CREATE",
            "update" | "patch" => "UPDATE",
            "delete" | "deletecollection" => "DELETE",
            _ => return AuditLine::Irrelevant,
        };
        let (Some(target), Some(answer), "ResponseComplete") =
            (&self.object_ref, self.answer(), &*self.stage)
        else {
            return AuditLine::Irrelevant;
        };
        let objects = match &*self.verb {
            "deletecollection" => self.collection(target),
            // A denial may rest on what an outline lacks, and would then count as a new allow.
            "delete" => (self.object().or_else(|| seen.last(target)))
                .or_else(|| answer.allowed.then(|| target.outline()))
                .map(|object| vec![object]),
            _ => self.object().map(|object| vec![object]),
        };
        let Some(objects) = objects else { return AuditLine::Bodiless };
        if operation != "DELETE" && answer.allowed && target.subresource.is_empty() {
            seen.note(target, &objects[0]);
        }
        let reviews = objects.iter().filter_map(|object| self.review(target, operation, object));
        AuditLine::Writes(reviews.collect(), answer)
    }

    /// Prefers the stored object: it has its defaults, as at admission, and for a patch it is the
    /// only whole object.
    fn object(&self) -> Option<Bytes> {
        let sent = self.request_object.filter(|_| matches!(&*self.verb, "create" | "update"));
        let mut objects =
            self.response_object.into_iter().chain(sent).map(|raw| raw.get().as_bytes());
        objects.find(|object| type_of(object).is_some()).map(Bytes::copy_from_slice)
    }

    /// The items of the answer's list, which for built-in kinds do not name their kind.
    fn collection(&self, target: &ObjectRef) -> Option<Vec<Bytes>> {
        let List { kind, items } = serde_json::from_str(self.response_object?.get()).ok()?;
        let head =
            json!({"apiVersion": target.group_version(), "kind": kind.strip_suffix("List")?});
        let head = head.to_string();
        let typed = |item: &&RawValue| match type_of(item.get().as_bytes()) {
            Some(_) => Some(Bytes::copy_from_slice(item.get().as_bytes())),
            None => Some(
                format!("{},{}", head.strip_suffix('}')?, item.get().strip_prefix('{')?).into(),
            ),
        };
        items.iter().map(typed).collect()
    }

    fn review(&self, target: &ObjectRef, operation: &str, object: &[u8]) -> Option<Bytes> {
        let Type { api_version, kind } = type_of(object)?;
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
        let objects =
            if operation == "DELETE" { [None, Some(object)] } else { [Some(object), None] };
        Some(review::assemble(&json::bytes(&envelope), objects))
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

/// None for a Status, which stands in for an object in an answer.
fn type_of(object: &[u8]) -> Option<Type> {
    serde_json::from_slice::<Type>(object).ok().filter(|found| found.kind != "Status")
}

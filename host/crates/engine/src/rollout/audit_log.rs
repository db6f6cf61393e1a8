//! This module rebuilds admission requests from Kubernetes audit events, for `tollgate replay`.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tollgate_api::json;
use tollgate_api::kinds;
use tollgate_api::review;

use super::deleted::ObjectRef;
pub use super::deleted::{Body, Sightings};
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

/// The subresources that admission sees as a CONNECT, whose options are in no body.
const CONNECTIONS: [&str; 4] = ["attach", "exec", "portforward", "proxy"];

pub enum AuditLine {
    /// An AdmissionReview for each object that was written, and what the cluster answered.
    Writes(Vec<Body>, Answer),
    /// A request whose object is not in the log, as an AdmissionReview with only names.
    Bodiless(Bytes, Gap),
    /// A read, an earlier stage, or a write that failed for some other reason than a webhook.
    Irrelevant,
}

/// Why an event lacks its object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gap {
    /// A higher level in the audit policy would have logged it.
    Level,
    /// No level logs it: the request is a connection, or a patch or deletion that was denied.
    Unloggable,
}

impl Event<'_> {
    /// `seen` has the objects of earlier events, and gains this one's.
    pub fn read(self, seen: &mut Sightings) -> AuditLine {
        let connects = (self.object_ref.as_ref())
            .is_some_and(|target| CONNECTIONS.contains(&&*target.subresource));
        let operation = match self.verb.as_str() {
            _ if connects => "CONNECT",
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
            _ if connects => None,
            "deletecollection" => {
                self.collection(target).map(|items| items.into_iter().map(Body::stored).collect())
            }
            // An object made up from its name is used only if the deletion was allowed. A denial may
            // have rested on the missing fields, and would be reported as a new allow.
            "delete" => (self.object().or_else(|| seen.last(target)))
                .or_else(|| answer.allowed.then(|| Body::stored(target.outline())))
                .map(|object| vec![object]),
            _ => self.object().map(|object| vec![object]),
        };
        let Some(objects) = objects else {
            let is_loggable = !connects && (answer.allowed || self.sends_the_object());
            let gap = if is_loggable { Gap::Level } else { Gap::Unloggable };
            let review = self.review(target, operation, &target.outline());
            return review.map_or(AuditLine::Irrelevant, |review| AuditLine::Bodiless(review, gap));
        };
        if operation != "DELETE" && answer.allowed && target.subresource.is_empty() {
            seen.note(target, &objects[0]);
        }
        let reviews = objects.iter().filter_map(|Body { json, is_manifest }| {
            Some(Body { json: self.review(target, operation, json)?, is_manifest: *is_manifest })
        });
        AuditLine::Writes(reviews.collect(), answer)
    }

    /// Prefers the stored object: it has its defaults, as at admission, and for a patch it is the
    /// only whole object.
    fn object(&self) -> Option<Body> {
        let whole = |raw: Option<&RawValue>| {
            let json = raw?.get().as_bytes();
            type_of(json).map(|_| Bytes::copy_from_slice(json))
        };
        whole(self.response_object).map(Body::stored).or_else(|| {
            let json = whole(self.request_object.filter(|_| self.sends_the_object()))?;
            Some(Body { json, is_manifest: true })
        })
    }

    fn sends_the_object(&self) -> bool {
        matches!(&*self.verb, "create" | "update")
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

#[cfg(test)]
mod tests {
    use tollgate_api::review::Request;

    use super::*;

    /// What replay makes of an event about a pod, with these fields changed.
    fn reading(changes: &Value) -> String {
        let mut event = json!({
            "auditID": "1", "stage": "ResponseComplete", "verb": "create", "user": {},
            "objectRef": {"apiVersion": "v1", "resource": "pods", "namespace": "shop", "name": "web"},
            "responseStatus": {"code": 200}, "requestObject": {"apiVersion": "v1", "kind": "Pod"},
        });
        json_patch::merge(&mut event, changes);
        let line = event.to_string();
        match serde_json::from_str::<Event>(&line).unwrap().read(&mut Sightings::default()) {
            AuditLine::Writes(reviews, answer) => {
                let operation = Request::scan(&reviews[0].json, None).unwrap().attributes.operation;
                format!("{operation} {}", if answer.allowed { "allowed" } else { "denied" })
            }
            AuditLine::Bodiless(_, Gap::Level) => "needs a higher level".into(),
            AuditLine::Bodiless(_, Gap::Unloggable) => "unloggable".into(),
            AuditLine::Irrelevant => "irrelevant".into(),
        }
    }

    #[test]
    fn an_event_is_a_write_a_gap_or_irrelevant() {
        let denied =
            json!({"code": 403, "message": "admission webhook \"w\" denied the request: no"});
        let stored = json!({"apiVersion": "v1", "kind": "Pod"});
        for (changes, expected) in [
            (json!({}), "CREATE allowed"),
            (json!({"responseStatus": denied}), "CREATE denied"),
            (json!({"responseStatus": {"code": 409}}), "irrelevant"),
            (json!({"stage": "RequestReceived"}), "irrelevant"),
            (json!({"verb": "get"}), "irrelevant"),
            (json!({"requestObject": null}), "needs a higher level"),
            (json!({"verb": "update"}), "UPDATE allowed"),
            (json!({"verb": "update", "responseStatus": {"code": 201}}), "CREATE allowed"),
            (json!({"verb": "patch"}), "needs a higher level"),
            (json!({"verb": "patch", "responseObject": stored}), "UPDATE allowed"),
            (json!({"verb": "patch", "responseStatus": denied}), "unloggable"),
            (json!({"verb": "delete"}), "DELETE allowed"),
            (json!({"verb": "delete", "responseStatus": denied}), "unloggable"),
            (json!({"verb": "get", "objectRef": {"subresource": "exec"}}), "unloggable"),
        ] {
            assert_eq!(reading(&changes), expected, "{changes}");
        }
    }
}

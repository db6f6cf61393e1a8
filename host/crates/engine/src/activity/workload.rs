//! This module finds the workload that a request is about, so that all its pods count together.
//!
//! It goes by the object's own metadata, which a user can forge. That only files an incident under
//! another name in the same namespace. An exception needs proof, and has `Lineage` for it.

use serde_json::Value;
use tollgate_api::json::{self, Cursor, SyntaxError};
use tollgate_api::review::{Operation, Request, clip};
use tollgate_api::workload::Owner;

use crate::policy::Policy;

const MAX_NAME_BYTES: usize = 253;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    /// Empty for what is cluster-scoped.
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// Empty where the request does not say.
    pub uid: String,
}

/// The objects that an Event can be about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    /// The object's controller, or else the object.
    pub nearest: Reference,
    /// The Deployment or CronJob that the name of that controller points to. It has no uid.
    pub above: Option<Reference>,
}

impl Reference {
    fn new(api_version: &str, kind: &str, name: &str, uid: &str) -> Self {
        Self {
            api_version: clip(api_version, MAX_NAME_BYTES),
            kind: clip(kind, MAX_NAME_BYTES),
            name: clip(name, MAX_NAME_BYTES),
            uid: clip(uid, MAX_NAME_BYTES),
        }
    }
}

/// The few fields of an object that are needed, still as JSON. They are found in one pass, since
/// every denial pays for it.
#[derive(Default)]
struct Fields<'a> {
    api_version: Option<&'a [u8]>,
    uid: Option<&'a [u8]>,
    generate_name: Option<&'a [u8]>,
    labels: Option<&'a [u8]>,
    owner_references: Option<&'a [u8]>,
}

impl<'a> Fields<'a> {
    /// An object of another shape has none.
    fn of(object: &'a [u8]) -> Self {
        let mut fields = Self::default();
        let scanned = Cursor::over_valid(object).members(|key, cursor| {
            if key.is("metadata") {
                return fields.read_metadata(cursor);
            }
            let value = cursor.value()?;
            if key.is("apiVersion") {
                fields.api_version = Some(value);
            }
            Ok(())
        });
        scanned.map(|()| fields).unwrap_or_default()
    }

    fn read_metadata(&mut self, cursor: &mut Cursor<'a>) -> Result<(), SyntaxError> {
        cursor.members(|key, cursor| {
            let value = Some(cursor.value()?);
            match &*key.decoded() {
                b"uid" => self.uid = value,
                b"generateName" => self.generate_name = value,
                b"labels" => self.labels = value,
                b"ownerReferences" => self.owner_references = value,
                _ => {}
            }
            Ok(())
        })
    }
}

pub(super) fn of(request: &Request, policy: &Policy) -> (Workload, Target) {
    let attributes = &request.attributes;
    let fields = request.objects().next().map(Fields::of).unwrap_or_default();
    let target = owners(&fields)
        .unwrap_or_else(|| Target { nearest: itself(request, policy, &fields), above: None });
    let top = target.above.as_ref().unwrap_or(&target.nearest);
    // Each try of a user with `generateName` has another name.
    let prefix = text(fields.generate_name).filter(|prefix| {
        attributes.operation == Operation::Create
            && top.kind == attributes.kind.kind
            && !prefix.is_empty()
    });
    let namespace = if attributes.is_namespaced() { &attributes.namespace } else { "" };
    let workload = Workload {
        namespace: clip(namespace, MAX_NAME_BYTES),
        kind: top.kind.clone(),
        name: clip(prefix.as_ref().unwrap_or(&top.name), MAX_NAME_BYTES),
    };
    (workload, target)
}

fn text(field: Option<&[u8]>) -> Option<String> {
    serde_json::from_slice(field?).ok()
}

fn owners(fields: &Fields) -> Option<Target> {
    // The rest of the metadata, such as `managedFields`, is too large to parse for each pod.
    let parts: [&[u8]; 5] = [
        br#"{"ownerReferences":"#,
        fields.owner_references?,
        br#","labels":"#,
        fields.labels.unwrap_or(b"null"),
        b"}",
    ];
    let metadata: Value = json::tree(&parts.concat()).ok()?;
    let nearest = Owner::of(&metadata)?;
    let above = nearest.above(&metadata);
    let reference = |it: Owner| Reference::new(&it.api_version, &it.kind, &it.name, &it.uid);
    Some(Target { nearest: reference(nearest), above: above.map(reference) })
}

fn itself(request: &Request, policy: &Policy, fields: &Fields) -> Reference {
    let attributes = &request.attributes;
    let name = request.name();
    let uid = text(fields.uid).unwrap_or_default();
    // The object of `exec` or `scale` is of another kind than what the user knows.
    if !attributes.sub_resource.is_empty() {
        let model = policy.model().unwrap_or_default();
        let resource = &attributes.resource;
        let mut served = model.resources_of(&resource.group);
        if let Some(parent) =
            served.find(|it| it.resource == resource.resource && it.sub_resource.is_empty())
        {
            return Reference::new(&parent.api_version(), &parent.kind, &name, &uid);
        }
    }
    let api_version = text(fields.api_version).unwrap_or_default();
    Reference::new(&api_version, &attributes.kind.kind, &name, &uid)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{policy, request};

    #[test]
    fn a_pod_counts_under_the_highest_owner_that_its_metadata_points_to() {
        let owned = |api_version: &str, kind: &str, name: &str| {
            let owner =
                json!({"apiVersion": api_version, "kind": kind, "name": name, "controller": true});
            json!({"name": "p", "labels": {"pod-template-hash": "5d4f"}, "ownerReferences": [owner]})
        };
        let workload = |metadata: Value| {
            let request = request("Pod", "shop", json!({"metadata": metadata}));
            let (workload, _) = of(&request, &policy("p", json!({})));
            format!("{}/{}", workload.kind, workload.name)
        };
        for (metadata, expected) in [
            (owned("apps/v1", "ReplicaSet", "my-web-5d4f"), "Deployment/my-web"),
            (owned("apps/v1", "ReplicaSet", "by-hand"), "ReplicaSet/by-hand"),
            (owned("batch/v1", "Job", "backup-29999990"), "CronJob/backup"),
            (owned("batch/v1", "Job", "migrate-2"), "Job/migrate-2"),
            (owned("apps/v1", "StatefulSet", "db"), "StatefulSet/db"),
            (json!({"name": "try-x7k2p", "generateName": "try-"}), "Pod/try-"),
            (json!({"name": "web", "ownerReferences": 7}), "Pod/web"),
            (json!("odd"), "Pod/"),
        ] {
            assert_eq!(workload(metadata), expected);
        }
    }

    #[test]
    fn a_request_for_a_subresource_is_about_the_resource() {
        let mut exec = request("PodExecOptions", "shop", json!({}));
        exec.attributes.resource.resource = "pods".into();
        exec.attributes.sub_resource = "exec".into();
        exec.attributes.name = "web".into();
        let (_, target) = of(&exec, &policy("p", json!({})));
        assert_eq!(target.nearest, Reference::new("v1", "Pod", "web", ""));
    }
}

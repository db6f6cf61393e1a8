//! A `Lineage` says which workload an object descends from, by evidence that a user cannot forge.
//!
//! Anyone can write an owner reference. It counts only in a request from the controller for that
//! kind of owner, which writes its own. A pod's grandparent needs more, since a user can make a
//! ReplicaSet or a Job that claims an owner, and the real controller then makes its pods.

use serde::Deserialize;
use serde_json::Value;

use crate::config::LookupKind;
use crate::json;
use crate::review::{Operation, Request};

/// Each kind of owner, with its API version and its controller's service account.
const CONTROLLERS: [(&str, &str, &str); 7] = [
    ("CronJob", "batch/v1", "cronjob-controller"),
    ("DaemonSet", "apps/v1", "daemon-set-controller"),
    ("Deployment", "apps/v1", "deployment-controller"),
    ("Job", "batch/v1", "job-controller"),
    ("ReplicaSet", "apps/v1", "replicaset-controller"),
    ("ReplicationController", "v1", "replication-controller"),
    ("StatefulSet", "apps/v1", "statefulset-controller"),
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Owner {
    #[serde(rename = "apiVersion")]
    api_version: String,
    kind: String,
    pub name: String,
    #[serde(default)]
    uid: String,
    controller: Option<bool>,
}

pub struct Lineage {
    pub parent: Owner,
    /// The workload that the parent's name points to. It counts only once [`Self::is_borne_out`].
    pub grandparent: Option<(LookupKind, String)>,
}

impl Owner {
    fn of(metadata: &Value) -> Option<Self> {
        let owners: Vec<Self> = json::typed(&metadata["ownerReferences"]).ok()?;
        owners.into_iter().find(|owner| owner.controller == Some(true))
    }

    pub fn kind(&self) -> LookupKind {
        LookupKind { api_version: self.api_version.clone(), kind: self.kind.clone() }
    }
}

impl Lineage {
    pub(super) fn of(request: &Request, is_audit: bool) -> Option<Self> {
        // An update must not bring its own owner, as an adoption does.
        let object = request.old_object.as_ref().or(request.object.as_ref())?;
        let metadata: Value = json::tree(json::member(object, "metadata")?).ok()?;
        let parent = Owner::of(&metadata)?;
        let (.., controller) =
            CONTROLLERS.iter().find(|(kind, version, _)| parent.kind().is(version, kind))?;
        let user = &request.attributes.user_info.username;
        let is_controller = match user.strip_prefix("system:serviceaccount:kube-system:") {
            Some("generic-garbage-collector") => request.attributes.operation != Operation::Create,
            Some(account) => account == *controller,
            None => user == "system:kube-controller-manager",
        };
        let grandparent =
            parent.name.rsplit_once('-').and_then(|(name, suffix)| match &*parent.kind {
                "ReplicaSet" if metadata["labels"]["pod-template-hash"] == suffix => {
                    Some((LookupKind::new("apps", "v1", "Deployment"), name.to_owned()))
                }
                "Job" if suffix.parse::<u64>().is_ok() => {
                    Some((LookupKind::new("batch", "v1", "CronJob"), name.to_owned()))
                }
                _ => None,
            });
        (is_controller || is_audit).then_some(Self { parent, grandparent })
    }

    /// The lineage as far as the first ancestor that is `named`, if there is one.
    pub(super) fn reaching(self, named: impl Fn(&str, &str) -> bool) -> Option<Self> {
        if named(&self.parent.kind, &self.parent.name) {
            return Some(Self { grandparent: None, ..self });
        }
        self.grandparent
            .as_ref()
            .is_some_and(|(kind, name)| named(&kind.kind, name))
            .then_some(self)
    }

    /// Whether the stored parent was made from the stored grandparent: it has the same pod
    /// template, or the grandparent's status, which only its controller writes, accounts for it.
    pub fn is_borne_out(&self, parent: &Value, grandparent: &Value) -> bool {
        let own = &parent["metadata"];
        let spec = &grandparent["spec"];
        let status = &grandparent["status"];
        let is_linked = own["uid"] == *self.parent.uid
            && Owner::of(own).is_some_and(|owner| grandparent["metadata"]["uid"] == *owner.uid);
        let template = spec.pointer("/jobTemplate/spec").unwrap_or(spec)["template"].get("spec");
        let items = |list: &str| status[list].as_array().into_iter().flatten();
        let is_active_job = items("active").any(|job| job["uid"] == own["uid"]);
        // Both times are in UTC and whole seconds, so their texts sort as they do.
        let is_earlier_revision = items("conditions").any(|condition| {
            let times = own["creationTimestamp"].as_str().zip(condition["lastUpdateTime"].as_str());
            condition["type"] == "Progressing"
                && times.is_some_and(|(made, progress)| made < progress)
        });
        is_linked
            && (parent.pointer("/spec/template/spec") == template
                || is_active_job
                || is_earlier_revision)
    }
}

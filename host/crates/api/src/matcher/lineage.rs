//! A `Lineage` says which workload an object descends from, by evidence that a user cannot forge.
//!
//! Anyone can write an owner reference. It counts only in a request from the controller for that
//! kind of owner, which writes its own. A pod's grandparent needs more, since a user can make a
//! ReplicaSet or a Job that claims an owner, and the real controller then makes its pods.

use serde_json::Value;

use crate::config::LookupKind;
use crate::json;
use crate::review::{Operation, Request};
use crate::workload::{Owner, WorkloadKind};

pub struct Lineage {
    pub parent: Owner,
    /// The workload that the parent's name points to. It counts only once [`Self::is_borne_out`].
    pub grandparent: Option<(LookupKind, String)>,
}

impl Lineage {
    pub(super) fn of(request: &Request, is_audit: bool) -> Option<Self> {
        // An update must not bring its own owner, as an adoption does.
        let object = request.old_object.as_ref().or(request.object.as_ref())?;
        let metadata: Value = json::tree(json::member(object, "metadata")?).ok()?;
        let parent = Owner::of(&metadata)?;
        let controller = WorkloadKind::find(&parent.api_version, &parent.kind)?.account;
        let user = &request.attributes.user_info.username;
        let is_controller = match user.strip_prefix("system:serviceaccount:kube-system:") {
            Some("generic-garbage-collector") => request.attributes.operation != Operation::Create,
            Some(account) => account == controller,
            None => user == "system:kube-controller-manager",
        };
        let grandparent = parent.named_after(&metadata).map(|owner| (owner.kind(), owner.name));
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

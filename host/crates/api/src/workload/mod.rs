//! A workload is an object from which one of Kubernetes' controllers makes pods, such as a
//! Deployment. This module goes both ways: from an object to its owner, and from a workload to what
//! its controller would make.

mod expand;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::expand::expand;
use crate::config::LookupKind;
use crate::json;

/// One of the built-in kinds of workload.
pub struct WorkloadKind {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// The service account of its controller, in `kube-system`.
    pub account: &'static str,
}

/// Each comes before the kind that it makes.
pub static KINDS: [WorkloadKind; 7] = [
    WorkloadKind::new("batch/v1", "CronJob", "cronjobs", "cronjob-controller"),
    WorkloadKind::new("apps/v1", "DaemonSet", "daemonsets", "daemon-set-controller"),
    WorkloadKind::new("apps/v1", "Deployment", "deployments", "deployment-controller"),
    WorkloadKind::new("batch/v1", "Job", "jobs", "job-controller"),
    WorkloadKind::new("apps/v1", "ReplicaSet", "replicasets", "replicaset-controller"),
    WorkloadKind::new(
        "v1",
        "ReplicationController",
        "replicationcontrollers",
        "replication-controller",
    ),
    WorkloadKind::new("apps/v1", "StatefulSet", "statefulsets", "statefulset-controller"),
];

impl WorkloadKind {
    const fn new(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
        account: &'static str,
    ) -> Self {
        Self { api_version, kind, plural, account }
    }

    pub fn find(api_version: &str, kind: &str) -> Option<&'static Self> {
        KINDS.iter().find(|each| each.api_version == api_version && each.kind == kind)
    }
}

/// An object that controls another. Anyone can write an owner reference, so it is good for grouping,
/// and proves nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// Empty for an owner that is known only by its name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

impl Owner {
    /// The controller among the owner references of this metadata.
    pub fn of(metadata: &Value) -> Option<Self> {
        let references = metadata["ownerReferences"].as_array()?;
        json::typed(references.iter().find(|reference| reference["controller"] == true)?).ok()
    }

    /// The highest owner that the object itself tells of: for a pod of a ReplicaSet, its Deployment.
    pub fn topmost(object: &[u8]) -> Option<Self> {
        let metadata: Value = json::tree(json::member(object, "metadata")?).ok()?;
        let parent = Self::of(&metadata)?;
        Some(parent.above(&metadata).unwrap_or(parent))
    }

    /// As `named_after`, but a Job that was numbered by hand is not taken for a CronJob's.
    pub fn above(&self, child: &Value) -> Option<Self> {
        if self.kind == "Job" && !ends_in_a_time(&self.name) {
            return None;
        }
        self.named_after(child)
    }

    /// The Deployment or CronJob that this owner's name points to. `child` is the metadata of the
    /// object that it owns.
    pub fn named_after(&self, child: &Value) -> Option<Self> {
        let (name, suffix) = self.name.rsplit_once('-')?;
        let kind = match (&*self.api_version, &*self.kind) {
            ("apps/v1", "ReplicaSet") if child["labels"]["pod-template-hash"] == suffix => {
                "Deployment"
            }
            ("batch/v1", "Job") if suffix.parse::<u64>().is_ok() => "CronJob",
            _ => return None,
        };
        Some(Self {
            api_version: self.api_version.clone(),
            kind: kind.into(),
            name: name.into(),
            uid: String::new(),
        })
    }

    pub fn kind(&self) -> LookupKind {
        LookupKind { api_version: self.api_version.clone(), kind: self.kind.clone() }
    }
}

/// A CronJob names each Job by the minutes since 1970. A Job named `migrate-2` is someone's own.
fn ends_in_a_time(name: &str) -> bool {
    let minutes = name.rsplit('-').next().and_then(|suffix| suffix.parse::<u64>().ok());
    minutes.is_some_and(|minutes| minutes >= 10_000_000)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_topmost_owner_is_as_far_as_the_names_lead() {
        for (api_version, kind, name, expected) in [
            ("apps/v1", "ReplicaSet", "web-shop-5d4f", "Deployment/web-shop"),
            ("apps/v1", "ReplicaSet", "web-other", "ReplicaSet/web-other"),
            ("example.com/v1", "ReplicaSet", "web-5d4f", "ReplicaSet/web-5d4f"),
            ("batch/v1", "Job", "nightly-29400000", "CronJob/nightly"),
            ("batch/v1", "Job", "migrate-2", "Job/migrate-2"),
            ("apps/v1", "StatefulSet", "db", "StatefulSet/db"),
        ] {
            let references = json!([
                {"apiVersion": "v1", "kind": "ConfigMap", "name": "no-controller"},
                {"apiVersion": api_version, "kind": kind, "name": name, "controller": true},
            ]);
            let labels = json!({"pod-template-hash": "5d4f"});
            let pod = json!({"metadata": {"labels": labels, "ownerReferences": references}});
            let owner = Owner::topmost(&json::bytes(&pod)).unwrap();
            assert_eq!(format!("{}/{}", owner.kind, owner.name), expected);
        }
        assert_eq!(Owner::topmost(br#"{"metadata": {"name": "bare"}}"#), None);
    }
}

//! This module patches each resource whose status is out of date, and frees one that is being
//! deleted from its engine's finalizers.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use kube::Api;
use kube::api::{ApiResource, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::time::Instant;
use tollgate_api::{json, kinds};
use tollgate_engine::load::Watched;
use tollgate_engine::load::followed::FollowedResource;
use tollgate_foreign::replace::{Outcome, Replaceable, Standing, Writer};
use tollgate_objects::Object;

use crate::controller::context::Context;
use crate::controller::error::{ControllerError, Doing};
use crate::controller::pass::Pass;
use crate::controller::status::MAX_WRITES_IN_A_PASS;
use crate::controller::term::Term;
use crate::raw::Raw;

const WRITES_AT_ONCE: usize = 10;
/// How long a change may be on its way before the status says "not ready". Argo CD calls that
/// Degraded, and fails a sync by it. Meanwhile the status names the generation that it is about.
const GRACE: Duration = Duration::from_secs(10);
/// The name under which Tollgate writes, in `managedFields` and in place of an engine's pod.
const WRITER: &str = "tollgate";

/// What every write needs.
pub struct Site<'a> {
    pub context: &'a Context,
    pub watched: &'a Watched,
    pub engine: &'static Replaceable,
    pub term: &'a Term,
}

/// What the last pass found, by each resource's UID.
#[derive(Default)]
pub struct Writes {
    /// The copy that needed no write for this standing, or has had it. A CRD that drops a field of
    /// the status thus costs one write that changes nothing, and not one in every pass.
    settled: HashMap<String, (Object, Standing)>,
    pending_since: HashMap<String, Instant>,
}

enum Change {
    Status(Value),
    Finalizers(Vec<Value>),
}

impl Writes {
    pub async fn keep(
        &mut self,
        site: &Site<'_>,
        findings: Vec<(&FollowedResource, Object, Standing)>,
        pass: &mut Pass,
    ) {
        let mut earlier = std::mem::take(self);
        let mut due = Vec::new();
        for (resource, object, standing) in findings {
            let uid = &resource.uid;
            if matches!(standing.outcome, Outcome::Pending(_)) {
                let since = earlier.pending_since.remove(uid).unwrap_or_else(Instant::now);
                self.pending_since.insert(uid.clone(), since);
                if let Some(left) = GRACE.checked_sub(since.elapsed()) {
                    pass.again_in(left);
                    continue;
                }
            }
            match earlier.settled.remove(uid) {
                Some(known) if known.0.is(&object) && known.1 == standing => {
                    self.settled.insert(uid.clone(), known);
                }
                _ => due.push((resource, object, standing)),
            }
        }
        // Only writes that succeed count, so that failing ones cannot starve later resources.
        let mut written = 0;
        for batch in due.chunks(WRITES_AT_ONCE) {
            if written >= MAX_WRITES_IN_A_PASS {
                return pass.again_in(Duration::ZERO);
            }
            let settling = batch
                .iter()
                .map(|(resource, object, standing)| site.settle(resource, object, standing));
            for (result, (resource, object, standing)) in
                join_all(settling).await.into_iter().zip(batch)
            {
                let Some(has_written) = pass.note(result) else { continue };
                written += usize::from(has_written);
                self.settled.insert(resource.uid.clone(), (object.clone(), standing.clone()));
            }
        }
    }
}

impl Site<'_> {
    /// Makes the write that the object needs, and returns whether there was one.
    async fn settle(
        &self,
        resource: &FollowedResource,
        object: &Object,
        standing: &Standing,
    ) -> Result<bool, ControllerError> {
        let Ok(tree) = json::tree::<Value>(object) else { return Ok(false) };
        let Some(change) = change_to(self.engine, &tree, &resource.uid, standing) else {
            return Ok(false);
        };
        let (group, version) = kinds::split(&resource.api_version);
        let kind = GroupVersionKind::gvk(group, version, &resource.kind);
        let Some(plural) = self.watched.followed.plural(resource) else { return Ok(false) };
        let kind = ApiResource::from_gvk_with_plural(&kind, &plural);
        let client = self.context.client.clone();
        let api: Api<Raw> = match resource.namespace.as_str() {
            "" => Api::all_with(client, &kind),
            namespace => Api::namespaced_with(client, namespace, &kind),
        };
        let name = &resource.name;
        let params = PatchParams { field_manager: Some(WRITER.into()), ..PatchParams::default() };
        // With the version, the API server refuses the patch if the object has changed since.
        let mut patch =
            json!({"metadata": {"resourceVersion": tree["metadata"]["resourceVersion"]}});
        self.term.check()?;
        let (verb, result) = match change {
            Change::Status(status) => {
                patch["status"] = status;
                ("write the status of", api.patch_status(name, &params, &Patch::Merge(patch)).await)
            }
            Change::Finalizers(others) => {
                patch["metadata"]["finalizers"] = others.into();
                ("remove a finalizer from", api.patch(name, &params, &Patch::Merge(patch)).await)
            }
        };
        match result {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(false),
            other => other.doing(verb, format_args!("{} {name}", resource.kind)).map(|_| true),
        }
    }
}

fn change_to(
    engine: &Replaceable,
    resource: &Value,
    uid: &str,
    standing: &Standing,
) -> Option<Change> {
    let metadata = &resource["metadata"];
    if !metadata["deletionTimestamp"].is_null() {
        let all = metadata["finalizers"].as_array()?;
        let is_another = |name: &&Value| !engine.finalizers.iter().any(|own| *name == own);
        let others: Vec<_> = all.iter().filter(is_another).cloned().collect();
        return (others.len() < all.len()).then_some(Change::Finalizers(others));
    }
    // The watch is ahead of the load. The next load prompts another pass.
    if metadata["uid"] != uid || metadata["generation"] != standing.generation {
        return None;
    }
    let now = Timestamp::now().round(jiff::Unit::Second).unwrap_or_default().to_string();
    let writer = Writer { name: WRITER, now: &now };
    engine.status_patch(resource, standing, &writer).map(Change::Status)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(metadata: Value) -> Option<Change> {
        let kubewarden = Replaceable::named("kubewarden").unwrap();
        let policy = json!({"kind": "AdmissionPolicy", "metadata": metadata});
        let standing = Standing {
            generation: 2,
            outcome: Outcome::Enforced,
            notes: vec![],
            is_defined: false,
        };
        change_to(kubewarden, &policy, "1", &standing)
    }

    #[test]
    fn a_status_is_only_written_to_the_generation_that_it_is_about() {
        assert!(matches!(change(json!({"uid": "1", "generation": 2})), Some(Change::Status(_))));
        assert!(change(json!({"uid": "1", "generation": 3})).is_none());
        assert!(change(json!({"uid": "2", "generation": 2})).is_none());
    }

    #[test]
    fn only_the_engines_finalizers_are_removed() {
        let deleted =
            |names: Value| change(json!({"deletionTimestamp": "now", "finalizers": names}));
        let freed = deleted(json!(["kubewarden", "example.com/keep", "kubewarden.io/finalizer"]));
        assert!(matches!(freed, Some(Change::Finalizers(rest)) if rest == ["example.com/keep"]));
        assert!(deleted(json!(["example.com/keep"])).is_none());
    }
}

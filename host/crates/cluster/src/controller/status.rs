//! The leader writes the status of each Policy and NamespacedPolicy resource from its own plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use futures_util::future::join_all;
use jiff::Timestamp;
use kube::Api;
use kube::api::{DynamicObject, PostParams};
use serde::Serialize;
use serde_json::{Value, json};
use tollgate_api::config::{Condition, Phase, PolicyStatus};
use tollgate_api::json;
use tollgate_api::review::clip;
use tollgate_engine::findings::Assessment;
use tollgate_engine::load::{Generation, Loaded, PolicyObjects, record_last_good};
use tollgate_engine::policy::{Pins, Policy};
use tollgate_engine::serving::Catalog;
use tollgate_plan::{
    Cause, Chain, Origin, Peers, Plan, Progress, Reason, Roster, Selection, pair_by_key, readiness,
};

use super::context::Context;
use super::error::{ControllerError, Doing};
use super::pass::Pass;
use super::register::Omissions;
use super::term::Term;
use crate::resources::api_resource;

/// A limit, so that thousands of resources do not keep the leader from its other work.
pub(super) const MAX_WRITES_IN_A_PASS: usize = 100;
const WRITES_AT_ONCE: usize = 10;
/// An error may quote the settings, and the object has to fit in etcd.
const MAX_MESSAGE_BYTES: usize = 4 << 10;

/// All that a status follows from, apart from the resource itself.
#[derive(PartialEq)]
struct Facts {
    readiness: (Reason, String),
    error: Option<String>,
    assessment: Arc<Assessment>,
    /// The revision and the pins of the version that serves.
    serving: Option<(String, Pins)>,
}

/// What any status can depend on, besides the load, its own policy's progress and its resource.
#[derive(PartialEq)]
struct Circumstances {
    paused: Vec<Phase>,
    faulting: BTreeSet<String>,
    retiring: BTreeSet<String>,
    cut_off: Vec<String>,
    omissions: Omissions,
}

/// What the last pass found, so that the next looks only at the resources that may have changed.
#[derive(Default)]
pub struct Statuses {
    /// The resources whose status was found to be right, each with the facts at that time.
    right: HashMap<Arc<str>, (Generation, Facts)>,
    /// The other resources of the last load.
    unsure: Vec<Generation>,
    objects: PolicyObjects,
    progress: Arc<BTreeMap<Arc<str>, Progress>>,
    /// None if the last pass did not come to its end.
    checked: Option<Checked>,
}

/// What a pass has checked every status against.
struct Checked {
    loaded: Weak<Loaded>,
    selection: Arc<Selection>,
    circumstances: Circumstances,
}

impl Statuses {
    pub async fn keep(
        &mut self,
        context: &Context,
        term: &Term,
        peers: &Roster,
        omissions: &Omissions,
        pass: &mut Pass,
    ) {
        let Some(watched) = &context.options.resources else { return };
        let catalog = context.catalog.borrow().clone();
        let Catalog { plan, loaded, .. } = &*catalog;
        let peers = Peers::read(peers, &plan.announcement);
        self.forget_what_changed(watched.policy_objects(), plan);
        let circumstances = Circumstances::of(plan, &peers, omissions);
        let mut due = Vec::new();
        let mut writes = 0;
        for generation in &self.take_suspects(&catalog, &circumstances) {
            let name = &generation.name;
            let origin = generation.origin();
            let serving = plan.selection.of(&origin).first().and_then(|it| loaded.policy(it));
            let serving = serving.map(Arc::as_ref);
            let facts = Facts::of(&origin, serving, plan, &peers, omissions);
            if self.right.get(name).is_some_and(|(_, known)| *known == facts) {
                continue;
            }
            self.right.remove(name);
            self.unsure.push(generation.clone());
            let current =
                self.objects.get(name).filter(|it| Generation::of(name, it) == *generation);
            let Some(tree) = current.and_then(|it| json::tree::<Value>(it).ok()) else { continue };
            let stored: PolicyStatus = json::typed(&tree["status"]).unwrap_or_default();
            let available = serving.filter(|policy| policy.is_available());
            let status = status_of(generation, available, &stored, &facts);
            if status == stored {
                self.unsure.pop();
                self.right.insert(name.clone(), (generation.clone(), facts));
                continue;
            }
            due.push(async move { write(context, term, &tree, &status).await });
            if due.len() == WRITES_AT_ONCE {
                // Only successful writes count, so that failing ones cannot starve later resources.
                let results = join_all(due.drain(..)).await;
                writes += results.into_iter().filter_map(|result| pass.note(result)).count();
            }
            if writes >= MAX_WRITES_IN_A_PASS {
                return pass.again_in(std::time::Duration::ZERO);
            }
        }
        for result in join_all(due).await {
            pass.note(result);
        }
        let selection = plan.selection.clone();
        self.checked = Some(Checked { loaded: Arc::downgrade(loaded), selection, circumstances });
    }

    /// The resources whose status may be wrong.
    fn take_suspects(
        &mut self,
        catalog: &Catalog,
        circumstances: &Circumstances,
    ) -> Vec<Generation> {
        let Catalog { plan, loaded, .. } = catalog;
        let unsure = std::mem::take(&mut self.unsure);
        let Some(checked) = self.checked.take().filter(|it| it.circumstances == *circumstances)
        else {
            return loaded.generations.clone();
        };
        if checked.loaded.as_ptr() == Arc::as_ptr(loaded) {
            return unsure;
        }
        // An omission is about a path, and one policy's edit can move another to it.
        if checked.selection.failures != plan.selection.failures
            || circumstances.omissions != Omissions::default()
        {
            return loaded.generations.clone();
        }
        for policy in &loaded.policies {
            if self.right.get(&policy.name).is_some_and(|(_, facts)| !facts.describe(policy)) {
                self.right.remove(&policy.name);
            }
        }
        loaded.generations.iter().filter(|it| !self.right.contains_key(&it.name)).cloned().collect()
    }

    fn forget(&mut self, name: &str) {
        self.unsure.extend(self.right.remove(name).map(|(generation, _)| generation));
    }

    /// Forgets each resource that has been written, or whose policy's progress has changed.
    fn forget_what_changed(&mut self, objects: PolicyObjects, plan: &Plan) {
        let written: Vec<_> = objects.changes_since(&self.objects).map(|(name, _)| name).collect();
        written.iter().for_each(|name| self.forget(name));
        self.objects = objects;
        let earlier = std::mem::replace(&mut self.progress, plan.progress.clone());
        if !Arc::ptr_eq(&earlier, &plan.progress) {
            for (name, before, now) in pair_by_key(&earlier, &plan.progress) {
                if before != now {
                    self.forget(name);
                }
            }
        }
    }
}

impl Circumstances {
    fn of(plan: &Plan, peers: &Peers, omissions: &Omissions) -> Self {
        let replicas = || peers.iter().map(|(_, peer)| peer).chain([&plan.announcement]);
        let cut_off = peers.iter().filter(|(_, peer)| peer.is_cut_off);
        Self {
            paused: plan.paused.clone(),
            faulting: replicas().flat_map(|replica| &replica.faulting).cloned().collect(),
            retiring: replicas().flat_map(|replica| &replica.retiring).cloned().collect(),
            cut_off: cut_off.map(|(pod, _)| pod.to_owned()).collect(),
            omissions: omissions.clone(),
        }
    }
}

impl Facts {
    /// Whether they are about this policy as it now is.
    fn describe(&self, policy: &Policy) -> bool {
        let Some((revision, pins)) = &self.serving else { return false };
        *revision == policy.revision
            && Arc::ptr_eq(&self.assessment, &policy.assessment())
            && *pins == policy.pins()
    }

    fn of(
        origin: &Origin,
        serving: Option<&Policy>,
        plan: &Plan,
        peers: &Peers,
        omissions: &Omissions,
    ) -> Self {
        let mut readiness = readiness(origin, plan, peers, &omissions.refusals);
        // Such a replica can no longer announce that its caches have gone stale.
        if let Some((pod, _)) = peers.iter().find(|(_, peer)| peer.is_cut_off)
            && readiness.0 == Reason::Enforced
            && serving.is_some_and(Policy::has_lookups)
        {
            let message = format!("its look-ups are stale on {pod}, which has lost the API server");
            readiness = (Reason::Faulting, message);
        }
        if let Some(spec) = serving.map(|policy| &policy.spec).filter(|it| !it.overlays.is_empty())
        {
            readiness.1 +=
                &format!("; its mode is {}; {}", spec.mode, spec.local_notes().join("; "));
        }
        let chain = serving.and_then(|policy| plan.selection.layout.chain(&policy.path));
        let mut paths = chain.into_iter().flat_map(Chain::paths);
        if let Some(added) = paths.find_map(|path| omissions.additions.get(path)) {
            readiness.1 += &format!("; another controller has narrowed its entry by {added}");
        }
        let failure = plan.selection.failures.get(origin).filter(|it| it.cause != Cause::Pending);
        Self {
            readiness,
            assessment: serving.map(Policy::assessment).unwrap_or_default(),
            error: failure.map(|failure| failure.message.clone()),
            serving: serving.map(|policy| (policy.revision.clone(), policy.pins())),
        }
    }
}

fn status_of(
    generation: &Generation,
    serving: Option<&Policy>,
    stored: &PolicyStatus,
    Facts { readiness: (reason, message), error, assessment, .. }: &Facts,
) -> PolicyStatus {
    let notes = assessment.summary();
    let (is_ready, reason, message) = match reason {
        Reason::Enforced if assessment.is_never_called => {
            let reason =
                if assessment.awaited.is_empty() { "NeverCalled" } else { "WaitingForCRD" };
            (false, reason.to_owned(), notes.join("; "))
        }
        Reason::Enforced => (
            true,
            format!("{reason:?}"),
            [std::slice::from_ref(message), &notes].concat().join("; "),
        ),
        _ => (false, format!("{reason:?}"), message.clone()),
    };
    PolicyStatus {
        observed_generation: Some(generation.number),
        error: error.as_ref().map(|error| clip(error, MAX_MESSAGE_BYTES)),
        conditions: vec![ready(&stored.conditions, generation.number, is_ready, reason, &message)],
        digest: serving.and_then(|policy| policy.modules[0]).map(|digest| digest.to_string()),
        last_good: serving.map(record_last_good).or_else(|| stored.last_good.clone()),
        usage: (stored.usage.clone())
            .filter(|usage| serving.is_some_and(|policy| policy.revision == usage.revision)),
    }
}

/// The Ready condition. It keeps its time from the `stored` one unless it has turned.
pub(super) fn ready(
    stored: &[Condition],
    generation: i64,
    is_ready: bool,
    reason: String,
    message: &str,
) -> Condition {
    let status = if is_ready { "True" } else { "False" };
    let unchanged = stored.iter().find(|old| old.type_ == "Ready" && old.status == status);
    let now = Timestamp::now().round(jiff::Unit::Second).unwrap_or_default();
    Condition {
        type_: "Ready".into(),
        status: status.into(),
        reason,
        message: clip(message, MAX_MESSAGE_BYTES),
        observed_generation: Some(generation),
        last_transition_time: unchanged.map_or(now, |old| old.last_transition_time),
    }
}

pub(super) async fn write(
    context: &Context,
    term: &Term,
    object: &Value,
    status: &impl Serialize,
) -> Result<(), ControllerError> {
    let text = |field| object["metadata"][field].as_str().unwrap_or_default();
    let resource = api_resource(object["kind"].as_str().unwrap_or_default());
    let mut update = DynamicObject::new(text("name"), &resource).data(json!({"status": status}));
    update.metadata.resource_version = Some(text("resourceVersion").to_owned());
    term.check()?;
    let api = match text("namespace") {
        "" => Api::all_with(context.client.clone(), &resource),
        namespace => Api::namespaced_with(context.client.clone(), namespace, &resource),
    };
    match api.replace_status(text("name"), &PostParams::default(), &update).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        other => other
            .doing("write the status of", format!("{} {}", resource.kind, text("name")))
            .map(drop),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(reason: Reason, assessment: Assessment, stored: &PolicyStatus) -> PolicyStatus {
        let generation = Generation { name: "a".into(), uid: "".into(), number: 2 };
        let readiness = (reason, "so it is".to_owned());
        let facts = Facts { readiness, error: None, assessment: assessment.into(), serving: None };
        status_of(&generation, None, stored, &facts)
    }

    #[test]
    fn only_a_policy_that_is_enforced_and_can_be_called_is_ready() {
        let uncalled = || Assessment { is_never_called: true, ..Assessment::default() };
        let waiting = Assessment { awaited: vec!["geese.zoo.example".into()], ..uncalled() };
        for (reason, assessment, expected) in [
            (Reason::Enforced, Assessment::default(), ["True", "Enforced"]),
            (Reason::Enforced, uncalled(), ["False", "NeverCalled"]),
            (Reason::Enforced, waiting, ["False", "WaitingForCRD"]),
            (Reason::Paused, uncalled(), ["False", "Paused"]),
        ] {
            let ready = status(reason, assessment, &PolicyStatus::default()).conditions.remove(0);
            assert_eq!([ready.status, ready.reason], expected);
        }
    }

    #[test]
    fn the_time_of_a_transition_changes_only_when_readiness_does() {
        let mut stored =
            status(Reason::Propagating, Assessment::default(), &PolicyStatus::default());
        stored.conditions[0].last_transition_time = Timestamp::UNIX_EPOCH;
        let since = |reason| {
            status(reason, Assessment::default(), &stored).conditions[0].last_transition_time
        };
        assert_eq!(since(Reason::LoadFailed), Timestamp::UNIX_EPOCH);
        assert_ne!(since(Reason::Enforced), Timestamp::UNIX_EPOCH);
    }
}

//! Every replica writes its incidents as Events, at a rate that cannot fill etcd.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, ObjectReference};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tollgate_api::config::is_dns_label;
use tollgate_api::kinds;
use tollgate_api::review::clip;
use tollgate_engine::activity::{Due, Incidents, Lane, Reference, Target, Unsent};

use super::context::Context;
use super::error::{ControllerError, Doing};
use super::owners;
use super::term::put;
use crate::events;

/// How many Events a lane may write at once, after a quiet spell.
const BURST: u32 = 100;
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const CONFLICTS: usize = 3;
const MAX_PROBLEM_BYTES: usize = 300;
/// Longer than any row's pause.
const ANY_PAUSE: Duration = Duration::from_secs(3600);

pub struct EventWriter {
    pub context: Arc<Context>,
    pub incidents: Arc<Incidents>,
    /// Why the last write failed, if it did.
    pub problem: watch::Sender<Option<String>>,
}

/// A token bucket, kept as the time at which it will be full again.
struct Rate {
    interval: Duration,
    full_at: Instant,
}

impl Rate {
    fn of(lane: Lane, now: Instant) -> Self {
        let interval = match lane {
            Lane::Refused => Duration::from_millis(500),
            Lane::Admitted => Duration::from_secs(1),
        };
        Self { interval, full_at: now }
    }

    /// How long until the next write may begin.
    fn wait(&self, now: Instant) -> Duration {
        self.full_at.saturating_duration_since(now).saturating_sub(self.interval * (BURST - 1))
    }

    fn spend(&mut self, now: Instant) {
        self.full_at = self.full_at.max(now) + self.interval;
    }
}

impl EventWriter {
    /// Once `leaving` is cancelled, it writes what is left with no pauses, and returns.
    pub async fn run(self, leaving: CancellationToken) {
        tokio::join!(self.drain(Lane::Refused, &leaving), self.drain(Lane::Admitted, &leaving));
    }

    async fn drain(&self, lane: Lane, leaving: &CancellationToken) {
        let mut rate = Rate::of(lane, Instant::now());
        loop {
            let now = Instant::now();
            let is_leaving = leaving.is_cancelled();
            let wait = rate.wait(now);
            let due = match wait.is_zero() {
                true => self.incidents.take(lane, if is_leaving { now + ANY_PAUSE } else { now }),
                false => Due::At(now + wait),
            };
            let next = match due {
                Due::Now(unsent) => {
                    rate.spend(now);
                    self.send(*unsent, is_leaving).await;
                    continue;
                }
                _ if is_leaving => return,
                Due::At(time) => time,
                Due::Nothing => now + ANY_PAUSE,
            };
            tokio::select! {
                () = sleep_until(next) => {}
                () = self.incidents.news(lane), if wait.is_zero() => {}
                () = leaving.cancelled() => {}
            }
        }
    }

    async fn send(&self, unsent: Unsent, is_last_chance: bool) {
        // The namespace goes into a URL, and only the API server's own requests have been checked.
        if !is_dns_label(events::namespace_of(&unsent.incident.workload)) {
            return drop(unsent);
        }
        let mut written = Ok(());
        for _ in 0..CONFLICTS {
            let answer = timeout(WRITE_TIMEOUT, self.write(&unsent)).await;
            written = answer.unwrap_or(Err(ControllerError::Silent));
            if !written.as_ref().is_err_and(ControllerError::is_conflict) {
                break;
            }
        }
        let Err(error) = written else {
            self.problem.send_replace(None);
            return unsent.written();
        };
        if !error.is_conflict() && !error.is_about_a_missing_namespace() {
            let problem = clip(&error.to_string(), MAX_PROBLEM_BYTES);
            if self.problem.send_replace(Some(problem)).is_none() {
                tracing::warn!(%error, "cannot write Events");
            }
        }
        let is_final = error.may_be_about_content() || error.is_about_a_missing_namespace();
        if !is_final && !is_last_chance {
            self.incidents.put_back(unsent);
        }
    }

    async fn write(&self, unsent: &Unsent) -> Result<(), ControllerError> {
        let service = self.context.options.service.as_ref();
        let service = service.map(|it| format!("{}/{}", it.namespace, it.name)).unwrap_or_default();
        let workload = &unsent.incident.workload;
        let api =
            Api::<Event>::namespaced(self.context.client.clone(), events::namespace_of(workload));
        let name = events::name_of(&unsent.incident, &service);
        let mut event = api.get_opt(&name).await.doing("read", "an Event")?.unwrap_or_default();
        let mut incident = unsent.incident.clone();
        if let Some((_, mut stored)) = events::read(&event) {
            stored.add(&incident);
            incident = stored;
        }
        let nearest = reference(&unsent.target.nearest, &workload.namespace);
        let about = match event.related.take() {
            Some(known) if known == nearest => event.involved_object.clone(),
            _ => self.highest(&unsent.target, &workload.namespace).await,
        };
        event.related = (about != nearest).then_some(nearest);
        events::fill(&mut event, &incident, &service, about);
        put(&api, &event, false).await.doing("write", "an Event").map(drop)
    }

    /// The Deployment or CronJob if its uid can be learnt, or else the nearest object.
    /// `kubectl describe` shows only the Events that have an object's uid.
    async fn highest(
        &self,
        Target { nearest, above }: &Target,
        namespace: &str,
    ) -> ObjectReference {
        // These names go into a URL and a selector.
        let is_plain = |it: &Reference| {
            it.name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && it.name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        };
        let Some(above) = above.as_ref().filter(|_| !namespace.is_empty() && is_plain(nearest))
        else {
            return reference(nearest, namespace);
        };
        let uid = match self.uid_in_events(above, namespace).await {
            Some(uid) => Some(uid),
            None => self.uid_of_owner(nearest, above, namespace).await,
        };
        match uid {
            Some(uid) => ObjectReference { uid: Some(uid), ..reference(above, namespace) },
            None => reference(nearest, namespace),
        }
    }

    /// A controller writes an Event whenever it makes a ReplicaSet or a Job. Reading the uid from
    /// there needs no right to workloads, whose pod templates may hold secrets.
    async fn uid_in_events(&self, object: &Reference, namespace: &str) -> Option<String> {
        let api = Api::<Event>::namespaced(self.context.client.clone(), namespace);
        let Reference { kind, name, .. } = object;
        let fields = format!("involvedObject.kind={kind},involvedObject.name={name}");
        let found = api
            .list(&ListParams::default().fields(&fields).labels(&format!("!{}", events::LABEL)))
            .await
            .ok()?;
        let latest = found.into_iter().max_by_key(|event| event.creation_timestamp())?;
        latest.involved_object.uid
    }

    /// This works where the server may get workloads, as for exceptions with `descendants`.
    async fn uid_of_owner(
        &self,
        owned: &Reference,
        owner: &Reference,
        namespace: &str,
    ) -> Option<String> {
        // A refused call would alarm whoever reads the cluster's audit log.
        if !owners::are_readable(&self.context.client).await.ok()? {
            return None;
        }
        let (group, version) = kinds::split(&owned.api_version);
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &owned.kind));
        let api = Api::<DynamicObject>::namespaced_with(
            self.context.client.clone(),
            namespace,
            &resource,
        );
        let owners = api.get_metadata(&owned.name).await.ok()?.metadata.owner_references?;
        owners
            .into_iter()
            .find(|it| it.kind == owner.kind && it.name == owner.name)
            .map(|it| it.uid)
    }
}

fn reference(object: &Reference, namespace: &str) -> ObjectReference {
    let given = |text: &str| (!text.is_empty()).then(|| events::one_line(text));
    ObjectReference {
        api_version: given(&object.api_version),
        kind: given(&object.kind),
        namespace: given(namespace),
        name: given(&object.name),
        uid: given(&object.uid),
        ..ObjectReference::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lane_that_always_has_work_writes_its_burst_and_then_keeps_its_rate() {
        for (lane, in_an_hour) in [(Lane::Refused, 7300), (Lane::Admitted, 3700)] {
            let start = Instant::now();
            let mut rate = Rate::of(lane, start);
            let mut now = start;
            let mut writes = 0;
            while now <= start + Duration::from_secs(3600) {
                rate.spend(now);
                writes += 1;
                now += rate.wait(now);
            }
            assert_eq!(writes, in_an_hour);
        }
    }
}

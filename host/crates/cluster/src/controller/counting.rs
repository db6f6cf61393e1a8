//! Every replica adds its counts to the ledger now and then, and once more as it leaves. A replica
//! with nothing new writes nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tollgate_api::digest::Digest;
use tollgate_api::json;
use tollgate_engine::activity::{self, ENGINE_EXCEPTION};
use tollgate_engine::load::Loaded;
use tollgate_engine::load::followed::Role;
use tollgate_plan::Service;

use super::context::{Context, ElectionOptions};
use super::error::{ControllerError, Doing};
use super::replicas::Replicas;
use super::term::put;
use crate::ledger::{Batch, ExceptionActivity, Ledger, Writer};

const CONFLICTS: usize = 5;

pub struct Counter {
    context: Arc<Context>,
    replicas: Replicas,
    api: Api<Lease>,
    name: String,
    timing: ElectionOptions,
    events_problem: watch::Receiver<Option<String>>,
    /// The ledger as last read or written.
    pub latest: watch::Sender<Arc<Ledger>>,
    /// The last batch. It stays as it is until it is known to be in the ledger.
    batch: Batch,
    is_added: bool,
}

impl Counter {
    pub fn new(
        context: Arc<Context>,
        replicas: Replicas,
        service: &Service,
        timing: ElectionOptions,
        events_problem: watch::Receiver<Option<String>>,
    ) -> Self {
        let pod = context.options.pod.clone();
        Self {
            api: Api::namespaced(context.client.clone(), &service.namespace),
            name: Ledger::lease_name(&service.name),
            batch: Batch { pod, run: fastrand::u32(..), time: activity::now(), ..Batch::default() },
            is_added: true,
            latest: watch::Sender::default(),
            context,
            replicas,
            timing,
            events_problem,
        }
    }

    /// Returns after a last write, once `leaving` is cancelled.
    pub async fn run(mut self, leaving: CancellationToken) {
        let interval = self.timing.lease_duration * 2 / 3;
        let mut has_failed = false;
        while !leaving.is_cancelled() {
            let added = timeout(interval, self.add(false)).await;
            let error = added.unwrap_or(Err(ControllerError::Silent)).err();
            if let Some(error) = error.as_ref().filter(|_| !has_failed) {
                tracing::warn!(%error, "cannot write the counts");
            }
            has_failed = error.is_some();
            // Replicas that started together should not go on colliding.
            let pause = interval.mul_f64(1.0 - fastrand::f64() / 5.0);
            leaving.run_until_cancelled(sleep(pause)).await;
        }
        if self.is_added || self.add(false).await.is_ok() {
            self.add(true).await.ok();
        }
    }

    async fn add(&mut self, is_last: bool) -> Result<(), ControllerError> {
        if std::mem::replace(&mut self.is_added, false) {
            self.take_batch();
        }
        let mut written = Ok(());
        for _ in 0..CONFLICTS {
            written = self.write(is_last).await;
            if !written.as_ref().is_err_and(ControllerError::is_conflict) {
                break;
            }
        }
        self.is_added = written.is_ok();
        written
    }

    async fn write(&self, is_last: bool) -> Result<(), ControllerError> {
        let read = self.api.get_opt(&self.name).await.doing("read the Lease", &self.name)?;
        let mut lease = read.unwrap_or_default();
        let stored = Ledger::read(&lease);
        let mut ledger = stored.clone();
        let roster = self.replicas.current().ok();
        // One that has just joined may not be in the roster yet.
        let is_gone = |pod: &str, writer: &Writer| {
            let age = Duration::try_from(self.batch.time.duration_since(writer.joined));
            roster.as_ref().is_some_and(|roster| !roster.contains_key(pod))
                && age.is_ok_and(|age| age > self.timing.lease_duration)
        };
        ledger.add(&self.batch, is_gone);
        if is_last {
            ledger.sign_off(&self.batch.pod);
        }
        if ledger != stored {
            lease.metadata.name = Some(self.name.clone());
            ledger.store(&mut lease);
            put(&self.api, &lease, false).await.doing("write the Lease", &self.name)?;
        }
        self.latest.send_replace(ledger.into());
        Ok(())
    }

    fn take_batch(&mut self) {
        let loaded = self.context.catalog.borrow().loaded.clone();
        let batch = &mut self.batch;
        batch.number += 1;
        batch.time = activity::now();
        batch.events_problem.clone_from(&self.events_problem.borrow());
        batch.policies.clear();
        batch.exceptions.clear();
        take_counts(&loaded, batch);
    }
}

/// The key of a PolicyException in the ledger, which is also its name there.
pub fn exception_key(namespace: &str, name: &str) -> String {
    format!("PolicyException {namespace}/{name}")
}

fn take_counts(loaded: &Loaded, batch: &mut Batch) {
    let time = batch.time;
    let exception = |name, namespace: &str, expiry: Timestamp, uses| ExceptionActivity {
        name,
        namespace: namespace.into(),
        expires: (expiry < Timestamp::MAX).then_some(expiry),
        since: time,
        last_used: (uses > 0).then_some(time),
        uses,
    };
    let mut by_reason = HashMap::<Digest, u64>::new();
    for policy in &loaded.policies {
        let Some((activity, uses)) = policy.tally().map(|tally| tally.take()) else { continue };
        batch.policies.push((policy.name.to_string(), policy.revision.clone(), activity));
        for (reason, count) in uses.by_reason {
            *by_reason.entry(reason).or_default() += count;
        }
        for (position, (own, count)) in policy.spec.exceptions.iter().zip(uses.own).enumerate() {
            // By its content, so that it keeps its counts when the rest of the policy is edited.
            let key = format!("{}#{}", policy.name, Digest::of(json::bytes(own)).short());
            let name = format!("exceptions[{position}] of policy {}", policy.name);
            let expiry = own.expiry().unwrap_or(Timestamp::MAX);
            let team = policy.team().unwrap_or_default();
            batch.exceptions.push((key, exception(name, team, expiry, count)));
        }
    }
    let mut uses = |reason: &str| by_reason.remove(&Digest::of(reason)).unwrap_or_default();
    for team in loaded.exemptions.iter() {
        let key = exception_key(&team.namespace, &team.name);
        let count = uses(&team.exemption.reason);
        let activity = exception(key.clone(), &team.namespace, team.exemption.expiry, count);
        batch.exceptions.push((key, activity));
    }
    for resource in loaded.followed.iter().filter(|it| it.role == Role::Exception) {
        let name = format!("{}/{}", resource.namespace, resource.name);
        let count = uses(&format!("{ENGINE_EXCEPTION}{name}"));
        let key = format!("{} {name} of {}", resource.kind, resource.api_version);
        let activity = exception(key.clone(), &resource.namespace, Timestamp::MAX, count);
        batch.exceptions.push((key, activity));
    }
}

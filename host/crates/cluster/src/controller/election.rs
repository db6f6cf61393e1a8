//! This module elects a leader on a Lease, as client-go does. Clocks are never compared: a Lease
//! expires once this replica has seen no change to it for its duration.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tollgate_engine::health::Health;
use tollgate_engine::serving::Catalog;
use tollgate_plan::Service;

use super::context::{Context, ElectionOptions};
use super::error::{ControllerError, Doing};
use super::observe::observe;
use super::term::{Standing, Term, put};
use crate::follow::Filter;

pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    options: ElectionOptions,
    health: Arc<Health>,
    catalog: watch::Receiver<Arc<Catalog>>,
    /// The record as last seen, and when it will have expired.
    observed: Option<(LeaseSpec, Instant)>,
    standing: watch::Sender<Standing>,
    holder: watch::Sender<Option<String>>,
}

pub fn duration_of(spec: &LeaseSpec) -> Duration {
    Duration::from_secs(spec.lease_duration_seconds.unwrap_or_default().unsigned_abs().into())
}

fn holder_of(spec: &LeaseSpec) -> Option<&str> {
    spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

impl Election {
    pub fn new(
        context: &Context,
        service: &Service,
        options: &ElectionOptions,
        holder: watch::Sender<Option<String>>,
    ) -> (Self, Term) {
        let (standing, term) = watch::channel(Standing::Undecided);
        let election = Self {
            api: Api::namespaced(context.client.clone(), &service.namespace),
            name: format!("{}-leader", service.name),
            identity: context.options.pod.clone(),
            options: *options,
            health: context.health.clone(),
            catalog: context.catalog.clone(),
            observed: None,
            standing,
            holder,
        };
        (election, Term::new(term))
    }

    pub async fn run(mut self, resigning: CancellationToken) {
        resigning.run_until_cancelled(self.campaign()).await;
        self.standing.send_replace(Standing::Follower);
        // A renewal that was cut off may land between the read and the write.
        let mut released = self.release().await;
        if released.as_ref().is_err_and(ControllerError::is_conflict) {
            released = self.release().await;
        }
        if let Err(error) = released {
            tracing::warn!(%error, "cannot release the lease");
        }
    }

    async fn campaign(&mut self) {
        // The watch only prompts a read, so that a follower knows exactly when the Lease was
        // renewed.
        let mut writes =
            observe(self.api.clone(), Filter::named(&self.name), Lease::resource_version);
        loop {
            let started = Instant::now();
            let held = timeout(self.options.renew_deadline / 2, self.try_to_hold()).await;
            let held = held.unwrap_or(Err(ControllerError::Silent));
            self.standing.send_modify(|standing| match held {
                Ok(true) => {
                    *standing = Standing::LeaderUntil(started + self.options.renew_deadline)
                }
                Err(_) if *standing != Standing::Undecided => {}
                _ => *standing = Standing::Follower,
            });
            let errors =
                held.as_ref().err().filter(|error| !error.is_conflict()).map(ToString::to_string);
            if self.health.report("election", errors.clone().into_iter().collect())
                && let Some(error) = errors
            {
                tracing::warn!(error, "cannot take part in the election; still serving");
            }
            let retry = started + self.options.retry_period;
            let expiry = self
                .observed
                .as_ref()
                .map(|(_, expiry)| *expiry)
                .filter(|expiry| *expiry > started);
            tokio::select! {
                () = sleep_until(expiry.map_or(retry, |expiry| expiry.min(retry))) => {}
                _ = writes.changed(), if !matches!(held, Ok(true)) => {}
            }
        }
    }

    async fn try_to_hold(&mut self) -> Result<bool, ControllerError> {
        let found = self.api.get_opt(&self.name).await.doing("read the Lease", &self.name)?;
        let mut lease = found.unwrap_or_default();
        if let Some(spec) = &lease.spec {
            self.saw(spec);
        }
        // Deleting the Lease does not end the term of whoever held it.
        let is_held = |(spec, expiry): &(LeaseSpec, Instant)| {
            holder_of(spec).is_some_and(|holder| holder != self.identity)
                && Instant::now() < *expiry
        };
        let is_fit_to_lead = self.catalog.borrow().plan.announcement.counts();
        if self.observed.as_ref().is_some_and(is_held) || !is_fit_to_lead {
            return Ok(false);
        }
        let now = Some(MicroTime(Timestamp::now()));
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        if holder_of(spec) != Some(&self.identity) {
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            spec.acquire_time = now.clone();
        }
        spec.holder_identity = Some(self.identity.clone());
        spec.lease_duration_seconds = Some(self.options.lease_seconds());
        spec.renew_time = now;
        let written = put(&self.api, &lease, false).await.doing("write the Lease", &self.name)?;
        self.saw(&written.spec.unwrap_or_default());
        Ok(true)
    }

    fn saw(&mut self, spec: &LeaseSpec) {
        if self.observed.as_ref().is_none_or(|(last, _)| last != spec) {
            self.observed = Some((spec.clone(), Instant::now() + duration_of(spec)));
        }
        let holder = holder_of(spec).map(str::to_owned);
        self.holder.send_if_modified(|known| std::mem::replace(known, holder) != *known);
    }

    async fn release(&self) -> Result<(), ControllerError> {
        let found = self.api.get_opt(&self.name).await.doing("read the Lease", &self.name)?;
        let mut lease = found.unwrap_or_default();
        let Some(spec) = lease.spec.as_mut().filter(|spec| holder_of(spec) == Some(&self.identity))
        else {
            return Ok(());
        };
        spec.holder_identity = Some(String::new());
        spec.lease_duration_seconds = Some(1);
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        spec.acquire_time = spec.renew_time.clone();
        put(&self.api, &lease, false).await.doing("write the Lease", &self.name)?;
        tracing::info!("lease released");
        Ok(())
    }
}

//! This module learns from their Leases which other replicas are alive, and what each serves.
//!
//! A replica is gone once its Lease has expired and the Service no longer leads to it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};
use tokio::time::Instant;
use tollgate_plan::{Announcement, Roster, Service, View};

use super::announcer::{ANNOTATION, Announcer, LABEL};
use super::context::Context;
use super::election::duration_of;
use super::endpoints;
use super::error::{ControllerError, Doing};
use super::observe::{self, Observer, observe};
use super::term::Term;
use crate::follow::Filter;

/// Holds None without an election, and the replica then assumes that it is the only one.
#[derive(Clone)]
pub struct Replicas(Option<Watches>);

#[derive(Clone)]
struct Watches {
    own: Announcer,
    leases: Observer<Sighting>,
    ready_pods: Observer<BTreeSet<String>>,
}

#[derive(Clone, PartialEq)]
struct Sighting {
    pod: String,
    announcement: Announcement,
    at: Instant,
    duration: Duration,
    resource_version: Option<String>,
}

impl Replicas {
    pub fn follow(context: &Context, own: Option<(Announcer, &Service)>) -> Self {
        Self(own.map(|(own, service)| {
            let own_name = own.name.clone();
            let sight = move |lease: &Lease| sighting(lease, &own_name);
            Watches {
                leases: observe(own.api.clone(), Filter::labelled(LABEL, &service.name), sight),
                ready_pods: endpoints::watch_ready_pods(context, service),
                own,
            }
        }))
    }

    /// The other replicas, as last seen.
    pub fn view(&self) -> View<Roster> {
        let Some(watches) = &self.0 else { return View::Seen(Roster::new()) };
        watches.leases.borrow().view(|leases| {
            let others = leases.iter().filter(|(name, _)| **name != watches.own.name);
            others.filter_map(|(_, it)| Some((it.pod.clone(), watches.read(it, leases)?))).collect()
        })
    }

    /// Whether the watch has brought one of this replica's own renewals since then, and so works.
    pub fn has_seen_own_renewal_since(&self, moment: Instant) -> bool {
        self.0.as_ref().is_none_or(|Watches { own, leases, .. }| {
            let seen = leases.borrow();
            seen.objects
                .as_ref()
                .and_then(|all| all.get(&own.name))
                .is_some_and(|it| it.at > moment)
        })
    }

    /// Like [`Self::view`], but fails while the watch is broken, since the leader must not act on a
    /// roster that may lack a replica.
    pub fn current(&self) -> Result<Roster, String> {
        let error = self.0.as_ref().and_then(|watches| watches.leases.borrow().error.clone());
        match (self.view(), error) {
            (View::Seen(roster), None) => Ok(roster),
            (_, error) => Err(format!(
                "cannot see the other replicas: {}",
                error.as_deref().unwrap_or("not listed yet")
            )),
        }
    }

    /// Returns once [`Self::current`] is not `known`.
    pub async fn changed(&self, known: &Result<Roster, String>) {
        let mut replicas = self.clone();
        while self.current() == *known {
            replicas.renewed().await;
        }
    }

    /// Returns when any Lease has been written, or the Service leads to other pods.
    pub async fn renewed(&mut self) {
        let Some(watches) = &mut self.0 else { return std::future::pending().await };
        tokio::select! {
            () = observe::changed(Some(&mut watches.leases)) => {}
            () = observe::changed(Some(&mut watches.ready_pods)) => {}
        }
    }

    /// Deletes the Leases of replicas that are gone without having withdrawn them.
    pub async fn remove_dead(&self, term: &Term) -> Result<(), ControllerError> {
        let Some(watches @ Watches { own, .. }) = &self.0 else { return Ok(()) };
        let leases = watches.leases.borrow().objects.clone().unwrap_or_default();
        for (name, lapsed) in leases.iter().filter(|(_, it)| watches.read(it, &leases).is_none()) {
            let unchanged =
                Preconditions { resource_version: lapsed.resource_version.clone(), uid: None };
            term.check()?;
            match own.api.delete(name, &DeleteParams::default().preconditions(unchanged)).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                other => drop(other.doing("delete the Lease", name)?),
            }
        }
        Ok(())
    }
}

impl Watches {
    /// What a replica is taken to serve. None if it is gone.
    ///
    /// The clock for its Lease is this replica's own renewals, seen through the same watch. So a
    /// stalled watch, a stopped process or an API server outage expires no replica.
    fn read(&self, other: &Sighting, leases: &BTreeMap<String, Sighting>) -> Option<Announcement> {
        let announcement = other.announcement.clone();
        if leases.get(&self.own.name).is_none_or(|own| own.at <= other.at + other.duration) {
            return Some(announcement);
        }
        let slices = self.ready_pods.borrow();
        let mut slices = slices.objects.iter().flat_map(BTreeMap::values);
        announcement.after_lapse(slices.any(|pods| pods.contains(&other.pod)))
    }
}

/// The pod that a replica's Lease is about, and what it announces.
pub fn announced(lease: &Lease) -> Option<(String, Announcement)> {
    let announcement = serde_json::from_str(lease.annotations().get(ANNOTATION)?).ok()?;
    Some((lease.spec.as_ref()?.holder_identity.clone()?, announcement))
}

fn sighting(lease: &Lease, own_name: &str) -> Option<Sighting> {
    // Of its own Lease a replica needs only the time, so it does not parse what it has announced.
    let (pod, announcement) = match lease.metadata.name.as_deref() == Some(own_name) {
        true => Default::default(),
        false => announced(lease)?,
    };
    Some(Sighting {
        pod,
        announcement,
        at: Instant::now(),
        duration: duration_of(lease.spec.as_ref()?),
        resource_version: lease.resource_version(),
    })
}

//! This module learns from their Leases which other replicas are alive, and what each serves.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};
use tokio::time::Instant;
use tollgate_plan::{Announcement, Roster, Service, View};

use super::announcer::{ANNOTATION, Announcer, LABEL};
use super::election::duration_of;
use super::error::{ControllerError, Doing};
use super::observe::{self, Observer, observe};
use super::term::Term;
use crate::follow::Filter;

/// Holds None without an election, and the replica then assumes that it is the only one.
#[derive(Clone)]
pub struct Replicas(Option<(Announcer, Observer<Sighting>)>);

#[derive(Clone, PartialEq)]
struct Sighting {
    pod: String,
    announcement: Announcement,
    at: Instant,
    duration: Duration,
    resource_version: Option<String>,
}

impl Replicas {
    pub fn follow(own: Option<(Announcer, &Service)>) -> Self {
        Self(own.map(|(own, service)| {
            let leases = observe(own.api.clone(), Filter::labelled(LABEL, &service.name), sighting);
            (own, leases)
        }))
    }

    /// The other live replicas, as last seen.
    pub fn view(&self) -> View<Roster> {
        let Some((own, leases)) = &self.0 else { return View::Seen(Roster::new()) };
        leases.borrow().view(|leases| {
            let others = leases
                .iter()
                .filter(|(name, each)| **name != own.name && !has_lapsed(each, own, leases));
            others.map(|(_, each)| (each.pod.clone(), each.announcement.clone())).collect()
        })
    }

    /// Like [`Self::view`], but fails while the watch is broken, since the leader must not act on a
    /// roster that may lack a replica.
    pub fn current(&self) -> Result<Roster, String> {
        let error = self.0.as_ref().and_then(|(_, leases)| leases.borrow().error.clone());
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

    /// Returns when any Lease has been written.
    pub async fn renewed(&mut self) {
        observe::changed(self.0.as_mut().map(|(_, leases)| leases)).await;
    }

    /// Deletes the Leases of replicas that died without withdrawing them.
    pub async fn remove_dead(&self, term: &Term) -> Result<(), ControllerError> {
        let Some((own, leases)) = &self.0 else { return Ok(()) };
        let leases = leases.borrow().objects.clone().unwrap_or_default();
        for (name, lapsed) in leases.iter().filter(|(_, each)| has_lapsed(each, own, &leases)) {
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

/// Whether `other` has stopped renewing. The clock is this replica's own renewals, seen through the
/// same watch, so a stalled watch, a stopped process or an API server outage expires no replica.
fn has_lapsed(other: &Sighting, own: &Announcer, leases: &BTreeMap<String, Sighting>) -> bool {
    leases.get(&own.name).is_some_and(|own| own.at > other.at + other.duration)
}

/// The pod that a replica's Lease is about, and what it announces.
pub fn announced(lease: &Lease) -> Option<(String, Announcement)> {
    let announcement = serde_json::from_str(lease.annotations().get(ANNOTATION)?).ok()?;
    Some((lease.spec.as_ref()?.holder_identity.clone()?, announcement))
}

fn sighting(lease: &Lease) -> Option<Sighting> {
    let (pod, announcement) = announced(lease)?;
    Some(Sighting {
        pod,
        announcement,
        at: Instant::now(),
        duration: duration_of(lease.spec.as_ref()?),
        resource_version: lease.resource_version(),
    })
}

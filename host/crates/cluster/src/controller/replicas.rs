//! What each replica serves. Each says so in a Lease of its own, for the leader to wait on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};
use rustls::pki_types::CertificateDer;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tollgate_api::digest::Digest;
use tollgate_api::json;

use super::context::Context;
use super::context::ElectionOptions;
use super::election::duration_of;
use super::error::{ControllerError, Doing};
use super::observe::{self, Observer, observe};
use super::term::{Term, put};
use crate::follow::Filter;

const LABEL: &str = "tollgate.dev/replica-of";
const ANNOTATION: &str = "tollgate.dev/serving";

/// Replicas of different releases read one another's, so fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Serving {
    /// Revisions by name.
    pub policies: BTreeMap<String, String>,
    /// For each path, a digest of the webhook entry that would fit it.
    pub paths: BTreeMap<String, String>,
    /// The Policy resources that it knows of and has gated off.
    pub gated_off: BTreeSet<String>,
    /// Whether all its sources load, so that what it lacks is meant to be gone.
    pub is_complete: bool,
    /// The chain, in DER and base64.
    pub certificate: Vec<String>,
}

/// The live replicas by name, this one included.
pub type Roster = BTreeMap<String, Serving>;

#[derive(Clone, PartialEq)]
struct Sighting {
    pod: String,
    serving: Serving,
    at: Instant,
    duration: Duration,
    resource_version: Option<String>,
}

pub struct Replicas {
    context: Arc<Context>,
    /// None without an election: the replica then takes itself for the only one.
    peers: Option<Peers>,
}

struct Peers {
    own: OwnLease,
    leases: Observer<Sighting>,
    publisher: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct OwnLease {
    context: Arc<Context>,
    api: Api<Lease>,
    name: String,
    service: String,
    timing: ElectionOptions,
}

impl Serving {
    fn of(context: &Context) -> Self {
        let catalog = context.catalog.borrow().clone();
        let fit = |path, chain| {
            let entry = context.options.registration.as_ref()?.entry(path, chain).ok()?;
            Some(Digest::of(json::bytes(&entry)).short())
        };
        let gated_off = catalog.resources.iter().filter(|state| state.is_gated_off());
        let chain =
            context.tls.identity().map(|identity| identity.chain().to_vec()).unwrap_or_default();
        Self {
            policies: catalog
                .routes
                .policies()
                .map(|policy| (policy.name.to_string(), policy.revision.clone()))
                .collect(),
            paths: catalog
                .routes
                .chains()
                .map(|(path, chain)| (path.to_owned(), fit(path, chain).unwrap_or_default()))
                .collect(),
            gated_off: gated_off.map(|state| state.generation.name.clone()).collect(),
            is_complete: catalog.is_complete,
            certificate: chain.iter().map(|der| BASE64_STANDARD.encode(der)).collect(),
        }
    }

    pub fn chain(&self) -> Vec<CertificateDer<'static>> {
        self.certificate
            .iter()
            .filter_map(|text| Some(BASE64_STANDARD.decode(text).ok()?.into()))
            .collect()
    }
}

impl Replicas {
    /// Tries once to publish before it returns, so that the leader knows a replica before it is ready.
    pub(super) async fn join(context: Arc<Context>) -> Arc<Self> {
        let Some((service, timing)) =
            context.options.service.as_ref().zip(context.options.election)
        else {
            return Arc::new(Self { context, peers: None });
        };
        let own = OwnLease {
            context: context.clone(),
            api: Api::namespaced(context.client.clone(), &service.namespace),
            name: format!("{}-replica-{}", service.name, context.options.pod),
            service: service.name.clone(),
            timing,
        };
        own.publish().await;
        let leases = observe(own.api.clone(), Filter::labelled(LABEL, &service.name), sighting);
        let publisher = AbortOnDropHandle::new(tokio::spawn(own.clone().keep_publishing()));
        Arc::new(Self { context, peers: Some(Peers { own, leases, publisher }) })
    }

    /// Fails while the others cannot be seen: to act then would be to leave them out.
    pub fn roster(&self) -> Result<Roster, String> {
        let mut roster = Roster::new();
        if let Some(peers) = &self.peers {
            let seen = peers.leases.borrow();
            let reason = || {
                format!(
                    "cannot see the other replicas: {}",
                    seen.error.as_deref().unwrap_or("not listed yet")
                )
            };
            let leases =
                seen.objects.as_ref().filter(|_| seen.error.is_none()).ok_or_else(reason)?;
            let live = leases.values().filter(|each| !peers.has_lapsed(each, leases));
            roster.extend(live.map(|each| (each.pod.clone(), each.serving.clone())));
        }
        roster.insert(self.context.options.pod.clone(), Serving::of(&self.context));
        Ok(roster)
    }

    /// Returns once the roster is not `known`.
    pub async fn changed(&self, known: &Result<Roster, String>) {
        let mut leases = self.peers.as_ref().map(|peers| peers.leases.clone());
        let (mut catalog, mut tls) = (self.context.catalog.clone(), self.context.tls.changes());
        while self.roster() == *known {
            tokio::select! {
                () = observe::changed(leases.as_mut()) => {}
                () = observe::changed(Some(&mut catalog)) => {}
                () = observe::changed(Some(&mut tls)) => {}
            }
        }
    }

    /// Deletes the leases of replicas that died without a word.
    pub async fn bury(&self, term: &Term) -> Result<(), ControllerError> {
        let Some(peers) = &self.peers else { return Ok(()) };
        let leases = peers.leases.borrow().objects.clone().unwrap_or_default();
        for (name, lapsed) in leases.iter().filter(|(_, each)| peers.has_lapsed(each, &leases)) {
            let unchanged =
                Preconditions { resource_version: lapsed.resource_version.clone(), uid: None };
            term.check()?;
            match peers
                .own
                .api
                .delete(name, &DeleteParams::default().preconditions(unchanged))
                .await
            {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                other => drop(other.doing("delete the Lease", name)?),
            }
        }
        Ok(())
    }

    pub async fn leave(&self) {
        if let Some(Peers { own, publisher, .. }) = &self.peers {
            publisher.abort();
            own.api.delete(&own.name, &DeleteParams::default()).await.ok();
        }
    }
}

impl Peers {
    /// Time is told by this replica's own renewals, as they come through the same watch. A stalled
    /// watch, a stopped process or an outage of the API server thus kills nobody.
    fn has_lapsed(&self, other: &Sighting, leases: &BTreeMap<String, Sighting>) -> bool {
        leases.get(&self.own.name).is_some_and(|own| own.at > other.at + other.duration)
    }
}

fn sighting(lease: &Lease) -> Option<Sighting> {
    let spec = lease.spec.as_ref()?;
    Some(Sighting {
        pod: spec.holder_identity.clone()?,
        serving: serde_json::from_str(lease.annotations().get(ANNOTATION)?).ok()?,
        at: Instant::now(),
        duration: duration_of(spec),
        resource_version: lease.resource_version(),
    })
}

impl OwnLease {
    async fn keep_publishing(self) {
        let (mut catalog, mut tls) = (self.context.catalog.clone(), self.context.tls.changes());
        loop {
            let pause = if self.publish().await {
                self.timing.lease_duration / 3
            } else {
                self.timing.retry_period
            };
            tokio::select! {
                () = sleep(pause) => {}
                () = observe::changed(Some(&mut catalog)) => {}
                () = observe::changed(Some(&mut tls)) => {}
            }
        }
    }

    async fn publish(&self) -> bool {
        let written = timeout(self.timing.renew_deadline / 2, self.write())
            .await
            .unwrap_or(Err(ControllerError::Silent));
        self.context.health.report(
            "replica",
            written.as_ref().err().map(ToString::to_string).into_iter().collect(),
        );
        written.is_ok()
    }

    async fn write(&self) -> Result<(), ControllerError> {
        let mut lease = self
            .api
            .get_opt(&self.name)
            .await
            .doing("read the Lease", &self.name)?
            .unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        lease.labels_mut().insert(LABEL.into(), self.service.clone());
        lease
            .annotations_mut()
            .insert(ANNOTATION.into(), serde_json::json!(Serving::of(&self.context)).to_string());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.context.options.pod.clone()),
            lease_duration_seconds: Some(self.timing.lease_seconds()),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        put(&self.api, &lease, false).await.doing("write the Lease", &self.name).map(drop)
    }
}

//! The controller does a replica's work in its cluster. Every replica announces itself, watches,
//! and writes its own Events and counts. Only the leader writes certificates, webhook
//! configurations and statuses.
//!
//! The leader's loop reads the cluster and writes what differs, so a new leader needs no history.

mod additions;
pub(crate) mod announcer;
mod certificates;
mod context;
mod counting;
mod draft;
mod election;
pub(crate) mod endpoints;
mod enforced;
mod error;
mod events;
mod exceptions;
mod inject;
mod isolation;
mod leading;
pub(crate) mod neighbours;
mod observe;
mod overlays;
mod owners;
mod pass;
mod reconcile;
mod records;
mod register;
mod replace;
pub(crate) mod replicas;
mod secrets;
mod standby;
mod status;
mod telling;
mod term;
mod token;
mod trust;
mod usage;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub use announcer::HEALTH_PART as REPLICA_HEALTH_PART;
pub use certificates::CertificateOptions;
pub use context::{ElectionOptions, Options, Standby};
pub use enforced::wait_until_enforced;
pub use error::InitTimeout;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tollgate_engine::activity::Incidents;
use tollgate_engine::health::Health;
use tollgate_engine::serving::Catalog;
use tollgate_plan::{Accepted, Neighbours};
use tollgate_tls::Tls;

use self::announcer::Announcer;
use self::context::Context;
use self::election::Election;
use self::leading::LEADER_CHECK;
use self::neighbours::Configurations;
use self::replicas::Replicas;
use self::telling::Telling;
use self::term::Term;
use self::trust::TRUST_CHECK;
use crate::client::{ClusterError, client};

/// The most that a shutdown waits for the API server.
const LEAVING_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Controller {
    context: Arc<Context>,
    holder: watch::Sender<Option<String>>,
    election: Option<JoinHandle<()>>,
    replicas: Replicas,
    /// None if someone else registers the webhooks.
    configurations: Option<Configurations>,
    announcer: Option<Announcer>,
    announcing: Option<AbortOnDropHandle<()>>,
    telling: Telling,
    _secret: Option<AbortOnDropHandle<()>>,
}

impl Controller {
    /// Sets the controller's readiness checks to fail, and starts to follow the certificate and the token.
    pub async fn new(
        options: Options,
        catalog: watch::Receiver<Arc<Catalog>>,
        tls: Arc<Tls>,
        health: Arc<Health>,
        health_listener: SocketAddr,
        incidents: Arc<Incidents>,
    ) -> Result<Self, ClusterError> {
        let context = Arc::new(Context {
            options,
            client: client().await?,
            catalog,
            tls,
            health,
            health_address: reachable(health_listener),
            draft: Default::default(),
            accepted: Default::default(),
            troubles: Default::default(),
            resigning: Default::default(),
        });
        if context.options.service.is_some() {
            context.health.fail_check(LEADER_CHECK, "it does not yet know whether it leads");
        }
        if context.options.service.is_some() && context.options.ca_file.is_some() {
            context
                .health
                .fail_check(TRUST_CHECK, "the API server does not yet trust its certificate");
            context.tls.hold_back();
        }
        context.health.set_standby(context.options.standby == Some(Standby::Unready));
        let Options { service, election, registration, .. } = &context.options;
        let announcer = service
            .as_ref()
            .zip(*election)
            .map(|(service, timing)| Announcer::new(context.clone(), service, timing));
        let replicas = Replicas::follow(&context, announcer.clone().zip(service.as_ref()));
        let configurations = registration.as_ref().map(|it| Configurations::watch(&context, it));
        if let Some((service, configurations)) = service.as_ref().zip(configurations.clone()) {
            token::follow(context.clone(), service, configurations, replicas.clone());
        }
        let _secret = secrets::serve_from_secret(&context);
        Ok(Self {
            telling: Telling::start(context.clone(), incidents),
            context,
            holder: Default::default(),
            election: None,
            replicas,
            configurations,
            announcer,
            announcing: None,
            _secret,
        })
    }

    pub fn neighbours(&self) -> watch::Receiver<Neighbours> {
        neighbours::follow(self.replicas.clone(), self.configurations.clone())
    }

    /// The tokens that a caller may have, if Tollgate registers the webhooks.
    pub fn accepted(&self) -> Option<watch::Receiver<Accepted>> {
        self.configurations.as_ref().map(|_| self.context.accepted.subscribe())
    }

    /// Takes what this replica is to announce as wrong with it, for `tollgate status`. None if it
    /// announces nothing.
    pub fn troubles(&self) -> Option<watch::Sender<Vec<String>>> {
        self.announcer.as_ref().map(|_| self.context.troubles.clone())
    }

    /// Who holds the lease, if there is an election.
    pub fn leader(&self) -> Option<watch::Receiver<Option<String>>> {
        self.context.options.election.as_ref().map(|_| self.holder.subscribe())
    }

    /// Announces this replica, and takes part in the election. Call it once the policies are
    /// loaded. Dropping the future stops the leader's loop.
    pub async fn run(&mut self) -> InitTimeout {
        if let Some(announcer) = self.announcer.clone() {
            // Announce once before the replica can be ready, so that the leader knows of it by
            // then.
            let said = announcer.announce().await;
            self.announcing =
                Some(AbortOnDropHandle::new(tokio::spawn(announcer.keep_announcing(said))));
        }
        let _isolation = self.announcer.clone().map(|announcer| {
            let context = self.context.clone();
            let watching =
                isolation::step_aside_when_alone(context, announcer, self.replicas.clone());
            AbortOnDropHandle::new(tokio::spawn(watching))
        });
        let _trust = AbortOnDropHandle::new(tokio::spawn(trust::follow(self.context.clone())));
        let label = standby::keep_label(self.context.clone(), self.holder.subscribe());
        let _label = AbortOnDropHandle::new(tokio::spawn(label));
        // A replica that lacks its peers' policies must not lead, or it would remove their entries.
        self.context
            .catalog
            .clone()
            .wait_for(|catalog| catalog.plan.announcement.counts())
            .await
            .ok();
        let Options { service, election, .. } = &self.context.options;
        let term = match service.as_ref().zip(election.as_ref()) {
            Some((service, options)) => {
                let (election, term) =
                    Election::new(&self.context, service, options, self.holder.clone());
                self.election = Some(tokio::spawn(election.run(self.context.resigning.clone())));
                term
            }
            None => Term::unlimited(),
        };
        self.telling.start_counting(&self.replicas, &term);
        leading::run(&self.context, &self.replicas, term, self.holder.subscribe()).await
    }

    /// Releases the leader's Lease. The replica goes on serving and announcing.
    pub async fn resign(&mut self) {
        self.context.resigning.cancel();
        if let Some(election) = self.election.take() {
            timeout(LEAVING_TIMEOUT, election).await.ok();
        }
    }

    /// Writes the last Events and counts, and tells the leader not to wait for this replica any more.
    pub async fn leave(self) {
        self.telling.finish().await;
        drop(self.announcing);
        if let Some(announcer) = self.announcer {
            timeout(LEAVING_TIMEOUT, announcer.withdraw()).await.ok();
        }
    }
}

/// A listener on every interface is reached at the pod's address, which the chart puts in `POD_IP`.
fn reachable(listener: SocketAddr) -> Option<SocketAddr> {
    if !listener.ip().is_unspecified() {
        return Some(listener);
    }
    Some(SocketAddr::new(std::env::var("POD_IP").ok()?.parse().ok()?, listener.port()))
}

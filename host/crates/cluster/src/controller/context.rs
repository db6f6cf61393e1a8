//! This module defines the controller's options, and the handles that all its parts share.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::Client;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tollgate_engine::health::Health;
use tollgate_engine::load::Watched;
use tollgate_engine::serving::Catalog;
use tollgate_plan::{Accepted, Registration, Service};
use tollgate_tls::Tls;

use super::certificates::CertificateOptions;
use super::draft::Draft;
use crate::report::Launch;

pub struct Options {
    /// Every feature but `resources` needs the Service.
    pub service: Option<Service>,
    pub pod: String,
    pub election: Option<ElectionOptions>,
    pub certificates: Option<CertificateOptions>,
    /// The CA file for a serving certificate that Tollgate does not manage.
    pub ca_file: Option<PathBuf>,
    pub registration: Option<Registration>,
    /// Whether policies also answer on paths that hold no token.
    pub has_open_paths: bool,
    /// The resources whose status the leader writes.
    pub resources: Option<Watched>,
    pub launch: Launch,
    /// None if every replica takes requests.
    pub standby: Option<Standby>,
    pub init_timeout: Duration,
    pub requeue: Duration,
}

/// How a replica that does not lead keeps requests away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standby {
    Unready,
    /// It stays ready, and changes a label that the Service selects.
    Unlabelled,
}

#[derive(Clone, Copy)]
pub struct ElectionOptions {
    pub lease_duration: Duration,
    /// How long after its last renewal a leader stops.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl ElectionOptions {
    pub fn lease_seconds(&self) -> i32 {
        self.lease_duration.as_secs_f64().ceil() as i32
    }
}

pub struct Context {
    pub options: Options,
    pub client: Client,
    pub catalog: watch::Receiver<Arc<Catalog>>,
    pub draft: Mutex<Draft>,
    pub tls: Arc<Tls>,
    pub health: Arc<Health>,
    /// Where the other replicas can reach its health port, if that is known.
    pub health_address: Option<SocketAddr>,
    /// The tokens that this replica accepts. It stays empty unless Tollgate registers the webhooks.
    pub accepted: watch::Sender<Accepted>,
    /// What is wrong with this replica, beyond what its catalog shows.
    pub troubles: watch::Sender<Vec<String>>,
    /// Cancelled when the shutdown begins.
    pub resigning: CancellationToken,
}

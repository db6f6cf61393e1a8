//! `Server` is the state that the two ports share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tollgate_cluster::Caches;
use tollgate_engine::CurrentRoot;
use tollgate_engine::activity::Incidents;
use tollgate_engine::health::Health;
use tollgate_engine::load::Watched;
use tollgate_engine::rollout::{Recorder, Shadows};
use tollgate_engine::serving::Catalog;
use tollgate_plan::{Accepted, Neighbours};
use tollgate_tls::Tls;

use crate::body::BodyBudget;
use crate::traces::Traces;

pub struct Server {
    pub catalog: watch::Receiver<Arc<Catalog>>,
    pub health: Arc<Health>,
    pub tls: Arc<Tls>,
    pub options: Options,
    pub bodies: BodyBudget,
    /// Cancelled when shutdown begins. The server still answers, but asks clients to disconnect.
    pub draining: CancellationToken,
    pub stopping: CancellationToken,
    pub connections: TaskTracker,
}

pub struct Options {
    pub requires_client_certificate: bool,
    /// The tokens that validators and mutators ask of a caller. None if they ask for none.
    pub accepted: Option<watch::Receiver<Accepted>>,
    pub max_connection_age: Duration,
    /// Whether the health port may show details of requests.
    pub expose_decisions: bool,
    pub incidents: Arc<Incidents>,
    pub shadows: Shadows,
    pub recorder: Option<Recorder>,
    pub caches: Arc<Caches>,
    pub trusted_root: Arc<CurrentRoot>,
    /// The cluster's own policies and exceptions, if they are followed.
    pub resources: Option<Watched>,
    /// Who leads, if there is an election.
    pub leader: Option<watch::Receiver<Option<String>>>,
    /// This replica's name in a cluster.
    pub pod: String,
    pub neighbours: watch::Receiver<Neighbours>,
    pub traces: Option<Traces>,
}

/// Who is at the other end of a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    HealthPort,
    Anonymous,
    Authenticated,
}

impl Server {
    pub fn new(
        catalog: watch::Receiver<Arc<Catalog>>,
        health: Arc<Health>,
        tls: Arc<Tls>,
        options: Options,
    ) -> Arc<Self> {
        Arc::new(Self {
            catalog,
            health,
            tls,
            options,
            bodies: BodyBudget::new(),
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
            connections: TaskTracker::new(),
        })
    }

    pub fn begin_draining(&self) {
        self.draining.cancel();
        self.health.begin_shutdown();
    }

    /// Stops accepting, and waits for the requests in flight.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.connections.close();
        self.connections.wait().await;
        if let Some(recorder) = &self.options.recorder {
            // A disk that hangs must not keep the process from exiting.
            tokio::time::timeout(Duration::from_secs(5), recorder.flush()).await.ok();
        }
        if let Some(traces) = &self.options.traces {
            traces.flush().await;
        }
    }
}

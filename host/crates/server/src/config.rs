//! `Config` is everything that a server starts with. The command line fills it in and checks it.

use std::path::PathBuf;
use std::time::Duration;

use tollgate_cluster::controller;
use tollgate_engine::load::{Loader, Tolerance, Watched};
use tollgate_engine::rollout::RecorderOptions;
use tollgate_engine::source::Source;

pub struct Config {
    pub loader: Loader,
    pub sources: Vec<Source>,
    /// The cluster's own policies and exceptions, if they are to be served too.
    pub resources: Option<Watched>,
    pub tolerance: Tolerance,
    /// None if there is nothing to do in a cluster.
    pub controller: Option<controller::Options>,
    pub listen: String,
    pub health_listen: String,
    pub certificate: Certificate,
    pub client_ca: Option<PathBuf>,
    pub max_connection_age: Duration,
    pub shutdown_delay: Duration,
    /// The file for exec probes, and how often to write it.
    pub health_file: Option<(PathBuf, Duration)>,
    pub recording: Option<RecorderOptions>,
    pub expose_decisions: bool,
    /// Whether to write incidents as Events. It takes a controller.
    pub writes_events: bool,
}

/// Where the serving certificate comes from.
pub enum Certificate {
    /// From the Secret that the leader keeps.
    Managed,
    Files {
        certificate: PathBuf,
        key: PathBuf,
    },
    /// Made at each start, for localhost.
    Development {
        state_dir: PathBuf,
    },
}

//! This module starts the server's parts in order, and stops them on a signal.
//!
//! Probes are answered from the first moment, but the policy port only once the policies have
//! loaded. After SIGTERM the server goes on serving for a while, since a Service takes time to
//! forget a pod.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tollgate_cluster::controller::{Controller, InitTimeout};
use tollgate_cluster::{Caches, ClusterError, installation};
use tollgate_engine::activity::Incidents;
use tollgate_engine::health::Health;
use tollgate_engine::load::{Reloader, StartError};
use tollgate_engine::rollout::{Recorder, RecorderOptions, Shadows};
use tollgate_engine::serving::Publisher;
use tollgate_plan::Neighbours;
use tollgate_tls::{Tls, TlsError};

use crate::config::{Certificate, Config};
use crate::development::{self, DevelopmentError};
use crate::health_file::HealthFile;
use crate::pem_files::{PemError, PemFiles};
use crate::state::{Options, Server};
use crate::traces::{TraceError, Traces};
use crate::{accept, background, listen, problems};

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on {address} ({flag}): {cause}")]
    Listen { address: String, flag: &'static str, cause: io::Error },
    #[error("cannot {action} {} ({flag}): {cause}", path.display())]
    File { action: &'static str, path: PathBuf, flag: &'static str, cause: io::Error },
    #[error("the thread that loads policies has ended")]
    Reloader,
    #[error(transparent)]
    System(#[from] io::Error),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    InitTimeout(#[from] InitTimeout),
    #[error(transparent)]
    Pem(#[from] PemError),
    #[error(transparent)]
    Development(#[from] DevelopmentError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Traces(#[from] TraceError),
}

/// Serves until SIGTERM or SIGINT.
pub async fn run(config: Config) -> Result<(), ServeError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    listen::raise_open_file_limit();
    let (listener, address) = bind(&config.listen, "--listen").await?;
    let (health_listener, health_address) = bind(&config.health_listen, "--health-listen").await?;

    let health = Arc::new(Health::default());
    let tls = Arc::new(Tls::default());
    health.fail_check("policies", "loading");
    health.report("policies", vec!["loading".into()]);
    let caches = Arc::new(Caches::new(config.controller.is_some()));
    let trusted_root = config.loader.trusted_root();
    tokio::spawn(trusted_root.clone().follow());
    let loader = config.loader.with_lookups(caches.clone());
    let mut reloader =
        Reloader::new(loader, config.sources, config.resources.clone(), config.tolerance);
    let (publishing, catalog) = watch::channel(Arc::default());
    let setup = reloader
        .setup(config.controller.as_ref().is_some_and(|options| options.election.is_some()));
    let pod = config.controller.as_ref().map(|options| options.pod.clone()).unwrap_or_default();
    let electing = config.controller.as_ref().filter(|options| options.election.is_some());
    let service = electing.and_then(|options| options.service.clone());
    let incidents = Arc::new(Incidents::new(config.writes_events && config.controller.is_some()));
    let mut controller = None;
    if let Some(options) = config.controller {
        let new = Controller::new(
            options,
            catalog.clone(),
            tls.clone(),
            health.clone(),
            health_address,
            incidents.clone(),
        );
        controller = Some(new.await?);
    }
    let neighbours = controller
        .as_ref()
        .map_or_else(|| watch::channel(Neighbours::none()).1, Controller::neighbours);
    let publisher =
        Publisher::new(setup, reloader.loaded(), neighbours.clone(), health.clone(), publishing);
    let requires_client_certificate = config.client_ca.is_some();
    if let Some(path) = config.client_ca {
        PemFiles::ClientCa(path).follow(tls.clone(), health.clone())?;
    }
    load_certificate(config.certificate, &tls, &health)?;
    let options = Options {
        requires_client_certificate,
        accepted: controller.as_ref().and_then(Controller::accepted),
        max_connection_age: config.max_connection_age,
        expose_decisions: config.expose_decisions,
        incidents,
        shadows: Shadows::start()?,
        recorder: config.recording.map(start_recorder).transpose()?,
        caches,
        trusted_root,
        resources: config.resources,
        leader: controller.as_ref().and_then(Controller::leader),
        pod,
        neighbours,
        traces: Traces::from_environment()?,
    };
    let server = Server::new(catalog.clone(), health.clone(), tls, options);
    tokio::spawn(accept::health_port(server.clone(), health_listener));
    let _health_file = config.health_file.map(keep_health_file).transpose()?;

    let loading = async {
        if let Some(service) = &service {
            reloader.keep_in_force(installation::announced_revisions(service).await);
        }
        let started = background::start(reloader, publisher, catalog, health.clone())?;
        Ok::<_, ServeError>(started.await.map_err(|_| ServeError::Reloader)??)
    };
    tokio::select! {
        loaded = loading => loaded?,
        _ = terminate.recv() => return Ok(()),
        _ = interrupt.recv() => return Ok(()),
    }
    server.connections.spawn(accept::policy_port(server.clone(), listener));
    tokio::spawn(drop_unused_shadows(server.clone()));
    if let Some(troubles) = controller.as_ref().and_then(Controller::troubles) {
        tokio::spawn(problems::keep_announcing(server.clone(), troubles));
    }
    health.report("policies", Vec::new());
    health.pass_check("policies");
    tracing::info!(%address, %health_address, "listening");

    let ending = tokio::select! {
        _ = terminate.recv() => Ok(config.shutdown_delay),
        _ = interrupt.recv() => Ok(Duration::ZERO),
        Some(late) = OptionFuture::from(controller.as_mut().map(Controller::run)) => Err(late),
    };
    let delay = ending.as_ref().copied().unwrap_or_default();
    server.begin_draining();
    tracing::info!(?delay, "shutting down");
    let resigned = OptionFuture::from(controller.as_mut().map(Controller::resign));
    let _ = tokio::join!(tokio::time::timeout(delay, interrupt.recv()), resigned);
    tokio::select! {
        () = server.stop() => {}
        _ = interrupt.recv() => {}
    }
    if let Some(controller) = controller {
        controller.leave().await;
    }
    Ok(ending.map(drop)?)
}

async fn drop_unused_shadows(server: Arc<Server>) {
    let mut catalog = server.catalog.clone();
    while catalog.changed().await.is_ok() {
        let current = catalog.borrow().clone();
        server.options.shadows.retain(&current.loaded.policies);
    }
}

async fn bind(address: &str, flag: &'static str) -> Result<(TcpListener, SocketAddr), ServeError> {
    let failed = |cause| ServeError::Listen { address: address.to_owned(), flag, cause };
    let listener = listen::bind(address).await.map_err(failed)?;
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}

fn start_recorder(options: RecorderOptions) -> Result<Recorder, ServeError> {
    let path = options.directory.clone();
    Recorder::start(options).map_err(|cause| ServeError::File {
        action: "record in",
        path,
        flag: "--record",
        cause,
    })
}

fn keep_health_file((path, interval): (PathBuf, Duration)) -> Result<HealthFile, ServeError> {
    HealthFile::keep(path.clone(), interval).map_err(|cause| ServeError::File {
        action: "write",
        path,
        flag: "--health-file",
        cause,
    })
}

fn load_certificate(
    certificate: Certificate,
    tls: &Arc<Tls>,
    health: &Arc<Health>,
) -> Result<(), ServeError> {
    match certificate {
        Certificate::Managed => return Ok(()),
        Certificate::Files { certificate, key } => {
            PemFiles::Serving { certificate, key }.follow(tls.clone(), health.clone())?;
        }
        Certificate::Development { state_dir } => {
            tls.serve(development::identity(&state_dir)?)?;
            health.report("certificate", Vec::new());
            tracing::info!(ca = %state_dir.join("ca.crt").display(), "serving a development certificate for localhost");
        }
    }
    health.pass_check("certificate");
    Ok(())
}

//! `tollgate serve`.

mod cluster;
mod health_file;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use futures_util::future::OptionFuture;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use self::cluster::ClusterOptions;
use self::health_file::HealthFile;
use super::logging::LogOptions;
use super::options::LoadOptions;
use super::rollout::RolloutOptions;
use super::{Finding, STACK_BYTES};
use crate::cluster::{Caches, resources};
use crate::controller::Controller;
use crate::health::Health;
use crate::load::{Reloader, StartError};
use crate::server::Server;
use crate::source::Source;
use crate::tls::files::PemFiles;
use crate::tls::{Tls, development};

#[derive(clap::Args)]
pub struct Args {
    /// Files or directories of Policy documents, modules, or oci:// bundles
    #[arg(value_name = "SOURCE", required_unless_present = "watch_cluster")]
    sources: Vec<Source>,
    /// Where to serve policies, over HTTPS
    #[arg(long, env = "TOLLGATE_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8443")]
    listen: String,
    /// Where to serve probes, status and metrics, over plain HTTP
    #[arg(
        long,
        env = "TOLLGATE_HEALTH_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9440"
    )]
    health_listen: String,
    /// The certificate chain, in PEM [default: one for localhost, from ca.crt in the state directory]
    #[arg(long, env = "TOLLGATE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's key, in PEM
    #[arg(long, env = "TOLLGATE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Require a client certificate from this CA on policy paths
    #[arg(long, env = "TOLLGATE_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// How long to go on serving, unready, after SIGTERM
    #[arg(long, env = "TOLLGATE_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "5s", value_parser = humantime::parse_duration)]
    shutdown_delay: Duration,
    /// Start although a policy cannot load; that policy faults until it does
    #[arg(long, env = "TOLLGATE_KEEP_GOING", value_parser = BoolishValueParser::new())]
    keep_going: bool,
    /// Write `ok` to this file while alive, for exec probes
    #[arg(long, env = "TOLLGATE_HEALTH_FILE", value_name = "FILE")]
    health_file: Option<PathBuf>,
    /// How often to write the health file
    #[arg(long, env = "TOLLGATE_HEALTH_FILE_INTERVAL", value_name = "DURATION", default_value = "10s", value_parser = interval)]
    health_file_interval: Duration,
    /// How often to ask a registry what a tag names
    #[arg(long, env = "TOLLGATE_POLL_INTERVAL", value_name = "DURATION", default_value = "60s", value_parser = interval)]
    poll_interval: Duration,
    /// Load the sources and run their tests as at a start, then exit
    #[arg(long, env = "TOLLGATE_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    rollout: RolloutOptions,
    #[command(flatten)]
    load: LoadOptions,
    #[command(flatten)]
    log: LogOptions,
}

fn interval(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(
        !duration.is_zero() && duration.as_secs() <= 366 * 24 * 3600,
        "it must be above zero, and at most a year"
    );
    Ok(duration)
}

pub async fn run(args: Args) -> Result<Finding> {
    args.log.install();
    let loader = args
        .load
        .loader_polling(Some(args.poll_interval))?
        .registering(args.cluster.registration()?);
    if args.dry_run {
        args.cluster.controller(args.tls_cert.as_deref(), None)?;
        match Reloader::new(loader, args.sources).start(args.keep_going).await {
            Err(StartError::NoPolicy) if args.cluster.watch_cluster => {}
            other => other?,
        }
        return Ok(Finding::Clean);
    }
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (listener, address) = bind(&args.listen, "--listen").await?;
    let (health_listener, health_address) = bind(&args.health_listen, "--health-listen").await?;

    let (health, tls) = (Arc::new(Health::default()), Arc::new(Tls::default()));
    health.shut("policies", "loading");
    health.report("policies", vec!["loading".into()]);
    let caches = Arc::new(Caches::default());
    let mut reloader = Reloader::new(loader.with_lookups(caches.clone()), args.sources.clone());
    let resources = args.cluster.watch_cluster.then(resources::watch);
    resources.iter().for_each(|store| reloader.follow_resources(store.clone()));
    let mut controller = None;
    if let Some(options) = args.cluster.controller(args.tls_cert.as_deref(), resources)? {
        controller =
            Some(Controller::new(options, reloader.catalog(), tls.clone(), health.clone()).await?);
    }
    load_certificates(&args, &tls, &health)?;
    let leader = controller.as_ref().and_then(Controller::leader);
    let options = args.rollout.server_options(args.client_ca.is_some(), caches, leader)?;
    let server = Server::new(reloader.catalog(), health.clone(), tls, options);
    server.serve_health(health_listener);
    let _health_file = args
        .health_file
        .map(|path| HealthFile::keep(path, args.health_file_interval))
        .transpose()?;

    tokio::select! {
        loaded = follow_sources(reloader, args.keep_going)? => loaded??,
        _ = terminate.recv() => return Ok(Finding::Clean),
        _ = interrupt.recv() => return Ok(Finding::Clean),
    }
    server.serve_policies(listener);
    health.report("policies", Vec::new());
    health.open("policies");
    tracing::info!(%address, %health_address, "listening");

    let ending = tokio::select! {
        _ = terminate.recv() => Ok(args.shutdown_delay),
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
    ending?;
    Ok(Finding::Clean)
}

async fn bind(address: &str, flag: &str) -> Result<(TcpListener, SocketAddr)> {
    // `:8443` is how Go programs, and so most charts, say "every address".
    let full =
        if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.to_owned() };
    let listener = TcpListener::bind(full)
        .await
        .with_context(|| format!("cannot listen on {address} ({flag})"))?;
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}

fn load_certificates(args: &Args, tls: &Arc<Tls>, health: &Arc<Health>) -> Result<()> {
    if let Some(path) = args.client_ca.clone() {
        PemFiles::ClientCa(path).follow(tls.clone(), health.clone())?;
    }
    if args.cluster.manage_certs {
        return Ok(());
    }
    if let Some((certificate, key)) = args.tls_cert.clone().zip(args.tls_key.clone()) {
        PemFiles::Serving { certificate, key }.follow(tls.clone(), health.clone())?;
    } else {
        let state_dir = args.load.state_dir()?;
        tls.serve(development::identity(&state_dir)?)?;
        health.report("certificate", Vec::new());
        tracing::info!(ca = %state_dir.join("ca.crt").display(), "serving a development certificate for localhost");
    }
    health.open("certificate");
    Ok(())
}

/// Loads and then reloads on a thread of its own, away from requests. Reports the first load.
fn follow_sources(
    mut reloader: Reloader,
    keep_going: bool,
) -> Result<oneshot::Receiver<Result<(), StartError>>> {
    let (report, loaded) = oneshot::channel();
    let runtime = Handle::current();
    std::thread::Builder::new().name("reload".into()).stack_size(STACK_BYTES).spawn(move || {
        runtime.block_on(async {
            let started = reloader.start(keep_going).await;
            let succeeded = started.is_ok();
            if report.send(started).is_ok() && succeeded {
                reloader.run().await;
            }
        });
    })?;
    Ok(loaded)
}

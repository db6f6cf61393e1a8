//! `tollgate serve` turns its flags into a `tollgate_server::Config`, and runs the server.

mod cluster;
pub mod follow;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use tollgate_cluster::report::Launch;
use tollgate_cluster::resources;
use tollgate_engine::load::{Reloader, StartError, Tolerance};
use tollgate_engine::source::Source;
use tollgate_server::{Certificate, Config};

use self::cluster::ClusterOptions;
use self::follow::FollowOptions;
use super::Finding;
use super::logging::LogOptions;
use super::options::LoadOptions;
use super::rollout::RolloutOptions;

#[derive(clap::Args)]
pub struct Args {
    /// Files or directories of Policy documents, modules, or oci:// bundles
    #[arg(value_name = "SOURCE", required_unless_present_any = ["watch_cluster", "follow"])]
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
    /// Close a connection between requests once it is about this old, so that new replicas get some
    #[arg(long, env = "TOLLGATE_MAX_CONNECTION_AGE", value_name = "DURATION", default_value = "2m", value_parser = interval)]
    max_connection_age: Duration,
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
    engines: FollowOptions,
    #[command(flatten)]
    rollout: RolloutOptions,
    #[command(flatten)]
    load: LoadOptions,
    #[command(flatten)]
    log: LogOptions,
}

pub fn interval(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(
        !duration.is_zero() && duration.as_secs() <= 366 * 24 * 3600,
        "it must be above zero, and at most a year"
    );
    Ok(duration)
}

pub async fn run(args: Args) -> Result<Finding> {
    args.log.install()?;
    let registration = args.cluster.registration(args.load.include_kube_system)?;
    let loader =
        args.load.loader_polling(Some(args.poll_interval))?.registering(registration.clone());
    let launch = Launch {
        sources: args.sources.iter().map(Source::to_string).collect(),
        watches_cluster: args.cluster.watch_cluster,
        feature_gates: args.load.gates(),
        teams: args.load.teams.bounds(),
        exempt_namespaces: registration.iter().flat_map(|it| it.always_excluded()).collect(),
        follow: args.engines.follow()?,
        trusted_exceptions: args.load.trusted_exceptions.clone(),
        service: args.cluster.service()?.map(ToString::to_string),
    };
    let tolerance = match (args.keep_going, args.cluster.leader_elect && !args.dry_run) {
        (true, _) => Tolerance::Everything,
        (false, true) => Tolerance::Outages,
        (false, false) => Tolerance::Nothing,
    };
    let has_client_ca = args.client_ca.is_some();
    if args.dry_run {
        let has_resources = launch.watches_cluster || !launch.follow.stages.is_empty();
        args.cluster.controller(
            args.tls_cert.as_deref(),
            has_client_ca,
            None,
            registration,
            launch,
        )?;
        match Reloader::new(loader, args.sources, None, tolerance).start().await {
            Err(StartError::NoPolicy) if has_resources => {}
            other => other?,
        }
        return Ok(Finding::Clean);
    }
    let resources = resources::watch_as(&launch);
    let certificate = match args.tls_cert.clone().zip(args.tls_key) {
        _ if args.cluster.manage_certs => Certificate::Managed,
        Some((certificate, key)) => Certificate::Files { certificate, key },
        None => Certificate::Development { state_dir: args.load.state_dir()? },
    };
    tollgate_server::run(Config {
        controller: args.cluster.controller(
            args.tls_cert.as_deref(),
            has_client_ca,
            resources.clone(),
            registration,
            launch,
        )?,
        loader,
        sources: args.sources,
        resources,
        tolerance,
        listen: args.listen,
        health_listen: args.health_listen,
        certificate,
        client_ca: args.client_ca,
        max_connection_age: args.max_connection_age,
        shutdown_delay: args.shutdown_delay,
        health_file: args.health_file.map(|path| (path, args.health_file_interval)),
        recording: args.rollout.recording(),
        expose_decisions: args.rollout.expose_decisions,
        writes_events: !args.rollout.no_events,
    })
    .await?;
    Ok(Finding::Clean)
}

//! This module defines and checks the flags of `serve` for running in a cluster.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use clap::builder::BoolishValueParser;
use tollgate_cluster::controller::{self, CertificateOptions, ElectionOptions, Standby};
use tollgate_cluster::report::Launch;
use tollgate_engine::load::Watched;
use tollgate_plan::{Endpoint, Registration, Service};

use super::interval;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterOptions {
    /// The Service through which the API server reaches this server; the port defaults to 443
    #[arg(long, env = "TOLLGATE_SERVICE", value_name = "NAMESPACE/NAME[:PORT]")]
    service: Option<Service>,
    /// Also serve the cluster's Policies, NamespacedPolicies, PolicyExceptions and PolicyOverlays
    #[arg(long, env = "TOLLGATE_WATCH_CLUSTER", value_parser = BoolishValueParser::new())]
    pub watch_cluster: bool,
    /// Elect one replica to reconcile, on the Lease NAME-leader
    #[arg(long, env = "TOLLGATE_LEADER_ELECT", value_parser = BoolishValueParser::new())]
    pub leader_elect: bool,
    /// This replica's name [default: the variable POD_NAME]
    #[arg(long, env = "TOLLGATE_POD_NAME", value_name = "NAME")]
    pod_name: Option<String>,
    /// How long the others wait for a silent leader, and a replica waits before it takes itself to be cut off
    #[arg(long, env = "TOLLGATE_LEASE_DURATION", value_name = "DURATION", default_value = "15s", value_parser = interval)]
    lease_duration: Duration,
    /// How long a leader goes on when it cannot renew [default: two thirds of the lease]
    #[arg(long, env = "TOLLGATE_RENEW_DEADLINE", value_name = "DURATION", value_parser = interval)]
    renew_deadline: Option<Duration>,
    /// How often the lease is renewed or tried [default: a fifth of that deadline]
    #[arg(long, env = "TOLLGATE_RETRY_PERIOD", value_name = "DURATION", value_parser = interval)]
    retry_period: Option<Duration>,
    /// Which replicas are ready
    #[arg(long, env = "TOLLGATE_READINESS", value_name = "WHO", default_value = "all")]
    readiness: Readiness,
    /// How long a starting leader has for its first reconcile
    #[arg(long, env = "TOLLGATE_INIT_TIMEOUT", value_name = "DURATION", default_value = "20s", value_parser = interval)]
    init_timeout: Duration,
    /// How often the leader reconciles although it has seen no change
    #[arg(long, env = "TOLLGATE_REQUEUE_INTERVAL", value_name = "DURATION", default_value = "1m", value_parser = interval)]
    requeue_interval: Duration,
    /// Keep the webhook configurations in step with the policies
    #[arg(long, env = "TOLLGATE_REGISTER_WEBHOOKS", value_parser = BoolishValueParser::new())]
    register_webhooks: bool,
    /// Let validators and mutators also answer on paths without the token that is registered
    #[arg(long, env = "TOLLGATE_OPEN_PATHS", value_parser = BoolishValueParser::new())]
    open_paths: bool,
    /// The name of the webhook configurations [default: the Service's]
    #[arg(long, env = "TOLLGATE_WEBHOOK_NAME", value_name = "NAME")]
    webhook_name: Option<String>,
    /// The CA of --tls-cert, for caBundles [default: ca.crt beside it, if there is one]
    #[arg(long, env = "TOLLGATE_CA_BUNDLE", value_name = "FILE", requires = "tls_cert")]
    ca_bundle: Option<PathBuf>,
    /// Keep a CA and a serving certificate in Secrets, and serve from there
    #[arg(long, env = "TOLLGATE_MANAGE_CERTS", value_parser = BoolishValueParser::new())]
    pub manage_certs: bool,
    /// The CA's Secret [default: NAME-ca]
    #[arg(long, env = "TOLLGATE_CA_SECRET", value_name = "NAME")]
    ca_secret: Option<String>,
    /// The serving certificate's Secret [default: NAME-tls]
    #[arg(long, env = "TOLLGATE_CERT_SECRET", value_name = "NAME")]
    cert_secret: Option<String>,
    /// The lifetime of a new CA
    #[arg(long, env = "TOLLGATE_CA_LIFETIME", value_name = "DURATION", default_value = "3650d", value_parser = lifetime)]
    ca_lifetime: Duration,
    /// The lifetime of a new serving certificate
    #[arg(long, env = "TOLLGATE_CERT_LIFETIME", value_name = "DURATION", default_value = "365d", value_parser = lifetime)]
    cert_lifetime: Duration,
    /// Renew either when this percentage of its lifetime is left
    #[arg(long, env = "TOLLGATE_RENEW_BEFORE", value_name = "PERCENT", default_value = "33", value_parser = percentage)]
    renew_before: f64,
    /// The common name of a new CA
    #[arg(
        long,
        env = "TOLLGATE_CA_COMMON_NAME",
        value_name = "NAME",
        default_value = "Tollgate CA"
    )]
    ca_common_name: String,
    /// The cluster's DNS domain
    #[arg(
        long,
        env = "TOLLGATE_CLUSTER_DOMAIN",
        value_name = "DOMAIN",
        default_value = "cluster.local"
    )]
    cluster_domain: String,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Readiness {
    /// Every replica that can serve
    All,
    /// The leader alone, for active and standby
    LeaderOnly,
    /// Every replica, but a standby sets its pod's label tollgate.dev/active to false
    LeaderLabel,
}

fn lifetime(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(
        (5..=100 * 366 * 24 * 3600).contains(&duration.as_secs()),
        "give a lifetime from 5s to 100 years"
    );
    Ok(duration)
}

fn percentage(text: &str) -> Result<f64> {
    let percent =
        text.trim_end_matches('%').parse().ok().filter(|percent| (1.0..=80.0).contains(percent));
    percent.map(|percent: f64| percent / 100.0).context("give a percentage from 1 to 80")
}

impl ClusterOptions {
    /// The value of `--service`. None if no other flag needs it.
    pub fn service(&self) -> Result<Option<&Service>> {
        let flags = [
            (self.leader_elect, "--leader-elect"),
            (self.manage_certs, "--manage-certs"),
            (self.register_webhooks, "--register-webhooks"),
        ];
        let Some((_, flag)) = flags.into_iter().find(|(is_set, _)| *is_set) else {
            return Ok(None);
        };
        self.service
            .as_ref()
            .map(Some)
            .with_context(|| format!("{flag} needs --service NAMESPACE/NAME"))
    }

    pub fn registration(&self, include_kube_system: bool) -> Result<Option<Registration>> {
        Ok(self.service()?.filter(|_| self.register_webhooks).map(|service| Registration {
            name: self.webhook_name.clone().unwrap_or_else(|| service.name.clone()),
            endpoint: Endpoint::Service(service.clone()),
            ca_bundle: None,
            include_kube_system,
        }))
    }

    /// None if there is nothing to do in a cluster.
    pub fn controller(
        &self,
        certificate: Option<&Path>,
        has_client_ca: bool,
        resources: Option<Watched>,
        registration: Option<Registration>,
        launch: Launch,
    ) -> Result<Option<controller::Options>> {
        let service = self.service()?;
        let pod =
            self.pod_name.clone().or_else(|| std::env::var("POD_NAME").ok()).unwrap_or_default();
        let standby = match self.readiness {
            Readiness::All => None,
            Readiness::LeaderOnly => Some(Standby::Unready),
            Readiness::LeaderLabel => Some(Standby::Unlabelled),
        };
        ensure!(
            self.leader_elect || standby.is_none(),
            "--readiness leader-only needs --leader-elect, and so does leader-label"
        );
        ensure!(
            !self.leader_elect || !pod.is_empty(),
            "--leader-elect needs this replica's name in POD_NAME or --pod-name"
        );
        ensure!(
            !self.manage_certs || certificate.is_none(),
            "give --manage-certs or --tls-cert, not both"
        );
        ensure!(
            !self.register_webhooks || self.manage_certs || certificate.is_some(),
            "--register-webhooks needs a certificate for the Service: give --manage-certs or --tls-cert"
        );
        if service.is_none() && resources.is_none() {
            return Ok(None);
        }
        let beside = || {
            Some(certificate?.with_file_name("ca.crt"))
                .filter(|file| file.metadata().is_ok_and(|file| file.len() > 0))
        };
        Ok(Some(controller::Options {
            service: service.cloned(),
            pod,
            election: self.leader_elect.then(|| self.election()).transpose()?,
            certificates: service
                .filter(|_| self.manage_certs)
                .map(|service| self.certificates(service))
                .transpose()?,
            ca_file: self.ca_bundle.clone().or_else(|| beside().filter(|_| self.register_webhooks)),
            registration,
            // Every caller then has a certificate, which proves more than the token does.
            has_open_paths: self.open_paths || has_client_ca,
            resources,
            launch,
            standby,
            init_timeout: self.init_timeout,
            requeue: self.requeue_interval,
        }))
    }

    fn election(&self) -> Result<ElectionOptions> {
        let lease_duration = self.lease_duration;
        let renew_deadline = self.renew_deadline.unwrap_or(lease_duration * 2 / 3);
        let retry_period = self.retry_period.unwrap_or(renew_deadline / 5);
        ensure!(
            renew_deadline < lease_duration,
            "--renew-deadline must be shorter than --lease-duration"
        );
        ensure!(
            retry_period.mul_f64(1.2) < renew_deadline,
            "--renew-deadline must be over 1.2 times --retry-period"
        );
        Ok(ElectionOptions { lease_duration, renew_deadline, retry_period })
    }

    fn certificates(&self, service: &Service) -> Result<CertificateOptions> {
        let Service { namespace, name, .. } = service;
        let full = format!("{}.{}", service.dns_name(), self.cluster_domain.trim_matches('.'));
        rustls::pki_types::DnsName::try_from(full.as_str())
            .context("--cluster-domain is not a DNS name")?;
        let options = CertificateOptions {
            ca_secret: self.ca_secret.clone().unwrap_or_else(|| format!("{name}-ca")),
            serving_secret: self.cert_secret.clone().unwrap_or_else(|| format!("{name}-tls")),
            ca_common_name: self.ca_common_name.clone(),
            ca_lifetime: self.ca_lifetime,
            lifetime: self.cert_lifetime,
            renew_before: self.renew_before,
            names: vec![name.clone(), format!("{name}.{namespace}"), service.dns_name(), full],
        };
        ensure!(
            options.ca_secret != options.serving_secret,
            "--ca-secret and --cert-secret must differ"
        );
        Ok(options)
    }
}

//! This module defines the flags for reaching registries and for checking signatures.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use tollgate_oci::{Access, Keyless, PrivateRegistry, Signers, TufSource, WorkloadIdentity};
use url::Url;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Registries")]
pub struct AccessOptions {
    /// Also trust this CA for registries, in PEM; repeat it for more
    #[arg(long, env = "TOLLGATE_REGISTRY_CA", value_name = "FILE")]
    registry_ca: Vec<PathBuf>,
    /// Speak plain HTTP to this registry; repeat it for more
    #[arg(long, env = "TOLLGATE_INSECURE_REGISTRY", value_name = "HOST:PORT", value_delimiter = ',', value_parser = host)]
    insecure_registry: Vec<String>,
    /// Let a policy whose grant is a pattern reach these hosts, or this network, at a private address; repeat it for more
    #[arg(
        long,
        env = "TOLLGATE_PRIVATE_REGISTRY",
        value_name = "HOST|PATTERN|CIDR",
        value_delimiter = ','
    )]
    private_registry: Vec<PrivateRegistry>,
    /// Credentials in the form of Docker's config.json, tried before that file; repeat it for more
    #[arg(long, env = "TOLLGATE_PULL_SECRET", value_name = "FILE")]
    pull_secret: Vec<PathBuf>,
    /// Log in to this cloud's registries as the pod's service account: aws, google or azure
    #[arg(
        long,
        env = "TOLLGATE_WORKLOAD_IDENTITY",
        value_name = "CLOUD[=HOST]",
        value_delimiter = ','
    )]
    workload_identity: Vec<WorkloadIdentity>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Registries", group = clap::ArgGroup::new("root").multiple(true))]
pub struct SignerOptions {
    /// Load only artifacts that cosign signed with this key; repeat it to accept any of several
    #[arg(long, env = "TOLLGATE_VERIFY_KEY", value_name = "FILE")]
    verify_key: Vec<PathBuf>,
    /// Load only artifacts with a keyless signature from this OIDC issuer, or a --verify-key's
    #[arg(long, env = "TOLLGATE_VERIFY_ISSUER", value_name = "URL", requires_all = ["verify_subject", "root"])]
    verify_issuer: Option<String>,
    /// The identity that a keyless signature must have, exactly
    #[arg(
        long,
        env = "TOLLGATE_VERIFY_SUBJECT",
        value_name = "IDENTITY",
        requires = "verify_issuer"
    )]
    verify_subject: Option<String>,
    /// Sigstore's trusted_root.json, against which artifacts' and images' keyless signatures are checked
    #[arg(long, env = "TOLLGATE_TRUSTED_ROOT", value_name = "FILE", group = "root")]
    trusted_root: Option<PathBuf>,
    /// Keep the trusted root up to date from the public Sigstore; --trusted-root then serves only until it first answers
    #[arg(long, env = "TOLLGATE_TUF", value_parser = BoolishValueParser::new(), group = "root")]
    tuf: bool,
    /// The same, from this TUF repository or mirror
    #[arg(long, env = "TOLLGATE_TUF_MIRROR", value_name = "URL", value_parser = mirror, group = "root")]
    tuf_mirror: Option<Url>,
    /// That repository's root.json, if it is not a mirror of the public Sigstore's
    #[arg(long, env = "TOLLGATE_TUF_ROOT", value_name = "FILE", requires = "tuf_mirror")]
    tuf_root: Option<PathBuf>,
}

fn host(text: &str) -> Result<String> {
    ensure!(!text.contains('/'), "give only the host and port, such as localhost:5000");
    Ok(text.trim().to_owned())
}

fn mirror(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "https" | "http"));
    let url = url.context("give a URL, such as https://tuf.example.com")?;
    // A failed refresh is shown, with its URL, to anyone who can reach the health port.
    ensure!(url.username().is_empty() && url.password().is_none(), "it must hold no login");
    Ok(url)
}

impl AccessOptions {
    pub fn access(&self) -> Access {
        Access::new(
            self.registry_ca.clone(),
            self.insecure_registry.clone(),
            self.private_registry.clone(),
            self.pull_secret.clone(),
        )
        .with_identities(self.workload_identity.clone())
    }
}

impl SignerOptions {
    pub fn signers(&self) -> Signers {
        let identity = self.verify_issuer.clone().zip(self.verify_subject.clone());
        Signers {
            keys: self.verify_key.clone(),
            keyless: identity.map(|(issuer, subject)| Keyless { issuer, subject }),
            trusted_root: self.trusted_root.clone(),
            tuf: (self.tuf || self.tuf_mirror.is_some()).then(|| TufSource {
                mirror: self.tuf_mirror.clone(),
                root: self.tuf_root.clone(),
            }),
        }
    }
}

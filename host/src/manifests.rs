//! `tollgate manifests` prints webhook configurations, for registering policies by hand.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, ValueEnum};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use tollgate_api::config::Phase;
use tollgate_api::document;
use tollgate_plan::{Endpoint, Layout, Registration, Service, Style};
use tollgate_sandbox::lookup::NoContext;
use url::Url;

use super::Finding;
use super::options::PolicyOptions;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("endpoint").required(true))]
pub struct Args {
    /// Where the API server reaches Tollgate, such as https://tollgate.example.com:8443
    #[arg(long, group = "endpoint", value_parser = base_url)]
    url: Option<String>,
    /// The Service through which the API server reaches Tollgate; the port defaults to 443
    #[arg(long, group = "endpoint", value_name = "NAMESPACE/NAME[:PORT]")]
    service: Option<Service>,
    /// The CA of the serving certificate, in PEM
    #[arg(long, value_name = "FILE")]
    ca_bundle: Option<PathBuf>,
    /// The name of the configurations
    #[arg(long, default_value = "tollgate")]
    name: String,
    /// Give one webhook to all policies that can share one, as --register-webhooks does
    #[arg(long)]
    shared: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    #[command(flatten)]
    policies: PolicyOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Yaml,
    Json,
}

fn base_url(text: &str) -> Result<String> {
    let url = Url::parse(text)?;
    ensure!(url.scheme() == "https", "the API server calls only https URLs");
    let bare = url.query().is_none() && url.fragment().is_none() && url.username().is_empty();
    ensure!(bare, "the API server allows no query, fragment or user in it");
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn read_certificates(path: &PathBuf) -> Result<Vec<u8>> {
    let pem = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        CertificateDer::from_pem_slice(&pem).is_ok(),
        "{} holds no PEM certificate",
        path.display()
    );
    let has_key = rustls::pki_types::PrivateKeyDer::from_pem_slice(&pem).is_ok();
    ensure!(!has_key, "{} also holds a private key; give the certificates alone", path.display());
    Ok(pem)
}

pub async fn run(mut args: Args) -> Result<Finding> {
    let routes = args.policies.load(Arc::new(NoContext)).await?;
    let endpoint = args.service.map(Endpoint::Service).or(args.url.map(Endpoint::Url));
    let registration = Registration {
        name: args.name,
        endpoint: endpoint.context("give --url or --service")?,
        ca_bundle: args.ca_bundle.as_ref().map(read_certificates).transpose()?,
        include_kube_system: args.policies.load.include_kube_system,
    };
    let layout = Layout::new(routes.policies().map(|policy| policy.version.clone()))?;
    let style = if args.shared { Style::Shared } else { Style::Separate };
    let mut configurations = Vec::new();
    for phase in [Phase::Mutate, Phase::Validate] {
        if routes.chains().any(|(_, chain)| chain.phase == phase) {
            configurations.push(registration.configuration(&layout, style, phase)?);
        }
    }
    ensure!(
        !configurations.is_empty(),
        "no policy validates or mutates; a converter is registered in its CRD"
    );
    let text = match args.output {
        Format::Json => {
            format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": configurations}))
        }
        Format::Yaml => configurations
            .iter()
            .map(document::to_yaml)
            .collect::<Result<Vec<_>, _>>()?
            .join("---\n"),
    };
    super::print(|out| out.write_all(text.as_bytes()))?;
    Ok(Finding::Clean)
}

//! `Client` posts reviews to the peer.
//!
//! Reviews may hold Secrets, so they go only to the addresses of `--with`: through no proxy, after
//! no redirect, and with no verified certificate only to this machine.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Certificate, ClientBuilder, Identity, StatusCode, redirect};
use tollgate_engine::compare::{CallError, Caller, Registration};
use tollgate_files::Files;
use url::{Host, Url};

/// Room for a patch that replaces the largest object, in base64.
const MAX_ANSWER_BYTES: usize = 16 << 20;
const MAX_PEM_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "The peer")]
pub struct ClientOptions {
    /// A validating or mutating webhook; repeatable. With --webhooks, the server's address and no path
    #[arg(long = "with", value_name = "URL", required = true)]
    urls: Vec<Url>,
    /// The CA of the peer's certificate, in PEM [default: the webhooks' caBundle, or the system's roots]
    #[arg(long, value_name = "FILE")]
    peer_ca: Option<PathBuf>,
    /// The name in the peer's certificate, such as NAME.NAMESPACE.svc [default: the webhooks', or the URL's host]
    #[arg(long, value_name = "NAME")]
    server_name: Option<String>,
    /// Accept any certificate from a peer on loopback, such as a port-forward
    #[arg(long, conflicts_with = "peer_ca")]
    insecure_skip_tls_verify: bool,
    /// A certificate chain to present to the peer, in PEM
    #[arg(long, value_name = "FILE", requires = "client_key")]
    client_cert: Option<PathBuf>,
    /// That certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "client_cert")]
    client_key: Option<PathBuf>,
    /// How long to wait for one answer
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

pub struct Client {
    http: reqwest::Client,
    /// Those of `--with`, with the server's name as their host.
    pub urls: Vec<Url>,
}

impl ClientOptions {
    pub async fn client(&self, registration: Option<&Registration>) -> Result<Client> {
        self.check_urls(registration.is_some())?;
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .timeout(self.timeout)
            .user_agent(concat!("tollgate-compare/", env!("CARGO_PKG_VERSION")));
        builder = self.trusting(builder, registration)?;
        if let Some((certificate, key)) = self.client_cert.as_ref().zip(self.client_key.as_ref()) {
            let pem = [read(certificate)?, read(key)?].join(&b'\n');
            let identity = Identity::from_pem(&pem);
            builder = builder.identity(identity.context("--client-cert and --client-key")?);
        }
        let mut urls = self.urls.clone();
        let registered = registration.map(|it| &it.server_name);
        // An address cannot be made to lead elsewhere, so then the URL's own host is verified.
        let registered = registered.filter(|name| matches!(Host::parse(name), Ok(Host::Domain(_))));
        if let Some(name) = self.server_name.as_ref().or(registered) {
            builder = renaming(builder, &mut urls, name).await?;
        }
        Ok(Client { http: builder.build().context("cannot set up TLS for the peer")?, urls })
    }

    fn check_urls(&self, has_registration: bool) -> Result<()> {
        for url in &self.urls {
            let scheme = url.scheme();
            ensure!(
                scheme == "https" || (scheme == "http" && is_loopback(url)),
                "--with needs an https:// URL, or http:// on loopback, since reviews may hold Secrets"
            );
            ensure!(
                !self.insecure_skip_tls_verify || is_loopback(url),
                "--insecure-skip-tls-verify is only for a peer on loopback; give --peer-ca"
            );
        }
        ensure!(
            !has_registration || matches!(&self.urls[..], [url] if url.path() == "/"),
            "--webhooks gives the paths, so give --with once and with no path, such as \
             https://127.0.0.1:9443"
        );
        Ok(())
    }

    fn trusting(
        &self,
        builder: ClientBuilder,
        registration: Option<&Registration>,
    ) -> Result<ClientBuilder> {
        if self.insecure_skip_tls_verify {
            return Ok(builder.tls_danger_accept_invalid_certs(true));
        }
        let authorities = match &self.peer_ca {
            Some(file) => {
                let found = Certificate::from_pem_bundle(&read(file)?).unwrap_or_default();
                ensure!(!found.is_empty(), "{} holds no certificate in PEM", file.display());
                found
            }
            None => {
                let pem = registration.map_or(&[][..], |it| &it.authorities);
                Certificate::from_pem_bundle(pem).context("the webhooks' caBundle")?
            }
        };
        // Plain HTTP needs no roots, and a machine may have none.
        let needs_roots = self.urls.iter().any(|url| url.scheme() == "https");
        match authorities.is_empty() && needs_roots {
            true => Ok(builder),
            false => Ok(builder.tls_certs_only(authorities)),
        }
    }
}

/// Puts `name` in each URL, and has it lead to the host that was there.
async fn renaming(builder: ClientBuilder, urls: &mut [Url], name: &str) -> Result<ClientBuilder> {
    ensure!(
        matches!(Host::parse(name), Ok(Host::Domain(_))),
        "--server-name must be a DNS name, such as kyverno-svc.kyverno.svc"
    );
    let host = urls[0].host_str().unwrap_or_default().to_owned();
    ensure!(
        urls.iter().all(|url| url.host_str() == Some(&host)),
        "with --server-name, every URL must have the same host"
    );
    // With the port 0, each URL keeps its own.
    let addresses = tokio::net::lookup_host(format!("{host}:0")).await;
    let addresses: Vec<_> = addresses.with_context(|| format!("cannot resolve {host}"))?.collect();
    for url in urls {
        url.set_host(Some(name))?;
    }
    Ok(builder.resolve_to_addrs(&name.to_ascii_lowercase(), &addresses))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn read(file: &Path) -> Result<Vec<u8>> {
    Ok(Files::default().read(file, MAX_PEM_BYTES)?)
}

impl Client {
    async fn call(&self, url: &str, review: Bytes) -> Result<Bytes, CallError> {
        const JSON: &str = "application/json";
        let send = || {
            let request = self.http.post(url).header(CONTENT_TYPE, JSON).header(ACCEPT, JSON);
            request.body(review.clone()).send()
        };
        let mut response = match send().await {
            // The peer may have closed an idle connection, and a dry run is safe to repeat.
            Err(error) if !error.is_timeout() => send().await,
            sent => sent,
        }
        .map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                let limit = MAX_ANSWER_BYTES >> 20;
                return Err(CallError::Failed(format!("the answer is over {limit} MiB")));
            }
        }
        match response.status() {
            StatusCode::OK => Ok(body.into()),
            status => {
                let text = String::from_utf8_lossy(&body);
                Err(CallError::Failed(format!("it answered {status}: {}", text.trim())))
            }
        }
    }
}

impl Caller for Client {
    fn post<'a>(&'a self, url: &'a str, review: Bytes) -> BoxFuture<'a, Result<Bytes, CallError>> {
        Box::pin(self.call(url, review))
    }
}

fn unreachable(error: reqwest::Error) -> CallError {
    let mut text = format!("{:#}", anyhow!(error.without_url()));
    if text.contains("invalid peer certificate") {
        text += "; see --peer-ca and --server-name";
    }
    CallError::Unreachable(text)
}

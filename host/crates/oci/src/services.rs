//! `Services` makes policies' calls to the URLs that they are granted. The caller has checked the
//! grant.
//!
//! A grant always names its host, so unlike a registry under a pattern, a service may have a private
//! address. No redirect is followed, and no credential is added.

use std::collections::HashMap;
use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use reqwest::{Certificate, Client, Identity, redirect};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tollgate_api::http::{HttpCall, HttpResponse, MAX_BODY_BYTES, Method, NoResponse, Reply};

use crate::RegistryError;
use crate::remote::{CLIENT_LIFE, ServiceResolver, USER_AGENT, first_cause, read};

const MAX_CLIENTS: usize = 64;

type Failure = Box<dyn Error + Send + Sync>;

pub struct Services {
    /// A directory with the `tls.crt` and `tls.key` to show to providers of external data.
    provider_identity: Option<PathBuf>,
    /// Whether this may be a laptop, which cannot reach a service that a replica could.
    pub is_offline: bool,
    /// Each with the time at which it was made.
    clients: Mutex<HashMap<Tls, (Client, Instant)>>,
}

/// All that differs between two clients.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Tls {
    ca_bundle: Option<String>,
    identity: Option<PathBuf>,
}

impl Services {
    pub(crate) fn new(provider_identity: Option<PathBuf>, is_offline: bool) -> Self {
        Self { provider_identity, is_offline, clients: Mutex::default() }
    }

    /// The cause of a failure goes only to the log, since a reply may end up in a denial.
    pub async fn call(&self, call: &HttpCall) -> Reply {
        let sent = timeout(call.timeout, self.send(call)).await;
        let late = |_| Err(format!("no answer came in {:?}", call.timeout).into());
        sent.unwrap_or_else(late).unwrap_or_else(|failure| {
            // Only the outer error quotes the URL, whose path or query may hold a token.
            let failure: Failure = match failure.downcast::<reqwest::Error>() {
                Ok(error) => error.without_url().into(),
                Err(other) => other,
            };
            let error = first_cause(&*failure);
            tracing::warn!(service = call.url.origin(), error, "cannot call a service");
            Err(NoResponse::Unreachable)
        })
    }

    async fn send(&self, call: &HttpCall) -> Result<Reply, Failure> {
        let client = self.client(call).await?;
        let mut request = match call.method {
            Method::Get => client.get(call.url.as_str()),
            Method::Post => client.post(call.url.as_str()),
        };
        for (name, value) in &call.headers {
            request = request.header(name, value);
        }
        if call.method == Method::Post || !call.body.is_empty() {
            request = request.header("content-length", call.body.len()).body(call.body.clone());
        }
        let response = request.send().await?;
        let status = response.status().as_u16();
        let headers = response.headers().iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        let headers = headers.collect();
        match read(response, "the answer", MAX_BODY_BYTES as u64).await {
            Ok(body) => Ok(Ok(HttpResponse { status, headers, body: body.into() })),
            Err(RegistryError::TooLarge { .. }) => Ok(Err(NoResponse::TooLarge)),
            Err(RegistryError::Unreachable(cause)) => Err(cause.into()),
            Err(other) => Err(other.into()),
        }
    }

    async fn client(&self, call: &HttpCall) -> Result<Client, Failure> {
        let identity = self.provider_identity.clone().filter(|_| call.is_for_a_provider);
        let tls = Tls { ca_bundle: call.ca_bundle.clone(), identity };
        let mut clients = self.clients.lock().await;
        clients.retain(|_, (_, made)| made.elapsed() < CLIENT_LIFE);
        if let Some((client, _)) = clients.get(&tls) {
            return Ok(client.clone());
        }
        let wanted = tls.clone();
        // Building reads files, and panics if the system has no root certificates.
        let client = tokio::task::spawn_blocking(move || build(&wanted)).await??;
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(tls, (client.clone(), Instant::now()));
        Ok(client)
    }
}

fn build(tls: &Tls) -> Result<Client, Failure> {
    let mut builder = Client::builder()
        .redirect(redirect::Policy::none())
        .dns_resolver(Arc::new(ServiceResolver))
        .user_agent(USER_AGENT);
    if let Some(pem) = &tls.ca_bundle {
        let authorities = Certificate::from_pem_bundle(pem.as_bytes())?;
        if authorities.is_empty() {
            return Err("the CA bundle holds no PEM certificate".into());
        }
        // Gatekeeper and Kyverno also pass by the proxy for a service that has its own CA.
        builder = builder.tls_certs_only(authorities).no_proxy();
    }
    if let Some(directory) = &tls.identity {
        let read = |name| {
            let file = directory.join(name);
            std::fs::read(&file).map_err(|error| {
                format!("cannot read {} (--provider-identity): {error}", file.display())
            })
        };
        let pem = [read("tls.crt")?, read("tls.key")?].join(&b'\n');
        builder = builder.identity(Identity::from_pem(&pem)?);
    }
    Ok(builder.build()?)
}

#[cfg(test)]
mod tests {
    use tollgate_api::http::{Url, UrlPattern};

    /// The grant is checked on text, and the client parses that text again. Nothing is called here.
    #[test]
    fn the_clients_parser_finds_no_way_out_of_a_grant() {
        let pieces = [
            ".",
            "..",
            "/",
            "/",
            "\\",
            "%2e",
            "%2E",
            "%2f",
            "%5c",
            "%25",
            "%",
            "2e",
            "@",
            ":",
            "?",
            "#",
            ";",
            " ",
            "\t",
            "\n",
            "\u{0}",
            "\u{3002}",
            "a",
            "b.example",
            "://",
        ];
        let grant: UrlPattern = "https://a.example/inside/*".parse().unwrap();
        let mut random = fastrand::Rng::with_seed(30);
        let mut covered = 0;
        for _ in 0..20_000 {
            let start = ["https://a.example", "https://a.example/inside/"][random.usize(..2)];
            let count = random.usize(1..7);
            let tail: String = (0..count).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let Ok(url) = format!("{start}{tail}").parse::<Url>() else { continue };
            if grant.covers(&url) {
                let sent = url::Url::parse(url.as_str()).unwrap();
                assert!(sent.as_str().starts_with("https://a.example/inside/"), "{tail:?}");
                covered += 1;
            }
        }
        assert!(covered > 2_000, "{covered}");
    }
}

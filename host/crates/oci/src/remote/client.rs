//! `Client` sends one request and follows its redirects, by hand, so that it decides at each step
//! where a request may go and whether credentials go with it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Method};
use reqwest::{Response, redirect};
use tollgate_api::image::{PodLogins, Repository};
use url::{Host, Position, Url};

use super::Access;
use super::addresses::{Guard, Route};
use crate::RegistryError;

/// The timeout for a connection, a credential helper, or the next bytes of an answer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(15);
/// A push gets no answer until its whole upload is sent.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);
/// Connections and tokens are reused for this long. A new client also reads its files again.
pub(crate) const CLIENT_LIFE: Duration = Duration::from_secs(300);
pub(crate) const USER_AGENT: &str = concat!("tollgate/", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: usize = 5;
const MAX_RETRIES: usize = 2;
const MAX_SESSIONS: usize = 1024;
const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, */*;q=0.1";

/// The `Authorization` that last worked for one repository.
pub(super) type Session = Arc<tokio::sync::Mutex<Option<HeaderValue>>>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Pull,
    /// A pull from a host that no grant or flag names. See `Guard`.
    GuardedPull,
    Push,
}

#[derive(Clone)]
pub(super) struct Request {
    method: Method,
    url: Url,
    /// The media type and the content.
    body: Option<(&'static str, Bytes)>,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, body: None }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    pub fn with_body(self, media_type: &'static str, content: Bytes) -> Self {
        Self { body: Some((media_type, content)), ..self }
    }
}

pub(crate) struct Client {
    http: reqwest::Client,
    /// For a guarded pull: the guard, and a client that resolves names through it.
    guarded: Option<(Guard, reqwest::Client)>,
    pub(super) purpose: Purpose,
    pub(super) access: Access,
    /// A token that one pod's password got must not serve another pod.
    sessions: Mutex<HashMap<(Repository, PodLogins), Session>>,
}

impl Client {
    pub async fn open(access: &Access, purpose: Purpose) -> Result<Arc<Self>, RegistryError> {
        let access = access.clone();
        // Building reads the system's root certificates, and panics if there are none.
        let built = tokio::task::spawn_blocking(move || Self::build(access, purpose).map(Arc::new));
        built.await.map_err(|error| RegistryError::Unreachable(error.to_string()))?
    }

    fn build(access: Access, purpose: Purpose) -> Result<Self, RegistryError> {
        let read_timeout = if purpose == Purpose::Push { UPLOAD_TIMEOUT } else { TIMEOUT };
        let builder = || {
            let builder = access.client_builder()?.redirect(redirect::Policy::none());
            Ok::<_, RegistryError>(builder.connect_timeout(TIMEOUT).read_timeout(read_timeout))
        };
        let guarded = if purpose == Purpose::GuardedPull {
            let guard = access.guard();
            Some((guard.clone(), builder()?.no_proxy().dns_resolver(guard).build()?))
        } else {
            None
        };
        Ok(Self { http: builder()?.build()?, guarded, purpose, access, sessions: Mutex::default() })
    }

    pub(super) fn session(&self, repository: &Repository, of_pod: &PodLogins) -> Session {
        let mut sessions = self.sessions.lock().unwrap_or_else(PoisonError::into_inner);
        if sessions.len() >= MAX_SESSIONS {
            sessions.clear();
        }
        sessions.entry((repository.clone(), of_pod.clone())).or_default().clone()
    }

    /// `authorization` goes only to the scheme, host and port of `owner`.
    pub(super) async fn send(
        &self,
        mut request: Request,
        owner: &Url,
        authorization: Option<HeaderValue>,
    ) -> Result<Response, RegistryError> {
        // A blob is checked against its digest, so it may come from storage in plain HTTP.
        let reads_blob =
            request.body.is_none() && request.url.path().rsplit('/').nth(1) == Some("blobs");
        for _ in 0..=MAX_REDIRECTS {
            let own = authorization.as_ref().filter(|_| request.url.origin() == owner.origin());
            let response = self.send_once(&request, own).await?;
            if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
                return Ok(response);
            }
            let location = response.headers().get(LOCATION);
            let next = location.and_then(|location| request.url.join(location.to_str().ok()?).ok());
            request.url =
                next.ok_or_else(|| RegistryError::Failed("it redirects to no URL".into()))?;
            if !reads_blob {
                self.check_encrypted(owner, &request.url)?;
            }
        }
        Err(RegistryError::Failed(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    /// Fails if a host that is spoken to in TLS leads to one that the network can read.
    pub(super) fn check_encrypted(&self, from: &Url, to: &Url) -> Result<(), RegistryError> {
        let is_allowed = to.scheme() == "https"
            || from.scheme() == "http"
            || self.access.is_insecure(authority(to))
            || (is_loopback(from) && is_loopback(to));
        is_allowed.then_some(()).ok_or_else(|| RegistryError::Plain(authority(to).to_owned()))
    }

    async fn send_once(
        &self,
        Request { method, url, body }: &Request,
        authorization: Option<&HeaderValue>,
    ) -> Result<Response, RegistryError> {
        // Every call passes here, so the guard also covers redirects, token services and pages.
        let http = match &self.guarded {
            Some((guard, guarded)) if guard.route(url).await? == Route::Guarded => guarded,
            _ => &self.http,
        };
        let throttle = &self.access.throttle;
        let mut retries = 0..MAX_RETRIES;
        loop {
            let _turn = throttle.turn(authority(url)).await?;
            let mut request = http.request(method.clone(), url.clone());
            if let Some((media_type, content)) = body {
                request = request
                    .header(CONTENT_TYPE, *media_type)
                    .header(CONTENT_LENGTH, content.len())
                    .body(content.clone());
            }
            if let Some(authorization) = authorization {
                request = request.header(AUTHORIZATION, authorization);
            }
            let response = request.header(ACCEPT, ACCEPTED).send().await?;
            if !throttle.heed(authority(url), &response) || retries.next().is_none() {
                return Ok(response);
            }
        }
    }
}

/// `host[:port]`.
pub(super) fn authority(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

pub(super) fn succeeded(response: Response) -> Result<Response, RegistryError> {
    let status = response.status();
    status.is_success().then_some(response).ok_or_else(|| RegistryError::of_status(status.as_u16()))
}

/// Reads a body, and stops as soon as it is known to be over `limit`.
pub(crate) async fn read(
    mut response: Response,
    what: &str,
    limit: u64,
) -> Result<Vec<u8>, RegistryError> {
    let too_large = || RegistryError::TooLarge { what: what.to_owned(), limit };
    if response.content_length().is_some_and(|length| length > limit) {
        return Err(too_large());
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

impl RegistryError {
    pub(crate) fn of_status(code: u16) -> Self {
        match code {
            401 | 403 => Self::Unauthorized,
            404 => Self::NotFound,
            _ => Self::Failed(format!("it answered {code}")),
        }
    }
}

impl From<reqwest::Error> for RegistryError {
    fn from(error: reqwest::Error) -> Self {
        if let Some(status) = error.status() {
            return Self::of_status(status.as_u16());
        }
        // A URL that a registry redirects to often holds a secret.
        Self::Unreachable(first_cause(&error.without_url()))
    }
}

/// The innermost error, which says what went wrong where the outer ones say only what was tried.
pub(crate) fn first_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), first_cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn tls_leads_to_plain_http_only_where_that_is_allowed() {
        let insecure = vec!["plain.example:5000".into()];
        let access = Access::new(Vec::new(), insecure, Vec::new(), Vec::new());
        let client = Client::open(&access, Purpose::Pull).await.unwrap();
        for (from, to, is_allowed) in [
            ("https://a.example", "https://b.example", true),
            ("https://a.example", "http://plain.example:5000", true),
            ("http://plain.example:5000", "http://b.example", true),
            ("https://127.0.0.1:1", "http://localhost:2", true),
            ("https://a.example", "http://a.example", false),
            ("https://a.example", "http://plain.example", false),
            ("https://a.example", "http://localhost", false),
        ] {
            let checked = client.check_encrypted(&from.parse().unwrap(), &to.parse().unwrap());
            assert_eq!(checked.is_ok(), is_allowed, "{from} {to}");
        }
    }
}

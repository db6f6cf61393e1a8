//! A `Remote` reads and writes one repository, by the OCI distribution specification.
//!
//! It does its own HTTP because a policy's reads must be bounded in size, in time and in where they
//! lead, which the general OCI clients leave open.

mod access;
mod addresses;
mod client;
pub(crate) mod credentials;
pub(crate) mod login;
pub(crate) mod referrers;
mod throttle;
mod upload;

use std::io::Write;
use std::sync::Arc;

pub use access::Access;
pub use addresses::PrivateRegistry;
pub(crate) use addresses::ServiceResolver;
pub(crate) use client::{CLIENT_LIFE, Client, Purpose, USER_AGENT, first_cause, read};
use client::{Request, Session, succeeded};
use credentials::Logins;
use http::Method;
use indicatif::ProgressBar;
use reqwest::Response;
use tollgate_api::digest::Digest;
use tollgate_api::image::{PodLogins, Repository};
use tollgate_kubernetes::image::{DOCKER_HUB, DOCKER_HUB_API};
use url::Url;

use crate::RegistryError;

/// The size that the specification asks every registry to accept.
pub(crate) const MAX_MANIFEST_BYTES: u64 = 4 << 20;

pub(crate) struct Remote {
    client: Arc<Client>,
    repository: Repository,
    of_pod: PodLogins,
    /// `SCHEME://HOST/v2/PATH/`.
    base: Url,
    session: Session,
}

impl Remote {
    pub fn new(client: Arc<Client>, repository: Repository) -> Result<Self, RegistryError> {
        Self::with_logins(client, repository, PodLogins::default())
    }

    /// It tries a pod's logins before the server's own.
    pub fn with_logins(
        client: Arc<Client>,
        repository: Repository,
        of_pod: PodLogins,
    ) -> Result<Self, RegistryError> {
        let Repository { host, path } = &repository;
        let scheme = client.access.scheme(host);
        let host = if host == DOCKER_HUB { DOCKER_HUB_API } else { host };
        let base = Url::parse(&format!("{scheme}://{host}/v2/{path}/"))
            .map_err(|error| RegistryError::Unreachable(error.to_string()))?;
        Ok(Self { session: client.session(&repository, &of_pod), client, repository, of_pod, base })
    }

    /// The digest that the tag names now.
    pub async fn resolve(&self, tag: &str) -> Result<Digest, RegistryError> {
        // Docker Hub does not count a HEAD as a pull.
        let head = self.call(Request::new(Method::HEAD, self.url("manifests", tag))).await?;
        if head.status() != 405 {
            let head = succeeded(head)?;
            let stated = head.headers().get("docker-content-digest");
            if let Some(digest) = stated.and_then(|value| value.to_str().ok()?.parse().ok()) {
                return Ok(digest);
            }
        }
        self.tagged(tag).await.map(Digest::of)
    }

    pub async fn tagged(&self, tag: &str) -> Result<Vec<u8>, RegistryError> {
        let response = succeeded(self.call(Request::get(self.url("manifests", tag))).await?)?;
        read(response, "a manifest", MAX_MANIFEST_BYTES).await
    }

    pub async fn manifest(&self, digest: Digest) -> Result<Vec<u8>, RegistryError> {
        matching(digest, self.tagged(&digest.to_string()).await?)
    }

    /// A blob that is small enough for memory. The caller bounds `size`.
    pub async fn blob(&self, digest: Digest, size: u64) -> Result<Vec<u8>, RegistryError> {
        let mut blob = Vec::new();
        self.download(digest, size, &mut blob, &ProgressBar::hidden()).await?;
        matching(digest, blob)
    }

    /// Writes no more than `size` bytes. The caller must check their digest.
    pub async fn download(
        &self,
        digest: Digest,
        size: u64,
        out: &mut impl Write,
        progress: &ProgressBar,
    ) -> Result<(), RegistryError> {
        // By digest alone: a descriptor's `urls` could lead to any host.
        let url = self.url("blobs", &digest.to_string());
        let mut response = succeeded(self.call(Request::get(url)).await?)?;
        let mut left = size;
        let corrupt = || RegistryError::Corrupt(digest);
        while let Some(chunk) = response.chunk().await.map_err(|_| corrupt())? {
            left = left.checked_sub(chunk.len() as u64).ok_or_else(corrupt)?;
            out.write_all(&chunk)?;
            progress.inc(chunk.len() as u64);
        }
        Ok(())
    }

    fn url(&self, kind: &str, name: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{kind}/{name}", self.base.path()));
        url
    }

    /// Logs in if the registry asks for that. Any other status is the caller's to judge.
    async fn call(&self, request: Request) -> Result<Response, RegistryError> {
        let send = |authorization| self.client.send(request.clone(), &self.base, authorization);
        // A challenge from where a redirect led must not be given this registry's password.
        let is_refusal = |response: &Response| {
            matches!(response.status().as_u16(), 401 | 403)
                && response.url().origin() == self.base.origin()
        };
        let used = self.session.lock().await.clone();
        let mut response = send(used.clone()).await?;
        if !is_refusal(&response) {
            return Ok(response);
        }
        // Held throughout, so that calls side by side log in once.
        let mut session = self.session.lock().await;
        // Another call may have logged in meanwhile. A 403 has no challenge, so ask for one.
        if *session != used || (used.is_some() && response.status() == 403) {
            let current = session.clone().filter(|_| *session != used);
            drop(session);
            response = send(current).await?;
            if !is_refusal(&response) {
                return Ok(response);
            }
            session = self.session.lock().await;
        }
        let challenge = login::Challenge::of(response.headers());
        let challenge = challenge.ok_or(RegistryError::Unauthorized)?;
        let mut logins = Logins::new(&self.client.access, &self.repository, &self.of_pod);
        while let Some(login) = logins.next().await {
            let answer = challenge.answer(&self.client, &self.base, &self.repository, login);
            let Some(authorization) = answer.await? else { continue };
            let response = send(Some(authorization.clone())).await?;
            if !is_refusal(&response) {
                *session = Some(authorization);
                return Ok(response);
            }
        }
        Err(logins.into_error())
    }
}

fn matching(digest: Digest, contents: Vec<u8>) -> Result<Vec<u8>, RegistryError> {
    (Digest::of(&contents) == digest).then_some(contents).ok_or(RegistryError::Corrupt(digest))
}

/// Turns "there is no such thing" into None, and leaves every other failure one.
pub(crate) fn found<T>(result: Result<T, RegistryError>) -> Result<Option<T>, RegistryError> {
    match result {
        Err(RegistryError::NotFound) => Ok(None),
        other => other.map(Some),
    }
}

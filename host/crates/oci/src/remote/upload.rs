//! This module writes blobs and manifests to a repository, each in one piece.

use bytes::Bytes;
use http::Method;
use http::header::LOCATION;
use reqwest::Response;
use serde_json::Value;
use tollgate_api::digest::Digest;

use super::{Remote, Request, read};
use crate::RegistryError;

const BLOB: &str = "application/octet-stream";
const MAX_ERROR_BYTES: u64 = 64 << 10;

impl Remote {
    /// Sends nothing if the registry has the blob already.
    pub async fn put_blob(&self, blob: &Bytes) -> Result<(), RegistryError> {
        let digest = Digest::of(blob).to_string();
        match self.call(Request::new(Method::HEAD, self.url("blobs", &digest))).await {
            Ok(response) if response.status().is_success() => return Ok(()),
            // Some registries refuse every read of a repository that does not exist yet.
            Ok(_) | Err(RegistryError::Unauthorized) => {}
            Err(error) => return Err(error),
        }
        let start = Request::new(Method::POST, self.url("blobs", "uploads/"));
        let started = self.write(start.with_body(BLOB, Bytes::new())).await?;
        let location = started.headers().get(LOCATION);
        let mut url = location
            .and_then(|location| started.url().join(location.to_str().ok()?).ok())
            .ok_or_else(|| RegistryError::Failed("it names no URL for the upload".into()))?;
        self.client.check_encrypted(&self.base, &url)?;
        url.query_pairs_mut().append_pair("digest", &digest);
        self.write(Request::new(Method::PUT, url).with_body(BLOB, blob.clone())).await.map(drop)
    }

    /// `version` is a tag or the manifest's digest.
    pub async fn put_manifest(
        &self,
        version: &str,
        media_type: &'static str,
        manifest: Bytes,
    ) -> Result<(), RegistryError> {
        let request = Request::new(Method::PUT, self.url("manifests", version));
        self.write(request.with_body(media_type, manifest)).await.map(drop)
    }

    /// A failure quotes the registry, since only it knows of such causes as a quota or a locked tag.
    async fn write(&self, request: Request) -> Result<Response, RegistryError> {
        let response = self.call(request).await?;
        let status = response.status().as_u16();
        match status {
            200..300 => return Ok(response),
            401 | 403 => return Err(RegistryError::Unauthorized),
            _ => {}
        }
        let body = read(response, "an error", MAX_ERROR_BYTES).await.unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        Err(RegistryError::Failed(match body["errors"][0]["message"].as_str() {
            Some(message) => format!("it answered {status}: {message:?}"),
            None => format!("it answered {status}"),
        }))
    }
}

//! A `Remote` is an authenticated client for one fetch from, or push to, one repository.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use http::HeaderValue;
use indicatif::ProgressBar;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{self, OciDescriptor};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, RegistryOperation};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tollgate_api::digest::Digest;

use super::layout::Upload;
use super::{OciRef, RegistryError, credentials};

/// The timeout for a connection, a credential helper, or the next bytes of an answer.
const PATIENCE: Duration = Duration::from_secs(15);
/// The read timeout for a push, which gets no answer until its whole upload is sent.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(600);
const MANIFEST_TYPES: [&str; 4] = [
    manifest::OCI_IMAGE_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_MEDIA_TYPE,
    manifest::OCI_IMAGE_INDEX_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
];

/// How to reach registries. The files are read again for each fetch or push.
#[derive(Clone, Default)]
pub struct Access {
    pub authorities: Vec<PathBuf>,
    /// Hosts, with their ports, that speak plain HTTP.
    pub insecure: Vec<String>,
    pub pull_secrets: Vec<PathBuf>,
}

pub struct Remote {
    client: Client,
    auth: RegistryAuth,
    reference: OciRef,
}

impl Access {
    pub fn certificates(&self) -> Result<Vec<Certificate>, RegistryError> {
        let mut certificates = Vec::new();
        for file in &self.authorities {
            let unusable = |cause: &dyn ToString| {
                RegistryError::option("--registry-ca", file, cause.to_string())
            };
            let found: Vec<_> = CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .map_err(|error| unusable(&error))?;
            if found.is_empty() {
                return Err(unusable(&"it holds no PEM certificate"));
            }
            let encoding = || CertificateEncoding::Der;
            certificates.extend(
                found.iter().map(|der| Certificate { encoding: encoding(), data: der.to_vec() }),
            );
        }
        Ok(certificates)
    }
}

impl Remote {
    pub async fn open(
        access: &Access,
        reference: &OciRef,
        operation: RegistryOperation,
    ) -> Result<Self, RegistryError> {
        let is_push = operation == RegistryOperation::Push;
        let config = ClientConfig {
            protocol: ClientProtocol::HttpsExcept(access.insecure.clone()),
            extra_root_certificates: access.certificates()?,
            connect_timeout: Some(PATIENCE),
            read_timeout: Some(if is_push { UPLOAD_PATIENCE } else { PATIENCE }),
            use_monolithic_push: true,
            user_agent: concat!("tollgate/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        let (secrets, host) = (access.pull_secrets.clone(), reference.0.registry().to_owned());
        // The client panics on a system that has no root certificates; here that is an error.
        let setup = tokio::task::spawn_blocking(move || {
            Ok::<_, RegistryError>((Client::try_from(config)?, credentials::find(&secrets, &host)?))
        });
        let (client, auth) = tokio::time::timeout(PATIENCE, setup)
            .await
            .map_err(|_| RegistryError::Failed("the credential helper does not answer".into()))?
            .map_err(|error| RegistryError::Unreachable(error.to_string()))??;
        client.auth(&reference.0, &auth, operation).await?;
        Ok(Self { client, auth, reference: reference.clone() })
    }

    /// The digest that the tag names now.
    pub async fn resolve(&self) -> Result<Digest, RegistryError> {
        let digest = self.client.fetch_manifest_digest(&self.reference.0, &self.auth).await?;
        digest.parse().map_err(|error| RegistryError::Failed(format!("{error}")))
    }

    /// Fetches a manifest. If `reference` has a digest, the client verifies it.
    pub async fn manifest(&self, reference: &OciRef) -> Result<Bytes, RegistryError> {
        Ok(self.client.pull_manifest_raw(&reference.0, &self.auth, &MANIFEST_TYPES).await?.0)
    }

    /// The manifests whose subject is `digest`.
    pub async fn referrers(
        &self,
        digest: Digest,
    ) -> Result<Vec<manifest::ImageIndexEntry>, RegistryError> {
        Ok(self.client.pull_referrers(&self.reference.at_digest(digest).0, None).await?.manifests)
    }

    /// Writes no more than the size stated, and fails unless the digest matches.
    pub async fn download(
        &self,
        layer: &OciDescriptor,
        out: &mut impl Write,
        progress: &ProgressBar,
    ) -> Result<(), RegistryError> {
        let digest = super::artifact::digest_of(layer)?;
        // By digest alone: a descriptor's `urls` could lead to any host.
        let blob = self.client.pull_blob_stream(&self.reference.0, layer.digest.as_str()).await?;
        let (mut stream, mut left) = (blob.stream, layer.size);
        while let Some(chunk) =
            stream.try_next().await.map_err(|_| RegistryError::Corrupt(digest))?
        {
            left -= chunk.len() as i64;
            if left < 0 {
                return Err(RegistryError::Corrupt(digest));
            }
            out.write_all(&chunk)?;
            progress.inc(chunk.len() as u64);
        }
        Ok(())
    }

    pub async fn push(
        access: &Access,
        reference: &OciRef,
        upload: Upload,
        progress: &ProgressBar,
    ) -> Result<Digest, RegistryError> {
        let Self { client, .. } = Self::open(access, reference, RegistryOperation::Push).await?;
        progress.set_length(upload.blobs.iter().map(|blob| blob.len() as u64).sum());
        for blob in upload.blobs {
            let (digest, size) = (Digest::of(&blob).to_string(), blob.len() as u64);
            if !client.blob_exists(&reference.0, &digest).await? {
                match client.push_blob(&reference.0, blob, &digest).await {
                    // Some registries do not say where a finished upload went.
                    Err(OciDistributionError::RegistryNoLocationError)
                        if client.blob_exists(&reference.0, &digest).await? => {}
                    other => drop(other?),
                }
            }
            progress.inc(size);
        }
        let digest = Digest::of(&upload.manifest);
        let media_type = HeaderValue::from_static(manifest::OCI_IMAGE_MEDIA_TYPE);
        client.push_manifest_raw(&reference.0, upload.manifest, media_type).await?;
        Ok(digest)
    }
}

impl From<OciDistributionError> for RegistryError {
    fn from(error: OciDistributionError) -> Self {
        use OciDistributionError as Error;
        use OciErrorCode::{Denied, ManifestUnknown, NameUnknown, NotFound, Unauthorized};
        let of_status = |code: u16| match code {
            401 | 403 => Self::Unauthorized,
            404 => Self::NotFound,
            _ => Self::Failed(format!("it answered {code}")),
        };
        match &error {
            Error::UnauthorizedError { .. } | Error::AuthenticationFailure(_) => Self::Unauthorized,
            Error::ImageManifestNotFoundError(_) => Self::NotFound,
            Error::ServerError { code, .. } => of_status(*code),
            Error::RegistryError { envelope, .. } => {
                match envelope.errors.first().map(|first| &first.code) {
                    Some(ManifestUnknown | NameUnknown | NotFound) => Self::NotFound,
                    Some(Denied | Unauthorized) => Self::Unauthorized,
                    _ => Self::Failed(envelope.to_string()),
                }
            }
            Error::RequestError(request) => request.status().map_or_else(
                || {
                    let causes =
                        std::iter::successors(Some(request as &dyn std::error::Error), |error| {
                            error.source()
                        });
                    Self::Unreachable(causes.last().map(ToString::to_string).unwrap_or_default())
                },
                |status| of_status(status.as_u16()),
            ),
            _ => Self::Failed(error.to_string()),
        }
    }
}

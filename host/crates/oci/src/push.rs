//! This module uploads an artifact. Uploads go through oci-client, and reads through `remote`.

use std::time::Duration;

use http::HeaderValue;
use indicatif::ProgressBar;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, RegistryOperation};
use tollgate_api::digest::Digest;

use super::layout::Upload;
use super::remote::{Logins, PATIENCE, USER_AGENT};
use super::{Access, OciRef, RegistryError};

/// A push gets no answer until its whole upload is sent.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(600);

/// Tries each of the credentials for the repository until one is let in.
pub async fn push(
    access: &Access,
    reference: &OciRef,
    upload: Upload,
    progress: &ProgressBar,
) -> Result<Digest, RegistryError> {
    let mut logins = Logins::new(access, &reference.repository());
    while let Some(login) = logins.next().await? {
        let auth = login.map_or(RegistryAuth::Anonymous, |it| RegistryAuth::Basic(it.0, it.1));
        match push_as(client(access).await?, &auth, reference, &upload, progress).await {
            Err(RegistryError::Unauthorized) => progress.reset(),
            other => return other,
        }
    }
    Err(RegistryError::Unauthorized)
}

async fn client(access: &Access) -> Result<Client, RegistryError> {
    let certificate = |data| Certificate { encoding: CertificateEncoding::Der, data };
    let config = ClientConfig {
        protocol: ClientProtocol::HttpsExcept(access.insecure.clone()),
        extra_root_certificates: access.certificates()?.into_iter().map(certificate).collect(),
        connect_timeout: Some(PATIENCE),
        read_timeout: Some(UPLOAD_PATIENCE),
        use_monolithic_push: true,
        user_agent: USER_AGENT,
        ..ClientConfig::default()
    };
    // The client panics on a system that has no root certificates; here that is an error.
    let built = tokio::task::spawn_blocking(|| Ok(Client::try_from(config)?)).await;
    built.map_err(|error| RegistryError::Unreachable(error.to_string()))?
}

async fn push_as(
    client: Client,
    auth: &RegistryAuth,
    OciRef(reference): &OciRef,
    upload: &Upload,
    progress: &ProgressBar,
) -> Result<Digest, RegistryError> {
    client.auth(reference, auth, RegistryOperation::Push).await?;
    progress.set_length(upload.blobs.iter().map(|blob| blob.len() as u64).sum());
    for blob in &upload.blobs {
        let digest = Digest::of(blob).to_string();
        if !client.blob_exists(reference, &digest).await? {
            match client.push_blob(reference, blob.clone(), &digest).await {
                // Some registries do not say where a finished upload went.
                Err(OciDistributionError::RegistryNoLocationError)
                    if client.blob_exists(reference, &digest).await? => {}
                other => drop(other?),
            }
        }
        progress.inc(blob.len() as u64);
    }
    let media_type = HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
    client.push_manifest_raw(reference, upload.manifest.clone(), media_type).await?;
    Ok(Digest::of(&upload.manifest))
}

impl From<OciDistributionError> for RegistryError {
    fn from(error: OciDistributionError) -> Self {
        use OciDistributionError as Error;
        use OciErrorCode::{Denied, ManifestUnknown, NameUnknown, NotFound, Unauthorized};
        match error {
            Error::UnauthorizedError { .. } | Error::AuthenticationFailure(_) => Self::Unauthorized,
            Error::ImageManifestNotFoundError(_) => Self::NotFound,
            Error::ServerError { code, .. } => Self::of_status(code),
            Error::RegistryError { envelope, .. } => {
                match envelope.errors.first().map(|first| &first.code) {
                    Some(ManifestUnknown | NameUnknown | NotFound) => Self::NotFound,
                    Some(Denied | Unauthorized) => Self::Unauthorized,
                    _ => Self::Failed(envelope.to_string()),
                }
            }
            Error::RequestError(request) => request.into(),
            other => Self::Failed(other.to_string()),
        }
    }
}

//! This module uploads an artifact: first its blobs, and then the manifest that names them.

use indicatif::ProgressBar;
use tollgate_api::digest::Digest;

use super::layout::{MANIFEST, Upload};
use super::remote::{Client, Purpose, Remote};
use super::{Access, OciRef, RegistryError};

/// Returns the manifest's digest.
pub async fn push(
    access: &Access,
    reference: &OciRef,
    upload: Upload,
    progress: &ProgressBar,
) -> Result<Digest, RegistryError> {
    let remote = Remote::new(Client::open(access, Purpose::Push).await?, reference.repository())?;
    progress.set_length(upload.blobs.iter().map(|blob| blob.len() as u64).sum());
    for blob in &upload.blobs {
        remote.put_blob(blob).await?;
        progress.inc(blob.len() as u64);
    }
    let pinned = reference.digest().map(|digest| digest.to_string());
    let version = pinned.as_deref().or(reference.tag()).unwrap_or_default();
    let digest = Digest::of(&upload.manifest);
    remote.put_manifest(version, MANIFEST, upload.manifest.into()).await?;
    Ok(digest)
}

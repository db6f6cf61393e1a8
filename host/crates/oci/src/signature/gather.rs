//! This module fetches a manifest's signatures, from cosign's `.sig` tag and from its referrers.

use indicatif::ProgressBar;
use oci_client::manifest::{OciDescriptor, OciImageManifest};
use serde_json::json;
use tollgate_api::digest::Digest;

use super::Proof;
use crate::{OciRef, RegistryError, Remote};

pub(super) const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const BUNDLE_FAMILY: &str = "application/vnd.dev.sigstore.bundle";
const MAX_SIGNATURES: usize = 100;
const MAX_SIGNATURE_BYTES: i64 = 1 << 20;

pub async fn gather(
    remote: &Remote,
    repository: &OciRef,
    digest: Digest,
) -> Result<Vec<Proof>, RegistryError> {
    let mut holders = vec![repository.at_tag(format!("sha256-{}.sig", digest.hex()))];
    // Registries often list a referrer under its config's media type, so the type is no filter.
    let referrers = remote.referrers(digest).await?;
    let referrers = referrers.iter().filter_map(|entry| entry.digest.parse().ok());
    holders.extend(referrers.take(MAX_SIGNATURES).map(|digest| repository.at_digest(digest)));

    let mut proofs = Vec::new();
    for holder in holders {
        let manifest = match remote.manifest(&holder).await {
            Err(RegistryError::NotFound) => continue,
            other => other?,
        };
        let layers = serde_json::from_slice(&manifest)
            .map_or_else(|_| Vec::new(), |manifest: OciImageManifest| manifest.layers);
        for layer in layers.iter().rev().take(MAX_SIGNATURES) {
            proofs.extend(proof(remote, layer).await?);
        }
    }
    Ok(proofs)
}

async fn proof(remote: &Remote, layer: &OciDescriptor) -> Result<Option<Proof>, RegistryError> {
    let annotations = json!(layer.annotations);
    let is_bundle = layer.media_type.starts_with(BUNDLE_FAMILY);
    if layer.size > MAX_SIGNATURE_BYTES || !(is_bundle || annotations[SIGNATURE].is_string()) {
        return Ok(None);
    }
    let mut blob = Vec::new();
    remote.download(layer, &mut blob, &ProgressBar::hidden()).await?;
    Ok(match is_bundle {
        true => serde_json::from_slice(&blob).ok().map(Proof::Bundle),
        false => String::from_utf8(blob).ok().map(|payload| Proof::Simple { payload, annotations }),
    })
}

//! This module fetches a manifest's signatures and attestations in both of cosign's formats: from
//! the `.sig` and `.att` tags, and from its referrers.
//!
//! Nothing is left out for being past a limit. That would make a signed image look unsigned.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tollgate_api::digest::Digest;

use super::Proof;
use super::proof::{SIGNATURE, SIGNS};
use crate::RegistryError;
use crate::remote::{Remote, found};

const BUNDLE_FAMILY: &str = "application/vnd.dev.sigstore.bundle";
const ENVELOPE: &str = "application/vnd.dsse.envelope.v1+json";
const MAX_PROOFS: usize = 256;
const MAX_BYTES: u64 = 32 << 20;
const AT_ONCE: usize = 8;

type Annotations = Option<BTreeMap<String, String>>;

#[derive(Deserialize)]
struct Holder {
    layers: Vec<Layer>,
    annotations: Annotations,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: Digest,
    size: u64,
    annotations: Annotations,
}

pub(crate) struct Gathered {
    pub proofs: Vec<Proof>,
    /// Why the referrers could not be read. As with cosign, a good signature under the `.sig` tag
    /// is enough without them. If there is none, this is the error, and not "unsigned".
    pub unread: Option<RegistryError>,
}

/// Fetches the signatures, and the attestations that may have one of `predicate_types`.
pub(crate) async fn gather(
    remote: &Remote,
    digest: Digest,
    predicate_types: &[String],
) -> Result<Gathered, RegistryError> {
    let tagged = |ending: &'static str, is_needed: bool| async move {
        if !is_needed {
            return Ok::<_, RegistryError>(Vec::new());
        }
        let manifest = remote.tagged(&format!("sha256-{}.{ending}", digest.hex())).await;
        Ok(layers(found(manifest)?, predicate_types))
    };
    let referrers = async { Ok(referred(remote, digest, predicate_types).await) };
    let (signatures, attestations, referrers) = tokio::try_join!(
        tagged("sig", true),
        tagged("att", !predicate_types.is_empty()),
        referrers
    )?;
    let (bundles, unread) = match referrers {
        Ok(bundles) => (bundles, None),
        // A policy may demand something of every attestation, so it must see them all.
        Err(error) if signatures.is_empty() || !predicate_types.is_empty() => return Err(error),
        Err(error) => (Vec::new(), Some(error)),
    };
    let all = bounded([signatures, attestations, bundles].into_iter().flatten().collect())?;
    let size = all.iter().fold(0, |sum, layer| layer.size.saturating_add(sum));
    if size > MAX_BYTES {
        let what = "the size of the signatures and attestations".into();
        return Err(RegistryError::TooLarge { what, limit: MAX_BYTES });
    }
    let fetches: Vec<_> = all.into_iter().map(|layer| proof(remote, layer)).collect();
    let proofs: Vec<_> = stream::iter(fetches).buffered(AT_ONCE).try_collect().await?;
    Ok(Gathered { proofs: proofs.into_iter().flatten().collect(), unread })
}

async fn referred(
    remote: &Remote,
    digest: Digest,
    predicate_types: &[String],
) -> Result<Vec<Layer>, RegistryError> {
    let holders: BTreeSet<Digest> = (remote.referrers(digest).await?.iter())
        .filter(|referrer| may_be_wanted(&referrer.annotations, predicate_types))
        .filter_map(|referrer| referrer.digest.parse().ok())
        .collect();
    let fetches: Vec<_> = holders.into_iter().map(|holder| remote.manifest(holder)).collect();
    let mut manifests = stream::iter(fetches).buffered(AT_ONCE);
    let mut all = Vec::new();
    while let Some(manifest) = manifests.next().await {
        all.extend(layers(found(manifest)?, predicate_types));
        all = bounded(all)?;
    }
    Ok(all)
}

fn bounded(all: Vec<Layer>) -> Result<Vec<Layer>, RegistryError> {
    let too_many = RegistryError::TooMany(MAX_PROOFS, "signatures and attestations");
    (all.len() <= MAX_PROOFS).then_some(all).ok_or(too_many)
}

/// The layers of a manifest that are worth fetching.
fn layers(manifest: Option<Vec<u8>>, predicate_types: &[String]) -> Vec<Layer> {
    let holder = manifest.and_then(|json| serde_json::from_slice::<Holder>(&json).ok());
    let holder = holder.filter(|holder| may_be_wanted(&holder.annotations, predicate_types));
    let mut layers = holder.map(|holder| holder.layers).unwrap_or_default();
    layers.retain(|layer| {
        let is_signed = layer.annotations.as_ref().is_some_and(|it| it.contains_key(SIGNATURE));
        (is_signed || layer.media_type.starts_with(BUNDLE_FAMILY))
            && may_be_wanted(&layer.annotations, predicate_types)
    });
    layers
}

/// cosign notes an attestation's type beside it. The note is not signed, so it only ever spares a
/// download, such as that of a large SBOM.
fn may_be_wanted(annotations: &Annotations, predicate_types: &[String]) -> bool {
    let noted = annotations.as_ref().and_then(|notes| {
        notes.get("dev.sigstore.bundle.predicateType").or_else(|| notes.get("predicateType"))
    });
    noted.is_none_or(|kind| kind == SIGNS || predicate_types.contains(kind))
}

async fn proof(remote: &Remote, layer: Layer) -> Result<Option<Proof>, RegistryError> {
    let blob = remote.blob(layer.digest, layer.size).await?;
    let annotations = json!(layer.annotations);
    Ok(match &*layer.media_type {
        kind if kind.starts_with(BUNDLE_FAMILY) => {
            serde_json::from_slice(&blob).ok().map(Proof::Bundle)
        }
        ENVELOPE => (serde_json::from_slice(&blob).ok())
            .map(|envelope| Proof::Envelope { envelope, annotations }),
        _ => String::from_utf8(blob).ok().map(|payload| Proof::Simple { payload, annotations }),
    })
}

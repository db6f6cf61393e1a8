//! Reading images, and having the host verify their signatures.
//!
//! The Policy needs `capabilities: {registries: [HOST]}`. `None` always means that the registry has
//! no such image: a registry that fails ends the evaluation as a fault. A native test has no
//! registry, so cover it with a PolicyTest.

mod calls;
mod evidence;

pub use evidence::{Check, Evidence, Identity, Statement, Trust};
use serde::Deserialize;
use serde_json::Value;

use crate::{Result, json};

/// An image's manifest or index.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// Its digest.
    pub digest: String,
    /// As the registry holds it.
    pub manifest: Value,
    /// The image's configuration if it came from [`config`], and otherwise null.
    #[serde(default)]
    pub config: Value,
}

/// The digest that each image's name stands for. They are asked for side by side.
pub fn digests(images: &[&str]) -> Result<Vec<Option<String>>> {
    calls::digests(images)
}

/// The manifest, or the index of a multi-platform image.
pub fn manifest(image: &str) -> Result<Option<Manifest>> {
    calls::manifest(image)?.map(|answer| json::read("the manifest", &answer)).transpose()
}

/// The manifest with its configuration. Of an index, they are those of the image for `platform`,
/// such as `linux/amd64`.
pub fn config(image: &str, platform: &str) -> Result<Option<Manifest>> {
    calls::config(image, platform)?.map(|answer| json::read("the manifest", &answer)).transpose()
}

/// What verifies for each check, of which there may be 256. They run side by side.
pub fn verify(checks: &[Check]) -> Result<Vec<Option<Evidence>>> {
    let read = |answer: Vec<u8>| json::read("the evidence", &answer);
    calls::verify(checks)?.into_iter().map(|answer| answer.map(read).transpose()).collect()
}

//! Tags pinned by Kubernetes version.

use std::collections::BTreeMap;

use tollgate_kubernetes::image::canonical_host;
use tollgate_sdk::prelude::*;
use tollgate_sdk::{Error, Image};

/// The tag of each image name, on the configured version.
#[derive(Deserialize)]
#[serde(try_from = "Table")]
pub struct Tags(BTreeMap<String, String>);

impl Tags {
    pub fn get(&self, image: &Image) -> Option<&String> {
        self.0.get(&canonical_name(image))
    }
}

/// Another spelling of a registry must not escape its pin.
fn canonical_name(image: &Image) -> String {
    format!("{}/{}", canonical_host(&image.registry), image.repository)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Table {
    kubernetes_version: String,
    images: BTreeMap<String, BTreeMap<String, String>>,
}

impl TryFrom<Table> for Tags {
    type Error = Error;

    fn try_from(Table { kubernetes_version, images }: Table) -> Result<Self> {
        let version = minor(&kubernetes_version).ok_or_else(|| {
            format!("kubernetesVersion {kubernetes_version:?} is not like 1.27 or v1.27.3")
        })?;
        let mut pinned = BTreeMap::new();
        for (repository, mut tags) in images {
            let image: Image = repository.parse()?;
            if image.tag.is_some() || image.digest.is_some() {
                return Err(format!("images: {repository:?} must have no tag or digest").into());
            }
            for (key, tag) in &tags {
                if key != "default" && minor(key).as_ref() != Some(key) {
                    return Err(format!(
                        "images.{repository}: {key:?} is neither like 1.27 nor `default`"
                    )
                    .into());
                }
                format!("{repository}:{tag}").parse::<Image>()?;
            }
            let tag = tags.remove(&version).or_else(|| tags.remove("default"));
            if tag.is_some_and(|tag| pinned.insert(canonical_name(&image), tag).is_some()) {
                return Err(format!("images: {} is given twice", image.name()).into());
            }
        }
        Ok(Self(pinned))
    }
}

/// `1.27` from `1.27`, `v1.27.3` or `v1.27.3-gke.100`.
fn minor(version: &str) -> Option<String> {
    let mut parts = version.strip_prefix('v').unwrap_or(version).split(['.', '-', '+']);
    let mut number = || parts.next()?.parse::<u32>().ok();
    Some(format!("{}.{}", number()?, number()?))
}

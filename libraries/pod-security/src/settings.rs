//! Which standard applies, and to which images it does not.

use serde::de::value::{self, StrDeserializer};
use tollgate_sdk::prelude::*;
use tollgate_sdk::{Error, Image, ImagePrefix};

/// The newest version of the standards that the checks follow.
const NEWEST: u32 = 37;
/// What `latest` means where the cluster's version is unknown. It is the last version to add a
/// check. Those after it only allow more, which an older cluster would refuse.
const ASSUMED: u32 = 34;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub level: Level,
    #[serde(default)]
    pub version: Version,
    #[serde(default)]
    exempt_images: Vec<Exemption>,
    /// Whether a control that is newer than the version applies too, as it does in Kyverno.
    #[serde(skip)]
    pub(crate) has_newer_controls: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Baseline,
    Restricted,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
pub enum Version {
    /// The cluster's own.
    #[default]
    Latest,
    /// The N of `v1.N`.
    Pinned(u32),
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
enum Exemption {
    Under(ImagePrefix),
    Exactly(Image),
}

impl Settings {
    /// The standard of this level and version, as Kyverno applies it.
    pub fn with_newer_controls(level: &str, version: &str) -> Result<Self, String> {
        let level = Level::deserialize(StrDeserializer::<value::Error>::new(level));
        Ok(Self {
            level: level.map_err(|error| error.to_string())?,
            version: version.to_owned().try_into()?,
            exempt_images: Vec::new(),
            has_newer_controls: true,
        })
    }

    pub fn exempts(&self, image: &str) -> bool {
        !self.exempt_images.is_empty()
            && image.parse::<Image>().is_ok_and(|image| {
                self.exempt_images.iter().any(|exemption| match exemption {
                    Exemption::Under(prefix) => image.is_under(prefix),
                    Exemption::Exactly(exempt) => {
                        exempt.name() == image.name()
                            && (exempt.tag.is_none() || exempt.tag == image.tag)
                            && (exempt.digest.is_none() || exempt.digest == image.digest)
                    }
                })
            })
    }
}

impl Version {
    /// The N of the `v1.N` that applies in a cluster of this minor version.
    pub fn minor(self, cluster: Option<u32>) -> u32 {
        match self {
            Self::Pinned(minor) => minor,
            Self::Latest => cluster.map_or(ASSUMED, |minor| minor.min(NEWEST)),
        }
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "latest" {
            return Ok(Self::Latest);
        }
        let minor = text.strip_prefix("v1.").and_then(|minor| minor.parse::<u32>().ok());
        match minor.filter(|minor| format!("v1.{minor}") == text) {
            // An API server, too, takes a version newer than itself as its own.
            Some(minor) if minor > NEWEST => Ok(Self::Latest),
            Some(minor) => Ok(Self::Pinned(minor)),
            None => Err(format!("{text:?} is neither `latest` nor `v1.N`")),
        }
    }
}

impl TryFrom<String> for Exemption {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        if let Some(prefix) = text.strip_suffix("/*") {
            return prefix.parse().map(Self::Under);
        }
        if let Some(any_tag) = text.strip_suffix(":*") {
            return any_tag.parse().map(Self::Exactly);
        }
        // `nginx:1` could be a host and port, but it is an image to anyone who writes it.
        let tagged =
            !text.contains('/') && !text.split(':').next().is_some_and(|h| h.contains('.'));
        match text.parse() {
            Ok(prefix) if !tagged => Ok(Self::Under(prefix)),
            _ => text.parse().map(Self::Exactly),
        }
    }
}

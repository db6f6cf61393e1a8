//! An `ImageName` is what the host needs of an image reference to ask a registry about it.

use std::fmt;
use std::str::FromStr;

use tollgate_kubernetes::image::Reference;

use crate::digest::Digest;

/// Parsing leaves no character in either part that has a meaning in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Repository {
    /// `host[:port]` in lower case. Docker Hub is `docker.io`.
    pub host: String,
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageName {
    pub repository: Repository,
    pub version: Version,
}

/// A runtime ignores the tag beside a digest, so it is not kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Version {
    Tag(String),
    Digest(Digest),
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not of the form [HOST/]REPOSITORY{1}")]
pub struct NameError(String, &'static str);

impl NameError {
    fn new(text: &str, ending: &'static str) -> Self {
        Self(text.chars().take(300).collect(), ending)
    }
}

impl From<Reference<'_>> for Repository {
    fn from(reference: Reference) -> Self {
        Self { host: reference.host().to_ascii_lowercase(), path: reference.repository() }
    }
}

impl FromStr for Repository {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        match Reference::parse(text) {
            Ok(reference @ Reference { tag: None, digest: None, .. }) => Ok(reference.into()),
            _ => Err(NameError::new(text, "")),
        }
    }
}

impl FromStr for ImageName {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let invalid = || NameError::new(text, "[:TAG][@sha256:HEX]");
        let reference = Reference::parse(text).map_err(|_| invalid())?;
        let version = match reference.digest {
            Some(digest) => Version::Digest(digest.parse().map_err(|_| invalid())?),
            None => Version::Tag(reference.tag.unwrap_or("latest").to_owned()),
        };
        Ok(Self { repository: reference.into(), version })
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_wins_over_a_tag_and_the_tag_defaults_to_latest() {
        let bare: ImageName = "Registry/app".parse().unwrap();
        assert_eq!(bare.repository.to_string(), "registry/app");
        assert_eq!(bare.version, Version::Tag("latest".into()));
        let pinned: ImageName = format!("app:1@{}", Digest::of("")).parse().unwrap();
        assert_eq!(pinned.version, Version::Digest(Digest::of("")));
    }
}

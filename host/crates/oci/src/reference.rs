//! An `OciRef` names an artifact as `oci://HOST/REPOSITORY[:TAG][@DIGEST]`.

use std::fmt;
use std::str::FromStr;

use oci_client::Reference;
use tollgate_api::digest::Digest;
use tollgate_api::image::{Repository, canonical_host};

use super::RegistryError;

pub const SCHEME: &str = "oci://";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OciRef(pub(super) Reference);

impl FromStr for OciRef {
    type Err = RegistryError;

    fn from_str(text: &str) -> Result<Self, RegistryError> {
        let rest = text.strip_prefix(SCHEME).ok_or(RegistryError::Reference)?;
        let reference: Reference = rest.parse().map_err(|_| RegistryError::Reference)?;
        // With no host the parser would choose Docker Hub, where anyone can own the name.
        let names_host = rest
            .split_once('/')
            .is_some_and(|(host, _)| host.contains(['.', ':']) || host == "localhost");
        let is_sha256 = reference.digest().is_none_or(|digest| digest.parse::<Digest>().is_ok());
        (names_host && is_sha256).then_some(Self(reference)).ok_or(RegistryError::Reference)
    }
}

impl fmt::Display for OciRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}", self.0)
    }
}

impl OciRef {
    pub fn digest(&self) -> Option<Digest> {
        self.0.digest()?.parse().ok()
    }

    pub fn at_digest(&self, digest: Digest) -> Self {
        Self(self.0.clone_with_digest(digest.to_string()))
    }

    pub(super) fn repository(&self) -> Repository {
        Repository { host: canonical_host(self.0.registry()), path: self.0.repository().into() }
    }

    pub(super) fn tag(&self) -> &str {
        self.0.tag().unwrap_or("latest")
    }

    /// The last part of the repository.
    pub fn name(&self) -> &str {
        self.0.repository().rsplit('/').next().unwrap_or_default()
    }
}

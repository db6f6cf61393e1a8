//! An `OciRef` names an artifact as `oci://HOST/REPOSITORY[:TAG][@DIGEST]`.

use std::fmt;
use std::str::FromStr;

use tollgate_api::digest::Digest;
use tollgate_api::image::Repository;
use tollgate_kubernetes::image::{DOCKER_HUB, Reference};

use super::RegistryError;

pub const SCHEME: &str = "oci://";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OciRef {
    /// `HOST/REPOSITORY`, for display. The state directory files an artifact under the displayed
    /// reference, so this spelling must stay the same from one release to the next.
    name: String,
    repository: Repository,
    tag: Option<String>,
    digest: Option<Digest>,
}

impl FromStr for OciRef {
    type Err = RegistryError;

    fn from_str(text: &str) -> Result<Self, RegistryError> {
        let rest = text.strip_prefix(SCHEME).ok_or(RegistryError::Reference)?;
        let reference = Reference::parse(rest).map_err(|_| RegistryError::Reference)?;
        let repository = Repository::from(reference);
        let name = match reference.registry {
            // A runtime would choose Docker Hub, where anyone can own the name.
            None => return Err(RegistryError::Reference),
            Some(DOCKER_HUB | "index.docker.io") => repository.to_string(),
            Some(host) => format!("{host}/{}", reference.path),
        };
        let digest = reference.digest.map(str::parse).transpose();
        let tag = if reference.is_latest() { Some("latest") } else { reference.tag };
        Ok(Self {
            name,
            repository,
            tag: tag.map(String::from),
            digest: digest.map_err(|_| RegistryError::Reference)?,
        })
    }
}

impl fmt::Display for OciRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}", self.name)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

impl OciRef {
    pub fn digest(&self) -> Option<Digest> {
        self.digest
    }

    pub fn at_digest(&self, digest: Digest) -> Self {
        Self { tag: None, digest: Some(digest), ..self.clone() }
    }

    pub(super) fn repository(&self) -> Repository {
        self.repository.clone()
    }

    pub(super) fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// The last part of the repository.
    pub fn name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_displayed_as_the_state_directory_files_it() {
        let pinned = format!("reg.example/a:1@{}", Digest::of(""));
        for (written, displayed) in [
            ("Reg.example:443/a/b", "Reg.example:443/a/b:latest"),
            ("index.docker.io/a:1", "docker.io/library/a:1"),
            ("registry-1.docker.io/a/b:1", "registry-1.docker.io/a/b:1"),
            (&pinned, &pinned),
        ] {
            let reference: OciRef = format!("oci://{written}").parse().unwrap();
            assert_eq!(reference.to_string(), format!("oci://{displayed}"));
        }
        assert!("oci://team/policies:1".parse::<OciRef>().is_err());
    }
}

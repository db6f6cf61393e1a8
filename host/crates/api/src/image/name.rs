//! An `ImageName` is an image reference, read as a container runtime reads it.

use std::fmt;
use std::str::FromStr;

use super::host::{DOCKER_HUB, canonical_host, is_host};
use crate::digest::Digest;

const MAX_PATH: usize = 255;
const MAX_TAG: usize = 128;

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

impl FromStr for Repository {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let names_host = |first: &str| {
            first == "localhost"
                || first.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
        };
        let (host, path) = match text.split_once('/') {
            Some((first, rest)) if names_host(first) => (canonical_host(first), rest),
            _ => (DOCKER_HUB.to_owned(), text),
        };
        if !is_host(&host) || !is_path(path) {
            return Err(NameError::new(text, ""));
        }
        let library = if host == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
        Ok(Self { host, path: [library, path].concat() })
    }
}

impl FromStr for ImageName {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let invalid = || NameError::new(text, "[:TAG][@sha256:HEX]");
        let (rest, digest) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
        let tagged = rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (name, tag) = tagged.unwrap_or((rest, "latest"));
        let version = match digest {
            _ if !is_tag(tag) => return Err(invalid()),
            Some(digest) => Version::Digest(digest.parse().map_err(|_| invalid())?),
            None => Version::Tag(tag.to_owned()),
        };
        Ok(Self { repository: name.parse().map_err(|_| invalid())?, version })
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.path)
    }
}

fn is_path(path: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_component = |part: &str| {
        part.starts_with(alphanumeric) && part.chars().all(|c| alphanumeric(c) || "._-".contains(c))
    };
    path.len() <= MAX_PATH && path.split('/').all(is_component)
}

fn is_tag(tag: &str) -> bool {
    let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    tag.len() <= MAX_TAG
        && tag.starts_with(word)
        && tag.chars().all(|c| word(c) || ".-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_completed_as_a_runtime_completes_them() {
        for (text, repository, tag) in [
            ("nginx", "docker.io/library/nginx", "latest"),
            ("team/app:1", "docker.io/team/app", "1"),
            ("index.docker.io/nginx:1", "docker.io/library/nginx", "1"),
            ("localhost:5000/app", "localhost:5000/app", "latest"),
            ("Registry/app", "registry/app", "latest"),
            ("[::1]:5000/a/b:v", "[::1]:5000/a/b", "v"),
        ] {
            let name: ImageName = text.parse().unwrap();
            assert_eq!(name.repository.to_string(), repository);
            assert_eq!(name.version, Version::Tag(tag.into()));
        }
        let pinned: ImageName = format!("app:1@{}", Digest::of("")).parse().unwrap();
        assert_eq!(pinned.version, Version::Digest(Digest::of("")));
    }

    #[test]
    fn nothing_in_a_name_can_steer_a_url() {
        for text in [
            "",
            "good.example@evil.example/app",
            "evil.example#.good.example/app",
            "evil.example\\.good.example/app",
            "good.example:1:2/app",
            "good.example/../app",
            "good.example/app?x=y",
            "good.example/app:..",
            "good.example/a%2fb",
            "good.example//app",
            "good.example/app@sha256:00",
        ] {
            assert!(text.parse::<ImageName>().is_err(), "{text}");
        }
    }
}

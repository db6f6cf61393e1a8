//! Image references, read as a container runtime reads them.

mod grant;
mod registry;

use std::fmt;

pub use grant::{grants_for, host_matches, is_host_pattern};
pub use registry::{
    DOCKER_HUB, DOCKER_HUB_API, canonical_host, is_docker_hub, is_registry, names_a_registry,
};

const MAX_PATH: usize = 255;
const MAX_TAG: usize = 128;

/// The parts of `[HOST/]PATH[:TAG][@DIGEST]`, each as it was written.
///
/// No part holds a character that has a meaning in a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference<'a> {
    /// `host[:port]`. None means Docker Hub.
    pub registry: Option<&'a str>,
    pub path: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

/// Why a text is not an image reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferenceError {
    ImageId,
    Registry,
    Path,
    Tag,
    Digest,
}

impl<'a> Reference<'a> {
    pub fn parse(text: &'a str) -> Result<Self, ReferenceError> {
        let (name, digest) = split(text, '@');
        let (registry, rest) = match name.split_once('/') {
            Some((first, rest)) if names_a_registry(first) => (Some(first), rest),
            _ => (None, name),
        };
        let (path, tag) = split(rest, ':');
        let reference = Self { registry, path, tag, digest };

        if is_hex(text, 64) {
            Err(ReferenceError::ImageId)
        } else if !registry.is_none_or(is_registry) {
            Err(ReferenceError::Registry)
        } else if !is_path(path) || reference.account().len() + path.len() > MAX_PATH {
            Err(ReferenceError::Path)
        } else if !tag.is_none_or(is_tag) {
            Err(ReferenceError::Tag)
        } else if !digest.is_none_or(is_digest) {
            Err(ReferenceError::Digest)
        } else {
            Ok(reference)
        }
    }

    /// The registry as written, but `docker.io` for each of Docker Hub's names.
    pub fn host(&self) -> &'a str {
        self.registry.filter(|host| !is_docker_hub(host)).unwrap_or(DOCKER_HUB)
    }

    /// The path in full: that of `nginx` is `library/nginx`.
    pub fn repository(&self) -> String {
        [self.account(), self.path].concat()
    }

    /// Whether the tag is `latest`, or defaults to it. A digest with no tag does not.
    pub fn is_latest(&self) -> bool {
        self.tag.map_or(self.digest.is_none(), |tag| tag == "latest")
    }

    /// Docker Hub keeps its official images under an account that references leave out.
    fn account(&self) -> &'static str {
        if self.host() == DOCKER_HUB && !self.path.contains('/') { "library/" } else { "" }
    }
}

impl fmt::Display for ReferenceError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::ImageId => "it is an image ID",
            Self::Registry => "its registry must be host[:port]",
            Self::Path => {
                "its repository must be at most 255 lower-case letters, digits and separators"
            }
            Self::Tag => "its tag must be at most 128 letters, digits, `_`, `.` and `-`",
            Self::Digest => "its digest must be sha256, sha384 or sha512 in lower-case hexadecimal",
        })
    }
}

impl std::error::Error for ReferenceError {}

/// Whether this can be a repository's path within its registry.
pub fn is_path(path: &str) -> bool {
    path.len() <= MAX_PATH && path.split('/').all(is_path_component)
}

fn is_path_component(component: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let separator = |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|c| c == b'-');
    component.starts_with(alphanumeric)
        && component.ends_with(alphanumeric)
        && component.split(alphanumeric).all(separator)
}

fn is_tag(tag: &str) -> bool {
    tag.len() <= MAX_TAG
        && !tag.starts_with(['.', '-'])
        && made_of(tag, |c| c.is_ascii_alphanumeric() || b"_.-".contains(c))
}

fn is_digest(digest: &str) -> bool {
    match digest.split_once(':') {
        Some(("sha256", hex)) => is_hex(hex, 64),
        Some(("sha384", hex)) => is_hex(hex, 96),
        Some(("sha512", hex)) => is_hex(hex, 128),
        _ => false,
    }
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && made_of(text, |c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
}

fn made_of(text: &str, allowed: impl Fn(&u8) -> bool) -> bool {
    !text.is_empty() && text.as_bytes().iter().all(allowed)
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(head, tail)| (head, Some(tail)))
}

/// The SDK's tests also hold the parser against the grammar, on generated references.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_completed_as_a_runtime_completes_them() {
        for (text, host, repository, tag) in [
            ("nginx", "docker.io", "library/nginx", None),
            ("team/app:1", "docker.io", "team/app", Some("1")),
            ("index.docker.io/nginx:1", "docker.io", "library/nginx", Some("1")),
            ("registry-1.docker.io/team/app", "docker.io", "team/app", None),
            ("Registry.Hub.Docker.com:443/nginx", "docker.io", "library/nginx", None),
            ("docker.io:5000/nginx", "docker.io:5000", "nginx", None),
            ("localhost:5000/app", "localhost:5000", "app", None),
            ("Registry/app", "Registry", "app", None),
            ("team_a.example/app:1", "team_a.example", "app", Some("1")),
            ("[::1]:5000/a/b:v", "[::1]:5000", "a/b", Some("v")),
        ] {
            let reference = Reference::parse(text).unwrap();
            assert_eq!(reference.host(), host, "{text}");
            assert_eq!(reference.repository(), repository, "{text}");
            assert_eq!(reference.tag, tag, "{text}");
        }
    }

    #[test]
    fn nothing_in_a_reference_can_steer_a_url() {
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
            assert!(Reference::parse(text).is_err(), "{text}");
        }
    }
}

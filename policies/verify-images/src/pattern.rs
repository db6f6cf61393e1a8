//! A `Pattern` chooses images by registry and repository.
//!
//! The two are matched apart, so that a path cannot pose as a host. Each spelling of a host is made
//! the same first, or another spelling would escape a rule.

use serde::Deserialize;
use tollgate_kubernetes::image::{DOCKER_HUB, canonical_host};
use tollgate_kubernetes::wildcard::matches_stars;
use tollgate_sdk::Image;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Name);

/// A host and a path, in the form in which they are compared.
pub struct Name {
    host: String,
    path: String,
}

impl Name {
    pub fn of(image: &Image) -> Self {
        Self::new(&image.registry, &image.repository)
    }

    fn new(host: &str, path: &str) -> Self {
        let host = canonical_host(host);
        let library =
            if host == DOCKER_HUB && !path.contains(['/', '*']) { "library/" } else { "" };
        Self { host, path: [library, path].concat() }
    }
}

impl Pattern {
    pub fn matches(&self, name: &Name) -> bool {
        matches_stars(&self.0.host, &name.host) && matches_stars(&self.0.path, &name.path)
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (host, path) =
            if text == "*" { ("*", "*") } else { text.split_once('/').unwrap_or_default() };
        let is_host = (host == "localhost" || host == "*" || host.contains(['.', ':']))
            && host.chars().all(|c| c.is_ascii_alphanumeric() || "*.-:[]".contains(c));
        let is_allowed =
            |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "*._-".contains(c);
        if is_host && path.split('/').all(|part| !part.is_empty() && part.chars().all(is_allowed)) {
            return Ok(Self(Name::new(host, path)));
        }
        Err(format!(
            "{text:?} is not HOST/REPOSITORY with no tag or digest, such as registry.example.com/apps/*"
        ))
    }
}

//! A `Pattern` chooses images by registry and repository.
//!
//! The two are matched apart, so that a path cannot pose as a host. Each spelling of a host is made
//! the same first, or another spelling would escape a rule.

use serde::Deserialize;
use tollgate_sdk::Image;
use wildmatch::WildMatchPattern;

const DOCKER_HUB: &str = "docker.io";

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Name);

/// A host and a path, in the form in which they are compared.
pub struct Name {
    host: String,
    path: String,
}

/// `*` stands for any text, and the whole of `text` must match.
pub fn glob(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == text,
        Some((start, "")) => text.starts_with(start),
        Some(_) => WildMatchPattern::<'*', '\0'>::new(pattern).matches(text),
    }
}

impl Name {
    pub fn of(image: &Image) -> Self {
        Self::new(&image.registry, &image.repository)
    }

    fn new(host: &str, path: &str) -> Self {
        let mut host = host.to_ascii_lowercase();
        if let Some((name, port)) = host.rsplit_once(':')
            && let Ok(port) = port.parse::<u16>()
        {
            host = if port == 443 { name.to_owned() } else { format!("{name}:{port}") };
        }
        if let "index.docker.io" | "registry-1.docker.io" | "registry.hub.docker.com" = &*host {
            host = DOCKER_HUB.to_owned();
        }
        let library =
            if host == DOCKER_HUB && !path.contains(['/', '*']) { "library/" } else { "" };
        Self { host, path: [library, path].concat() }
    }
}

impl Pattern {
    pub fn matches(&self, name: &Name) -> bool {
        glob(&self.0.host, &name.host) && glob(&self.0.path, &name.path)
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

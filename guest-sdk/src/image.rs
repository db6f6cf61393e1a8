//! Image references, read as a container runtime reads them.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use tollgate_kubernetes::image::{
    DOCKER_HUB, Reference, canonical_host, is_docker_hub, is_path, is_registry, names_a_registry,
};

use crate::{Error, Result};

/// An image reference with its name in full: `nginx` is `docker.io/library/nginx`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub struct Image {
    /// `host[:port]`. It is `docker.io` for each of Docker Hub's names.
    pub registry: String,
    /// The path within the registry.
    pub repository: String,
    /// As written; see [`is_latest`](Self::is_latest).
    pub tag: Option<String>,
    /// Such as `sha256:…`.
    pub digest: Option<String>,
}

/// `host[:port][/path]`, which matches images on whole components.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct ImagePrefix {
    registry: String,
    path: String,
}

impl Image {
    /// The registry and repository, without tag or digest.
    pub fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }

    /// Whether the tag is `latest`, or defaults to it. A digest with no tag does not.
    pub fn is_latest(&self) -> bool {
        self.tag.as_ref().map_or(self.digest.is_none(), |tag| tag == "latest")
    }

    /// Whether the image is at or below `prefix`.
    pub fn is_under(&self, prefix: &ImagePrefix) -> bool {
        self.strip_prefix(prefix).is_some()
    }

    /// The components of the repository that follow `prefix`, if the image is under it.
    pub fn strip_prefix(&self, prefix: &ImagePrefix) -> Option<&str> {
        if canonical_host(&self.registry) != canonical_host(&prefix.registry) {
            return None;
        }
        let rest = self.repository.strip_prefix(&prefix.path)?;
        if rest.is_empty() || prefix.path.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }
}

impl FromStr for Image {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let reference = Reference::parse(text)
            .map_err(|problem| format!("{text:?} is not an image reference: {problem}"))?;
        Ok(Self {
            registry: reference.host().into(),
            repository: reference.repository(),
            tag: reference.tag.map(String::from),
            digest: reference.digest.map(String::from),
        })
    }
}

impl FromStr for ImagePrefix {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let prefix = text.strip_suffix('/').unwrap_or(text);
        let (registry, path) = prefix.split_once('/').unwrap_or((prefix, ""));
        let has_valid_path = registry == prefix || is_path(path);
        if !(names_a_registry(registry) && is_registry(registry) && has_valid_path) {
            return Err(
                format!("{text:?} is not host[:port][/path], such as docker.io/library").into()
            );
        }
        let registry = if is_docker_hub(registry) { DOCKER_HUB } else { registry };
        Ok(Self { registry: registry.into(), path: path.into() })
    }
}

impl TryFrom<String> for Image {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl TryFrom<String> for ImagePrefix {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Image {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name())?;
        self.tag.iter().try_for_each(|tag| write!(out, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(out, "@{digest}"))
    }
}

impl fmt::Display for ImagePrefix {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let separator = if self.path.is_empty() { "" } else { "/" };
        write!(out, "{}{separator}{}", self.registry, self.path)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use regex_lite::Regex;

    use super::*;

    fn digest() -> String {
        format!("sha256:{}", "0a".repeat(32))
    }

    #[test]
    fn names_are_completed() -> Result<()> {
        for (written, full) in [
            ("nginx", "docker.io/library/nginx"),
            ("nginx:5000", "docker.io/library/nginx:5000"),
            ("example.com", "docker.io/library/example.com"),
            ("bitnami/redis:7", "docker.io/bitnami/redis:7"),
            ("index.docker.io/nginx", "docker.io/library/nginx"),
            ("localhost/app", "localhost/app"),
            ("mirror:5000/app", "mirror:5000/app"),
            ("[::1]:5000/app:V1", "[::1]:5000/app:V1"),
        ] {
            assert_eq!(written.parse::<Image>()?.to_string(), full);
        }
        Ok(())
    }

    #[test]
    fn a_reference_may_have_both_a_tag_and_a_digest() -> Result<()> {
        let image: Image = format!("registry.example.com/app:1@{}", digest()).parse()?;
        assert_eq!((image.tag.as_deref(), image.digest), (Some("1"), Some(digest())));
        assert!(!format!("app@{}", digest()).parse::<Image>()?.is_latest());
        assert!("app".parse::<Image>()?.is_latest());
        Ok(())
    }

    #[test]
    fn lengths_are_limited() {
        let parses = |text: String| text.parse::<Image>().is_ok();
        assert!(parses(format!("a.b/{}:{}", "r".repeat(255), "t".repeat(128))));
        assert!(!parses(format!("a.b/{}", "r".repeat(256))));
        assert!(!parses(format!("a:{}", "t".repeat(129))));
        assert!(!parses("f".repeat(64)));
    }

    #[test]
    fn prefixes_match_whole_components() -> Result<()> {
        for (image, prefix, rest) in [
            ("example.com/team/app", "example.com", Some("team/app")),
            ("EXAMPLE.com/team/app", "example.com/team/", Some("app")),
            ("example.com/team:1", "example.com/team", Some("")),
            ("nginx", "index.docker.io/library", Some("nginx")),
            ("registry-1.docker.io/team/app", "docker.io", Some("team/app")),
            ("nginx", "registry.hub.docker.com", Some("library/nginx")),
            ("example.com:443/app", "example.com", Some("app")),
            ("example.com/team-b/app", "example.com/team", None),
            ("example.com.evil.test/app", "example.com", None),
            ("example.com:5000/app", "example.com", None),
            ("evil.test/example.com/app", "example.com", None),
        ] {
            assert_eq!(image.parse::<Image>()?.strip_prefix(&prefix.parse()?), rest, "{image}");
        }
        for prefix in ["", "bitnami", "https://example.com", "example.com/*", "a.b/app:1"] {
            assert!(prefix.parse::<ImagePrefix>().is_err(), "{prefix}");
        }
        Ok(())
    }

    #[test]
    fn parsing_agrees_with_the_grammar() {
        let label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
        let host = format!(r"(?:{label}(?:\.{label})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?");
        let component = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
        let rest = format!(
            r"({component}(?:/{component})*)(?::(\w[\w.-]*))?(?:@(sha256:[0-9a-f]{{64}}))?$"
        );
        let has_host = Regex::new("^(localhost|[^/@]*[.:A-Z][^/@]*)/").unwrap();
        let with_host = Regex::new(&format!("^({host}|{component})/{rest}")).unwrap();
        let without_host = Regex::new(&format!("^(){rest}")).unwrap();

        let digest = format!("@{}", digest());
        let words = ["a", "app", "0", "5000", "localhost", "example.com", "B", "[::1]", "é", " "];
        let joints = ["/", "/", "/", ":", ":", ".", "-", "--", "_", "__", "", "@", &digest];
        let mut rng = Rng::with_seed(1);
        let mut valid = 0;
        for _ in 0..10_000 {
            let mut text = String::new();
            for i in 0..rng.u8(..8) {
                let word = (i % 2 == 0) != (rng.u8(..12) == 0);
                text += if word { rng.choice(words) } else { rng.choice(joints) }.unwrap();
            }
            let grammar = if has_host.is_match(&text) { &with_host } else { &without_host };
            let parts = grammar.captures(&text);
            let image = text.parse::<Image>();
            assert_eq!(parts.is_some(), image.is_ok(), "{text:?}");
            let (Some(parts), Ok(image)) = (parts, image) else { continue };
            let name = match (&parts[1], &parts[2]) {
                ("", path) if path.contains('/') => format!("docker.io/{path}"),
                ("", path) => format!("docker.io/library/{path}"),
                (host, path) => format!("{host}/{path}"),
            };
            assert_eq!(image.name(), name);
            assert_eq!(image.tag.as_deref(), parts.get(3).map(|tag| tag.as_str()));
            assert_eq!(image.digest.as_deref(), parts.get(4).map(|digest| digest.as_str()));
            assert_eq!(image.to_string().parse::<Image>().unwrap(), image);
            valid += 1;
        }
        assert!(valid > 1000, "only {valid} references were valid");
    }
}

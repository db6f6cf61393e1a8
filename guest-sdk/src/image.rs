//! Image references, read as a container runtime reads them.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::{Error, Result};

const DOCKER_HUB: &str = "docker.io";
const MAX_REPOSITORY: usize = 255;
const MAX_TAG: usize = 128;

/// An image reference with its name in full: `nginx` is `docker.io/library/nginx`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub struct Image {
    /// `host[:port]`.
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
        if !self.registry.eq_ignore_ascii_case(&prefix.registry) {
            return None;
        }
        let rest = self.repository.strip_prefix(&prefix.path)?;
        if rest.is_empty() || prefix.path.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }
}

impl FromStr for Image {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (rest, digest) = split(text, '@');
        let (registry, rest) = match rest.split_once('/') {
            Some((first, rest)) if names_a_host(first) => (canonical(first), rest),
            _ => (DOCKER_HUB, rest),
        };
        let (path, tag) = split(rest, ':');
        let library = if registry == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
        let repository = [library, path].concat();

        let problem = if is_hex(text, 64) {
            "it is an image ID"
        } else if !is_registry(registry) {
            "its registry must be host[:port]"
        } else if !is_path(&repository) {
            "its repository must be at most 255 lower-case letters, digits and separators"
        } else if !tag.is_none_or(is_tag) {
            "its tag must be at most 128 letters, digits, `_`, `.` and `-`"
        } else if !digest.is_none_or(is_digest) {
            "its digest must be sha256, sha384 or sha512 in lower-case hexadecimal"
        } else {
            let (tag, digest) = (tag.map(String::from), digest.map(String::from));
            return Ok(Self { registry: registry.into(), repository, tag, digest });
        };
        Err(format!("{text:?} is not an image reference: {problem}").into())
    }
}

impl FromStr for ImagePrefix {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (registry, path) = split(text.strip_suffix('/').unwrap_or(text), '/');
        if !(names_a_host(registry) && is_registry(registry) && path.is_none_or(is_path)) {
            return Err(
                format!("{text:?} is not host[:port][/path], such as docker.io/library").into()
            );
        }
        Ok(Self { registry: canonical(registry).into(), path: path.unwrap_or_default().into() })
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

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(head, tail)| (head, Some(tail)))
}

/// Whether a first component is a registry, and not an account on Docker Hub.
fn names_a_host(component: &str) -> bool {
    component == "localhost"
        || component.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
}

fn canonical(registry: &str) -> &str {
    if registry == "index.docker.io" { DOCKER_HUB } else { registry }
}

fn made_of(text: &str, allowed: impl Fn(&u8) -> bool) -> bool {
    !text.is_empty() && text.as_bytes().iter().all(allowed)
}

fn is_registry(registry: &str) -> bool {
    let host = match registry.rsplit_once(':') {
        Some((host, port)) if made_of(port, u8::is_ascii_digit) => host,
        _ => registry,
    };
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(ipv6) => made_of(ipv6, |c| c.is_ascii_hexdigit() || *c == b':'),
        None => host.split('.').all(|label| {
            made_of(label, |c| c.is_ascii_alphanumeric() || *c == b'-')
                && label.trim_matches('-') == label
        }),
    }
}

fn is_path(path: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let separator = |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|c| c == b'-');
    path.len() <= MAX_REPOSITORY
        && path.split('/').all(|component| {
            component.starts_with(alphanumeric)
                && component.ends_with(alphanumeric)
                && component.split(alphanumeric).all(separator)
        })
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
        let with_host = Regex::new(&format!("^({host})/{rest}")).unwrap();
        let without_host = Regex::new(&format!("^(){rest}")).unwrap();

        let digest = format!("@{}", digest());
        let words = ["a", "app", "0", "5000", "localhost", "example.com", "B", "[::1]", "é", " "];
        let joints = ["/", "/", "/", ":", ":", ".", "-", "--", "_", "__", "", "@", &digest];
        let (mut rng, mut valid) = (Rng::with_seed(1), 0);
        for _ in 0..10_000 {
            let mut text = String::new();
            for i in 0..rng.u8(..8) {
                let word = (i % 2 == 0) != (rng.u8(..12) == 0);
                text += if word { rng.choice(words) } else { rng.choice(joints) }.unwrap();
            }
            let grammar = if has_host.is_match(&text) { &with_host } else { &without_host };
            let (parts, image) = (grammar.captures(&text), text.parse::<Image>());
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

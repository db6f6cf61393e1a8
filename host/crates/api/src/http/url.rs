//! The URLs that a policy calls, and the patterns that grant them.
//!
//! Part of a URL may come from the object being judged. A URL parser mends what is odd, and so may
//! the service, each in its own way. So nothing is mended here: a URL that could mean two things is
//! refused, and the rest are compared as text.

use std::fmt;
use std::str::FromStr;

const MAX_BYTES: usize = 8 << 10;
/// How many times a chain of proxies and a service are taken to decode one path.
const MAX_DECODINGS: usize = 4;

/// The messages do not quote the URL, which may hold a credential.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum UrlError {
    #[error("it must start with https:// or http://")]
    Scheme,
    #[error("it must not hold a user or a password; send those in a header")]
    Userinfo,
    #[error("its host must be a plain name or address with an optional port, and with no `*`")]
    Host,
    #[error("it must not hold a fragment, a backslash, a control character or a final space")]
    Character,
    #[error("its path must not hold a `.` or `..` segment, in any encoding")]
    DotSegment,
    #[error("its path does not decode to text")]
    Encoding,
    #[error("a `*` may only end it")]
    Wildcard,
    #[error("it is over 8 KiB")]
    TooLong,
}

/// With its origin in lower case and without a default port, and with a path that starts with `/`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Url {
    text: String,
    path_start: usize,
}

/// One URL, or with a final `*`, all that start with it. The host is always fixed.
pub struct UrlPattern {
    start: Url,
    is_prefix: bool,
}

impl Url {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// `scheme://host[:port]`, which is the part that is safe to show.
    pub fn origin(&self) -> &str {
        &self.text[..self.path_start]
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.origin())
    }
}

impl FromStr for Url {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        if text.len() > MAX_BYTES {
            return Err(UrlError::TooLong);
        } else if text.contains(|c: char| c.is_control() || c == '#' || c == '\\')
            || text.ends_with(' ')
        {
            return Err(UrlError::Character);
        }
        let (scheme, rest) = text.split_once("://").ok_or(UrlError::Scheme)?;
        let default_port = match &*scheme.to_ascii_lowercase() {
            "https" => ":443",
            "http" => ":80",
            _ => return Err(UrlError::Scheme),
        };
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        check_authority(authority)?;
        check_path(target.split('?').next().unwrap_or_default())?;
        let authority = authority.strip_suffix(default_port).unwrap_or(authority);
        let origin = format!("{scheme}://{authority}").to_ascii_lowercase();
        let root = if target.starts_with('/') { "" } else { "/" };
        Ok(Self { path_start: origin.len(), text: format!("{origin}{root}{target}") })
    }
}

impl UrlPattern {
    pub fn covers(&self, url: &Url) -> bool {
        if self.is_prefix { url.text.starts_with(&self.start.text) } else { *url == self.start }
    }
}

impl FromStr for UrlPattern {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let Some(prefix) = text.strip_suffix('*') else {
            let start: Url = text.parse()?;
            return match start.text.contains('*') {
                true => Err(UrlError::Wildcard),
                false => Ok(Self { start, is_prefix: false }),
            };
        };
        // With the `*` in place, one that would extend the host is refused.
        let mut start: Url = text.parse()?;
        if prefix.contains('*') {
            return Err(UrlError::Wildcard);
        }
        start.text.pop();
        Ok(Self { start, is_prefix: true })
    }
}

fn check_authority(authority: &str) -> Result<(), UrlError> {
    if authority.contains('@') {
        return Err(UrlError::Userinfo);
    }
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (authority, None),
    };
    let is_host = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
            !host.is_empty() && host.chars().all(is_plain)
        }
    };
    let is_port = |port: &str| port.parse::<u16>().is_ok() && !port.starts_with(['+', '0']);
    if is_host && port.is_none_or(is_port) { Ok(()) } else { Err(UrlError::Host) }
}

/// Some servers decode a path more than once, take `\` for `/`, or drop what follows a `;`.
fn check_path(path: &str) -> Result<(), UrlError> {
    let is_dots = |segment: &str| {
        matches!(segment.split([';', '?', '#']).next().map(str::trim), Some("." | ".."))
    };
    let mut path = path.to_owned();
    for _ in 0..=MAX_DECODINGS {
        if path.split(['/', '\\']).any(is_dots) {
            return Err(UrlError::DotSegment);
        } else if path.contains(char::is_control) {
            return Err(UrlError::Character);
        }
        let decoded = percent_decoded(&path).ok_or(UrlError::Encoding)?;
        if decoded == path {
            return Ok(());
        }
        path = decoded;
    }
    Err(UrlError::Encoding)
}

/// A `%` that starts no escape stays. None if the result is not UTF-8.
fn percent_decoded(text: &str) -> Option<String> {
    let mut decoded = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    while let Some((first, after)) = rest.split_first() {
        let escaped = after.get(..2).filter(|_| *first == b'%').and_then(|it| hex::decode(it).ok());
        rest = if escaped.is_some() { &after[2..] } else { after };
        decoded.push(escaped.map_or(*first, |bytes| bytes[0]));
    }
    String::from_utf8(decoded).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_that_could_mean_two_things_is_refused() {
        for (url, error) in [
            ("ftp://a.example/", UrlError::Scheme),
            ("https:/a.example/", UrlError::Scheme),
            (" https://a.example/", UrlError::Scheme),
            ("https://a.example@b.example/", UrlError::Userinfo),
            ("https://a.example:443@b.example/", UrlError::Userinfo),
            ("https:///a.example/", UrlError::Host),
            ("https://a%2eexample/", UrlError::Host),
            ("https://a\u{3002}example/", UrlError::Host),
            ("https://a.example:/", UrlError::Host),
            ("https://a.example:0443/", UrlError::Host),
            ("https://a.example:80:443/", UrlError::Host),
            ("https://[::1/", UrlError::Host),
            ("https://a.example\\@b.example/", UrlError::Character),
            ("https://a.example/a#b", UrlError::Character),
            ("https://a.example/a/.\t./b", UrlError::Character),
            ("https://a.example/a/..%00/b", UrlError::Character),
            ("https://a.example/a/.. ", UrlError::Character),
            ("https://a.example/a/../b", UrlError::DotSegment),
            ("https://a.example/a/..?b", UrlError::DotSegment),
            ("https://a.example/a/./b", UrlError::DotSegment),
            ("https://a.example/a/%2E%2e/b", UrlError::DotSegment),
            ("https://a.example/a/..%2fb", UrlError::DotSegment),
            ("https://a.example/a/..%5cb", UrlError::DotSegment),
            ("https://a.example/a/..%3fb", UrlError::DotSegment),
            ("https://a.example/a/%252e%252e/b", UrlError::DotSegment),
            ("https://a.example/a/..;x/b", UrlError::DotSegment),
            ("https://a.example/a/%c0%ae%c0%ae/b", UrlError::Encoding),
            ("https://a.example/a/%25252525252e/b", UrlError::Encoding),
        ] {
            assert_eq!(url.parse::<Url>().err(), Some(error), "{url}");
        }
    }

    #[test]
    fn a_pattern_covers_one_url_or_those_that_start_with_it() {
        for (pattern, url, is_covered) in [
            ("https://a.example/x", "HTTPS://A.example:443/x", true),
            ("https://a.example", "https://a.example/", true),
            ("http://[::1]:8080/x", "http://[::1]:8080/x", true),
            ("https://a.example/x", "https://a.example/x/y", false),
            ("https://a.example/x", "https://a.example/x?y", false),
            ("https://a.example/x", "https://a.example/X", false),
            ("https://a.example/x", "http://a.example/x", false),
            ("https://a.example/x?*", "https://a.example/x?y=../z", true),
            ("https://a.example/x/*", "https://a.example/x/a%2Fb..c/100%", true),
            ("https://a.example/x/*", "https://a.example/xy", false),
            ("https://a.example/*", "https://a.example.other.example/", false),
            ("https://a.example/*", "https://a.example:8443/", false),
        ] {
            let covers = pattern.parse::<UrlPattern>().unwrap().covers(&url.parse().unwrap());
            assert_eq!(covers, is_covered, "{pattern} {url}");
        }
    }

    #[test]
    fn a_pattern_always_fixes_its_host() {
        for pattern in [
            "*",
            "https://*",
            "https://*.example/",
            "https://a.example*",
            "https://a.example:8*",
            "https://a.example/*/x",
            "https://a.example/*/*",
        ] {
            assert!(pattern.parse::<UrlPattern>().is_err(), "{pattern}");
        }
    }
}

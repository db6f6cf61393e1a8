//! URLs as Go's `net/url` reads them.
//!
//! The `url` crate follows browsers, which add, drop and rewrite parts. Go keeps what was written,
//! and policies compare against that.

use std::fmt::Write;

use crate::Arena;
use crate::error::{Result, invalid};

type Parsed<T> = std::result::Result<T, String>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Url<'a> {
    pub scheme: &'a str,
    user: &'a str,
    /// With its port, and with the brackets of an IPv6 address.
    pub host: &'a str,
    /// What follows the scheme of a URL such as `mailto:a@example.com`.
    opaque: &'a str,
    path: &'a str,
    query: &'a str,
    fragment: &'a str,
}

impl<'a> Url<'a> {
    /// Accepts an absolute URL or an absolute path.
    pub fn check(text: &'a str, arena: &'a Arena) -> Parsed<()> {
        Self::split(text, true, arena).map(drop).map_err(|why| format!("parse {text:?}: {why}"))
    }

    pub fn parse(text: &'a str, arena: &'a Arena) -> Result<Self> {
        let (before, fragment) = text.split_once('#').unwrap_or((text, ""));
        let url = Self::check(text, arena)
            .and_then(|()| unescape(fragment))
            .and_then(|_| Self::split(before, false, arena))
            .map_err(|why| invalid!("URL parse error during conversion from string: {why}"))?;
        Ok(Self { fragment, ..url })
    }

    /// In a `request`, a leading `//` with no scheme starts a path and not a host.
    fn split(text: &'a str, request: bool, arena: &'a Arena) -> Parsed<Self> {
        if text.bytes().any(|byte| byte.is_ascii_control()) {
            return Err("net/url: invalid control character in URL".into());
        }
        let mut url = Self::default();
        let rest = match text.split_once(':') {
            None if text.is_empty() => return Err("empty url".into()),
            None if text == "*" => return Ok(Self { path: text, ..url }),
            Some(("", _)) => return Err("missing protocol scheme".into()),
            Some((scheme, rest)) if is_scheme(scheme) => {
                url.scheme = arena.alloc_str(&scheme.to_ascii_lowercase());
                rest
            }
            _ => text,
        };
        (url.path, url.query) = rest.split_once('?').unwrap_or((rest, ""));
        if !url.path.starts_with('/') {
            if url.scheme.is_empty() {
                return Err("invalid URI for request".into());
            }
            return Ok(Self { opaque: url.path, path: "", ..url });
        }
        if let Some(rest) = url.path.strip_prefix("//")
            && (!url.scheme.is_empty() || !(request || rest.starts_with('/')))
        {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            let host = arena.alloc_str(&read_host(host)?);
            if !user.bytes().all(|byte| is_plain(byte, b"!$&'()*+,;=:%@")) {
                return Err("net/url: invalid userinfo".into());
            }
            unescape(user)?;
            url = Self { user, host, path, ..url };
        }
        unescape(url.path).map(|_| url)
    }

    /// The host without brackets, and the port.
    pub fn hostname_and_port(&self) -> (&'a str, &'a str) {
        let split = self.host.rsplit_once(':').filter(|(_, port)| is_port(port));
        let (name, port) = split.unwrap_or((self.host, ""));
        (name.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(name), port)
    }

    pub fn escaped_path(&self) -> String {
        if self.path.bytes().all(|byte| is_plain(byte, b"!$&'()*+,;=:@[]%/")) {
            return self.path.into();
        }
        let mut out = String::new();
        for byte in unescape(self.path).unwrap_or_default() {
            match is_plain(byte, b"$&+,/:;=@") {
                true => out.push(byte.into()),
                false => _ = write!(out, "%{byte:02X}"),
            }
        }
        out
    }

    /// The decoded pairs of the query. As in Go, a malformed pair is left out.
    pub fn query_pairs(&self) -> impl Iterator<Item = (String, String)> {
        let decode = |text: &str| unescape(&text.replace('+', " ")).ok().map(lossy);
        self.query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';')).filter_map(
            move |pair| {
                let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
                Some((decode(key)?, decode(value)?))
            },
        )
    }
}

fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

fn is_plain(byte: u8, also: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || also.contains(&byte)
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn read_host(host: &str) -> Parsed<String> {
    let port = match host.starts_with('[') {
        true => host.rsplit_once(']').ok_or("missing ']' in host")?.1,
        false => host.rfind(':').map_or("", |colon| &host[colon..]),
    };
    if !(port.is_empty() || port.strip_prefix(':').is_some_and(is_port)) {
        return Err(format!("invalid port {port:?} after host"));
    }
    let unfit = |byte: &u8| byte.is_ascii() && !is_plain(*byte, b"!$&'()*+,;=:[]<>\"%");
    if let Some(byte) = host.bytes().find(unfit) {
        return Err(format!("invalid character \"{}\" in host name", char::from(byte)));
    }
    // An escape may not hide an ASCII letter, which would make two spellings of one host.
    let hides_ascii = |escape: &&str| *escape < "8" && !escape.starts_with("25");
    if let Some(escape) = host.split('%').skip(1).find(hides_ascii) {
        return Err(format!("invalid URL escape \"%{escape:.2}\""));
    }
    unescape(host).map(lossy)
}

fn unescape(text: &str) -> Parsed<Vec<u8>> {
    let mut parts = text.split('%');
    let mut out = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let digits = part.get(..2).filter(|digits| !digits.starts_with('+'));
        let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        out.push(byte.ok_or_else(|| format!("invalid URL escape \"%{part:.2}\""))?);
        out.extend_from_slice(&part.as_bytes()[2..]);
    }
    Ok(out)
}

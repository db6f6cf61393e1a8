//! URLs as Go's `net/url` reads them.
//!
//! The `url` crate follows browsers, which add, drop and rewrite parts. Go keeps what was written,
//! and policies compare against that.

use std::fmt::Write;
use std::net::Ipv6Addr;

/// The signs that Go does not escape in each part, besides `-_.~`.
const IN_PATH: &[u8] = b"$&+,/:;=@";
const IN_FRAGMENT: &[u8] = b"$&+,/:;=?@!()*";

/// Why a text is not a URL, in Go's words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

type Result<T> = std::result::Result<T, Error>;

/// The parts of a URL as they were written. The methods decode them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Url<'a> {
    scheme: &'a str,
    /// What comes before an `@` in the authority.
    pub user: Option<&'a str>,
    /// None if the URL has no `//`.
    host: Option<&'a str>,
    /// What follows the scheme of a URL such as `mailto:a@example.com`.
    pub opaque: &'a str,
    path: &'a str,
    /// What follows a `?`.
    pub query: Option<&'a str>,
    fragment: &'a str,
}

/// Which of Go's two parsers to follow.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Reference,
    /// Nothing is relative, and a leading `//` with no scheme starts a path and not a host.
    Request,
}

impl<'a> Url<'a> {
    /// Go's `url.Parse`, which also accepts a relative reference.
    pub fn parse(text: &'a str) -> Result<Self> {
        let (before, fragment) = text.split_once('#').unwrap_or((text, ""));
        let url = Self::split(before, Form::Reference)?;
        unescape(fragment)?;
        Ok(Self { fragment, ..url })
    }

    /// Go's `url.ParseRequestURI`, which accepts an absolute URL or an absolute path.
    pub fn parse_request(text: &'a str) -> Result<Self> {
        Self::split(text, Form::Request).map_err(|why| Error(format!("parse {text:?}: {why}")))
    }

    fn split(text: &'a str, form: Form) -> Result<Self> {
        if text.bytes().any(|byte| byte.is_ascii_control()) {
            return refuse("net/url: invalid control character in URL");
        }
        let mut url = Self::default();
        let rest = match text.split_once(':') {
            None if text.is_empty() && form == Form::Request => return refuse("empty url"),
            None if text == "*" => return Ok(Self { path: text, ..url }),
            Some(("", _)) => return refuse("missing protocol scheme"),
            Some((scheme, rest)) if is_scheme(scheme) => {
                url.scheme = scheme;
                rest
            }
            _ => text,
        };
        url.path = rest;
        if let Some((path, query)) = rest.split_once('?') {
            url.path = path;
            url.query = Some(query);
        }
        if !url.path.starts_with('/') {
            if !url.scheme.is_empty() {
                return Ok(Self { opaque: url.path, path: "", ..url });
            }
            if form == Form::Request {
                return refuse("invalid URI for request");
            }
            if url.path.bytes().take_while(|byte| *byte != b'/').any(|byte| byte == b':') {
                return refuse("first path segment in URL cannot contain colon");
            }
        }
        if let Some(rest) = url.path.strip_prefix("//")
            && (!url.scheme.is_empty() || (form == Form::Reference && !rest.starts_with('/')))
        {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            url.path = path;
            url.set_authority(authority)?;
        }
        unescape(url.path).map(|_| url)
    }

    fn set_authority(&mut self, authority: &'a str) -> Result<()> {
        let mut host = authority;
        if let Some((user, after)) = authority.rsplit_once('@') {
            self.user = Some(user);
            host = after;
        }
        check_host(host)?;
        self.host = Some(host);
        let user = self.user.unwrap_or_default();
        if !user.bytes().all(|byte| is_plain(byte, b"!$&'()*+,;=:%@")) {
            return refuse("net/url: invalid userinfo");
        }
        unescape(user).map(drop)
    }

    /// In lower case.
    pub fn scheme(&self) -> String {
        self.scheme.to_ascii_lowercase()
    }

    /// With its port, and with the brackets of an IPv6 address.
    pub fn host(&self) -> String {
        decoded(self.host.unwrap_or_default())
    }

    /// Whether a path follows the scheme with no `//`, as in `file:/tmp`.
    pub fn omits_host(&self) -> bool {
        self.host.is_none() && !self.scheme.is_empty() && !self.path.is_empty()
    }

    /// The host without its port or brackets.
    pub fn hostname(&self) -> String {
        let (name, _) = self.split_port();
        decoded(name.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(name))
    }

    /// Empty if there is none.
    pub fn port(&self) -> &'a str {
        self.split_port().1
    }

    fn split_port(&self) -> (&'a str, &'a str) {
        let host = self.host.unwrap_or_default();
        host.rsplit_once(':').filter(|(_, port)| is_port(port)).unwrap_or((host, ""))
    }

    /// The decoded path.
    pub fn path(&self) -> String {
        decoded(self.path)
    }

    /// Go's `RawPath`: the path as it was written, or empty if Go would write it the same way.
    pub fn raw_path(&self) -> &'a str {
        if self.path == "*" { "" } else { unless_usual(self.path, IN_PATH) }
    }

    /// The path as it was written if that is a valid way, and otherwise as Go writes it.
    pub fn escaped_path(&self) -> String {
        match self.path.bytes().all(|byte| is_plain(byte, b"!$&'()*+,;=:@[]%/")) {
            true => self.path.into(),
            false => escape(&unescape(self.path).unwrap_or_default(), IN_PATH),
        }
    }

    /// The decoded fragment.
    pub fn fragment(&self) -> String {
        decoded(self.fragment)
    }

    /// Go's `RawFragment`, which is to the fragment what [`Self::raw_path`] is to the path.
    pub fn raw_fragment(&self) -> &'a str {
        unless_usual(self.fragment, IN_FRAGMENT)
    }

    /// The decoded pairs of the query. As in Go, a malformed pair is left out.
    pub fn query_pairs(&self) -> impl Iterator<Item = (String, String)> {
        parse_query(self.query.unwrap_or_default()).flatten()
    }
}

impl PartialEq for Url<'_> {
    fn eq(&self, other: &Self) -> bool {
        let as_written = |url: &Self| (url.user, url.opaque, url.path, url.query, url.fragment);
        self.scheme.eq_ignore_ascii_case(other.scheme)
            && self.host() == other.host()
            && as_written(self) == as_written(other)
    }
}

/// Go's `url.ParseQuery`: each decoded key and value, or None for a pair that is malformed.
pub fn parse_query(query: &str) -> impl Iterator<Item = Option<(String, String)>> {
    query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
        if pair.contains(';') {
            return None;
        }
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        query_unescape(key).zip(query_unescape(value))
    })
}

/// Go's `url.QueryEscape`.
pub fn query_escape(text: &str) -> String {
    escape(text.as_bytes(), b" ").replace(' ', "+")
}

/// Go's `url.QueryUnescape`.
pub fn query_unescape(text: &str) -> Option<String> {
    path_unescape(&text.replace('+', " "))
}

/// Go's `url.PathUnescape`.
pub fn path_unescape(text: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&unescape(text).ok()?).into_owned())
}

fn refuse<T>(why: impl Into<String>) -> Result<T> {
    Err(Error(why.into()))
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

fn check_host(host: &str) -> Result<()> {
    let mut bracketed = None;
    let mut port = host.rfind(':').map_or("", |colon| &host[colon..]);
    if let Some(rest) = host.strip_prefix('[') {
        let Some((address, after)) = rest.rsplit_once(']') else {
            return refuse("missing ']' in host");
        };
        bracketed = Some(address);
        port = after;
    }
    if !(port.is_empty() || port.strip_prefix(':').is_some_and(is_port)) {
        return refuse(format!("invalid port {port:?} after host"));
    }
    let unfit = |byte: &u8| byte.is_ascii() && !is_plain(*byte, b"!$&'()*+,;=:[]<>\"%");
    if let Some(byte) = host.bytes().find(unfit) {
        return refuse(format!("invalid character \"{}\" in host name", char::from(byte)));
    }
    // An escape may not hide an ASCII letter, which would make two spellings of one host.
    let hides_ascii = |escape: &&str| *escape < "8" && !escape.starts_with("25");
    if let Some(escape) = host.split('%').skip(1).find(hides_ascii) {
        return refuse(format!("invalid URL escape \"%{escape:.2}\""));
    }
    let without_zone = bracketed.and_then(|address| address.split('%').next());
    if host.rfind('[').is_some_and(|at| at > 0)
        || without_zone.is_some_and(|address| address.parse::<Ipv6Addr>().is_err())
    {
        return refuse("invalid IP-literal");
    }
    unescape(host).map(drop)
}

/// Decodes a part that parsing has checked.
fn decoded(part: &str) -> String {
    String::from_utf8_lossy(&unescape(part).unwrap_or_default()).into_owned()
}

fn unless_usual<'a>(part: &'a str, plain_signs: &[u8]) -> &'a str {
    if escape(&unescape(part).unwrap_or_default(), plain_signs) == part { "" } else { part }
}

fn escape(bytes: &[u8], plain_signs: &[u8]) -> String {
    let mut out = String::new();
    for &byte in bytes {
        match is_plain(byte, plain_signs) {
            true => out.push(byte.into()),
            false => _ = write!(out, "%{byte:02X}"),
        }
    }
    out
}

fn unescape(text: &str) -> Result<Vec<u8>> {
    let mut parts = text.split('%');
    let mut out = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let digits = part.get(..2).filter(|digits| !digits.starts_with('+'));
        let Some(byte) = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) else {
            return refuse(format!("invalid URL escape \"%{part:.2}\""));
        };
        out.push(byte);
        out.extend_from_slice(&part.as_bytes()[2..]);
    }
    Ok(out)
}

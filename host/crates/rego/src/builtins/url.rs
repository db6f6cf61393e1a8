//! The builtins for URIs, which follow Go's `net/url`. Unlike a browser, it corrects nothing.

use std::net::Ipv6Addr;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};

use super::encoding::unescaped;
use super::{Builtin, Term};

const ESCAPED_IN_FRAGMENT: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'\'')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');
const ESCAPED_IN_PATH: &AsciiSet =
    &ESCAPED_IN_FRAGMENT.add(b'?').add(b'!').add(b'(').add(b')').add(b'*');

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "uri.is_valid" => {
            plain!(|call| call.is(|text| Url::parse(text).filter(|_| !text.is_empty())))
        }
        "uri.parse" => plain!(|call| Url::parse(call.text(0)?)?.described()),
        _ => return None,
    })
}

#[derive(Default)]
pub struct Url {
    pub scheme: String,
    opaque: String,
    has_user: bool,
    /// With the port.
    pub host: String,
    omits_host: bool,
    path: Escaped,
    pub query: Option<String>,
    fragment: Escaped,
}

#[derive(Default)]
struct Escaped {
    plain: String,
    /// As it was written, unless that is the usual way.
    raw: String,
}

impl Escaped {
    fn of(text: &str, usual: &'static AsciiSet) -> Option<Self> {
        let plain = unescaped(text)?;
        let is_usual = utf8_percent_encode(&plain, usual).to_string() == text;
        Some(Self { plain, raw: if is_usual { "" } else { text }.into() })
    }
}

fn is_made_of(text: &str, signs: &str) -> bool {
    text.chars().all(|it| it.is_ascii_alphanumeric() || signs.contains(it))
}

/// The name and the port. None if the port is no number.
fn split_port(host: &str) -> Option<(&str, &str)> {
    let (name, port) = match host.strip_prefix('[') {
        Some(rest) => {
            let (address, after) = rest.rsplit_once(']')?;
            address.split('%').next()?.parse::<Ipv6Addr>().ok()?;
            (address, after.strip_prefix(':').or(after.is_empty().then_some(""))?)
        }
        None => host.rsplit_once(':').unwrap_or((host, "")),
    };
    port.bytes().all(|it| it.is_ascii_digit()).then_some((name, port))
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
        if text.contains(|it: char| it.is_ascii_control()) {
            return None;
        }
        let is_scheme =
            |it: &str| it.starts_with(|it: char| it.is_ascii_alphabetic()) && is_made_of(it, "+-.");
        let (scheme, rest) =
            text.split_once(':').filter(|(it, _)| is_scheme(it)).unwrap_or(("", text));
        let (mut rest, query) =
            rest.split_once('?').map_or((rest, None), |(rest, it)| (rest, Some(it.into())));
        let fragment = Escaped::of(fragment, ESCAPED_IN_FRAGMENT)?;
        let mut url = Self { scheme: scheme.to_lowercase(), query, fragment, ..Self::default() };
        if !rest.starts_with('/') && !scheme.is_empty() {
            return Some(Self { opaque: rest.into(), ..url });
        } else if rest.split('/').next()?.contains(':') {
            return None;
        }
        match rest.strip_prefix("//").filter(|it| !scheme.is_empty() || !it.starts_with('/')) {
            Some(after) => {
                let authority;
                (authority, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
                url.set_authority(authority)?;
            }
            None => url.omits_host = !scheme.is_empty(),
        }
        Some(Self { path: Escaped::of(rest, ESCAPED_IN_PATH)?, ..url })
    }

    fn set_authority(&mut self, authority: &str) -> Option<()> {
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        split_port(host)?;
        unescaped(user).filter(|_| is_made_of(user, "-._:~!$&'()*+,;=%@"))?;
        // Only what is not ASCII may be escaped in a host, and the sign itself.
        let may_be_escaped = |rest: &str| rest.starts_with("25") || rest >= "8";
        let ascii = host.replace(|it: char| !it.is_ascii(), "");
        let is_fit = is_made_of(&ascii, "-._~!$&'()*+,;=:[]<>\"%")
            && host.split('%').skip(1).all(may_be_escaped);
        (self.has_user, self.host) = (authority.contains('@'), unescaped(host).filter(|_| is_fit)?);
        Some(())
    }

    pub fn escaped_path(&self) -> String {
        match self.path.raw.as_str() {
            raw if !raw.is_empty() && is_made_of(raw, "-._~!$&'()*+,;=:@[]%/") => raw.into(),
            _ => utf8_percent_encode(&self.path.plain, ESCAPED_IN_PATH).to_string(),
        }
    }

    fn described(&self) -> Value {
        let (hostname, port) = split_port(&self.host).unwrap_or_default();
        let Escaped { plain: path, raw } = &self.path;
        let fields = [
            ("scheme", &*self.scheme),
            ("hostname", hostname),
            ("port", port),
            ("path", path),
            ("raw_path", if raw.is_empty() { path } else { raw }),
            ("raw_query", self.query.as_deref().unwrap_or_default()),
            ("fragment", &self.fragment.plain),
        ];
        fields.into_iter().filter(|(_, text)| !text.is_empty()).collect()
    }

    /// The JSON of Go's `url.URL`.
    pub fn as_in_go(&self) -> Value {
        json!({
            "Scheme": self.scheme, "Opaque": self.opaque, "User": self.has_user.then(|| json!({})),
            "Host": self.host, "OmitHost": self.omits_host, "Path": self.path.plain, "RawPath": self.path.raw,
            "ForceQuery": self.query.as_deref() == Some(""), "RawQuery": self.query.as_deref().unwrap_or_default(),
            "Fragment": self.fragment.plain, "RawFragment": self.fragment.raw,
        })
    }
}

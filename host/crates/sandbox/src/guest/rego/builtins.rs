//! This module implements Rego builtins that OPA does not compile into a module.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use semver::Version;
use serde_json::{Value, json};
use tollgate_api::document;
use tollgate_api::json;
use tollgate_api::review::Fault;
use tracing::Level;

use super::sprintf::sprintf;
use super::term::Term;
use crate::runtime::Output;

pub struct Call<'a> {
    pub arguments: Vec<Term>,
    /// The time, which stays the same throughout one evaluation.
    pub now: Timestamp,
    pub output: &'a Output,
}

/// A result of None is Rego's undefined.
pub type Builtin = fn(&Call) -> Result<Option<Term>, Fault>;

/// Maps a module's builtin ids to implementations. Fails if Tollgate lacks any.
pub fn resolve(wanted: BTreeMap<String, u32>) -> Result<BTreeMap<u32, Builtin>, Fault> {
    let missing: Vec<_> = wanted.keys().filter(|name| named(name).is_none()).cloned().collect();
    if !missing.is_empty() {
        let names = missing.join(", ");
        return Err(Fault::Error(format!("it needs Rego builtins that Tollgate lacks: {names}")));
    }
    Ok(wanted.iter().filter_map(|(name, id)| Some((*id, named(name)?))).collect())
}

/// A builtin that cannot fault, and whose result is JSON.
macro_rules! plain {
    (|$call:ident| $result:expr) => {
        |$call| {
            let result = || Some(json!($result));
            Ok(result().map(Term::from))
        }
    };
}

fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "sprintf" => |call| match call.arguments.as_slice() {
            [Term::String(format), Term::Array(values)] => {
                Ok(Some(Term::String(sprintf(format, values)?)))
            }
            _ => Ok(None),
        },
        "trace" => plain!(|call| call.trace()?),
        "strings.any_prefix_match" => plain!(|call| call.any_pair(|a, b| a.starts_with(b))?),
        "strings.any_suffix_match" => plain!(|call| call.any_pair(|a, b| a.ends_with(b))?),
        "base64url.encode_no_pad" => plain!(|call| BASE64_URL_SAFE_NO_PAD.encode(call.text(0)?)),
        "hex.encode" => plain!(|call| hex::encode(call.text(0)?)),
        "hex.decode" => plain!(|call| String::from_utf8_lossy(&hex::decode(call.text(0)?).ok()?)),
        "urlquery.encode" => plain!(|call| query_escaped(call.text(0)?)),
        "urlquery.decode" => plain!(|call| query_unescaped(call.text(0)?)?),
        "urlquery.encode_object" => plain!(|call| query(call.arguments.first()?)?),
        "urlquery.decode_object" => plain!(|call| parsed_query(call.text(0)?)?),
        "json.is_valid" => plain!(|call| call.is(|text| json::tree::<Value>(text.as_bytes()).ok())),
        "json.patch" => plain!(|call| patched(call.arguments.first()?, call.arguments.get(1)?)?),
        "yaml.marshal" => plain!(|call| document::to_yaml(&call.arguments.first()?.json()).ok()?),
        "yaml.unmarshal" => plain!(|call| from_yaml(call.text(0)?)?),
        "yaml.is_valid" => plain!(|call| call.is(from_yaml)),
        "glob.quote_meta" => plain!(|call| glob_escaped(call.text(0)?)),
        "regex.split" => plain!(|call| split(&call.regex(0)?, call.text(1)?)),
        "regex.find_n" => plain!(|call| call.find_n()?),
        "regex.template_match" => plain!(|call| call.template()?.is_match(call.text(1)?)),
        "semver.is_valid" => plain!(|call| call.is(version)),
        "semver.compare" => {
            plain!(|call| version(call.text(0)?)?.cmp_precedence(&version(call.text(1)?)?) as i8)
        }
        "time.now_ns" => |call| Ok(Some(Term::integer(call.now.as_nanosecond()))),
        "time.parse_rfc3339_ns" => {
            plain!(|call| i64::try_from(call.text(0)?.parse::<Timestamp>().ok()?.as_nanosecond())
                .ok()?)
        }
        "time.date" => plain!(|call| date(call.arguments.first()?)?),
        _ => return None,
    })
}

impl Call<'_> {
    fn text(&self, index: usize) -> Option<&str> {
        self.arguments.get(index)?.as_str()
    }

    fn regex(&self, index: usize) -> Option<Regex> {
        Regex::new(self.text(index)?).ok()
    }

    fn is<T>(&self, parse: impl Fn(&str) -> Option<T>) -> bool {
        self.text(0).and_then(parse).is_some()
    }

    fn trace(&self) -> Option<bool> {
        self.output.log(Level::DEBUG, self.text(0)?.as_bytes());
        Some(true)
    }

    fn any_pair(&self, test: fn(&str, &str) -> bool) -> Option<bool> {
        let [texts, patterns] = self.arguments.as_slice() else { return None };
        let (texts, patterns) = (texts.strings()?, patterns.strings()?);
        Some(texts.iter().any(|text| patterns.iter().any(|pattern| test(text, pattern))))
    }

    fn find_n(&self) -> Option<Vec<&str>> {
        let limit = usize::try_from(self.arguments.get(2)?.as_i64()?).unwrap_or(usize::MAX);
        let (regex, text) = (self.regex(0)?, self.text(1)?);
        Some(regex.find_iter(text).take(limit).map(|found| found.as_str()).collect())
    }

    /// Literal text, with regular expressions between the delimiters.
    fn template(&self) -> Option<Regex> {
        let (opening, closing): (char, char) =
            (self.text(2)?.parse().ok()?, self.text(3)?.parse().ok()?);
        let (mut pattern, mut depth) = (String::from("^"), 0_usize);
        for c in self.text(0)?.chars() {
            let before = depth;
            depth = (depth + usize::from(c == opening)).checked_sub(usize::from(c == closing))?;
            match (before, depth) {
                (0, 0) => pattern += &regex::escape(&c.to_string()),
                (0, _) => pattern.push('('),
                (_, 0) => pattern.push(')'),
                _ => pattern.push(c),
            }
        }
        Regex::new(&(pattern + "$")).ok()
    }
}

fn query_escaped(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b' ');
    utf8_percent_encode(text, ESCAPED).to_string().replace(' ', "+")
}

fn query_unescaped(text: &str) -> Option<String> {
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|pair| hex::decode(pair).is_ok());
    let decode = || percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    text.split('%').skip(1).all(is_escape).then(decode)
}

fn query(object: &Term) -> Option<String> {
    let Term::Object(members) = object else { return None };
    let mut pairs = Vec::new();
    for (key, values) in members {
        let key = query_escaped(key.as_str()?);
        pairs.extend(values.strings()?.iter().map(|each| format!("{key}={}", query_escaped(each))));
    }
    Some(pairs.join("&"))
}

fn parsed_query(text: &str) -> Option<BTreeMap<String, Vec<String>>> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for pair in text.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        members.entry(query_unescaped(key)?).or_default().push(query_unescaped(value)?);
    }
    Some(members)
}

fn patched(target: &Term, operations: &Term) -> Option<Value> {
    let mut operations = operations.json();
    for operation in operations.as_array_mut()? {
        for field in ["path", "from"] {
            if let Some(path) = operation.get_mut(field) {
                *path = pointer(path)?.into();
            }
        }
    }
    json::patch::bounded(&target.json(), &serde_json::from_value::<Vec<_>>(operations).ok()?).ok()
}

/// Rego also takes a path without its first slash, or as an array of segments.
fn pointer(path: &Value) -> Option<String> {
    let segment = |part: &Value| match part.as_str() {
        Some(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
        None => format!("/{part}"),
    };
    match path {
        Value::String(text) if text.is_empty() => Some(String::new()),
        Value::String(text) => Some(format!("/{}", text.trim_start_matches('/'))),
        other => Some(other.as_array()?.iter().map(segment).collect()),
    }
}

fn from_yaml(text: &str) -> Option<Value> {
    let first = document::values(text.as_bytes()).ok()?.into_iter().next();
    Some(first.map(|(_, value)| value).unwrap_or_default())
}

fn glob_escaped(text: &str) -> String {
    let escaped = |c| r"*?\[]{}".contains(c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escaped).collect()
}

/// Splits as Go does, which unlike Rust makes no empty piece for an empty match at either end.
fn split<'a>(regex: &Regex, text: &'a str) -> Vec<&'a str> {
    let is_cut = |found: &regex::Match| found.end() > 0 && found.start() < text.len();
    let (mut pieces, mut start) = (Vec::new(), 0);
    for found in regex.find_iter(text).filter(is_cut) {
        pieces.push(&text[start..found.start()]);
        start = found.end();
    }
    pieces.push(&text[start..]);
    pieces
}

fn version(text: &str) -> Option<Version> {
    text.strip_prefix('v').unwrap_or(text).parse().ok()
}

/// The year, month and day of `moment`, which is nanoseconds or `[nanoseconds, time zone]`.
fn date(moment: &Term) -> Option<[i16; 3]> {
    let (nanoseconds, zone) = match moment {
        Term::Array(parts) => (parts.first()?, parts.get(1).map_or(Some(""), Term::as_str)?),
        number => (number, ""),
    };
    let zone = match zone {
        "" | "UTC" => TimeZone::UTC,
        "Local" => TimeZone::system(),
        name => TimeZone::get(name).ok()?,
    };
    let date = Timestamp::from_nanosecond(nanoseconds.as_i64()?.into()).ok()?.to_zoned(zone).date();
    Some([date.year(), date.month().into(), date.day().into()])
}

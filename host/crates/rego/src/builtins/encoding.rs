//! The builtins that write and read other formats.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};
use tollgate_api::{document, json};
use uuid::{Uuid, Variant};

use super::{Builtin, Term};

/// Each line repeats the prefix, and the indent once for each level.
const MAX_INDENT_BYTES: usize = 64;

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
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
        "json.marshal_with_options" => {
            plain!(|call| marshalled(call.arguments.first()?, &call.arguments.get(1)?.json())?)
        }
        "uuid.parse" => plain!(|call| described(call.text(0)?.parse().ok()?)),
        _ => return None,
    })
}

/// Go makes its JSON safe to put in HTML.
fn html_safe(json: &str) -> String {
    json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}

pub fn go_json(term: &Term) -> String {
    html_safe(&term.json().to_string())
}

fn marshalled(term: &Term, options: &Value) -> Option<String> {
    let options = options.as_object()?;
    let text = |key, default| {
        options
            .get(key)
            .map_or(Some(default), Value::as_str)
            .filter(|it| it.len() <= MAX_INDENT_BYTES)
    };
    let (indent, prefix) = (text("indent", "\t")?, text("prefix", "")?);
    let is_pretty = options.get("pretty").map_or(Some(!options.is_empty()), Value::as_bool)?;
    options
        .keys()
        .all(|key| ["indent", "prefix", "pretty"].contains(&key.as_str()))
        .then_some(())?;
    if !is_pretty {
        return Some(go_json(term));
    }
    // JSON has no tab of its own, so each one is a level of indentation.
    let mut bytes = Vec::new();
    term.json()
        .serialize(&mut Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(b"\t")))
        .ok()?;
    let lines = html_safe(str::from_utf8(&bytes).ok()?).replace('\t', indent);
    Some(prefix.to_owned() + &lines.replace('\n', &format!("\n{prefix}")))
}

fn described(uuid: Uuid) -> Value {
    let variant = match uuid.get_variant() {
        Variant::RFC4122 => "RFC4122",
        Variant::Microsoft => "Microsoft",
        Variant::NCS => "Reserved",
        _ => "Future",
    };
    let (version, (low, middle, high, rest)) = (uuid.get_version_num(), uuid.as_fields());
    let mut fields = json!({"version": version, "variant": variant});
    if version == 1 || version == 2 {
        /// The tenths of a microsecond from 1582, where a UUID's time starts, to 1970.
        const TO_UNIX: i64 = 0x01B2_1DD2_1381_4000;
        let ticks = i64::from(high & 0xfff) << 48 | i64::from(middle) << 32 | i64::from(low);
        fields["time"] = (ticks - TO_UNIX).wrapping_mul(100).into();
        fields["nodeid"] =
            rest[2..].iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join("-").into();
        fields["macvariables"] =
            ["global:unicast", "global:multicast", "local:unicast", "local:multicast"]
                [usize::from(rest[2] & 3)]
            .into();
        fields["clocksequence"] = (u16::from_be_bytes([rest[0], rest[1]]) & 0x3fff).into();
    }
    if version == 2 {
        let domain = ["Person", "Group", "Org"].get(usize::from(rest[1]));
        fields["domain"] =
            domain.map_or(format!("Domain{}", rest[1]), |name| (*name).into()).into();
        fields["id"] = low.into();
    }
    fields
}

pub fn query_escaped(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b' ');
    utf8_percent_encode(text, ESCAPED).to_string().replace(' ', "+")
}

fn query_unescaped(text: &str) -> Option<String> {
    unescaped(&text.replace('+', " "))
}

pub fn unescaped(text: &str) -> Option<String> {
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|pair| hex::decode(pair).is_ok());
    let decode = || percent_decode_str(text).decode_utf8_lossy().into_owned();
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

//! The builtins for URIs and their queries.

use std::collections::BTreeMap;

use serde_json::Value;
use tollgate_go::url::{Url, parse_query, query_escape, query_unescape};

use crate::{Builtin, Term};

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "uri.is_valid" => {
            plain!(|call| call.text(0).is_some_and(|it| !it.is_empty() && Url::parse(it).is_ok()))
        }
        "uri.parse" => plain!(|call| described(&Url::parse(call.text(0)?).ok()?)),
        "urlquery.encode" => plain!(|call| query_escape(call.text(0)?)),
        "urlquery.decode" => plain!(|call| query_unescape(call.text(0)?)?),
        "urlquery.encode_object" => plain!(|call| encoded(call.arguments.first()?)?),
        "urlquery.decode_object" => plain!(|call| decoded(call.text(0)?)?),
        _ => return None,
    })
}

fn described(url: &Url) -> Value {
    let path = url.path();
    let fields = [
        ("scheme", &*url.scheme()),
        ("hostname", &url.hostname()),
        ("port", url.port()),
        ("path", &path),
        ("raw_path", if url.raw_path().is_empty() { &path } else { url.raw_path() }),
        ("raw_query", url.query.unwrap_or_default()),
        ("fragment", &url.fragment()),
    ];
    fields.into_iter().filter(|(_, text)| !text.is_empty()).collect()
}

/// Each value of the object is a string, or an array or set of them.
fn encoded(object: &Term) -> Option<String> {
    let Term::Object(members) = object else { return None };
    let mut pairs = Vec::new();
    for (key, values) in members.entries() {
        let key = query_escape(key.as_str()?);
        for value in values.items().unwrap_or(std::slice::from_ref(values)) {
            pairs.push(format!("{key}={}", query_escape(value.as_str()?)));
        }
    }
    Some(pairs.join("&"))
}

fn decoded(query: &str) -> Option<BTreeMap<String, Vec<String>>> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for pair in parse_query(query) {
        let (key, value) = pair?;
        members.entry(key).or_default().push(value);
    }
    Some(members)
}

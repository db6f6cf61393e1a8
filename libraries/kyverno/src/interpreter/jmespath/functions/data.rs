//! Kyverno's functions for encodings, hashes and collections.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::Digest;
use tollgate_cel::Value::{self, Bool, Int, List, Null};
use tollgate_yaml::Duplicates;

use super::{Call, Run};
use crate::interpreter::error::{Result, invalid};
use crate::interpreter::json::{self, Json};
use crate::interpreter::x509;

pub fn named(name: &str) -> Option<(usize, Run)> {
    Some(match name {
        "base64_encode" => (1, |call| call.string(BASE64_STANDARD.encode(call.text(0)?))),
        "base64_decode" => (1, |call| {
            let bytes =
                BASE64_STANDARD.decode(call.text(0)?.replace(['\r', '\n'], "")).map_err(invalid)?;
            call.string(String::from_utf8_lossy(&bytes))
        }),
        "md5" => (1, |call| call.string(hex::encode(md5::Md5::digest(call.text(0)?)))),
        "sha1" => (1, |call| call.string(hex::encode(sha1::Sha1::digest(call.text(0)?)))),
        "sha256" => (1, |call| call.string(hex::encode(sha2::Sha256::digest(call.text(0)?)))),
        "parse_json" => (1, |call| {
            json::from_tree(
                &serde_json::from_slice(call.text(0)?.as_bytes()).map_err(invalid)?,
                call.arena,
            )
        }),
        "parse_yaml" => (1, |call| json::from_tree(&yaml(call.text(0)?)?, call.arena)),
        "x509_decode" => (1, |call| x509::decode(call.text(0)?, call.arena)),
        "label_match" => (2, |call| {
            let labels = call.object(1)?;
            Ok(Bool(
                call.object(0)?
                    .members()
                    .all(|(key, value)| labels.field(key).is_some_and(|it| it.same(value))),
            ))
        }),
        "lookup" => (2, |call| match call.arguments[0] {
            List(_) if call.number(1)?.fract() != 0.0 => call.wrong(1, "a whole number"),
            List(items) => Ok(usize::try_from(call.number(1)? as i64)
                .ok()
                .and_then(|at| items.get(at))
                .map_or(Null, |it| *it)),
            _ => Ok(call.object(0)?.at(call.text(1)?)),
        }),
        "items" => (3, items),
        "object_from_lists" => (2, |call| {
            let keys: Option<Vec<_>> = call
                .items(0)?
                .iter()
                .map(|key| Some(&*call.arena.alloc_str(&json::scalar_text(*key)?)))
                .collect();
            let values = call.items(1)?.iter().copied().chain(std::iter::repeat(Null));
            Ok(json::map(
                keys.ok_or_else(|| invalid("a key must be a string"))?.into_iter().zip(values),
                call.arena,
            ))
        }),
        _ => return None,
    })
}

/// The first document, as Kubernetes reads it.
pub fn yaml(text: &str) -> Result<serde_json::Value> {
    let mut first = serde_json::Value::Null;
    let read = tollgate_yaml::read(text, Duplicates::LastWins, |document| {
        first = document.value;
        None
    });
    read.map(|()| first).map_err(invalid)
}

fn items<'a>(call: Call<'a, '_>) -> Result<Value<'a>> {
    let mut pairs: Vec<_> = match call.arguments[0] {
        List(items) => (0..).map(Int).zip(items.iter().copied()).collect(),
        _ => call.object(0)?.members().map(|(key, value)| (Value::String(key), value)).collect(),
    };
    pairs.sort_by(|a, b| a.0.text().cmp(b.0.text()));
    let names = [call.text(1)?, call.text(2)?];
    call.list(
        pairs
            .into_iter()
            .map(|(key, value)| json::map(names.into_iter().zip([key, value]), call.arena)),
    )
}

//! The functions that Kyverno adds to CEL. The larger libraries have modules of their own.

use serde_json::json;
use tollgate_cel::Value::{self, Duration, List, Null, String, Timestamp};
use tollgate_cel::{ANY_NUMBER, Arena, Civil};

use super::{encodings, http, images, math, patterns, resources};
use crate::interpreter::cluster::service_account;
use crate::interpreter::error::{Result, invalid, no_overload};
use crate::interpreter::global;
use crate::interpreter::jmespath::{Ambient, Evaluator};
use crate::interpreter::json::{self, Json};
use crate::interpreter::scope::Scope;

/// Each with a number of arguments that it takes.
pub const ALL: &[(&str, usize)] = &[
    ("cel.bind", 3),
    ("resource.Get", 2),
    ("resource.Get", 3),
    ("resource.Get", 4),
    ("resource.get", 2),
    ("resource.get", 3),
    ("resource.get", 4),
    ("resource.List", 1),
    ("resource.List", 2),
    ("resource.List", 3),
    ("resource.List", 4),
    ("resource.list", 1),
    ("resource.list", 2),
    ("resource.list", 3),
    ("resource.list", 4),
    ("resource.Post", 3),
    ("resource.Post", 4),
    ("resource.post", 3),
    ("resource.post", 4),
    ("resource.ToGVR", 2),
    ("resource.toGVR", 2),
    ("globalContext.Get", 1),
    ("globalContext.Get", 2),
    ("globalContext.get", 1),
    ("globalContext.get", 2),
    ("http.Get", 1),
    ("http.Get", 2),
    ("http.get", 1),
    ("http.get", 2),
    ("http.Post", 2),
    ("http.Post", 3),
    ("http.post", 2),
    ("http.post", 3),
    (".Get", 2),
    (".Get", 3),
    (".get", 2),
    (".get", 3),
    (".Post", 3),
    (".Post", 4),
    (".post", 3),
    (".post", 4),
    ("http.Client", 1),
    ("http.client", 1),
    ("image.GetMetadata", 1),
    ("image.getMetadata", 1),
    ("getImageData", 1),
    ("image", 1),
    ("parseImageReference", 1),
    ("isImage", 1),
    (".containsDigest", 1),
    (".registry", 1),
    (".repository", 1),
    (".tag", 1),
    (".digest", 1),
    (".identifier", 1),
    (".identifierWithSeparator", 1),
    ("verifyImageSignatures", 2),
    ("extractPayload", 2),
    ("verifyAttestationSignatures", 3),
    ("parseServiceAccount", 1),
    ("user.parseServiceAccount", 1),
    ("time.now", 0),
    ("time.toCron", 1),
    ("time.truncate", 2),
    ("random", 0),
    ("random", 1),
    ("random.random", 0),
    ("random.random", 1),
    ("listObjToMap", 4),
    ("transform.listObjToMap", 4),
    ("json.unmarshal", 1),
    ("json.marshal", 1),
    ("json.encode", 1),
    ("yaml.parse", 1),
    ("md5", 1),
    ("sha1", 1),
    ("sha256", 1),
    ("hash.md5", 1),
    ("hash.sha1", 1),
    ("hash.sha256", 1),
    ("base64.encode", 1),
    ("base64.decode", 1),
    ("gzip.compress", 1),
    ("gzip.decompress", 1),
    ("x509.decode", 1),
    ("regex.extract", 2),
    ("regex.extractAll", 2),
    ("regex.replace", 3),
    ("regex.replace", 4),
    ("math.abs", 1),
    ("math.sign", 1),
    ("math.ceil", 1),
    ("math.floor", 1),
    ("math.trunc", 1),
    ("math.sqrt", 1),
    ("math.isInf", 1),
    ("math.isNaN", 1),
    ("math.isFinite", 1),
    ("math.bitNot", 1),
    ("math.round", 1),
    ("math.round", 2),
    ("math.bitAnd", 2),
    ("math.bitOr", 2),
    ("math.bitXor", 2),
    ("math.bitShiftLeft", 2),
    ("math.bitShiftRight", 2),
    ("math.greatest", ANY_NUMBER),
    ("math.least", ANY_NUMBER),
];

/// Those that go by an ImageValidatingPolicy's attestors and attestations.
pub const OF_IMAGE_POLICIES: [&str; 3] =
    ["verifyImageSignatures", "verifyAttestationSignatures", "extractPayload"];

const DEFAULT_RANDOM: &str = "[0-9a-z]{8}";

/// Kyverno 1.18 gave most functions a second name. This gives the first.
pub fn canonical(name: &str) -> &str {
    match name {
        "resource.get" => "resource.Get",
        "resource.list" => "resource.List",
        "resource.post" => "resource.Post",
        "resource.toGVR" => "resource.ToGVR",
        "globalContext.get" => "globalContext.Get",
        "http.get" => "http.Get",
        "http.post" => "http.Post",
        "http.client" => "http.Client",
        ".get" => ".Get",
        ".post" => ".Post",
        "image.getMetadata" | "getImageData" => "image.GetMetadata",
        "parseImageReference" => "image",
        _ => match name.split_once('.') {
            Some(("hash" | "random" | "transform" | "user", bare)) => bare,
            _ => name,
        },
    }
}

/// `name` is canonical.
pub fn call<'v>(
    scope: Scope,
    name: &str,
    arguments: &[Value<'v>],
    arena: &'v Arena,
) -> Result<Value<'v>> {
    match name.split_once('.').unwrap_or((name, "")) {
        ("resource", _) => resources::call(*scope.cluster, name, arguments, arena),
        ("http", _) | ("", "Get" | "Post") => {
            http::call(scope.cluster.host, name, arguments, arena)
        }
        ("image" | "isImage" | "", _) => images::call(scope.test, name, arguments, arena),
        ("math", _) => math::call(name, arguments),
        ("regex", _) => patterns::call(name, arguments, arena),
        ("base64" | "gzip" | "json" | "yaml" | "x509" | "md5" | "sha1" | "sha256", _) => {
            encodings::call(name, arguments, arena)
        }
        _ => call_other(scope, name, arguments, arena),
    }
}

fn call_other<'v>(
    scope: Scope,
    name: &str,
    arguments: &[Value<'v>],
    arena: &'v Arena,
) -> Result<Value<'v>> {
    let host = scope.cluster.host;
    match (name, arguments) {
        ("globalContext.Get", [String(entry)]) => of_global(scope, entry, "", arena),
        ("globalContext.Get", [String(entry), String(projection)]) => {
            of_global(scope, entry, projection, arena)
        }
        ("parseServiceAccount", [String(user)]) => {
            let (namespace, name) = service_account(user).unwrap_or_default();
            json::from_tree(&json!({"Namespace": namespace, "Name": name}), arena)
        }
        ("time.now", []) => Value::timestamp(host.now(), arena).map_err(invalid),
        ("time.truncate", [Timestamp(time), Duration(step)]) => {
            Ok(Timestamp(arena.alloc(time.truncated(*step).map_err(invalid)?)))
        }
        ("time.toCron", [Timestamp(time)]) => {
            let Civil { month, day, days_since_sunday, second_of_day, .. } = time.as_written();
            let hour = second_of_day / 3600;
            let minute = second_of_day / 60 % 60;
            Ok(json::string(&format!("{minute} {hour} {day} {month} {days_since_sunday}"), arena))
        }
        ("random", [] | [String(_)]) => {
            let pattern = arguments.first().copied().unwrap_or(String(DEFAULT_RANDOM));
            let ambient = Ambient { random: &|| host.random(), ..Ambient::NONE };
            Evaluator { arena, ambient }.apply("random", &[pattern])
        }
        ("listObjToMap", [List(keys), List(values), String(key), String(value)]) => {
            if keys.len() != values.len() {
                return Err(invalid("listObjToMap must take lists of equal length"));
            }
            let mut members = Vec::new();
            for (named, valued) in keys.iter().zip(*values) {
                let no_key = || invalid(format!("listObjToMap needs a string under {key}"));
                members.push((named.at(key).as_text().ok_or_else(no_key)?, valued.at(value)));
            }
            Ok(json::map(members, arena))
        }
        _ => Err(no_overload(name)),
    }
}

/// As in Kyverno, an entry that does not exist is null.
fn of_global<'v>(
    scope: Scope,
    name: &str,
    projection: &str,
    arena: &'v Arena,
) -> Result<Value<'v>> {
    let Some(data) = global::get(scope, name, projection)? else { return Ok(Null) };
    let value = json::copied(data.value, arena)?;
    Ok(if data.is_decoded { json::with_doubles(value, arena) } else { value })
}

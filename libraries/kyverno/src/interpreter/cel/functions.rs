//! The functions that Kyverno adds to CEL.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tollgate_cel::Arena;
use tollgate_cel::Value::{self, Bool, Bytes, Double, Int, List, String};

use crate::interpreter::api_path::ApiPath;
use crate::interpreter::cluster::{Cluster, service_account};
use crate::interpreter::error::{Result, fault, invalid};
use crate::interpreter::image::{self, Image};
use crate::interpreter::jmespath::{Ambient, Evaluator};
use crate::interpreter::json::{self, Json};

/// Each with a number of arguments that it takes.
pub const ALL: &[(&str, usize)] = &[
    ("cel.bind", 3),
    ("resource.Get", 4),
    ("resource.List", 3),
    ("resource.Post", 3),
    ("image.GetMetadata", 1),
    ("image", 1),
    ("parseImageReference", 1),
    ("isImage", 1),
    (".containsDigest", 1),
    (".registry", 1),
    (".repository", 1),
    (".tag", 1),
    (".digest", 1),
    (".identifier", 1),
    ("parseServiceAccount", 1),
    ("time.now", 0),
    ("json.unmarshal", 1),
    ("yaml.parse", 1),
    ("md5", 1),
    ("sha1", 1),
    ("sha256", 1),
    ("base64.encode", 1),
    ("base64.decode", 1),
    ("math.abs", 1),
    ("math.ceil", 1),
    ("math.floor", 1),
    ("math.round", 1),
    ("math.trunc", 1),
    ("math.greatest", 1),
    ("math.greatest", 2),
    ("math.greatest", 3),
    ("math.least", 1),
    ("math.least", 2),
    ("math.least", 3),
];

pub fn call<'a>(
    cluster: Cluster,
    test: Value,
    name: &str,
    arguments: &[Value<'a>],
    arena: &'a Arena,
) -> Result<Value<'a>> {
    let copied = |found: Value| json::read_copy(found.to_json().map_err(fault)?.as_bytes(), arena);
    let shared =
        |name, argument| Evaluator { arena, ambient: Ambient::NONE }.apply(name, &[argument]);
    Ok(match (name, arguments) {
        ("resource.Get", [String(version), String(resource), String(namespace), String(name)]) => {
            copied(cluster.get(version, resource, namespace, name)?)?
        }
        ("resource.List", [String(version), String(resource), String(namespace)]) => {
            copied(cluster.list(&ApiPath::list(version, resource, namespace))?)?
        }
        ("resource.Post", [_, String("subjectaccessreviews"), review]) => {
            copied(cluster.review(review.at("spec"))?)?
        }
        ("image.GetMetadata", [String(image)]) if test.is_null() => {
            let mut data = image::fetch(image)?;
            let whole = data["configData"].take();
            json_patch::merge(&mut data, &whole);
            data["imageIndex"] = data["manifestList"].take();
            json::from_tree(&data, arena)?
        }
        ("image.GetMetadata", [image]) => {
            let given = test.at("images").items().iter().find(|it| it.at("image").same(*image));
            copied(*given.ok_or_else(|| invalid("the test's context lacks the image"))?)?
        }
        ("image" | "parseImageReference", [String(text)]) => {
            json::from_tree(&Image::parse(text)?.described(), arena)?
        }
        ("isImage", [String(text)]) => Bool(Image::parse(text).is_ok()),
        (".containsDigest", [image]) if let Some(String(digest)) = image.field("digest") => {
            Bool(!digest.is_empty())
        }
        (_, [image])
            if let Some(part) = name.strip_prefix('.').and_then(|name| image.field(name)) =>
        {
            part
        }
        ("parseServiceAccount", [String(user)]) => {
            let account = service_account(user).unwrap_or_default();
            json::from_tree(&json!({"Namespace": account.0, "Name": account.1}), arena)?
        }
        ("time.now", []) => Value::timestamp(cluster.host.now(), arena).map_err(invalid)?,
        ("json.unmarshal", [text]) => shared("parse_json", *text)?,
        ("yaml.parse", [text]) => shared("parse_yaml", *text)?,
        ("md5" | "sha1" | "sha256", [text]) => shared(name, *text)?,
        ("base64.encode", [Bytes(bytes)]) => json::string(&BASE64_STANDARD.encode(bytes), arena),
        ("base64.decode", [String(text)]) => {
            Bytes(arena.alloc_slice_copy(&BASE64_STANDARD.decode(text).map_err(invalid)?))
        }
        ("math.abs", [Int(number)]) => {
            Int(number.checked_abs().ok_or_else(|| invalid("integer overflow"))?)
        }
        ("math.abs", [Double(number)]) => Double(number.abs()),
        ("math.ceil", [Double(number)]) => Double(number.ceil()),
        ("math.floor", [Double(number)]) => Double(number.floor()),
        ("math.round", [Double(number)]) => Double(number.round()),
        ("math.trunc", [Double(number)]) => Double(number.trunc()),
        ("math.greatest" | "math.least", _) => {
            let numbers = if let [numbers @ List(_)] = arguments {
                *numbers
            } else {
                json::list(arguments.iter().copied(), arena)
            };
            shared(if name == "math.least" { "min" } else { "max" }, numbers)?
        }
        _ => return Err(invalid(format!("no such overload: {name}"))),
    })
}

//! The libraries for images. A parsed image is a map of its parts.

use tollgate_cel::Arena;
use tollgate_cel::Value::{self, Bool, String};

use crate::interpreter::error::{Result, invalid, no_overload};
use crate::interpreter::image::{self, Image};
use crate::interpreter::json::{self, Json};

/// `test` is what one of Kyverno's tests gives in place of the registries.
pub fn call<'v>(
    test: Value,
    name: &str,
    arguments: &[Value<'v>],
    arena: &'v Arena,
) -> Result<Value<'v>> {
    match (name, arguments) {
        ("image.GetMetadata", [String(image)]) if test.is_null() => {
            let mut data = image::fetch(image)?;
            let whole = data["configData"].take();
            json_patch::merge(&mut data, &whole);
            data["imageIndex"] = data["manifestList"].take();
            json::from_tree(&data, arena)
        }
        ("image.GetMetadata", [image]) => {
            let given = test.at("images").items().iter().find(|it| it.at("image").same(*image));
            json::copied(
                *given.ok_or_else(|| invalid("the test's context lacks the image"))?,
                arena,
            )
        }
        ("image", [String(text)]) => json::from_tree(&parts(Image::parse(text)?), arena),
        ("isImage", [String(text)]) => Ok(Bool(Image::parse(text).is_ok())),
        (".containsDigest", [image]) if let Some(String(digest)) = image.field("digest") => {
            Ok(Bool(!digest.is_empty()))
        }
        (_, [image]) if let Some(part) = name.strip_prefix('.').and_then(|it| image.field(it)) => {
            Ok(part)
        }
        _ => Err(no_overload(name)),
    }
}

/// Unlike a registry's description, these keep a tag that stands beside a digest.
fn parts(image: Image) -> serde_json::Value {
    let Image { tag, digest, .. } = image;
    let mut parts = image.described();
    parts["tag"] = tag.into();
    if !tag.is_empty() && !digest.is_empty() {
        parts["identifier"] = format!("{tag}@{digest}").into();
    }
    parts["identifierWithSeparator"] =
        if digest.is_empty() { format!(":{tag}") } else { format!("@{digest}") }.into();
    parts
}

//! Images as Kyverno takes them apart, and as its registry look-ups describe them.

use serde_json::json;
use tollgate_cel::{Arena, Value};
use tollgate_kubernetes::image::{DOCKER_HUB, Reference, is_docker_hub};
use tollgate_sdk::registry;

use super::error::{Result, fault, invalid};
use super::json;

/// An image with Kyverno's defaults. `nginx` stays out of `library/`, as Kyverno's patterns expect.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub registry: &'a str,
    pub path: &'a str,
    pub tag: &'a str,
    pub digest: &'a str,
}

impl<'a> Image<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let Reference { registry, path, tag, digest } = Reference::parse(text)
            .map_err(|why| invalid(format!("{text:?} is no image: {why}")))?;
        Ok(Self {
            registry: registry.unwrap_or(DOCKER_HUB),
            path,
            tag: tag.unwrap_or(if digest.is_none() { "latest" } else { "" }),
            digest: digest.unwrap_or_default(),
        })
    }

    pub fn reference(self) -> String {
        let Self { registry, path, tag, digest } = self;
        if digest.is_empty() {
            format!("{registry}/{path}:{tag}")
        } else {
            format!("{registry}/{path}@{digest}")
        }
    }

    /// The variable `image`. An entry of `images` also has the pointer to its place in the object.
    pub fn variable(self, pointer: &'a str, arena: &'a Arena) -> Value<'a> {
        let Self { registry, path, tag, digest } = self;
        let with_tag = &*arena.alloc_str(&[registry, "/", path, ":", tag].concat());
        let reference =
            if digest.is_empty() { with_tag } else { arena.alloc_str(&self.reference()) };
        let all = [
            ("digest", digest),
            ("jsonPointer", pointer),
            ("name", path.rsplit('/').next().unwrap_or(path)),
            ("path", path),
            ("reference", reference),
            ("referenceWithTag", with_tag),
            ("registry", registry),
            ("tag", tag),
        ];
        let present = all.into_iter().filter(|(_, part)| !part.is_empty());
        json::map(present.map(|(name, part)| (name, Value::String(part))), arena)
    }

    /// The parts as Kyverno's registry client names them.
    pub fn described(self) -> serde_json::Value {
        let is_hub = is_docker_hub(self.registry);
        let library = if is_hub && !self.path.contains('/') { "library/" } else { "" };
        let has_digest = !self.digest.is_empty();
        json!({
            "registry": if is_hub { "index.docker.io" } else { self.registry },
            "repository": format!("{library}{}", self.path),
            "tag": if has_digest { "" } else { self.tag },
            "digest": self.digest,
            "identifier": if has_digest { self.digest } else { self.tag },
        })
    }
}

/// Reads the image's manifest and configuration from its registry.
pub fn fetch(text: &str) -> Result<serde_json::Value> {
    let mut data = Image::parse(text)?.described();
    let absent = || invalid(format!("{text} is not in its registry"));
    let top = registry::manifest(text).map_err(fault)?.ok_or_else(absent)?;
    let [host, repository] =
        ["registry", "repository"].map(|it| data[it].as_str().unwrap_or_default());
    let resolved = format!("{host}/{repository}@{}", top.digest);
    let image = registry::config(&resolved, "linux/amd64").map_err(fault)?.ok_or_else(absent)?;
    let index = top.manifest.get("manifests").map(|_| &top.manifest);
    let more = json!({
        "image": text, "resolvedImage": resolved, "digest": top.digest,
        "manifestList": index, "manifest": image.manifest, "configData": image.config,
    });
    data["manifestList"] = serde_json::Value::Null;
    json_patch::merge(&mut data, &more);
    Ok(data)
}

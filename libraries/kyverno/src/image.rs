//! Images as Kyverno takes them apart, and as its registry look-ups describe them.

use serde_json::json;
use tollgate_cel::{Arena, Value};
use tollgate_sdk::registry;

use crate::error::{Result, fault, invalid};
use crate::json::{self, Json};

/// Unlike the SDK's image, this keeps `nginx` out of `library/`, as Kyverno's patterns expect.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub registry: &'a str,
    pub path: &'a str,
    pub tag: &'a str,
    pub digest: &'a str,
}

impl<'a> Image<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        text.parse::<tollgate_sdk::Image>().map_err(invalid)?;
        let is_host = |(first, _): &(&str, &str)| {
            *first == "localhost"
                || first.contains(|it: char| it == '.' || it == ':' || it.is_uppercase())
        };
        let (name, digest) = text.split_once('@').unwrap_or((text, ""));
        let (registry, rest) = name.split_once('/').filter(is_host).unwrap_or(("docker.io", name));
        let (path, tag) =
            rest.split_once(':').unwrap_or((rest, if digest.is_empty() { "latest" } else { "" }));
        Ok(Self { registry, path, tag, digest })
    }

    pub fn reference(self) -> String {
        let Self { registry, path, tag, digest } = self;
        if digest.is_empty() {
            format!("{registry}/{path}:{tag}")
        } else {
            format!("{registry}/{path}@{digest}")
        }
    }

    /// The parts as Kyverno's registry client names them.
    pub fn described(self) -> serde_json::Value {
        let is_hub = ["docker.io", "index.docker.io"].contains(&self.registry);
        let library = if is_hub && !self.path.contains('/') { "library/" } else { "" };
        let (tag, identifier) =
            if self.digest.is_empty() { (self.tag, self.tag) } else { ("", self.digest) };
        json!({
            "registry": if is_hub { "index.docker.io" } else { self.registry },
            "repository": format!("{library}{}", self.path),
            "tag": tag, "digest": self.digest, "identifier": identifier,
        })
    }
}

/// Reads the image's manifest and configuration from its registry.
pub fn fetch(text: &str) -> Result<serde_json::Value> {
    let (mut data, absent) =
        (Image::parse(text)?.described(), || invalid(format!("{text} is not in its registry")));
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

/// One image that an object names.
pub struct Site<'a> {
    group: &'a str,
    key: &'a str,
    pub pointer: &'a str,
    pub written: &'a str,
}

/// The images in a workload's containers, or where a rule's `imageExtractors` say.
pub fn sites<'a>(object: Value<'a>, extractors: Value<'a>, arena: &'a Arena) -> Vec<Site<'a>> {
    let (kind, mut found) = (object.at("kind").text(), Vec::new());
    let mut gather = |group, path: &[&str], key: &str, field: &str| {
        walk(object, path, String::new(), &mut |holder, pointer| {
            let pointer = &*arena.alloc_str(&format!("{pointer}/{field}"));
            let (key, written) =
                (holder.at(key).as_text().unwrap_or(pointer), holder.at(field).text());
            found.extend((!written.trim().is_empty()).then_some(Site {
                group,
                key,
                pointer,
                written,
            }));
        });
    };
    for extractor in extractors.at(kind).items() {
        let mut path: Vec<_> = extractor
            .at("path")
            .text()
            .split('/')
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .collect();
        let field = extractor.at("value").as_text().or_else(|| path.pop()).unwrap_or_default();
        gather(
            extractor.at("name").as_text().unwrap_or("custom"),
            &path,
            extractor.at("key").text(),
            field,
        );
    }
    if let Some(template) = pod_template(kind).filter(|_| extractors.at(kind).is_null()) {
        for list in ["initContainers", "containers", "ephemeralContainers"] {
            gather(list, &[template, &["spec", list, "*"]].concat(), "name", "image");
        }
    }
    found
}

/// The path to the pod of a workload of this kind.
pub fn pod_template(kind: &str) -> Option<&'static [&'static str]> {
    match kind {
        "Pod" => Some(&[]),
        "DaemonSet"
        | "Deployment"
        | "Job"
        | "ReplicaSet"
        | "ReplicationController"
        | "StatefulSet" => Some(&["spec", "template"]),
        "CronJob" => Some(&["spec", "jobTemplate", "spec", "template"]),
        _ => None,
    }
}

fn walk<'a>(
    value: Value<'a>,
    path: &[&str],
    pointer: String,
    visit: &mut dyn FnMut(Value<'a>, &str),
) {
    let Some((step, rest)) = path.split_first() else { return visit(value, &pointer) };
    for (index, item) in value.items().iter().enumerate().filter(|_| *step == "*") {
        walk(*item, rest, format!("{pointer}/{index}"), visit);
    }
    for (key, member) in value.members().filter(|(key, _)| *step == "*" || key == step) {
        walk(
            member,
            rest,
            format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")),
            visit,
        );
    }
}

/// The variable `images`.
pub fn variable<'a>(sites: &[Site], arena: &'a Arena) -> Result<Value<'a>> {
    let mut groups = json!({});
    for site in sites {
        groups[site.group][site.key] = parts(Image::parse(site.written)?);
        groups[site.group][site.key]["jsonPointer"] = site.pointer.into();
    }
    json::from_tree(&groups, arena)
}

/// The variable `image`.
pub fn parts(image @ Image { registry, path, tag, digest }: Image) -> serde_json::Value {
    let all = [
        ("registry", registry),
        ("path", path),
        ("name", path.rsplit('/').next().unwrap_or(path)),
        ("tag", tag),
        ("digest", digest),
        ("reference", &image.reference()),
        ("referenceWithTag", &format!("{registry}/{path}:{tag}")),
    ];
    all.into_iter().filter(|(_, part)| !part.is_empty()).collect()
}

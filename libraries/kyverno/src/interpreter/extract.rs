//! This module finds the images that an object names.

use tollgate_cel::{Arena, Value};

use super::cluster::Cluster;
use super::error::{Result, invalid};
use super::image::Image;
use super::json::{self, Json, push_index, push_key};
use super::plan::Details;
use crate::document::{ImageExtractor, autogen};

pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// One place where an object names an image.
pub struct Site<'a> {
    /// With `key`, its place in the variable `images`.
    pub group: &'a str,
    key: &'a str,
    pub pointer: &'a str,
    /// The text that is there.
    pub written: &'a str,
    /// The same, unless an extractor's `jmesPath` takes the image out of it.
    pub image: &'a str,
}

/// The images in a workload's containers, or where the rule's `imageExtractors` say.
pub fn sites<'a>(
    cluster: Cluster<'a>,
    rule: &'a Details,
    object: Value<'a>,
) -> Result<Vec<Site<'a>>> {
    let kind = object.at("kind").text();
    let mut sites = Vec::new();
    if let Some(extractors) = rule.image_extractors.get(kind) {
        for extractor in extractors {
            sites.append(&mut extract(cluster, extractor, object)?);
        }
    } else if let Some(template) = autogen::template_of(kind) {
        for list in CONTAINER_LISTS {
            let path = [template, &["spec", list, "*"]].concat();
            let search = Search { group: list, key: "name", field: "image", arena: cluster.arena };
            search.walk(object, &path, &mut String::new(), &mut sites);
        }
    }
    Ok(sites)
}

fn extract<'a>(
    cluster: Cluster<'a>,
    extractor: &'a ImageExtractor,
    object: Value<'a>,
) -> Result<Vec<Site<'a>>> {
    let mut path: Vec<_> =
        extractor.path.split('/').map(str::trim).filter(|step| !step.is_empty()).collect();
    let search = Search {
        group: extractor.name.as_deref().unwrap_or("custom"),
        key: &extractor.key,
        field: extractor.value.as_deref().or_else(|| path.pop()).unwrap_or_default(),
        arena: cluster.arena,
    };
    let mut sites = Vec::new();
    search.walk(object, &path, &mut String::new(), &mut sites);
    let expression = &extractor.jmes_path;
    for site in sites.iter_mut().filter(|_| !expression.is_empty()) {
        let found = cluster.search(expression, Value::String(site.written))?.as_text();
        site.image = found.ok_or_else(|| invalid(format!("{expression} must give a string")))?;
    }
    Ok(sites)
}

#[derive(Clone, Copy)]
struct Search<'a> {
    group: &'a str,
    /// The field that names an image's holder.
    key: &'a str,
    /// The field that holds the image.
    field: &'a str,
    arena: &'a Arena,
}

impl<'a> Search<'a> {
    /// `at` is the pointer to `value`, and `path` leads on from there to the holders.
    fn walk(self, value: Value<'a>, path: &[&str], at: &mut String, sites: &mut Vec<Site<'a>>) {
        let length = at.len();
        let Some((step, rest)) = path.split_first() else {
            let written = value.at(self.field).text();
            if !written.trim().is_empty() {
                push_key(at, self.field);
                let pointer = &*self.arena.alloc_str(at);
                let key = value.at(self.key).as_text().unwrap_or(pointer);
                sites.push(Site { group: self.group, key, pointer, written, image: written });
            }
            return at.truncate(length);
        };
        for (index, item) in value.items().iter().enumerate().filter(|_| *step == "*") {
            push_index(at, index);
            self.walk(*item, rest, at, sites);
            at.truncate(length);
        }
        for (key, member) in value.members().filter(|(key, _)| *step == "*" || key == step) {
            push_key(at, key);
            self.walk(member, rest, at, sites);
            at.truncate(length);
        }
    }
}

/// The variable `images`.
pub fn variable<'a>(sites: &[Site<'a>], arena: &'a Arena) -> Result<Value<'a>> {
    let mut groups: Vec<(&str, Vec<_>)> = Vec::new();
    for site in sites {
        let image = (site.key, Image::parse(site.image)?.variable(site.pointer, arena));
        match groups.iter_mut().find(|(name, _)| *name == site.group) {
            Some((_, images)) => images.push(image),
            None => groups.push((site.group, vec![image])),
        }
    }
    let groups = groups.iter().map(|(name, images)| (*name, json::sorted_map(images, arena)));
    Ok(json::sorted_map(&Vec::from_iter(groups), arena))
}

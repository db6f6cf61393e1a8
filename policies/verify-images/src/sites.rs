//! A `Site` is a place where an object names an image.
//!
//! Workloads are told by their shape and not by their kind, so a custom resource with a pod
//! template at `spec.template` works too.

use serde::Deserialize;
use tollgate_sdk::Result;

const TEMPLATES: [&str; 3] = ["", "/spec/template", "/spec/jobTemplate/spec/template"];
const LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
const VOLUMES: &str = "volumes";

pub struct Site {
    pub image: String,
    /// Whether it is in the template of a workload whose controller would undo any edit.
    pub is_controlled: bool,
    template: &'static str,
    list: &'static str,
    index: usize,
    name: String,
}

#[derive(Deserialize)]
struct Object {
    metadata: Option<Metadata>,
    spec: Option<Spec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    owner_references: Option<Vec<Owner>>,
}

#[derive(Deserialize)]
struct Owner {
    controller: Option<bool>,
}

#[derive(Deserialize)]
struct Template {
    spec: Option<Spec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    containers: Option<Vec<Item<String>>>,
    init_containers: Option<Vec<Item<String>>>,
    ephemeral_containers: Option<Vec<Item<String>>>,
    volumes: Option<Vec<Item<Volume>>>,
    template: Option<Box<Template>>,
    job_template: Option<Box<Template>>,
}

#[derive(Deserialize)]
struct Item<I> {
    name: Option<String>,
    image: Option<I>,
}

#[derive(Deserialize)]
struct Volume {
    reference: Option<String>,
}

/// JSON Pointers to all that is read of an object.
pub fn reads() -> Vec<String> {
    let mut pointers = vec!["/metadata/ownerReferences/controller".to_owned()];
    for template in TEMPLATES {
        for list in LISTS.into_iter().chain([VOLUMES]) {
            pointers
                .extend(["name", "image"].map(|field| format!("{template}/spec/{list}/{field}")));
        }
    }
    pointers
}

/// The sites of `object`, without those that `old` has with the same name and image.
pub fn new_in(object: Option<&[u8]>, old: Option<&[u8]>) -> Result<Vec<Site>> {
    let mut sites = object.map(all_in).transpose()?.unwrap_or_default();
    for old in old.filter(|_| !sites.is_empty()).map(all_in).transpose()?.unwrap_or_default() {
        sites.retain(|site| {
            (site.template, site.list, &site.name, &site.image)
                != (old.template, old.list, &old.name, &old.image)
        });
    }
    Ok(sites)
}

fn all_in(json: &[u8]) -> Result<Vec<Site>> {
    let Object { metadata, mut spec } =
        serde_json::from_slice(json).map_err(|why| format!("cannot read the workload: {why}"))?;
    let owners = metadata.and_then(|metadata| metadata.owner_references).unwrap_or_default();
    let has_controller = owners.iter().any(|owner| owner.controller == Some(true));
    let of_workload = spec.as_mut().and_then(|spec| spec.template.take()?.spec);
    let of_job = spec.as_mut().and_then(|spec| spec.job_template.take()?.spec?.template?.spec);

    let mut sites = Vec::new();
    for (template, spec) in TEMPLATES.into_iter().zip([spec, of_workload, of_job]) {
        let Some(spec) = spec else { continue };
        let is_controlled = has_controller && !template.is_empty();
        let mut add = |list, index, name: Option<String>, image| {
            let name = name.unwrap_or_default();
            sites.push(Site { image, is_controlled, template, list, index, name });
        };
        let containers = [spec.containers, spec.init_containers, spec.ephemeral_containers];
        for (list, items) in LISTS.into_iter().zip(containers) {
            for (index, item) in items.into_iter().flatten().enumerate() {
                add(list, index, item.name, item.image.unwrap_or_default());
            }
        }
        for (index, item) in spec.volumes.into_iter().flatten().enumerate() {
            if let Some(reference) = item.image.and_then(|volume| volume.reference) {
                add(VOLUMES, index, item.name, reference);
            }
        }
    }
    Ok(sites)
}

impl Site {
    fn field(&self) -> &'static str {
        if self.list == VOLUMES { "image/reference" } else { "image" }
    }

    pub fn pointer(&self) -> String {
        format!("{}/spec/{}/{}/{}", self.template, self.list, self.index, self.field())
    }

    /// Such as `container "app": spec.containers[0].image`.
    pub fn describe(&self) -> String {
        let Self { template, list, index, name, .. } = self;
        let what = if *list == VOLUMES { "volume" } else { "container" };
        let path = format!("{template}/spec/{list}[{index}]/{}", self.field()).replace('/', ".");
        format!("{what} {name:?}: {}", &path[1..])
    }
}

//! Admits only images from trusted registries.

use tollgate_sdk::prelude::*;
use tollgate_sdk::{Image, ImagePrefix};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    registries: Option<Vec<ImagePrefix>>,
    deny_latest: bool,
    require_digest: bool,
}

#[derive(Deserialize)]
struct Pod {
    spec: Option<Spec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    ephemeral_containers: Option<Vec<Container>>,
    volumes: Option<Vec<Volume>>,
}

#[derive(Deserialize)]
struct Container {
    #[serde(default)]
    name: String,
    image: Option<String>,
}

#[derive(Deserialize)]
struct Volume {
    #[serde(default)]
    name: String,
    image: Option<ImageSource>,
}

#[derive(Deserialize)]
struct ImageSource {
    reference: Option<String>,
}

#[policy(
    validate,
    workloads,
    check = check,
    settings_schema = "settings.schema.json",
    reads_containers = ["/name", "/image"],
    reads_pod = ["/spec/volumes/name", "/spec/volumes/image/reference"],
)]
fn trusted_images(request: &Request, settings: &Settings) -> Result<Verdict> {
    let Some(pod) = request.pod::<Pod>()? else { return Ok(allow()) };
    let Some(spec) = pod.value.spec else { return Ok(allow()) };
    let mut violations = Vec::new();
    for container in
        pod.location.containers(spec.containers, spec.init_containers, spec.ephemeral_containers)
    {
        if let Err(problem) = judge(container.image.as_deref().unwrap_or_default(), settings) {
            let field = container.location.field("image");
            violations.push(format!("container {:?}: {field} {problem}", container.name));
        }
    }
    for (index, volume) in spec.volumes.into_iter().flatten().enumerate() {
        let Some(reference) = volume.image.and_then(|source| source.reference) else { continue };
        if let Err(problem) = judge(&reference, settings) {
            let field = pod.location.field(&format!("spec.volumes[{index}].image.reference"));
            violations.push(format!("volume {:?}: {field} {problem}", volume.name));
        }
    }
    request.judge_pod(violations)
}

fn judge(reference: &str, settings: &Settings) -> Result<()> {
    let image: Image = reference.parse()?;
    let mut needs = Vec::new();
    if let Some(registries) = &settings.registries
        && !registries.iter().any(|prefix| image.is_under(prefix))
    {
        let registries: Vec<_> = registries.iter().map(ToString::to_string).collect();
        needs.push(format!("come from a trusted registry ({})", registries.join(", ")));
    }
    if settings.deny_latest && image.is_latest() {
        needs.push("have a tag other than \"latest\"".into());
    }
    if settings.require_digest && image.digest.is_none() {
        needs.push("have a digest (@sha256:...)".into());
    }
    if needs.is_empty() {
        Ok(())
    } else {
        Err(format!("{reference:?} must {}", needs.join(" and ")).into())
    }
}

fn check(settings: &Settings) -> Result<()> {
    match settings.registries.as_deref() {
        Some([]) => Err("registries is empty, which would deny every image".into()),
        None if !settings.deny_latest && !settings.require_digest => {
            Err("nothing to check: set registries, denyLatest or requireDigest".into())
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests;

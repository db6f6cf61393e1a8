//! Points images at mirrors, and pins their tags by Kubernetes version.

mod tags;

use tollgate_sdk::prelude::*;
use tollgate_sdk::{Image, ImagePrefix};

use crate::tags::Tags;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(default)]
    rules: Vec<Rule>,
    tags: Option<Tags>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    from: ImagePrefix,
    to: ImagePrefix,
}

#[policy(
    mutate,
    rule(
        groups = [""],
        versions = ["v1"],
        resources = ["pods", "pods/ephemeralcontainers"],
        operations = [CREATE, UPDATE],
    ),
    reads_containers = ["/name", "/image"],
    reads_pod = ["/spec/volumes/name", "/spec/volumes/image"],
    check = check,
    settings_schema = "settings.schema.json",
)]
fn image_rewrite(request: &mut Request, settings: &Settings) -> Result<Verdict> {
    let mut verdict = allow();
    for reference in request.images_mut()? {
        match rewrite(reference, settings) {
            Ok(rewritten) => *reference = rewritten,
            Err(error) => verdict = verdict.with_warning(format!("image not rewritten: {error}")),
        }
    }
    Ok(verdict)
}

fn rewrite(reference: &str, settings: &Settings) -> Result<String> {
    let image: Image = reference.parse()?;
    let mirrored = mirror(&image, &settings.rules)?;
    // A second pass sees only the mirrored name, so its pin has to win in the first.
    let pin = |image: &Image| settings.tags.as_ref()?.get(image);
    let pinned =
        mirrored.as_ref().and_then(pin).or_else(|| pin(&image)).filter(|_| image.digest.is_none());

    let tag = |tag: Option<&String>| tag.map(|tag| format!(":{tag}")).unwrap_or_default();
    let digest = image.digest.as_ref().map(|digest| format!("@{digest}")).unwrap_or_default();
    let written = &reference[..reference.len() - tag(image.tag.as_ref()).len() - digest.len()];
    let name = mirrored.map_or_else(|| written.into(), |mirrored| mirrored.name());
    Ok([name, tag(pinned.or(image.tag.as_ref())), digest].concat())
}

/// The image's name on its mirror, if it has one and is not there yet.
fn mirror(image: &Image, rules: &[Rule]) -> Result<Option<Image>> {
    if rules.iter().any(|rule| image.is_under(&rule.to)) {
        return Ok(None);
    }
    let matches = rules.iter().filter_map(|rule| Some((image.strip_prefix(&rule.from)?, &rule.to)));
    let name = match matches.min_by_key(|(rest, _)| rest.len()) {
        None => return Ok(None),
        Some(("", to)) => to.to_string(),
        Some((rest, to)) => format!("{to}/{rest}"),
    };
    if !name.contains('/') {
        return Err(
            format!("the rule for {} leaves no repository after {name}", image.name()).into()
        );
    }
    name.parse().map(Some)
}

fn check(Settings { rules, tags }: &Settings) -> Result<()> {
    if rules.is_empty() && tags.is_none() {
        return Err("nothing to do: set rules or tags".into());
    }
    for (index, rule) in rules.iter().enumerate() {
        if rules[..index].iter().any(|earlier| earlier.from == rule.from) {
            return Err(
                format!("rules[{index}]: an earlier rule is also from {}", rule.from).into()
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;

//! The mutator of the suite in `tests/languages`.

use std::collections::BTreeMap;

use tollgate_sdk::prelude::*;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    limit: i64,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Assembly {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Metadata {
    labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Spec {
    size: i64,
    deprecated: Option<String>,
    parts: Vec<Part>,
    steps: Vec<Step>,
}

#[derive(Deserialize, Serialize)]
struct Part {
    name: String,
    weight: Option<i64>,
}

#[derive(PartialEq, Deserialize, Serialize)]
struct Step {
    run: String,
}

#[policy(mutate)]
fn mutate(request: &mut Request, settings: &Settings) -> Result<Verdict> {
    let edited = request.edit(|widget: &mut Assembly| {
        widget.metadata.labels.insert("example.com/seen".into(), "true".into());
        let spec = &mut widget.spec;
        spec.size = spec.size.min(settings.limit);
        spec.deprecated = None;
        spec.steps.dedup();
        if !spec.parts.is_empty() {
            arrange(&mut spec.parts);
        }
        Ok(())
    })?;
    Ok(edited.map_or_else(|| allow().with_warning("nothing to edit"), |()| allow()))
}

fn arrange(parts: &mut Vec<Part>) {
    parts.retain(|part| part.name != "obsolete");
    if !parts.iter().any(|part| part.name == "frame") {
        parts.push(Part { name: "frame".into(), weight: None });
    }
    for part in parts.iter_mut() {
        part.weight.get_or_insert(1);
        if part.name == "old-name" {
            part.name = "new-name".into();
        }
    }
    parts.sort_by(|a, b| a.name.cmp(&b.name));
}

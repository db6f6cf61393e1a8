//! A mutator that reads one label, reports what it saw, and sets the label that its settings name.

use tollgate_sdk::prelude::*;

#[derive(Deserialize)]
struct Settings {
    sets: String,
}

#[policy(mutate, reads = ["/metadata/labels/seen"])]
fn short_sighted(request: &mut Request, settings: &Settings) -> Result<Verdict> {
    let object = request.object_mut()?.ok_or("no object")?;
    let report = format!("saw {}", object["metadata"]["labels"]);
    object["metadata"]["labels"][&settings.sets] = "set".into();
    Ok(allow().with_warning(report))
}

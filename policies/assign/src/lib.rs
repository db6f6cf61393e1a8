//! Sets one field as Gatekeeper's Assign, AssignMetadata, AssignImage and ModifySet do.

mod change;
mod settings;
mod walk;

use serde_json::Value;
use tollgate_sdk::prelude::*;

use crate::settings::Settings;

#[policy(mutate, check = check, settings_schema = "settings.schema.json")]
fn assign(request: &mut Request, settings: &Settings) -> Result<Verdict> {
    let envelope = request.envelope()?;
    if !settings.applies_to(&envelope) {
        return Ok(allow());
    }
    let (steps, change) = settings.plan()?;
    if let Some(object) = request.object_mut()? {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let change = change.knowing(Value::from(name), envelope.namespace.into());
        walk::apply(object, &steps, &change)?;
    }
    Ok(allow())
}

fn check(settings: &Settings) -> Result<()> {
    settings.plan().map(drop)
}

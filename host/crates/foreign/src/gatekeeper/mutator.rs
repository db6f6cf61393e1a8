//! This module makes a Policy on `std:assign` of one of Gatekeeper's mutators. That module checks
//! the location and the parameters when it loads.

use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::json::or_default;

use super::constraint::{KindMatch, Match};
use super::selection::Selection;
use super::{Documents, config};
use crate::{Input, Reason, Translated, unsupported};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Mutator {
    #[serde(rename = "match", default, deserialize_with = "or_default")]
    matching: Match,
    #[serde(default)]
    apply_to: Vec<Value>,
    location: String,
    parameters: Value,
}

pub(super) fn translate(input: &Input, library: &Documents) -> Result<Translated, Reason> {
    let (kind, Mutator { matching, apply_to, location, parameters }) =
        (input.kind(), input.spec()?);
    if input.name().is_empty() {
        return unsupported("it needs a metadata.name");
    } else if parameters["assign"].get("externalData").is_some() {
        return unsupported("externalData calls a provider, and a policy has no network");
    }
    let of_entry = |it: &Value| KindMatch {
        api_groups: config::texts(&it["groups"]).collect(),
        kinds: config::texts(&it["kinds"]).collect(),
    };
    let kinds = if apply_to.is_empty() {
        matching.kinds()
    } else {
        apply_to.iter().map(of_entry).collect()
    };
    let mut selection =
        Selection::of(&kinds, matching.scope, &["CREATE", "UPDATE"], &library.resources);
    // The module checks `applyTo` itself, so a condition is needed only where `match` says less.
    let is_wider = |entry: &KindMatch| {
        let covers = |wide: &[String], narrow: &[String]| {
            wide == ["*"] || narrow.iter().all(|it| wide.contains(it))
        };
        matching
            .kinds()
            .iter()
            .any(|it| covers(&it.api_groups, &entry.api_groups) && covers(&it.kinds, &entry.kinds))
    };
    let field = if apply_to.is_empty() { "spec.match.kinds" } else { "spec.applyTo" };
    if !apply_to.is_empty() {
        selection.is_too_wide = !kinds.iter().all(is_wider);
    }
    // Mutators run in order of name, and Gatekeeper's in order of kind and then name.
    let name = format!("{}-{}", kind.to_lowercase(), input.name());
    let mut translated = library.matching(&name, &matching, selection, field, config::MUTATING)?;
    let spec = &mut translated.spec;
    spec["module"] = "std:assign".into();
    spec["phase"] = "mutate".into();
    spec["settings"] =
        json!({"kind": kind, "applyTo": apply_to, "location": location, "parameters": parameters});
    Ok(translated)
}

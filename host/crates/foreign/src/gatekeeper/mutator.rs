//! This module makes a Policy on `std:assign` of one of Gatekeeper's mutators. That module checks
//! the location and the parameters when it loads.

use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::config::RuleOperation;
use tollgate_api::json::{self, or_default};
use tollgate_kinds::Finding;
use tollgate_location::Target;

use super::constraint::{KindMatch, Match};
use super::selection::Selection;
use super::{Documents, config};
use crate::{Input, Reason, Translated, fields, unsupported};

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
    let kind = input.kind();
    let Mutator { matching, apply_to, location, parameters } = fields::spec(input)?;
    if input.name().is_empty() {
        return unsupported("it needs a metadata.name");
    } else if parameters["assign"].get("externalData").is_some() {
        return unsupported("externalData calls a provider, and a policy has no network");
    }
    let of_entry = |it: &Value| KindMatch {
        api_groups: json::typed(&it["groups"]).unwrap_or_default(),
        kinds: json::typed(&it["kinds"]).unwrap_or_default(),
    };
    let kinds = if apply_to.is_empty() {
        matching.kinds()
    } else {
        apply_to.iter().map(of_entry).collect()
    };
    let mut selection = Selection::of(
        &kinds,
        matching.scope,
        &[RuleOperation::Create, RuleOperation::Update],
        &library.resources,
    );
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
    translated.findings.extend(conflict(input, library));
    let spec = &mut translated.spec;
    spec["module"] = "std:assign".into();
    spec["phase"] = "mutate".into();
    spec["settings"] =
        json!({"kind": kind, "applyTo": apply_to, "location": location, "parameters": parameters});
    Ok(translated)
}

pub fn target(input: &Input) -> Option<Target> {
    let is_mutator = input.group() == "mutations.gatekeeper.sh";
    Target::of(input.kind(), &input.value["spec"]).filter(|_| is_mutator)
}

/// Gatekeeper runs neither of two mutators that conflict, and nor does the engine.
fn conflict(input: &Input, library: &Documents) -> Option<Finding> {
    let own = target(input)?;
    library.targets.iter().find_map(|(other, theirs)| {
        let field = own.conflict(theirs)?;
        let message =
            format!("it and {} disagree on what {field} is, so neither runs", other.title());
        Some(Finding::new("spec.location", message))
    })
}

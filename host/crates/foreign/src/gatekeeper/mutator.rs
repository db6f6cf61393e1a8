//! This module makes a Policy on `std:assign` or `std:assign-external` of one of Gatekeeper's
//! mutators, and finds the mutators that run on a generated object.

use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::config::{GeneratedMutator, GroupVersionKind, RuleOperation, Selector};
use tollgate_api::json::{self, or_default};
use tollgate_kinds::Finding;
use tollgate_mutators::Target;

use super::constraint::{KindMatch, Match, Origin};
use super::selection::Selection;
use super::{Documents, config, provider};
use crate::{Input, Part, Reason, fields, unsupported};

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

impl Mutator {
    /// Those of its module.
    fn settings(&self, input: &Input, library: &Documents) -> Result<Value, Reason> {
        let Self { apply_to, location, parameters, .. } = self;
        let mut settings = json!({
            "kind": input.kind(),
            "applyTo": apply_to,
            "location": location,
            "parameters": parameters,
        });
        if let Some(name) = parameters["assign"]["externalData"]["provider"].as_str() {
            settings["provider"] = provider::named(name, input, &library.providers)?;
        }
        Ok(settings)
    }
}

/// Mutators run in order of name, and Gatekeeper's in order of kind and then name.
fn policy_name(input: &Input) -> String {
    format!("{}-{}", input.kind().to_lowercase(), input.name())
}

/// Reads the settings as their module would.
fn checked(settings: &Value) -> Result<tollgate_mutators::Mutator, Reason> {
    let mutator: tollgate_mutators::Mutator = json::typed(settings)?;
    mutator.plan().map_err(Reason::Invalid)?;
    Ok(mutator)
}

/// The mutators that Gatekeeper would run on a generated object of this kind, in order. One that is
/// refused is left out, and reported in its turn.
pub(super) fn of_generated(kind: &GroupVersionKind, library: &Documents) -> Vec<GeneratedMutator> {
    let of_input = |input: &&Input| {
        let mutator: Mutator = fields::spec(input).ok()?;
        let is_matched =
            mutator.matching.takes(Origin::Generated) && mutator.matching.has_kind(kind);
        let generated = is_matched.then(|| for_generated(input, &mutator, library))?.ok()?;
        let checked = checked(&generated.settings).ok()?;
        let applies = checked.applies_to(&kind.group, &kind.version, &kind.kind, true);
        (applies && conflict(input, library).is_none()).then_some(generated)
    };
    library.mutators.iter().filter_map(of_input).collect()
}

fn for_generated(
    input: &Input,
    mutator: &Mutator,
    library: &Documents,
) -> Result<GeneratedMutator, Reason> {
    let matching = &mutator.matching;
    let selector = |field: &str, given: &Option<Value>| -> Result<Selector, Reason> {
        let selector: Selector = given.as_ref().map(json::typed).transpose()?.unwrap_or_default();
        selector.validate().map_err(|why| Reason::Invalid(format!("spec.match.{field}: {why}")))?;
        Ok(selector)
    };
    Ok(GeneratedMutator {
        name: policy_name(input),
        settings: mutator.settings(input, library)?,
        object_name: matching.name.clone().filter(|name| !name.is_empty()),
        scope: matching.scope,
        object_selector: selector("labelSelector", &matching.label_selector)?,
        namespace_selector: selector("namespaceSelector", &matching.namespace_selector)?,
        namespaces: matching.namespaces.clone().unwrap_or_default(),
        exclude_namespaces: matching.excluded_namespaces.clone().unwrap_or_default(),
    })
}

pub(super) fn translate(input: &Input, library: &Documents) -> Result<Part, Reason> {
    let mutator: Mutator = fields::spec(input)?;
    if input.name().is_empty() {
        return unsupported("it needs a metadata.name");
    } else if !mutator.matching.takes(Origin::Original) {
        // It becomes no Policy of its own, so no module will check it.
        checked(&for_generated(input, &mutator, library)?.settings)?;
        return Ok(Part::Used);
    }
    let settings = mutator.settings(input, library)?;
    let Mutator { matching, apply_to, .. } = mutator;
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
    let name = policy_name(input);
    let mut translated = library.matching(&name, &matching, selection, field, config::MUTATING);
    translated.findings.extend(conflict(input, library));
    let spec = &mut translated.spec;
    spec["module"] = "std:assign".into();
    spec["phase"] = "mutate".into();
    if let Some(url) = settings["provider"]["url"].as_str() {
        spec["module"] = "std:assign-external".into();
        spec["capabilities"] = json!({"urls": [url]});
    }
    spec["settings"] = settings;
    Ok(translated.into())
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

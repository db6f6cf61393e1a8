//! This module turns the Kubernetes admission policies among a source's files into definitions.
//!
//! A Policy belongs to the unit of its binding. If the file of its policy breaks, the binding fails
//! too, and so keeps the version that was serving.

use std::path::Path;

use tollgate_api::config::PolicyDocument;
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_foreign::{AdmissionPolicies, Input, Part, Reason};

use super::{Contents, Definition, SourceError};

/// Takes each unit's `others`. One that is no part of an admission policy is an error.
pub(super) fn admission_policies(units: &mut [Contents]) {
    let (mut inputs, mut places) = (Vec::new(), Vec::new());
    for (position, unit) in units.iter_mut().enumerate() {
        for document in std::mem::take(&mut unit.others) {
            let value = json::tree(&document.json).unwrap_or_default();
            inputs.push(Input { origin: unit.origin.clone(), value });
            places.push((position, document));
        }
    }
    let policies = AdmissionPolicies::of(&inputs);
    let unreadable = units
        .iter()
        .find(|unit| matches!(unit.error, Some(SourceError::Read(_) | SourceError::Document(_))))
        .map(|unit| unit.origin.clone());
    for (input, (position, Document { line, api_version, kind, .. })) in inputs.iter().zip(places) {
        let unit = &mut units[position];
        let untranslated = |cause| SourceError::Untranslated { line, title: input.title(), cause };
        let defined = policies.translate(input).map_err(untranslated).and_then(|part| match part {
            Part::Binding(spec) => {
                define(input.name(), &spec, unreadable.as_deref()).map(Some).map_err(untranslated)
            }
            Part::Unbound => {
                tracing::warn!(
                    "{}: no binding names {}, so it does nothing",
                    unit.origin,
                    input.title()
                );
                Ok(None)
            }
            Part::Used => Ok(None),
            Part::Unrelated => Err(SourceError::Foreign { line, api_version, kind }),
        });
        match defined {
            Ok(definition) => unit.definitions.extend(definition),
            Err(error) => drop(unit.error.get_or_insert(error)),
        }
    }
}

fn define(
    name: &str,
    spec: &serde_json::Value,
    unreadable: Option<&str>,
) -> Result<Definition, Reason> {
    // Going on without the parameters in a broken file could make the policy allow everything.
    if let Some(file) = unreadable.filter(|_| spec["settings"]["paramRef"].is_object()) {
        return Err(Reason::Unsupported(format!(
            "{file} does not load, and may hold its parameters"
        )));
    }
    Ok(Definition::new(PolicyDocument::named(name, spec)?, Path::new("")))
}

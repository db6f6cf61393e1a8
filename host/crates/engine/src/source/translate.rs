//! This module turns other engines' documents among a source's files into definitions.
//!
//! A Policy belongs to the unit of its binding or Constraint. If the file of its policy or template
//! breaks, that unit fails too, and so keeps the version that was serving.

use std::path::Path;

use tollgate_api::config::{LookupKind, PolicyDocument};
use tollgate_foreign::{Options, Part, Reason, Translated, Translator};

use super::{Contents, Definition, ModuleRef, SourceError};

/// Takes each unit's `others`. One that no translation knows is an error.
pub(super) fn others(units: &mut [Contents], test_inventory: Option<Vec<LookupKind>>) {
    let taken = units
        .iter_mut()
        .enumerate()
        .flat_map(|(at, unit)| unit.others.drain(..).map(move |input| (at, input)));
    let (positions, inputs): (Vec<_>, Vec<_>) = taken.unzip();
    let is_test = test_inventory.is_some();
    let mut translator = Translator::new(
        &inputs,
        Options {
            has_capability: tollgate_sandbox::has_capability,
            test_inventory,
            model: Default::default(),
        },
    );
    let unreadable = units
        .iter()
        .find(|unit| matches!(unit.error, Some(SourceError::Read(_) | SourceError::Document(_))))
        .map(|unit| unit.origin.clone());
    for (position, input) in positions.into_iter().zip(&inputs) {
        let (unit, line) = (&mut units[position], input.line);
        let untranslated = |cause| SourceError::Untranslated { line, title: input.title(), cause };
        let defined =
            translator.translate(input).map_err(untranslated).and_then(|part| match part {
                // A test fails only the cases of a rule that is refused.
                Part::Partly(_, refused) if !is_test => Err(untranslated(refused)),
                Part::Policies(all) | Part::Partly(all, _) => all
                    .into_iter()
                    .map(|each| define(each, unreadable.as_deref()).map_err(untranslated))
                    .collect(),
                Part::Unbound => {
                    tracing::warn!(
                        "{}: no binding names {}, so it does nothing",
                        unit.origin,
                        input.title()
                    );
                    Ok(Vec::new())
                }
                Part::Used => Ok(Vec::new()),
                Part::Unrelated => Err(SourceError::Foreign {
                    line,
                    api_version: input.api_version().into(),
                    kind: input.kind().into(),
                }),
            });
        match defined {
            Ok(definitions) => unit.definitions.extend(definitions),
            Err(error) => drop(unit.error.get_or_insert(error)),
        }
    }
}

fn define(
    Translated { name, spec, wasm, may_need_others, findings }: Translated,
    unreadable: Option<&str>,
) -> Result<Definition, Reason> {
    // Going on without the parameters in a broken file could make the policy allow everything.
    if let Some(file) = unreadable.filter(|_| may_need_others) {
        return Err(Reason::Unsupported(format!(
            "{file} does not load, and may hold its parameters"
        )));
    }
    let mut definition = Definition::new(PolicyDocument::named(&name, &spec)?, Path::new(""));
    definition.findings = findings;
    if let Some(wasm) = wasm {
        definition.module = ModuleRef::Compiled(definition.document.spec.module.clone(), wasm);
    }
    Ok(definition)
}

//! This module turns other engines' documents among the sources' files into definitions.
//!
//! A Policy belongs to the unit of its binding or Constraint. If the file of its policy or template
//! breaks, that unit fails too, and so keeps the version that was serving.

use std::sync::Arc;

use tollgate_foreign::{Dependence, Input, Options, Part, Purpose, Reason, Translator};
use tollgate_kinds::Model;
use tollgate_oci::RegistryError;

use super::{Contents, Definition, SourceError};

/// What a translation knows beyond the sources.
#[derive(Clone, Default)]
pub struct Setting {
    pub model: Model,
    /// Where a namespaced document is that names no namespace.
    pub namespace: Option<String>,
    /// The namespaces whose exceptions count in every namespace.
    pub trusted_exceptions: Vec<String>,
}

/// A unit whose documents are not known, so that others may lack something.
struct Unread {
    source: usize,
    origin: String,
    /// Why it could not be fetched, if it is a bundle.
    outage: Option<Arc<RegistryError>>,
    may_hold_exceptions: bool,
}

/// Takes the `others` of each source's units. Returns the model with what it has learnt from them.
pub(super) fn all(sources: &mut [Vec<Contents>], setting: &Setting) -> Model {
    let mut inputs = Vec::new();
    let mut positions = Vec::new();
    let mut unread = Vec::new();
    for (source, units) in sources.iter_mut().enumerate() {
        for (position, unit) in units.iter_mut().enumerate() {
            inputs.extend(unit.others.drain(..).map(|input| Input { source, ..input }));
            positions.resize(inputs.len(), position);
            unread.extend(Unread::of(source, unit));
        }
    }
    let options = Options {
        has_capability: tollgate_sandbox::has_capability,
        purpose: Purpose::Load,
        model: setting.model.clone(),
        namespace: setting.namespace.clone(),
        trusted_exceptions: setting.trusted_exceptions.clone(),
    };
    let mut translator = Translator::new(&inputs, options);
    let parts: Vec<_> = inputs.iter().map(|input| translator.translate(input)).collect();
    for ((position, input), part) in positions.iter().zip(&inputs).zip(&parts) {
        if part.is_err() && !tollgate_foreign::is_a_policy(input) {
            unread.push(Unread::new(input.source, &sources[input.source][*position], None));
        }
    }
    for ((position, input), part) in positions.into_iter().zip(&inputs).zip(parts) {
        let unit = &mut sources[input.source][position];
        let part = match part {
            Ok(Part::Partly(_, refused)) => Err(refused),
            other => other,
        };
        // The document that this one needs may be in a bundle that has not been fetched yet.
        let outage = unread.iter().find(|each| each.outage.is_some());
        let added = match (part, outage) {
            (Ok(part), _) => add(part, input, unit, &unread),
            (Err(Reason::Missing(_)), Some(bundle)) => Err(bundle.holds_up(input)),
            (Err(cause), _) => Err(untranslated(input, cause)),
        };
        if let Err(error) = added {
            unit.error.get_or_insert(error);
        }
    }
    translator.model().clone()
}

fn add(
    part: Part,
    input: &Input,
    unit: &mut Contents,
    unread: &[Unread],
) -> Result<(), SourceError> {
    let policies = match part {
        Part::Policies(policies) | Part::Partly(policies, _) => policies,
        Part::Used => {
            unit.is_used = true;
            return Ok(());
        }
        Part::Unbound => {
            unit.unbound.push(input.title());
            return Ok(());
        }
        Part::Unrelated => {
            unit.passed_over.push(input.kind().to_owned());
            return Ok(());
        }
    };
    let mut held_up = None;
    for policy in policies {
        // Going on without the parameters in a broken file could make the policy allow everything.
        let needed = unread.iter().find(|each| match policy.depends_on {
            Dependence::Nothing => false,
            Dependence::ItsSource => each.source == input.source,
            Dependence::AnySource => true,
        });
        let excepting = unread.iter().find(|it| policy.takes_exceptions && it.may_hold_exceptions);
        // If the unit's own file is broken, that error is reported instead.
        held_up = held_up.or(needed.or(excepting).filter(|each| each.origin != unit.origin));
        unit.has_namesake |= policy.is_renamed;
        // With no earlier version to keep, a policy that lacks only a CRD or exceptions still serves.
        if needed.is_none() || !policy.awaited.is_empty() {
            let definition = Definition::translated(policy);
            unit.definitions.push(definition.map_err(|cause| untranslated(input, cause.into()))?);
        }
    }
    held_up.map_or(Ok(()), |each| Err(each.holds_up(input)))
}

fn untranslated(input: &Input, cause: Reason) -> SourceError {
    SourceError::Untranslated { line: input.line, title: input.title(), cause }
}

impl Unread {
    fn of(source: usize, unit: &Contents) -> Option<Self> {
        let outage = match unit.error.as_ref()? {
            SourceError::Read(_) | SourceError::Document(_) | SourceError::NoPolicy => None,
            SourceError::Registry(error) => Some(error.clone()),
            _ => return None,
        };
        Some(Self::new(source, unit, outage))
    }

    fn new(source: usize, unit: &Contents, outage: Option<Arc<RegistryError>>) -> Self {
        let may_hold_exceptions = !unit.lacks_exceptions;
        Self { source, origin: unit.origin.clone(), outage, may_hold_exceptions }
    }

    fn holds_up(&self, input: &Input) -> SourceError {
        let reason = format!(
            "{} does not load, and may hold its parameters, exceptions or CRDs",
            self.origin
        );
        let error = untranslated(input, Reason::Missing(reason));
        match &self.outage {
            Some(outage) => SourceError::HeldUp { error: error.into(), outage: outage.clone() },
            None => error,
        }
    }
}

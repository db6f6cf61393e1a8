//! `Defaults` shows each mutator the API's defaults for what the mutators before it wrote.
//!
//! The API server does that between webhooks, but one call may run many mutators. The defaults are
//! found only when another policy is about to see the object, and only around what changed. They
//! stay out of the answer unless a later patch depends on them.

use std::collections::HashMap;

use bytes::Bytes;
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, RemoveOperation, ReplaceOperation};
use serde_json::Value;
use tollgate_api::json;
use tollgate_api::review::{Attributes, Decision, Request};
use tollgate_kinds::Model;
use tollgate_kubernetes::{Filling, Step, fillings};
use tollgate_sandbox::sized_work;

use super::contrast::Contrast;
use super::fit;

/// No built-in default lies deeper. A patch that depends on one that does keeps all the defaults.
const MAX_DEFAULT_DEPTH: usize = 24;

#[derive(Default)]
pub struct Defaults {
    model: Option<Model>,
    /// The object before the patches whose defaults are still to be filled in.
    before: Option<Bytes>,
    /// What was filled in, each with the number of the mutators' own operations that precede it.
    filled: Vec<(usize, PatchOperation)>,
}

impl Defaults {
    /// Notes that `operations` are being applied to the object of `request`.
    pub fn note(
        &mut self,
        request: &Request,
        operations: &[PatchOperation],
        model: impl FnOnce() -> Option<Model>,
    ) {
        let is_inert =
            || !labels_have_defaults(&request.attributes) && operations.iter().all(only_labels);
        if self.before.is_some() || is_inert() {
            return;
        }
        self.model = self.model.take().or_else(model);
        let known = self.model.as_ref().zip(request.object.as_ref());
        if !known.is_some_and(|(model, object)| are_settled(model, object, operations)) {
            self.before = request.object.clone();
        }
    }

    /// The request with the defaults that are due, if there are any. `decision` has the patches so far.
    pub fn fill(&mut self, request: &Request, decision: &Decision) -> Option<Request> {
        let before = self.before.take()?;
        let after = request.object.as_ref()?;
        let model = self.model.as_ref()?;
        let (operations, object) = sized_work(after.len(), || filled(model, &before, after))?;
        let position = decision.patch().len();
        self.filled.extend(operations.into_iter().map(|operation| (position, operation)));
        Some(request.with_object(object))
    }

    /// Makes the decision's patch one that applies to the object of `original`.
    pub fn finish(mut self, original: &Request, decision: &mut Decision) {
        // What follows the last patch is left to the API server.
        self.filled.retain(|(position, _)| *position < decision.patch().len());
        if self.filled.is_empty() {
            return;
        }
        let (Some(model), Some(sent), Some(result)) =
            (&self.model, &original.object, decision.mutated_object())
        else {
            return;
        };
        let own = decision.patch();
        let short = interleaved(own, &self.reached_by(own));
        let same_result = || {
            let object = json::patch::apply(sent, &short, None).ok()?;
            have_same_defaults(model, &object, result).then_some(object)
        };
        let (patch, object) = match sized_work(result.len(), same_result) {
            Some(object) => (short, object),
            None => (interleaved(own, &self.filled), result.clone()),
        };
        decision.discard_mutation();
        decision.mutate(&patch, object);
    }

    /// The defaults that a later operation names, or reaches into.
    fn reached_by(&self, own: &[PatchOperation]) -> Vec<(usize, PatchOperation)> {
        let mut last_reached: HashMap<&str, Option<usize>> =
            self.filled.iter().map(|(_, default)| (default.path().as_str(), None)).collect();
        for (position, operation) in own.iter().enumerate() {
            let source = match operation {
                PatchOperation::Copy(copy) => Some(copy.from.as_str()),
                PatchOperation::Move(relocation) => Some(relocation.from.as_str()),
                _ => None,
            };
            for path in source.into_iter().chain([operation.path().as_str()]) {
                let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
                for end in ends.take(MAX_DEFAULT_DEPTH) {
                    if let Some(last) = last_reached.get_mut(&path[..end]) {
                        *last = Some(position);
                    }
                }
            }
        }
        let is_reached = |(position, default): &&(usize, PatchOperation)| {
            last_reached[default.path().as_str()] >= Some(*position)
        };
        self.filled.iter().filter(is_reached).cloned().collect()
    }
}

/// Whether a default can change what a selector matches. A Namespace gets a label with its name,
/// and the other two take their template's labels if they have none.
pub fn labels_have_defaults(attributes: &Attributes) -> bool {
    attributes.is_core("namespaces")
        || attributes.is_core("replicationcontrollers")
        || (attributes.resource.group == "batch" && attributes.resource.resource == "jobs")
}

/// Whether the operation only sets labels or annotations, as most do. That calls for no default.
fn only_labels(operation: &PatchOperation) -> bool {
    let (PatchOperation::Add(AddOperation { path, value })
    | PatchOperation::Replace(ReplaceOperation { path, value })) = operation
    else {
        return false;
    };
    let maps = ["/metadata/labels", "/metadata/annotations"];
    match (maps.iter().find_map(|map| path.as_str().strip_prefix(map)), value) {
        (Some(""), Value::Object(map)) => !map.is_empty() && map.values().all(Value::is_string),
        (Some(key), Value::String(_)) => key.starts_with('/'),
        _ => false,
    }
}

/// Whether each operation writes a value that calls for no default, whatever else the object holds.
fn are_settled(model: &Model, object: &[u8], operations: &[PatchOperation]) -> bool {
    let Some(schema) = fit::schema_name(model, object) else { return false };
    operations.iter().all(|operation| match operation {
        PatchOperation::Add(AddOperation { path, value })
        | PatchOperation::Replace(ReplaceOperation { path, value }) => {
            model.is_settled(schema, path.as_str(), value)
        }
        PatchOperation::Test(_) => true,
        PatchOperation::Remove(_) | PatchOperation::Copy(_) | PatchOperation::Move(_) => false,
    })
}

/// The operations that fill in the defaults for what changed, and their result. None if none is due.
fn filled(model: &Model, before: &[u8], after: &Bytes) -> Option<(Vec<PatchOperation>, Bytes)> {
    let root = fit::root(model, after)?;
    let contrast = Contrast::of(before, after);
    let defaulted = |object: &Value| model.decoded(object.clone()).ok();
    let operations: Vec<_> = fillings(&root, &contrast.before, &contrast.after, defaulted)
        .into_iter()
        .filter_map(|filling| Some(operation(&contrast.locate(&filling.path)?, filling)))
        .collect();
    if operations.is_empty() {
        return None;
    }
    let object = json::patch::apply(after, &operations, None).ok()?;
    Some((operations, object))
}

fn operation(path: &[Step], filling: Filling) -> PatchOperation {
    let path = PointerBuf::from_tokens(path.iter().map(|step| match step {
        Step::Key(name) => name.clone(),
        Step::Index(index) => index.to_string(),
    }));
    match (filling.written, filling.filled) {
        (None, Some(value)) => PatchOperation::Add(AddOperation { path, value }),
        (Some(_), Some(value)) => PatchOperation::Replace(ReplaceOperation { path, value }),
        (_, None) => PatchOperation::Remove(RemoveOperation { path }),
    }
}

/// Whether the API server makes the same of both. It does not if, say, an image's tag changed after
/// the pull policy was derived from it, and only one of them has that policy.
fn have_same_defaults(model: &Model, first: &[u8], second: &[u8]) -> bool {
    let Contrast { before, after, .. } = Contrast::of(first, second);
    model
        .decoded(before)
        .is_ok_and(|first| model.decoded(after).is_ok_and(|second| first == second))
}

fn interleaved(
    own: &[PatchOperation],
    defaults: &[(usize, PatchOperation)],
) -> Vec<PatchOperation> {
    let mut patch = Vec::with_capacity(own.len() + defaults.len());
    let mut taken = 0;
    for (position, default) in defaults {
        patch.extend_from_slice(&own[taken..*position]);
        patch.push(default.clone());
        taken = *position;
    }
    patch.extend_from_slice(&own[taken..]);
    patch
}

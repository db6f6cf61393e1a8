//! This module refuses a patch that gives a field a value of the wrong type.
//!
//! The API server would fail the request on it, and no failure policy there can prevent that. As
//! the policy's own fault, it is subject to the policy's.

use bytes::Bytes;
use json_patch::jsonptr::Pointer;
use json_patch::{AddOperation, PatchOperation, ReplaceOperation};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tollgate_api::json;
use tollgate_api::review::{Fault, Request};
use tollgate_kinds::Model;
use tollgate_kubernetes::{Place, Type};
use tollgate_sandbox::Models;

use super::contrast::Contrast;

/// Fetches the schemas of a custom kind that the policy's rules reach only by a wildcard, since no
/// load has asked for those. It leaves half of the time that remains.
pub async fn await_schema(models: &Models, request: &Request, deadline: Instant) {
    let is_known = |object: &Bytes| root(&models.current(), object).is_some();
    if !request.object.as_ref().is_none_or(is_known) {
        let groups = [request.attributes.resource.group.clone()];
        let patience = deadline.saturating_duration_since(Instant::now()) / 2;
        // Without the schema, the patch goes unchecked.
        drop(timeout(patience, models.describe(&groups)).await);
    }
}

/// `after` is what `operations` made of `before`. Any patch fits a kind that the model lacks.
pub fn check(
    model: &Model,
    before: &[u8],
    after: &[u8],
    operations: &[PatchOperation],
) -> Result<(), Fault> {
    let Some(root) = root(model, after) else { return Ok(()) };
    // Nearly every patch is cleared by its own values, with no look at the object.
    let is_cleared = |operation: &PatchOperation| match operation {
        PatchOperation::Add(AddOperation { path, value })
        | PatchOperation::Replace(ReplaceOperation { path, value }) => fits(&root, path, value),
        PatchOperation::Remove(_) | PatchOperation::Test(_) => true,
        PatchOperation::Copy(_) | PatchOperation::Move(_) => false,
    };
    if operations.iter().all(is_cleared) {
        return Ok(());
    }
    // Only the result counts, since a later operation may mend what an earlier one wrote.
    let contrast = Contrast::of(before, after);
    let Some(mut misfit) = root.misfit(&contrast.after, Some(&contrast.before)) else {
        return Ok(());
    };
    misfit.path = contrast.locate(&misfit.path).unwrap_or(misfit.path);
    Err(Fault::Patch(misfit.to_string()))
}

/// The schema of the object's own kind.
pub fn root<'m>(model: &'m Model, object: &[u8]) -> Option<Place<'m>> {
    Place::named(model, schema_name(model, object)?)
}

/// The name of that schema. The API server sends the two fields that name the kind first.
pub fn schema_name<'m>(model: &'m Model, object: &[u8]) -> Option<&'m str> {
    let text = |pointer| {
        let json = json::patch::text_at(object, Pointer::from_static(pointer))?;
        serde_json::from_slice::<String>(json).ok()
    };
    model.schema_name(&text("/apiVersion")?, &text("/kind")?)
}

fn fits(place: &Place, path: &Pointer, value: &Value) -> bool {
    match path.split_front() {
        None => place.misfit(value, None).is_none(),
        Some((_, rest)) if place.schema().kind == Some(Type::Array) => {
            fits(&place.item(), rest, value)
        }
        Some((token, rest)) => fits(&place.field(&token.decoded()), rest, value),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::patch;

    #[test]
    fn only_a_patch_whose_result_has_a_wrong_type_is_a_fault() {
        let add = |path, value: Value| json!({"op": "add", "path": path, "value": value});
        let seconds = "/spec/activeDeadlineSeconds";
        for (kind, operations, fits) in [
            ("Pod", json!([add(seconds, json!(5))]), true),
            ("Pod", json!([add(seconds, json!("5"))]), false),
            ("Pod", json!([add(seconds, json!("5")), add(seconds, json!(5))]), true),
            ("Pod", json!([{"op": "copy", "from": "/kind", "path": seconds}]), false),
            ("Pod", json!([add("/spec/invented", json!("5"))]), true),
            ("Unknown", json!([add(seconds, json!("5"))]), true),
        ] {
            let before = json::bytes(&json!({"apiVersion": "v1", "kind": kind, "spec": {}})).into();
            let operations = patch(operations);
            let after = json::patch::apply(&before, &operations, None).unwrap();
            let checked = check(&Model::default(), &before, &after, &operations);
            assert_eq!(checked.is_ok(), fits, "{kind} {operations:?}");
        }
    }
}

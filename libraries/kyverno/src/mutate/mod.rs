//! A mutation by `patchStrategicMerge`, `patchesJson6902` or `foreach`.

mod merge;
mod operations;
mod overlay;

use serde_json::Value as Tree;
use tollgate_cel::Value;

use crate::error::Result;
use crate::json::{self, Json};
use crate::scope::Scope;
use crate::status::Status;
use crate::variables::{fill_beside, fill_text};
use crate::{conditions, context};

pub fn run(scope: Scope) -> Result<Status> {
    let before = json::to_tree(scope.object)?;
    Ok(Status::of_change(&before, apply(scope, scope.rule.at("mutate"), before.clone(), 0)?))
}

/// `body` is the rule's `mutate`, or an entry of a `foreach`.
fn apply<'a>(
    mut scope: Scope<'a>,
    body: Value<'a>,
    mut object: Tree,
    nesting: usize,
) -> Result<Tree> {
    if let Some(patch) = body.field("patchStrategicMerge") {
        let patch = fill_beside(scope, patch, scope.object)?;
        let overlay = overlay::resolve(patch, json::from_tree(&object, scope.arena())?)?;
        return Ok(merge::apply(object, overlay, scope.cluster.host.kinds()));
    } else if let Some(operations) = body.field("patchesJson6902") {
        return operations::apply(object, fill_text(scope, operations)?);
    }
    for &entry in body.at("foreach").items() {
        let elements = scope
            .elements(entry)
            .map_err(|error| error.during(format_args!("the list {}", entry.at("list").text())))?;
        let mut elements: Vec<_> =
            elements.iter().enumerate().filter(|(_, it)| !it.is_null()).collect();
        // A merge moves its item to the front, so going backwards keeps a list's order.
        if entry
            .at("order")
            .as_text()
            .map_or(entry.field("patchStrategicMerge").is_some(), |order| order == "Descending")
        {
            elements.reverse();
        }
        for (index, element) in elements {
            let inner = context::enter(scope.at_element(*element, index, nesting), entry);
            if conditions::hold(inner, entry.at("preconditions"))? {
                object = apply(inner, entry, object, nesting + 1)?;
            }
        }
        scope.object = json::from_tree(&object, scope.arena())?;
    }
    Ok(object)
}

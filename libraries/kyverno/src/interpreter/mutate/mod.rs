//! A mutation by `patchStrategicMerge`, `patchesJson6902` or `foreach`.

mod merge;
mod operations;
mod overlay;

use serde_json::Value as Tree;

use super::error::Result;
use super::json::{self, Json};
use super::scope::Scope;
use super::status::Status;
use super::variables::{fill_beside, fill_text};
use super::{conditions, context};
use crate::document::{Change, MutateEach, Mutation, Order};

pub fn run<'a>(scope: Scope<'a>, mutation: &'a Mutation) -> Result<Status> {
    let before = json::to_tree(scope.object)?;
    Ok(Status::of_change(&before, apply(scope, mutation.change()?, before.clone(), 0)?))
}

/// `nesting` is how many loops it is within.
fn apply<'a>(
    mut scope: Scope<'a>,
    change: Change<'a>,
    mut object: Tree,
    nesting: usize,
) -> Result<Tree> {
    match change {
        Change::Merge(patch) => {
            let patch = fill_beside(scope, json::open(Some(patch), scope.arena())?, scope.object)?;
            let overlay = overlay::resolve(patch, json::from_tree(&object, scope.arena())?)?;
            Ok(merge::apply(object, overlay, scope.cluster.host.kinds()))
        }
        Change::Operations(text) => operations::apply(object, fill_text(scope, text)?),
        Change::Each(loops) => {
            for each in loops {
                object = apply_each(scope, each, object, nesting)?;
                scope.object = json::from_tree(&object, scope.arena())?;
            }
            Ok(object)
        }
    }
}

fn apply_each<'a>(
    scope: Scope<'a>,
    each: &'a MutateEach,
    mut object: Tree,
    nesting: usize,
) -> Result<Tree> {
    let elements = scope.elements(&each.list);
    let elements =
        elements.map_err(|error| error.during(format_args!("the list {}", each.list)))?;
    let mut elements: Vec<_> =
        elements.iter().enumerate().filter(|(_, it)| !it.is_null()).collect();
    // A merge moves its item to the front, so going backwards keeps a list's order.
    let merges = each.patch_strategic_merge.is_some();
    if each.order.map_or(merges, |order| order == Order::Descending) {
        elements.reverse();
    }
    for (index, element) in elements {
        let inner = context::enter(scope.at_element(*element, index, nesting), &each.context);
        if conditions::hold(inner, &each.preconditions)? {
            object = apply(inner, each.change()?, object, nesting + 1)?;
        }
    }
    Ok(object)
}

//! This module works out which parts of an object a mutation may change.
//!
//! The host then sends a mutator only those and what its expressions read, and refuses a patch that
//! goes beyond them. Each part is named by a JSON Pointer, and is sent whole.

use tollgate_cel::{Arena, Value};

use crate::document::{Change, Mutation};
use crate::interpreter::error::Result;
use crate::interpreter::json::{self, Json, push_key};
use crate::interpreter::mutate::written_paths;
use crate::interpreter::pattern::anchor;

/// The maps that may be sent in part. A patch must not replace a value that was sent in part, and
/// would if it took some other value for a map.
const OUTER_MAPS: [&str; 4] = ["metadata", "spec", "template", "jobTemplate"];

pub fn of(mutation: &Mutation) -> Result<Vec<String>> {
    let mut pointers = Vec::new();
    add_change(mutation.change()?, &mut pointers)?;
    Ok(pointers)
}

fn add_change(change: Change, pointers: &mut Vec<String>) -> Result<()> {
    let arena = &Arena::new();
    match change {
        Change::Merge(patch) => add_merge(json::open(Some(patch), arena)?, "", pointers),
        Change::Operations(text) => {
            let paths = written_paths(text, arena).unwrap_or_else(|| vec![""]);
            pointers.extend(paths.into_iter().map(part_around));
        }
        Change::Each(loops) => {
            loops.iter().try_for_each(|each| add_change(each.change()?, pointers))?
        }
    }
    Ok(())
}

/// `at` is the root, or one of the [`OUTER_MAPS`].
fn add_merge(patch: Value, at: &str, pointers: &mut Vec<String>) {
    // A directive is about the whole map, and a variable may stand for any key.
    let is_open = |(key, _): (&str, _)| key.contains(['$', '{', '\\']);
    if patch.entries().is_empty() || patch.members().any(is_open) {
        return pointers.push(at.into());
    }
    for (key, inner) in patch.members() {
        let name = anchor::split(key).1;
        let mut pointer = at.to_owned();
        push_key(&mut pointer, name);
        if OUTER_MAPS.contains(&name) {
            add_merge(inner, &pointer, pointers);
        } else {
            pointers.push(pointer);
        }
    }
}

/// The part that holds the place of an operation.
fn part_around(path: &str) -> String {
    let mut pointer = String::new();
    for step in path.strip_prefix('/').into_iter().flat_map(|steps| steps.split('/')) {
        // Anything but a plain name may be an index.
        if step.is_empty() || !step.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            break;
        }
        pointer.extend(["/", step]);
        if !OUTER_MAPS.contains(&step) {
            break;
        }
    }
    pointer
}

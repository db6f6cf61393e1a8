//! `patchesJson6902` is a lax JSON Patch: `add` makes missing parents, and `remove` forgives a missing path.

use serde_json::{Value as Tree, json};
use tollgate_cel::Value::{self, List};
use tollgate_cel::{Arena, Map};
use tollgate_kubernetes::pointer;

use crate::interpreter::error::{Result, invalid};
use crate::interpreter::json::{Json, from_tree, to_tree};

const MAX_PATH_STEPS: usize = 100;
/// With the longest path, a value that nests no deeper stays within what any patch may make.
const MAX_SHALLOW_LEVELS: usize = 20;

pub fn apply<'a>(
    mut object: Value<'a>,
    operations: Value<'a>,
    arena: &'a Arena,
) -> Result<Value<'a>> {
    let List(operations) = operations else {
        return Err(invalid("patchesJson6902 must be a list"));
    };
    for (index, operation) in operations.iter().enumerate() {
        match edited(object, *operation, arena) {
            Some(next) => object = next,
            None => {
                let rest = operations[index..].iter().map(|it| to_tree(*it)).collect::<Result<_>>();
                return from_tree(&apply_to_tree(to_tree(object)?, rest?)?, arena);
            }
        }
    }
    Ok(object)
}

#[derive(Clone, Copy)]
enum Edit<'a> {
    Add(Value<'a>),
    Replace(Value<'a>),
    Remove,
}

/// The result of an everyday operation, which copies only the maps and lists on its path. None
/// leaves it to [`apply_to_tree`], which knows every operation and every error.
fn edited<'a>(object: Value<'a>, operation: Value<'a>, arena: &'a Arena) -> Option<Value<'a>> {
    let value = operation.at("value");
    let edit = match operation.at("op").text() {
        "add" => Edit::Add(value),
        "replace" => Edit::Replace(value),
        "remove" => Edit::Remove,
        _ => return None,
    };
    let steps = Vec::from_iter(operation.at("path").text().strip_prefix('/')?.split('/'));
    let is_within_limits = steps.len() <= MAX_PATH_STEPS && is_shallow(value, MAX_SHALLOW_LEVELS);
    is_within_limits.then(|| edited_below(object, &steps, edit, arena))?
}

fn is_shallow(value: Value, levels: usize) -> bool {
    let mut inner = value.items().iter().chain(value.entries().iter().map(|entry| &entry.1));
    inner.all(|inner| levels > 0 && is_shallow(*inner, levels - 1))
}

fn edited_below<'a>(
    parent: Value<'a>,
    steps: &[&'a str],
    edit: Edit<'a>,
    arena: &'a Arena,
) -> Option<Value<'a>> {
    let (step, rest) = steps.split_first()?;
    match parent {
        List(items) => {
            let index = if *step == "-" { items.len() } else { step.parse().ok()? };
            let (before, from) = items.split_at_checked(index)?;
            let (new, after) = match (rest, edit, from) {
                ([], Edit::Add(value), _) => (Some(value), from),
                (_, _, []) => return None,
                ([], Edit::Replace(value), [_, after @ ..]) => (Some(value), after),
                ([], Edit::Remove, [_, after @ ..]) => (None, after),
                (_, _, [item, after @ ..]) => {
                    (Some(edited_below(*item, rest, edit, arena)?), after)
                }
            };
            Some(List(arena.alloc_slice_copy(&[before, new.as_slice(), after].concat())))
        }
        Value::Map(map) => {
            let key =
                if step.contains('~') { arena.alloc_str(&pointer::unescape(step)) } else { *step };
            let new = match (rest, edit, parent.field(key)) {
                ([], Edit::Add(value), _) | ([], Edit::Replace(value), Some(_)) => Some(value),
                ([], Edit::Remove, Some(_)) => None,
                (_, Edit::Remove, None) => return Some(parent),
                ([next, ..], Edit::Add(_), None | Some(Value::Null)) => {
                    let empty =
                        if is_index(next) { List(&[]) } else { Value::Map(Map::in_place(&mut [])) };
                    Some(edited_below(empty, rest, edit, arena)?)
                }
                (_, _, inner) => Some(edited_below(inner?, rest, edit, arena)?),
            };
            let mut entries = map.entries().to_vec();
            match new {
                Some(value) => entries.push((Value::String(key), value)),
                None => entries.retain(|(own, _)| own.text() != key),
            }
            Some(Value::Map(Map::keeping_last(&entries, arena)))
        }
        _ => None,
    }
}

/// Whether a parent that is made for this step is a list.
fn is_index(step: &str) -> bool {
    step == "-" || step.parse::<isize>().is_ok()
}

fn apply_to_tree(mut object: Tree, operations: Vec<Tree>) -> Result<Tree> {
    for operation in operations {
        let path =
            operation["path"].as_str().filter(|path| path.matches('/').count() <= MAX_PATH_STEPS);
        let path = path
            .ok_or_else(|| {
                invalid(format!("each operation needs a path of up to {MAX_PATH_STEPS} steps"))
            })?
            .to_owned();
        match (operation["op"].as_str(), find(&object, &path)) {
            (Some("remove"), None) => continue,
            (Some("replace"), None) => {
                return Err(invalid(format!("there is no {path} to replace")));
            }
            (Some("add"), _) => object = with_parents(object, &path)?,
            _ => {}
        }
        object = one(object, operation)?;
    }
    Ok(object)
}

fn one(object: Tree, operation: Tree) -> Result<Tree> {
    tollgate_admission::apply_patch(object, vec![operation])
        .map_err(invalid)?
        .ok_or_else(|| invalid("a test operation failed"))
}

/// An index may count from the end.
fn find<'a>(object: &'a Tree, path: &str) -> Option<&'a Tree> {
    path.split('/').skip(1).try_fold(object, |value, step| match (value, step.parse::<isize>()) {
        (Tree::Array(items), Ok(index)) => items.get(if index < 0 {
            items.len().checked_add_signed(index)?
        } else {
            index as usize
        }),
        _ => value.get(pointer::unescape(step)),
    })
}

fn with_parents(mut object: Tree, path: &str) -> Result<Tree> {
    for (end, _) in path.match_indices('/').skip(1) {
        if find(&object, &path[..end]).is_none_or(Tree::is_null) {
            let next = path[end + 1..].split('/').next().unwrap_or_default();
            let empty = if is_index(next) { json!([]) } else { json!({}) };
            object = one(object, json!({"op": "add", "path": &path[..end], "value": empty}))?;
        }
    }
    Ok(object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_everyday_operation_gives_what_it_gives_on_a_tree() {
        let tree = json!({"a": {"a": [1, {"a": null, "0": 2}, [3]], "b/~": "x"}, "0": [], "": 1});
        let steps = ["a", "a", "a", "0", "1", "2", "3", "-", "-1", "+1", "01", "b~1~0", "z", ""];
        let random = &mut fastrand::Rng::with_seed(28);
        let mut taken = 0;
        for _ in 0..5000 {
            let arena = &Arena::new();
            let path =
                (0..random.usize(..5)).map(|_| format!("/{}", random.choice(steps).unwrap()));
            let path = String::from_iter(path);
            let op = random.choice(["add", "replace", "remove"]);
            let value = random.choice([json!(null), json!(7), json!({"k": []})]);
            let operation = json!({"op": op, "path": path, "value": value});
            let [object, written] = [&tree, &operation].map(|it| from_tree(it, arena).unwrap());
            if let Some(quick) = edited(object, written, arena) {
                let expected = apply_to_tree(tree.clone(), vec![operation.clone()]);
                assert_eq!(to_tree(quick), expected, "{operation}");
                taken += 1;
            }
        }
        assert!(taken > 1000, "{taken}");
    }
}

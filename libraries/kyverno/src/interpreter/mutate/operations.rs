//! `patchesJson6902` is a lax JSON Patch: `add` makes missing parents, and `remove` forgives a missing path.

use serde_json::{Value as Tree, json};
use tollgate_kubernetes::pointer;

use crate::interpreter::error::{Result, invalid};
use crate::interpreter::jmespath::yaml;

const MAX_PATH_STEPS: usize = 100;

pub fn apply(mut object: Tree, text: &str) -> Result<Tree> {
    let Tree::Array(operations) = yaml(text)? else {
        return Err(invalid("patchesJson6902 must be a list"));
    };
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
            let empty =
                if next == "-" || next.parse::<isize>().is_ok() { json!([]) } else { json!({}) };
            object = one(object, json!({"op": "add", "path": &path[..end], "value": empty}))?;
        }
    }
    Ok(object)
}

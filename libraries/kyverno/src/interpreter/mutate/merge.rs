//! This module merges an overlay into an object as kustomize does, which Kyverno calls on.
//!
//! Null removes a field. A list that has keys gets the overlay's items first, and any other is replaced.

use serde_json::Value as Tree;
use tollgate_kubernetes::{Kinds, Place, Step};

pub fn apply(object: Tree, overlay: Option<Tree>, kinds: &dyn Kinds) -> Tree {
    let Some(overlay) = overlay else { return object };
    let text = |field| object[field].as_str().unwrap_or_default().to_owned();
    let mut merge =
        Merge { kinds, api_version: text("apiVersion"), kind: text("kind"), path: Vec::new() };
    merge.value(object, overlay).unwrap_or_default()
}

struct Merge<'a> {
    kinds: &'a dyn Kinds,
    api_version: String,
    kind: String,
    /// The way to the value that is being merged. Schemas are fetched only when it is a list.
    path: Vec<Step>,
}

impl Merge<'_> {
    /// The fields that identify an item of the list that is here. A list of scalars has none, and
    /// one that is replaced whole gives None.
    fn keys(&self) -> Option<Vec<String>> {
        // kustomize also knows versions that are no longer served, whose lists merge as in v1.
        let root = Place::root(self.kinds, &self.api_version, &self.kind).or_else(|| {
            let (group, _) = self.api_version.split_once('/')?;
            Place::root(self.kinds, &format!("{group}/v1"), &self.kind)
        });
        // It has no schema for a custom kind, not even for its metadata.
        root.filter(Place::is_built_in)?.at(&self.path, |list| {
            let schema = list.schema();
            schema.patch_strategy.as_ref()?.split(',').find(|strategy| *strategy == "merge")?;
            Some(match &schema.list_map_keys[..] {
                [] => schema.patch_merge_key.iter().cloned().collect(),
                keys => keys.to_vec(),
            })
        })
    }

    fn below(&mut self, step: Step, own: Tree, overlay: Tree) -> Option<Tree> {
        self.path.push(step);
        let merged = self.value(own, overlay);
        self.path.pop();
        merged
    }

    /// None removes the value.
    fn value(&mut self, own: Tree, overlay: Tree) -> Option<Tree> {
        match overlay {
            Tree::Null => None,
            Tree::Object(mut overlay) => {
                let mut members =
                    match (overlay.remove("$patch").as_ref().and_then(Tree::as_str), own) {
                        (Some("delete"), _) => return None,
                        (None | Some("merge"), Tree::Object(own)) => own,
                        _ => serde_json::Map::new(),
                    };
                for (key, inner) in overlay {
                    let own = members.remove(&key).unwrap_or_default();
                    let merged = self.below(Step::Key(key.clone()), own, inner);
                    members.extend(merged.map(|value| (key, value)));
                }
                Some(members.into())
            }
            Tree::Array(items) => Some(self.list(own, items).into()),
            scalar => Some(scalar),
        }
    }

    fn list(&mut self, own: Tree, mut overlay: Vec<Tree>) -> Vec<Tree> {
        let Some(keys) = self.keys() else {
            return overlay;
        };
        let directive = overlay
            .iter()
            .position(|item| *item == serde_json::json!({"$patch": "replace"}))
            .map(|at| overlay.remove(at));
        let mut rest =
            if let (Tree::Array(own), None) = (own, directive) { own } else { Vec::new() };
        // Of two keys, the second counts only where both items have it.
        let is_same = |a: &Tree, b: &Tree| match &keys[..] {
            [] => a == b,
            [first, more @ ..] => {
                a[first] == b[first]
                    && more
                        .iter()
                        .all(|key| a[key] == b[key] || a[key].is_null() || b[key].is_null())
            }
        };
        let mut front: Vec<Tree> = Vec::new();
        for item in overlay {
            let take = |list: &mut Vec<Tree>| {
                Some(list.remove(list.iter().position(|it| is_same(it, &item))?))
            };
            let own = take(&mut front).or_else(|| take(&mut rest)).unwrap_or_default();
            front.extend(self.below(Step::Index(front.len()), own, item));
        }
        front.append(&mut rest);
        front
    }
}

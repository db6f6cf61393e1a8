//! This module merges an overlay into an object as kustomize does, which Kyverno calls on.
//!
//! Null removes a field. A list that has keys gets the overlay's items first, and any other is replaced.

use serde_json::Value as Tree;

pub fn apply(object: Tree, overlay: Option<Tree>) -> Tree {
    let Some(overlay) = overlay else { return object };
    let group = object["apiVersion"]
        .as_str()
        .and_then(|it| it.split_once('/'))
        .map_or("", |(group, _)| group)
        .to_owned();
    let kind = object["kind"].as_str().unwrap_or_default().to_owned();
    Merge { group: &group, kind: &kind }.value(["", ""], object, overlay).unwrap_or_default()
}

struct Merge<'a> {
    group: &'a str,
    kind: &'a str,
}

impl Merge<'_> {
    /// `place` is the last two keys on the way here. None removes the value.
    fn value(&self, place: [&str; 2], own: Tree, overlay: Tree) -> Option<Tree> {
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
                    let merged = self.value([place[1], &key], own, inner);
                    members.extend(merged.map(|value| (key, value)));
                }
                Some(members.into())
            }
            Tree::Array(items) => Some(self.list(place, own, items).into()),
            scalar => Some(scalar),
        }
    }

    fn list(&self, place: [&str; 2], own: Tree, mut overlay: Vec<Tree>) -> Vec<Tree> {
        let Some(keys) = tollgate_admission::merge_keys(self.group, self.kind, place[0], place[1])
        else {
            return overlay;
        };
        let directive = overlay
            .iter()
            .position(|item| *item == serde_json::json!({"$patch": "replace"}))
            .map(|at| overlay.remove(at));
        let mut rest =
            if let (Tree::Array(own), None) = (own, directive) { own } else { Vec::new() };
        // Of two keys, the second counts only where both items have it.
        let is_same = |a: &Tree, b: &Tree| match keys {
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
            front.extend(self.value(place, own, item));
        }
        front.append(&mut rest);
        front
    }
}

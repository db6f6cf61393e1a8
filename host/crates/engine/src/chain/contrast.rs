//! A `Contrast` is an object before and after a patch, each cut down to the surroundings of what
//! changed.
//!
//! The API model works on trees, and a tree of the whole object costs too much to build for each
//! mutator. A patch leaves the text that it does not touch as it was, so comparing texts finds the
//! changes, however the patch's operations moved things about.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};
use tollgate_api::json::{self, Cursor};
use tollgate_kubernetes::Step;

/// An unchanged value is kept up to this size, since a default may be derived from its neighbours.
const MAX_NEIGHBOUR_BYTES: usize = 1024;
/// The same for a list. Lists are the bulk of most objects, and few defaults depend on them.
const MAX_LIST_BYTES: usize = 128;
/// Each level scans all that lies below it, so what is deeper than this is taken whole.
const MAX_LEVELS: usize = 16;

/// Both trees leave out the same things.
pub struct Contrast {
    pub before: Value,
    pub after: Value,
    cut: Cut,
}

/// How a value of [`Contrast::after`] relates to the object's.
enum Cut {
    Whole,
    /// An empty value stands in for it.
    Hollow,
    /// The members that are not whole.
    Map(BTreeMap<String, Cut>),
    /// The items that are there, each with its index in the object.
    List(Vec<(usize, Cut)>),
}

impl Contrast {
    pub fn of(before: &[u8], after: &[u8]) -> Self {
        Self::within(before, after, MAX_LEVELS)
    }

    /// The path in the object of a path in [`Self::after`]. None unless the value there is whole.
    pub fn locate(&self, path: &[Step]) -> Option<Vec<Step>> {
        let mut cut = &self.cut;
        let mut located = Vec::with_capacity(path.len());
        for step in path {
            let mut step = step.clone();
            cut = match (cut, &mut step) {
                (Cut::Whole, _) => cut,
                (Cut::Map(members), Step::Key(name)) => members.get(name).unwrap_or(&Cut::Whole),
                (Cut::List(items), Step::Index(index)) => {
                    let (real_index, item) = items.get(*index)?;
                    *index = *real_index;
                    item
                }
                _ => return None,
            };
            located.push(step);
        }
        matches!(cut, Cut::Whole).then_some(located)
    }

    fn within(before: &[u8], after: &[u8], levels: usize) -> Self {
        if levels > 0 {
            if let Some((before, after)) = members(before).zip(members(after)) {
                return Self::of_maps(before, after, levels - 1);
            }
            if let Some((before, after)) = items(before).zip(items(after)) {
                return Self::of_lists(&before, &after, levels - 1);
            }
        }
        Self { before: tree(before), after: tree(after), cut: Cut::Whole }
    }

    fn of_maps(mut before: Members, after: Members, levels: usize) -> Self {
        let keeps_lists = has_defaults_across_lists(&before, &after);
        let mut old_members = Map::new();
        let mut new_members = Map::new();
        let mut cuts = BTreeMap::new();
        for (name, text) in after {
            let Some(old_text) = before.remove(&name) else {
                new_members.insert(name, tree(text));
                continue;
            };
            let member = if keeps_lists && text.starts_with(b"[") {
                Self::within(old_text, text, 0)
            } else if old_text == text {
                Self::unchanged(text)
            } else {
                Self::within(old_text, text, levels)
            };
            if !matches!(member.cut, Cut::Whole) {
                cuts.insert(name.clone(), member.cut);
            }
            old_members.insert(name.clone(), member.before);
            new_members.insert(name, member.after);
        }
        old_members.extend(before.into_iter().map(|(name, text)| (name, tree(text))));
        let cut = if cuts.is_empty() { Cut::Whole } else { Cut::Map(cuts) };
        Self { before: old_members.into(), after: new_members.into(), cut }
    }

    fn of_lists(before: &[&[u8]], after: &[&[u8]], levels: usize) -> Self {
        let mut old_items = Vec::new();
        let mut new_items = Vec::new();
        let mut cuts = Vec::new();
        if before.len() == after.len() {
            for (index, (old, new)) in before.iter().zip(after).enumerate() {
                if old != new {
                    let item = Self::within(old, new, levels);
                    old_items.push(item.before);
                    new_items.push(item.after);
                    cuts.push((index, item.cut));
                }
            }
        } else {
            let old_texts: HashSet<_> = before.iter().collect();
            let new_texts: HashSet<_> = after.iter().collect();
            old_items.extend(before.iter().filter(|it| !new_texts.contains(it)).map(|it| tree(it)));
            for (index, text) in after.iter().enumerate().filter(|(_, it)| !old_texts.contains(it))
            {
                new_items.push(tree(text));
                cuts.push((index, Cut::Whole));
            }
        }
        let is_whole =
            cuts.len() == after.len() && cuts.iter().all(|it| matches!(it.1, Cut::Whole));
        let cut = if is_whole { Cut::Whole } else { Cut::List(cuts) };
        Self { before: old_items.into(), after: new_items.into(), cut }
    }

    fn unchanged(text: &[u8]) -> Self {
        let (value, cut) = match text.first() {
            Some(b'[') if text.len() > MAX_LIST_BYTES => (Value::Array(Vec::new()), Cut::Hollow),
            Some(b'{') if text.len() > MAX_NEIGHBOUR_BYTES => (Map::new().into(), Cut::Hollow),
            Some(b'"') if text.len() > MAX_NEIGHBOUR_BYTES => ("".into(), Cut::Hollow),
            _ => (tree(text), Cut::Whole),
        };
        Self { before: value.clone(), after: value, cut }
    }
}

type Members<'a> = BTreeMap<String, &'a [u8]>;

/// A few defaults connect a field with the lists beside it: `hostNetwork` gives every port a
/// `hostPort`, a pod's own `resources` follow from its containers', and a NetworkPolicy's
/// `policyTypes` from its rules.
fn has_defaults_across_lists(before: &Members, after: &Members) -> bool {
    let has_changed = |name: &str| before.get(name) != after.get(name);
    has_changed("hostNetwork")
        || has_changed("policyTypes")
        || (after.contains_key("resources") && after.contains_key("containers"))
}

/// None if the text is no map.
fn members(text: &[u8]) -> Option<Members<'_>> {
    let mut members = Members::new();
    let scanned = Cursor::over_valid(text).members(|key, cursor| {
        members.insert(String::from_utf8_lossy(&key.decoded()).into_owned(), cursor.value()?);
        Ok(())
    });
    scanned.ok().map(|()| members)
}

/// None if the text is no list.
fn items(text: &[u8]) -> Option<Vec<&[u8]>> {
    let mut items = Vec::new();
    let scanned =
        Cursor::over_valid(text).items(|cursor| cursor.value().map(|item| items.push(item)));
    scanned.ok().map(|()| items)
}

/// A value that nests too deeply for a tree reads as null, which fits anywhere. No patch wrote it,
/// since none may nest that deep.
fn tree(text: &[u8]) -> Value {
    json::tree(text).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(images: &[&str]) -> Value {
        let container = |image| json!({"image": image, "args": ["x".repeat(200)]});
        let containers: Value = images.iter().map(container).collect();
        json!({"status": {"note": "y".repeat(2000)}, "spec": {"containers": containers}})
    }

    fn contrast(before: &Value, after: &Value) -> Contrast {
        Contrast::of(&json::bytes(before), &json::bytes(after))
    }

    fn in_container(index: usize, field: &str) -> Vec<Step> {
        let key = |name: &str| Step::Key(name.into());
        vec![key("spec"), key("containers"), Step::Index(index), key(field)]
    }

    #[test]
    fn only_the_surroundings_of_a_change_become_a_tree() {
        let changed = contrast(&pod(&["a", "b", "c"]), &pod(&["a", "b", "d"]));
        let containers = json!([{"image": "d", "args": []}]);
        assert_eq!(changed.after, json!({"status": {}, "spec": {"containers": containers}}));
        assert_eq!(changed.locate(&in_container(0, "name")), Some(in_container(2, "name")));
        assert_eq!(changed.locate(&in_container(0, "args")), None);
        assert_eq!(changed.locate(&in_container(0, "args")[..2]), None);
    }

    #[test]
    fn an_inserted_item_is_whole_and_those_it_moved_are_left_out() {
        let inserted = contrast(&pod(&["a", "b"]), &pod(&["a", "new", "b"]));
        assert_eq!(inserted.before["spec"], json!({"containers": []}));
        assert_eq!(inserted.after["spec"], pod(&["new"])["spec"]);
        assert_eq!(inserted.locate(&in_container(0, "args")), Some(in_container(1, "args")));
    }
}

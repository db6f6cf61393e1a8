//! This module merges an overlay into an object as kustomize does, which Kyverno calls on.
//!
//! Null removes a field. A list that has keys gets the overlay's items first, and any other is replaced.

use tollgate_cel::Value::{self, List, Null};
use tollgate_cel::{Arena, Map};

use super::lists::{Address, Lists, Step};
use crate::interpreter::json::Json;

const DIRECTIVE: &str = "$patch";

pub fn apply<'a>(
    object: Value<'a>,
    overlay: Value<'a>,
    lists: Lists<'a>,
    arena: &'a Arena,
) -> Value<'a> {
    let api_version = object.at("apiVersion").text();
    let kind = object.at("kind").text();
    let mut merge = Merge { lists, arena, api_version, kind, path: Vec::new() };
    merge.value(object, overlay).unwrap_or(Null)
}

struct Merge<'a> {
    lists: Lists<'a>,
    arena: &'a Arena,
    api_version: &'a str,
    kind: &'a str,
    /// The way to the value that is being merged.
    path: Vec<Step<'a>>,
}

impl<'a> Merge<'a> {
    fn below(&mut self, step: Step<'a>, own: Value<'a>, overlay: Value<'a>) -> Option<Value<'a>> {
        self.path.push(step);
        let merged = self.value(own, overlay);
        self.path.pop();
        merged
    }

    /// None removes the value.
    fn value(&mut self, own: Value<'a>, overlay: Value<'a>) -> Option<Value<'a>> {
        match overlay {
            Null => None,
            Value::Map(_) => match overlay.at(DIRECTIVE).as_text() {
                Some("delete") => None,
                None | Some("merge") => Some(self.map(own, overlay)),
                Some(_) => Some(self.map(Null, overlay)),
            },
            List(items) => Some(List(self.list(own.items(), items))),
            scalar => Some(scalar),
        }
    }

    fn map(&mut self, own: Value<'a>, overlay: Value<'a>) -> Value<'a> {
        let change = |key: &str| overlay.field(key).filter(|_| key != DIRECTIVE);
        let mut entries = Vec::with_capacity(own.entries().len() + overlay.entries().len());
        for (key, value) in own.members() {
            let merged = match change(key) {
                Some(inner) => self.below(Step::Key(key), value, inner),
                None => Some(value),
            };
            entries.extend(merged.map(|value| (Value::String(key), value)));
        }
        for (key, inner) in overlay.members() {
            if key != DIRECTIVE && own.field(key).is_none() {
                let added = self.below(Step::Key(key), Null, inner);
                entries.extend(added.map(|value| (Value::String(key), value)));
            }
        }
        Value::Map(Map::keeping_last(&entries, self.arena))
    }

    fn list(&mut self, own: &'a [Value<'a>], overlay: &'a [Value<'a>]) -> &'a [Value<'a>] {
        let address = Address { api_version: self.api_version, kind: self.kind, path: &self.path };
        let Some(keys) = self.lists.keys(address) else { return overlay };
        let directive = overlay
            .iter()
            .position(|item| item.entries().len() == 1 && item.at(DIRECTIVE).text() == "replace");
        let mut rest = if directive.is_none() { own.to_vec() } else { Vec::new() };
        let mut front = Vec::with_capacity(own.len() + overlay.len());
        for (_, &item) in overlay.iter().enumerate().filter(|(at, _)| Some(*at) != directive) {
            let take = |list: &mut Vec<Value<'a>>| {
                Some(list.remove(list.iter().position(|it| is_same_item(&keys, *it, item))?))
            };
            let own = take(&mut front).or_else(|| take(&mut rest)).unwrap_or(Null);
            front.extend(self.below(Step::Item, own, item));
        }
        front.append(&mut rest);
        self.arena.alloc_slice_copy(&front)
    }
}

/// Of two keys, the second counts only where both items have it.
fn is_same_item(keys: &[String], a: Value, b: Value) -> bool {
    let Some((first, more)) = keys.split_first() else { return a.same(b) };
    let agree =
        |key: &String| a.at(key).is_null() || b.at(key).is_null() || a.at(key).same(b.at(key));
    a.at(first).same(b.at(first)) && more.iter().all(agree)
}

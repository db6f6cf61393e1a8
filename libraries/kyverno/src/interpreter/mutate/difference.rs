//! What a mutation changed. It shares all that it left alone, so none of that is looked into.

use tollgate_cel::Value::{self, List};
use tollgate_cel::{Arena, Map};
use tollgate_json::{Escaping, quote};

use crate::interpreter::error::{Result, fault};
use crate::interpreter::json::{Json, push_index, push_key};

pub fn is_same(before: Value, after: Value) -> bool {
    match (before, after) {
        _ if is_copy(before, after) => true,
        (Value::Map(_), Value::Map(_)) => {
            let is_kept = |(key, new)| before.field(key).is_some_and(|old| is_same(old, new));
            before.entries().len() == after.entries().len() && after.members().all(is_kept)
        }
        (List(old), List(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_same(*old, *new))
        }
        _ => before.same(after),
    }
}

/// Whether the two are equal for being one value. This takes one step.
fn is_copy(before: Value, after: Value) -> bool {
    match (before, after) {
        (Value::Map(old), Value::Map(new)) => old.is_copy_of(new),
        (List(old), List(new)) => std::ptr::eq(old, new),
        (Value::String(old), Value::String(new)) => std::ptr::eq(old, new),
        _ => false,
    }
}

/// The JSON Patch from one object to the other. Lists are compared item by item.
pub fn patch(before: Value, after: Value, arena: &Arena) -> Result<Vec<u8>> {
    let mut patch = Patch { json: String::with_capacity(256), pointer: String::new(), arena };
    patch.json.push('[');
    patch.compare(Some(before), Some(after))?;
    patch.json.push(']');
    Ok(patch.json.into_bytes())
}

struct Patch<'a> {
    json: String,
    /// The place that is being compared.
    pointer: String,
    arena: &'a Arena,
}

impl Patch<'_> {
    fn compare(&mut self, before: Option<Value>, after: Option<Value>) -> Result<()> {
        match (before, after) {
            (Some(old), Some(new)) if is_copy(old, new) => Ok(()),
            (Some(old @ Value::Map(_)), Some(new @ Value::Map(_))) => self.maps(old, new),
            (Some(List(old)), Some(List(new))) => self.lists(old, new),
            (Some(old), Some(new)) if old.same(new) => Ok(()),
            (Some(_), Some(_)) => self.push("replace", after),
            (Some(_), None) => self.push("remove", None),
            (None, _) => self.push("add", after),
        }
    }

    /// Members go in the order of their names, so the patch does not depend on the object's order.
    fn maps(&mut self, old: Value, new: Value) -> Result<()> {
        let mut changed = Vec::new();
        let mut kept = 0;
        for &(key, value) in new.entries() {
            let before = old.field(key.text());
            kept += usize::from(before.is_some());
            if !before.is_some_and(|before| is_copy(before, value)) {
                changed.push((key, value));
            }
        }
        let mut removed = Vec::new();
        if kept < old.entries().len() {
            removed.extend(old.entries().iter().filter(|(key, _)| new.field(key.text()).is_none()));
        }
        let length = self.pointer.len();
        for entries in [changed, removed] {
            for (key, _) in Map::sorted(self.arena.alloc_slice_copy(&entries)).entries() {
                push_key(&mut self.pointer, key.text());
                self.compare(old.field(key.text()), new.field(key.text()))?;
                self.pointer.truncate(length);
            }
        }
        Ok(())
    }

    fn lists(&mut self, old: &[Value], new: &[Value]) -> Result<()> {
        let length = self.pointer.len();
        for index in 0..old.len().max(new.len()) {
            // Each removal moves the next item into the same place.
            push_index(&mut self.pointer, index.min(new.len()));
            self.compare(old.get(index).copied(), new.get(index).copied())?;
            self.pointer.truncate(length);
        }
        Ok(())
    }

    fn push(&mut self, op: &str, value: Option<Value>) -> Result<()> {
        let comma = if self.json.ends_with('[') { "" } else { "," };
        self.json.extend([comma, r#"{"op":""#, op, r#"","path":"#]);
        quote(&self.pointer, Escaping::Required, &mut self.json);
        if let Some(value) = value {
            self.json += r#","value":"#;
            self.json += &sorted(value, self.arena).to_json().map_err(fault)?;
        }
        self.json.push('}');
        Ok(())
    }
}

/// The value with the members of each map in the order of their names.
fn sorted<'a>(value: Value<'a>, arena: &'a Arena) -> Value<'a> {
    match value {
        List(items) => List(arena.alloc_slice_fill_iter(items.iter().map(|it| sorted(*it, arena)))),
        Value::Map(map) => {
            let entries = map.entries().iter().map(|(key, it)| (*key, sorted(*it, arena)));
            Value::Map(Map::sorted(arena.alloc_slice_fill_iter(entries)))
        }
        scalar => scalar,
    }
}

//! Builds arrays, objects and sets.

use super::steps::Sink;
use super::{Machine, Outcome};
use crate::code::{Address, step};
use crate::value::{Array, Entry, Object, Set, Value};

impl<'a> Machine<'_, 'a> {
    /// The collection of the values in a list of registers.
    #[inline]
    pub(super) fn collection(&self, kind: usize, list: Address) -> Value<'a> {
        if kind == step::OBJECT {
            let entry = |[key, value]: [usize; 2]| (self.read(key).copy(), self.read(value).copy());
            return Value::Object(Object::new(self.code.records(list).map(entry).collect()));
        }
        array_or_set(kind, self.code.list(list).map(|item| self.read(item).copy()).collect())
    }

    /// At `details` is its kind, and then the report of a conflict.
    #[inline(never)]
    pub(super) fn comprehension(&mut self, block: Address, details: Address) -> Outcome<'a> {
        let kind = self.code.word(details);
        let mut sink = if kind == step::SET { Sink::members() } else { Sink::All(Vec::new()) };
        self.run(block, &mut sink)?;
        if kind != step::OBJECT {
            return Ok(array_or_set(kind, sink.into_values()));
        }
        let entries = entries(sink.into_values());
        let object = Object::new(entries.clone());
        let has_conflict = object.entries().len() < entries.len()
            && entries.iter().any(|(key, value)| object.get(key) != Some(value));
        if has_conflict { Err(self.conflict(details + 1)) } else { Ok(Value::Object(object)) }
    }
}

fn array_or_set(kind: usize, values: Vec<Value>) -> Value {
    match kind {
        step::ARRAY => Value::Array(Array::new(values)),
        _ => Value::Set(Set::new(values)),
    }
}

/// Pairs up keys and values that come by turns.
fn entries(values: Vec<Value>) -> Vec<Entry> {
    let mut entries = Vec::with_capacity(values.len() / 2);
    let mut values = values.into_iter();
    while let Some(key) = values.next() {
        entries.push((key, values.next().unwrap_or_default()));
    }
    entries
}

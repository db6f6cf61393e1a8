//! Maps, as slices of entries.
//!
//! Most Kubernetes objects have few fields, and a scan finds one sooner than a hash would. A larger
//! map is sorted by key when it is made, and searched by halves.

use std::cmp::Ordering;

use super::Value;
use crate::Arena;
use crate::error::{Result, invalid};

const MAX_SCANNED: usize = 16;

pub type Entry<'a> = (Value<'a>, Value<'a>);

/// A map whose keys are distinct booleans, integers or strings.
#[derive(Clone, Copy, Debug)]
pub struct Map<'a>(&'a [Entry<'a>]);

impl<'a> Map<'a> {
    /// Copies the entries into the arena. A repeated key, or one of another type, is an error.
    pub fn new(entries: &[Entry<'a>], arena: &'a Arena) -> Result<Self> {
        if let Some((key, _)) = entries.iter().find(|(key, _)| !is_key(key)) {
            return Err(invalid!("unsupported key type: {}", key.type_name()));
        }
        let map = Self::keeping_last(entries, arena);
        if map.0.len() < entries.len() {
            return Err(invalid!("insert failed: a key is repeated"));
        }
        Ok(map)
    }

    /// Of entries with the same key, keeps the last, as Kubernetes does when it reads JSON.
    pub fn keeping_last(entries: &[Entry<'a>], arena: &'a Arena) -> Self {
        let entries = arena.alloc_slice_copy(entries);
        let sorted = entries.len() > MAX_SCANNED;
        if sorted {
            sort(entries, &|a, b| key_order(a, b));
        }
        let mut kept = 0;
        for index in 0..entries.len() {
            let entry = entries[index];
            let from = if sorted { kept.max(1) - 1 } else { 0 };
            match entries[from..kept].iter_mut().find(|(key, _)| same_key(key, &entry.0)) {
                Some(earlier) => *earlier = entry,
                None => {
                    entries[kept] = entry;
                    kept += 1;
                }
            }
        }
        Self(&entries[..kept])
    }

    /// The entries, in no order that an expression may rely on.
    pub fn entries(self) -> &'a [Entry<'a>] {
        self.0
    }

    /// The value under a key. Numbers of any type find each other.
    pub fn get(self, key: Value) -> Option<Value<'a>> {
        if self.0.len() <= MAX_SCANNED {
            return self.0.iter().find(|(own, _)| same_key(own, &key)).map(|entry| entry.1);
        }
        let index = self.0.binary_search_by(|(own, _)| key_order(own, &key)).ok()?;
        Some(self.0[index].1)
    }

    /// The value under a name that is given as bytes, to spare checking the program's text.
    pub(crate) fn field(self, name: &[u8]) -> Option<Value<'a>> {
        if self.0.len() > MAX_SCANNED {
            return self.get(Value::String(str::from_utf8(name).ok()?));
        }
        let named = |key: &Value| matches!(key, Value::String(key) if key.as_bytes() == name);
        self.0.iter().find(|(key, _)| named(key)).map(|entry| entry.1)
    }
}

/// The one stable sort by key, since each further instance would add kilobytes of Wasm.
#[inline(never)]
pub(super) fn sort(entries: &mut [Entry], order: &dyn Fn(&Value, &Value) -> Ordering) {
    entries.sort_by(|a, b| order(&a.0, &b.0));
}

fn is_key(key: &Value) -> bool {
    matches!(key, Value::String(_) | Value::Int(_) | Value::Uint(_) | Value::Bool(_))
}

#[inline]
fn same_key(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => a == b,
        _ => key_order(a, b).is_eq(),
    }
}

fn key_order(a: &Value, b: &Value) -> Ordering {
    fn rank<'a>(key: &Value<'a>) -> (u8, i128, &'a str) {
        match *key {
            Value::Bool(key) => (0, key.into(), ""),
            Value::Int(key) => (1, key.into(), ""),
            Value::Uint(key) => (1, key.into(), ""),
            Value::Double(key) if key.fract() == 0.0 => (1, key as i128, ""),
            Value::String(key) => (2, 0, key),
            _ => (3, 0, ""),
        }
    }
    rank(a).cmp(&rank(b))
}

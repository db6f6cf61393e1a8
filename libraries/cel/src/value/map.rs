//! Maps, as slices of entries.
//!
//! Most Kubernetes objects have few fields, and a scan finds one sooner than a hash would. A larger
//! map is sorted by key when it is made, and searched by halves.

use std::cmp::Ordering;
use std::{fmt, ptr};

use tollgate_json::{order_text, same_bytes, same_text};

use super::Value;
use crate::Arena;
use crate::error::{Result, invalid};

/// A map that was read with more entries gives them in the order of their keys.
const MAX_UNSORTED: usize = 16;
/// Most keys differ from a name in length, so a scan stays quicker than a search for long.
const MAX_SCANNED: usize = 48;

pub type Entry<'a> = (Value<'a>, Value<'a>);

/// A map whose keys are distinct booleans, integers or strings.
#[derive(Clone, Copy)]
pub struct Map<'a>(Entries<'a>);

#[derive(Clone, Copy)]
enum Entries<'a> {
    Built(&'a [Entry<'a>]),
    Unread(&'a dyn Unread),
}

/// A map that builds its entries on first use. The trait hides the cell that keeps them, which
/// would otherwise stop a value from standing in for one with a shorter lifetime.
pub(super) trait Unread {
    fn entries(&self) -> &[Entry<'_>];
}

impl<'a> Map<'a> {
    /// Copies the entries into the arena. A repeated key, or one of another type, is an error.
    pub fn new(entries: &[Entry<'a>], arena: &'a Arena) -> Result<Self> {
        if let Some((key, _)) = entries.iter().find(|(key, _)| !is_key(key)) {
            return Err(invalid!("unsupported key type: {}", key.type_name()));
        }
        let map = Self::keeping_last(entries, arena);
        if map.entries().len() < entries.len() {
            return Err(invalid!("insert failed: a key is repeated"));
        }
        Ok(map)
    }

    /// Of entries with the same key, keeps the last, as Kubernetes does when it reads JSON.
    pub fn keeping_last(entries: &[Entry<'a>], arena: &'a Arena) -> Self {
        Self::in_place(arena.alloc_slice_copy(entries))
    }

    /// The same, for entries that are already in the arena.
    pub fn in_place(entries: &'a mut [Entry<'a>]) -> Self {
        let sorted = entries.len() > MAX_UNSORTED;
        if !sorted && are_distinct_strings(entries) {
            return Self(Entries::Built(entries));
        }
        Self::distinct(entries, sorted)
    }

    /// The same, with the entries in the order of their keys however few they are.
    pub fn sorted(entries: &'a mut [Entry<'a>]) -> Self {
        Self::distinct(entries, true)
    }

    fn distinct(entries: &'a mut [Entry<'a>], sorted: bool) -> Self {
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
        Self(Entries::Built(&entries[..kept]))
    }

    pub(super) fn unread(entries: &'a dyn Unread) -> Self {
        Self(Entries::Unread(entries))
    }

    /// The entries, in no order that an expression may rely on.
    #[inline]
    pub fn entries(self) -> &'a [Entry<'a>] {
        match self.0 {
            Entries::Built(entries) => entries,
            Entries::Unread(unread) => unread.entries(),
        }
    }

    /// Whether both are copies of one map. Such maps are equal, and neither need be read to see it.
    pub fn is_copy_of(self, other: Map) -> bool {
        match (self.0, other.0) {
            (Entries::Built(own), Entries::Built(other)) => ptr::eq(own, other),
            (Entries::Unread(own), Entries::Unread(other)) => ptr::addr_eq(own, other),
            _ => false,
        }
    }

    /// The value under a key. Numbers of any type find each other.
    pub fn get(self, key: Value) -> Option<Value<'a>> {
        if let Value::String(name) = key {
            return self.field(name);
        }
        let entries = self.entries();
        if entries.len() <= MAX_SCANNED {
            return entries.iter().find(|(own, _)| same_key(own, &key)).map(|entry| entry.1);
        }
        let index = entries.binary_search_by(|(own, _)| key_order(own, &key)).ok()?;
        Some(entries[index].1)
    }

    #[inline]
    pub(crate) fn field(self, name: &str) -> Option<Value<'a>> {
        self.field_by_bytes(name.as_bytes())
    }

    /// The value under a name that is given as bytes, to spare checking the program's text.
    pub(crate) fn field_by_bytes(self, name: &[u8]) -> Option<Value<'a>> {
        let entries = self.entries();
        if entries.len() > MAX_SCANNED {
            let key = Value::String(str::from_utf8(name).ok()?);
            let index = entries.binary_search_by(|(own, _)| key_order(own, &key)).ok()?;
            return Some(entries[index].1);
        }
        let is_named =
            |key: &Value| matches!(key, Value::String(key) if same_bytes(key.as_bytes(), name));
        entries.iter().find(|(key, _)| is_named(key)).map(|entry| entry.1)
    }
}

impl fmt::Debug for Map<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("Map").field(&self.entries()).finish()
    }
}

/// The one stable sort by key, since each further instance would add kilobytes of Wasm.
#[inline(never)]
pub(super) fn sort(entries: &mut [Entry], order: &dyn Fn(&Value, &Value) -> Ordering) {
    entries.sort_by(|a, b| order(&a.0, &b.0));
}

/// Whether all keys are strings that differ. Their lengths and last bytes tell most apart, which
/// spares comparing each with all the others.
#[inline]
fn are_distinct_strings(entries: &[Entry]) -> bool {
    let mut seen = 0_u64;
    entries.iter().enumerate().all(|(index, (key, _))| {
        let Value::String(text) = key else { return false };
        let last = text.as_bytes().last().map_or(0, |byte| usize::from(*byte));
        let bit = 1 << ((text.len() * 5 + last) % 64);
        let is_new = seen & bit == 0 || !entries[..index].iter().any(|it| same_key(&it.0, key));
        seen |= bit;
        is_new
    })
}

fn is_key(key: &Value) -> bool {
    matches!(key, Value::String(_) | Value::Int(_) | Value::Uint(_) | Value::Bool(_))
}

#[inline]
fn same_key(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => same_text(a, b),
        _ => key_order(a, b).is_eq(),
    }
}

fn key_order(a: &Value, b: &Value) -> Ordering {
    fn rank(key: &Value) -> (u8, i128) {
        match *key {
            Value::Bool(key) => (0, key.into()),
            Value::Int(key) => (1, key.into()),
            Value::Uint(key) => (1, key.into()),
            Value::Double(key) if key.fract() == 0.0 => (1, key as i128),
            Value::String(_) => (2, 0),
            _ => (3, 0),
        }
    }
    match (a, b) {
        (Value::String(a), Value::String(b)) => order_text(a, b),
        _ => rank(a).cmp(&rank(b)),
    }
}

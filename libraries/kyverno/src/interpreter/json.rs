//! Patterns and objects are held as CEL's values, which are read in one pass and cost nothing to copy.
//! A mutation builds a new value, which shares with the old one all that it leaves alone.

use std::borrow::Cow;

use serde_json::Value as Tree;
use tollgate_cel::{Arena, Map, Value};
use tollgate_kubernetes::pointer::escape;

use super::error::{Result, fault};
use crate::document;

/// Reading that takes whatever is missing, or of another type, as empty.
pub trait Json<'a>: Copy {
    fn at(self, key: &str) -> Value<'a>;
    fn as_text(self) -> Option<&'a str>;
    fn text(self) -> &'a str;
    fn as_number(self) -> Option<f64>;
    fn items(self) -> &'a [Value<'a>];
    fn texts(self) -> impl Iterator<Item = &'a str> + Clone;
    fn entries(self) -> &'a [(Value<'a>, Value<'a>)];
    fn members(self) -> impl Iterator<Item = (&'a str, Value<'a>)> + Clone;
    fn is_null(self) -> bool;
    fn is_true(self) -> bool;
    fn same(self, other: Value) -> bool;
}

impl<'a> Json<'a> for Value<'a> {
    fn at(self, key: &str) -> Self {
        self.field(key).unwrap_or(Self::Null)
    }

    fn as_text(self) -> Option<&'a str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    fn text(self) -> &'a str {
        self.as_text().unwrap_or_default()
    }

    fn as_number(self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(number as f64),
            Self::Uint(number) => Some(number as f64),
            Self::Double(number) => Some(number),
            _ => None,
        }
    }

    fn items(self) -> &'a [Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    fn texts(self) -> impl Iterator<Item = &'a str> + Clone {
        self.items().iter().map(|item| item.text())
    }

    fn entries(self) -> &'a [(Self, Self)] {
        self.as_map().map_or(&[], Map::entries)
    }

    fn members(self) -> impl Iterator<Item = (&'a str, Self)> + Clone {
        self.entries().iter().map(|(key, value)| (key.text(), *value))
    }

    fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }

    fn is_true(self) -> bool {
        matches!(self, Self::Bool(true))
    }

    fn same(self, other: Value) -> bool {
        self.equals(other).unwrap_or(false)
    }
}

pub fn read<'a>(json: &'a [u8], arena: &'a Arena) -> Result<Value<'a>> {
    Value::from_json(json, arena).map_err(fault)
}

/// A value that a rule holds. One that is absent is null.
pub fn open<'a>(value: Option<&'a document::Json>, arena: &'a Arena) -> Result<Value<'a>> {
    value.map_or(Ok(Value::Null), |value| read(value.text().as_bytes(), arena))
}

pub fn read_copy<'a>(json: &[u8], arena: &'a Arena) -> Result<Value<'a>> {
    read(arena.alloc_slice_copy(json), arena)
}

pub fn string<'a>(text: &str, arena: &'a Arena) -> Value<'a> {
    Value::String(arena.alloc_str(text))
}

/// A whole number is an integer, so that it is printed without a point.
pub fn number<'a>(number: f64) -> Value<'a> {
    if number.fract() == 0.0 && number.abs() < 9e18 {
        Value::Int(number as i64)
    } else {
        Value::Double(number)
    }
}

pub fn list<'a>(items: impl IntoIterator<Item = Value<'a>>, arena: &'a Arena) -> Value<'a> {
    Value::List(arena.alloc_slice_copy(&Vec::from_iter(items)))
}

/// Of members with one name, the last counts.
pub fn map<'a>(
    members: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    arena: &'a Arena,
) -> Value<'a> {
    let entries: Vec<_> =
        members.into_iter().map(|(key, value)| (Value::String(key), value)).collect();
    Value::Map(Map::keeping_last(&entries, arena))
}

/// The same, with the members in the order of their names.
pub fn sorted_map<'a>(members: &[(&'a str, Value<'a>)], arena: &'a Arena) -> Value<'a> {
    let entries = members.iter().map(|(key, value)| (Value::String(key), *value));
    Value::Map(Map::sorted(arena.alloc_slice_fill_iter(entries)))
}

/// `over` laid on `base`, map by map.
pub fn merged<'a>(base: Value<'a>, over: Value<'a>, arena: &'a Arena) -> Value<'a> {
    let (Value::Map(_), Value::Map(_)) = (base, over) else { return over };
    map(
        base.members()
            .chain(over.members().map(|(key, it)| (key, merged(base.at(key), it, arena)))),
        arena,
    )
}

/// The value as Go decodes JSON of no known type, where every number is a double.
pub fn with_doubles<'a>(value: Value<'a>, arena: &'a Arena) -> Value<'a> {
    match value {
        Value::List(items) => list(items.iter().map(|item| with_doubles(*item, arena)), arena),
        Value::Map(_) => {
            map(value.members().map(|(key, it)| (key, with_doubles(it, arena))), arena)
        }
        other => other.as_number().map_or(other, Value::Double),
    }
}

/// A copy that lives in another arena.
pub fn copied<'a>(value: Value, arena: &'a Arena) -> Result<Value<'a>> {
    read_copy(value.to_json().map_err(fault)?.as_bytes(), arena)
}

pub fn to_tree(value: Value) -> Result<Tree> {
    serde_json::from_slice(value.to_json().map_err(fault)?.as_bytes()).map_err(fault)
}

pub fn from_tree<'a>(tree: &Tree, arena: &'a Arena) -> Result<Value<'a>> {
    read_copy(tree.to_string().as_bytes(), arena)
}

/// A string as it is, and anything else as Go writes JSON.
pub fn printed(value: Value<'_>) -> Result<Cow<'_, str>> {
    if let (Value::String(_) | Value::Int(_), Some(text)) = (value, scalar_text(value)) {
        return Ok(text);
    }
    marshaled(value).map(Cow::Owned)
}

/// As Go writes JSON.
pub fn marshaled(value: Value) -> Result<String> {
    let mut tree = to_tree(value)?;
    tree.sort_all_objects();
    let json = tree.to_string();
    Ok(json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"))
}

/// The text of a string, a number or a boolean.
#[inline]
pub fn scalar_text(value: Value<'_>) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Bool(value) => Some(if value { "true" } else { "false" }.into()),
        Value::Int(number) => Some(number.to_string().into()),
        other => other.as_number().map(|number| number.to_string().into()),
    }
}

/// Leads a JSON Pointer on to a member.
pub fn push_key(pointer: &mut String, key: &str) {
    pointer.push('/');
    if key.bytes().any(|byte| matches!(byte, b'/' | b'~')) {
        pointer.push_str(&escape(key));
    } else {
        pointer.push_str(key);
    }
}

/// Leads a JSON Pointer on to an item.
pub fn push_index(pointer: &mut String, index: usize) {
    pointer.push('/');
    match u8::try_from(index) {
        Ok(digit @ ..10) => pointer.push(char::from(b'0' + digit)),
        _ => pointer.push_str(&index.to_string()),
    }
}

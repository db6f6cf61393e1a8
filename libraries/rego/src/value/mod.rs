//! Rego's values: JSON with sets, keys of any type and numbers of any size.
//!
//! They count references, unlike CEL's, which live in an arena until the request ends. A rule may
//! walk a whole cluster, and each object has to be freed once the rule has passed it.

mod collections;
pub(crate) mod decimal;
mod lazy;
mod read;
mod text;
mod write;

use std::cmp::Ordering;

use tollgate_json::{order_text, same_text};

pub(crate) use collections::Remote;
pub use collections::{Array, Entry, Object, Set};
pub use text::Text;
pub(crate) use tollgate_json::unescape;

/// A value, which may borrow strings from the request and the program. Cloning one is cheap.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "the others are the Rego types of the same names")]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    /// A whole number that fits, and that is written in the usual way.
    Int(i64),
    /// Any other number, as it was written, which is how OPA prints it.
    Decimal(Text<'a>),
    String(Text<'a>),
    Array(Array<'a>),
    Object(Object<'a>),
    Set(Set<'a>),
}

/// The names of the types, in the order in which OPA sorts values.
pub(crate) const TYPE_NAMES: [&str; 7] =
    ["null", "boolean", "number", "string", "array", "object", "set"];

impl<'a> Value<'a> {
    /// The number that `text` spells, which the caller has checked.
    pub(crate) fn number(text: Text<'a>) -> Self {
        let is_usual =
            matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
        match text.parse() {
            Ok(number) if is_usual => Self::Int(number),
            _ => Self::Decimal(text),
        }
    }

    pub(crate) fn array(items: impl IntoIterator<Item = Self>) -> Self {
        Self::Array(Array::new(items.into_iter().collect()))
    }

    pub(crate) fn set(items: impl IntoIterator<Item = Self>) -> Self {
        Self::Set(Set::new(items.into_iter().collect()))
    }

    /// Of entries with the same key, keeps the last.
    pub(crate) fn object(entries: impl IntoIterator<Item = Entry<'a>>) -> Self {
        Self::Object(Object::new(entries.into_iter().collect()))
    }

    /// The type's index in [`TYPE_NAMES`].
    pub(crate) fn rank(&self) -> usize {
        match self {
            Self::Null => 0,
            Self::Bool(_) => 1,
            Self::Int(_) | Self::Decimal(_) => 2,
            Self::String(_) => 3,
            Self::Array(_) => 4,
            Self::Object(_) => 5,
            Self::Set(_) => 6,
        }
    }

    /// What `type_name` gives.
    pub fn type_name(&self) -> &'static str {
        TYPE_NAMES[self.rank()]
    }

    pub(crate) fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Decimal(_))
    }

    pub(crate) fn is_collection(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Object(_) | Self::Set(_))
    }

    /// The text of a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// A number that is written as a whole number, and fits. As in OPA, `1.0` is none.
    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(*number),
            Self::Decimal(text) => text.parse().ok(),
            _ => None,
        }
    }

    pub(crate) fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(array) = self { Some(array.items()) } else { None }
    }

    pub(crate) fn as_object(&self) -> Option<&Object<'a>> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// The items of an array or a set.
    pub fn items(&self) -> Option<&[Self]> {
        match self {
            Self::Array(array) => Some(array.items()),
            Self::Set(set) => Some(set.items()),
            _ => None,
        }
    }

    /// The key and value of a collection's member by its place in the order of a loop.
    #[inline(always)]
    pub(crate) fn member(&self, index: usize) -> Option<Entry<'a>> {
        match self {
            Self::Array(array) => array.items().get(index).map(|it| (index.into(), it.copy())),
            Self::Object(object) => {
                object.entries().get(index).map(|it| (it.0.copy(), it.1.copy()))
            }
            Self::Set(set) => set.items().get(index).map(|it| (it.copy(), it.copy())),
            _ => None,
        }
    }

    /// A clone. In Wasm a call costs more than cloning does, so the most common values need none.
    #[inline(always)]
    pub(crate) fn copy(&self) -> Self {
        match self {
            Self::String(Text::Borrowed(text)) => Self::String(Text::Borrowed(text)),
            Self::Object(object) => Self::Object(object.clone()),
            _ => self.clone_by_call(),
        }
    }

    #[inline(never)]
    fn clone_by_call(&self) -> Self {
        self.clone()
    }

    /// Drops the value, likewise with no call for the most common ones.
    #[inline(always)]
    pub(crate) fn release(self) {
        match self {
            Self::Object(object) => drop(object),
            Self::Null | Self::Bool(_) | Self::Int(_) | Self::String(Text::Borrowed(_)) => {
                std::mem::forget(self);
            }
            other => drop(other),
        }
    }

    /// Whether a step that tests it holds.
    #[inline(always)]
    pub(crate) fn holds(&self) -> bool {
        !matches!(self, Self::Bool(false))
    }

    /// What tells a collection within the request from all others, at no cost.
    #[inline]
    pub(crate) fn place_in_request(&self) -> Option<(usize, usize)> {
        match self {
            Self::Array(array) => array.place(),
            Self::Object(object) => object.place(),
            _ => None,
        }
    }

    /// The member of an object under a name.
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.as_object()?.field(name)
    }

    /// What `self[key]` gives.
    pub fn get(&self, key: &Self) -> Option<Self> {
        self.step(key).filter(Self::exists)
    }

    /// Like [`Self::get`], but may give a remote object that has nothing in it, and so does not
    /// exist. A longer path need not pay for finding that out.
    pub(crate) fn step(&self, key: &Self) -> Option<Self> {
        match self {
            Self::Array(array) => array.items().get(usize::try_from(key.as_i64()?).ok()?).cloned(),
            Self::Object(object) => match object.remote() {
                Some(remote) => remote.member(key.as_str()?),
                None => object.get(key).cloned(),
            },
            Self::Set(set) => set.get(key).cloned(),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn exists(&self) -> bool {
        self.as_object().and_then(Object::remote).is_none_or(Remote::exists)
    }
}

impl Ord for Value<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::String(a), Self::String(b)) => order_text(a, b),
            _ => order_of_others(self, other),
        }
    }
}

/// Keeps [`Value::cmp`] small enough to be inlined where it sorts keys.
#[inline(never)]
fn order_of_others<'a>(a: &Value<'a>, b: &Value<'a>) -> Ordering {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::Array(a), Value::Array(b)) if a.is_plainly(b) => Ordering::Equal,
        (Value::Array(a), Value::Array(b)) => a.items().cmp(b.items()),
        (Value::Object(a), Value::Object(b)) if a.is_plainly(b) => Ordering::Equal,
        (Value::Object(a), Value::Object(b)) => a.entries().cmp(b.entries()),
        (Value::Set(a), Value::Set(b)) => a.items().cmp(b.items()),
        (a, b) if a.is_number() && b.is_number() => decimal::order(a, b),
        (a, b) => a.rank().cmp(&b.rank()),
    }
}

impl PartialOrd for Value<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::String(a), Self::String(b)) => same_text(a, b),
            _ => order_of_others(self, other).is_eq(),
        }
    }
}

impl Eq for Value<'_> {}

impl From<bool> for Value<'_> {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::String(text.into())
    }
}

//! Arrays, objects and sets. Objects and sets are kept sorted, which is how OPA walks them.

use std::cell::OnceCell;
use std::rc::Rc;

use tollgate_json::{order_text, same_text};

use super::Value;
use super::lazy::Unparsed;

/// Up to this many entries, a scan finds a name sooner than a search by halves.
const MAX_SCANNED: usize = 16;

/// A key and its value.
pub type Entry<'a> = (Value<'a>, Value<'a>);

/// An array. One that came as JSON is parsed when it is first used.
#[derive(Clone)]
pub struct Array<'a>(Rc<ArrayParts<'a>>);

struct ArrayParts<'a> {
    items: OnceCell<Vec<Value<'a>>>,
    json: Unparsed<'a>,
}

impl<'a> Array<'a> {
    pub(crate) fn new(items: Vec<Value<'a>>) -> Self {
        Self(Rc::new(ArrayParts { items: items.into(), json: Unparsed::NONE }))
    }

    pub(super) fn unparsed(json: Unparsed<'a>) -> Self {
        Self(Rc::new(ArrayParts { items: OnceCell::new(), json }))
    }

    /// The items, in order.
    #[inline]
    pub fn items(&self) -> &[Value<'a>] {
        self.0.items.get_or_init(|| self.0.json.items())
    }

    #[inline]
    pub(super) fn place(&self) -> Option<(usize, usize)> {
        self.0.json.place()
    }

    /// Whether it is equal to `other` in a way that shows without a look at the items.
    pub(super) fn is_plainly(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || self.0.json.is_written_as(&other.0.json)
    }
}

/// An object whose members are fetched as they are needed.
pub(crate) trait Remote<'a> {
    /// The member under a name. It may be a remote object that does not [exist](Self::exists).
    fn member(&self, name: &str) -> Option<Value<'a>>;

    fn exists(&self) -> bool;

    /// The members that exist, in order of their names.
    fn members(&self) -> Box<dyn Iterator<Item = Entry<'a>> + 'a>;
}

/// An object. One that came as JSON is parsed when it is first used.
#[derive(Clone)]
pub struct Object<'a>(Rc<ObjectParts<'a>>);

struct ObjectParts<'a> {
    entries: OnceCell<Vec<Entry<'a>>>,
    source: Source<'a>,
}

enum Source<'a> {
    Json(Unparsed<'a>),
    Remote(Box<dyn Remote<'a> + 'a>),
}

impl<'a> Object<'a> {
    /// Of entries with the same key, keeps the last.
    pub(crate) fn new(entries: Vec<Entry<'a>>) -> Self {
        let entries = sorted(entries).into();
        Self(Rc::new(ObjectParts { entries, source: Source::Json(Unparsed::NONE) }))
    }

    pub(super) fn unparsed(json: Unparsed<'a>) -> Self {
        Self(Rc::new(ObjectParts { entries: OnceCell::new(), source: Source::Json(json) }))
    }

    pub(crate) fn unfetched(remote: impl Remote<'a> + 'a) -> Self {
        let source = Source::Remote(Box::new(remote));
        Self(Rc::new(ObjectParts { entries: OnceCell::new(), source }))
    }

    #[inline]
    pub(crate) fn remote(&self) -> Option<&(dyn Remote<'a> + 'a)> {
        if let Source::Remote(remote) = &self.0.source { Some(&**remote) } else { None }
    }

    /// The entries, in order of their keys.
    #[inline]
    pub fn entries(&self) -> &[Entry<'a>] {
        self.0.entries.get_or_init(|| match &self.0.source {
            Source::Json(json) => sorted(json.entries()),
            Source::Remote(remote) => remote.members().collect(),
        })
    }

    #[inline]
    pub(super) fn place(&self) -> Option<(usize, usize)> {
        if let Source::Json(json) = &self.0.source { json.place() } else { None }
    }

    /// Whether it is equal to `other` in a way that shows without a look at the entries.
    pub(super) fn is_plainly(&self, other: &Self) -> bool {
        match (&self.0.source, &other.0.source) {
            _ if Rc::ptr_eq(&self.0, &other.0) => true,
            (Source::Json(own), Source::Json(other)) => own.is_written_as(other),
            _ => false,
        }
    }

    /// The value under a key.
    pub fn get(&self, key: &Value<'a>) -> Option<&Value<'a>> {
        if let Value::String(name) = key {
            return self.field(name);
        }
        let entries = self.entries();
        entries.binary_search_by(|(own, _)| own.cmp(key)).ok().map(|index| &entries[index].1)
    }

    /// The value under a string.
    pub fn field(&self, name: &str) -> Option<&Value<'a>> {
        self.field_inlined(name)
    }

    /// The same, for the evaluator's own loop.
    #[inline(always)]
    pub(crate) fn field_inlined(&self, name: &str) -> Option<&Value<'a>> {
        let entries = self.entries();
        if entries.len() > MAX_SCANNED {
            return search(entries, name);
        }
        for (key, value) in entries {
            if key.as_str().is_some_and(|key| same_text(key, name)) {
                return Some(value);
            }
        }
        None
    }

    /// A copy in which `key` has `value`, or is absent for None.
    pub(crate) fn with(&self, key: &Value<'a>, value: Option<Value<'a>>) -> Self {
        let others = self.entries().iter().filter(|(own, _)| own != key).cloned();
        others.chain(value.map(|value| (key.clone(), value))).collect()
    }
}

#[inline(never)]
fn search<'e, 'a>(entries: &'e [Entry<'a>], name: &str) -> Option<&'e Value<'a>> {
    let found = entries.binary_search_by(|(key, _)| match key {
        Value::String(key) => order_text(key, name),
        _ => key.cmp(&"".into()),
    });
    found.ok().map(|index| &entries[index].1)
}

fn sorted(mut entries: Vec<Entry>) -> Vec<Entry> {
    if entries.is_sorted_by(|a, b| a.0 < b.0) {
        return entries;
    }
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries.dedup_by(|later, kept| {
        let is_repeated = later.0 == kept.0;
        if is_repeated {
            std::mem::swap(&mut later.1, &mut kept.1);
        }
        is_repeated
    });
    entries
}

/// A set.
#[derive(Clone)]
pub struct Set<'a>(Rc<[Value<'a>]>);

impl<'a> Set<'a> {
    pub(crate) fn new(mut items: Vec<Value<'a>>) -> Self {
        if !items.is_sorted_by(|a, b| a < b) {
            items.sort();
            items.dedup();
        }
        Self(items.into())
    }

    /// The members, in order.
    #[inline]
    pub fn items(&self) -> &[Value<'a>] {
        &self.0
    }

    pub(crate) fn get(&self, item: &Value<'a>) -> Option<&Value<'a>> {
        self.0.binary_search(item).ok().map(|index| &self.0[index])
    }

    pub(crate) fn contains(&self, item: &Value<'a>) -> bool {
        self.get(item).is_some()
    }
}

impl<'a> FromIterator<Value<'a>> for Array<'a> {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(items: I) -> Self {
        Self::new(items.into_iter().collect())
    }
}

impl<'a> FromIterator<Value<'a>> for Set<'a> {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(items: I) -> Self {
        Self::new(items.into_iter().collect())
    }
}

impl<'a> FromIterator<Entry<'a>> for Object<'a> {
    fn from_iter<I: IntoIterator<Item = Entry<'a>>>(entries: I) -> Self {
        Self::new(entries.into_iter().collect())
    }
}

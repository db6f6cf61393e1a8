//! Builds values from indexed JSON.
//!
//! Strings without escapes are borrowed from the input, and each list or map is one allocation in
//! the arena.

use std::borrow::Cow;
use std::cell::OnceCell;

use tollgate_json::{Items, Json, Members, Node, Token};

use super::map::{Entry, Unread};
use super::{MAX_NESTING, Map, Value};
use crate::Arena;
use crate::error::{Error, Result};

/// A shorter map is built with its parent, since each use of a lazy one costs an indirect call.
const LAZY_BYTES: usize = 64;

impl<'a> Value<'a> {
    /// Reads a JSON document that nests at most 512 levels. A number written as a whole number
    /// that fits is an `int`, and any other is a `double`.
    pub fn from_json(json: &'a [u8], arena: &'a Arena) -> Result<Self> {
        let (text, tokens) = index(json)?;
        let builder = Builder { text, arena, kept: None };
        Ok(builder.value(Node::root(text, &tokens)))
    }

    /// The same, for a document of which little may be read. The whole text is checked at once,
    /// and each large map is built when it is first looked into.
    pub fn from_json_lazily(json: &'a [u8], arena: &'a Arena) -> Result<Self> {
        let (text, tokens) = index(json)?;
        let root = Node::root(text, arena.alloc_slice_copy(&tokens));
        let kept = &*arena.alloc(Kept { text, arena, root });
        Ok(kept.builder().value(root))
    }
}

fn index(json: &[u8]) -> Result<(&str, Vec<Token>)> {
    let text = str::from_utf8(json)
        .map_err(|error| Error::host(tollgate_json::Error::Malformed(error.valid_up_to())))?;
    match tollgate_json::index(text, MAX_NESTING) {
        Ok(tokens) => Ok((text, tokens)),
        Err(tollgate_json::Error::TooDeep(_)) => Err(super::too_deep()),
        Err(error) => Err(Error::host(error)),
    }
}

#[derive(Clone, Copy)]
struct Builder<'a> {
    text: &'a str,
    arena: &'a Arena,
    /// Without it, nothing is put off.
    kept: Option<&'a Kept<'a>>,
}

/// A text whose index lasts as long as its values.
struct Kept<'a> {
    text: &'a str,
    arena: &'a Arena,
    root: Node<'a>,
}

impl<'a> Kept<'a> {
    fn builder(&'a self) -> Builder<'a> {
        Builder { text: self.text, arena: self.arena, kept: Some(self) }
    }
}

impl<'a> Builder<'a> {
    #[inline(always)]
    fn value(&self, node: Node) -> Value<'a> {
        match node.read() {
            Json::Null => Value::Null,
            Json::Bool(value) => Value::Bool(value),
            Json::Number(text) => number(text),
            Json::String(text) => self.string(text),
            Json::Array(items) => Value::List(self.list(items)),
            Json::Object(members) => Value::Map(match self.kept {
                Some(kept) if node.json().len() >= LAZY_BYTES => {
                    let lazy =
                        LazyMap { kept, position: node.position(), entries: OnceCell::new() };
                    Map::unread(self.arena.alloc(lazy))
                }
                _ => self.map(members),
            }),
        }
    }

    #[inline(never)]
    fn list(&self, items: Items) -> &'a [Value<'a>] {
        let values = self.arena.alloc_slice_fill_copy(items.len(), Value::Null);
        for (value, item) in values.iter_mut().zip(items) {
            *value = self.value(item);
        }
        values
    }

    #[inline(never)]
    fn map(&self, members: Members) -> Map<'a> {
        let entries = self.arena.alloc_slice_fill_copy(members.len(), (Value::Null, Value::Null));
        for (entry, (key, value)) in entries.iter_mut().zip(members) {
            *entry = (self.string(key), self.value(value));
        }
        Map::in_place(entries)
    }

    #[inline(always)]
    fn string(&self, string: Cow<str>) -> Value<'a> {
        Value::String(match string {
            // A node's strings last only as long as its index, so this one is found in the text.
            Cow::Borrowed(part) => {
                let start = part.as_ptr().addr() - self.text.as_ptr().addr();
                &self.text[start..start + part.len()]
            }
            Cow::Owned(unescaped) => self.arena.alloc_str(&unescaped),
        })
    }
}

fn number<'a>(text: &str) -> Value<'a> {
    // The index has checked that it is a number.
    text.parse().map_or_else(|_| Value::Double(text.parse().unwrap_or_default()), Value::Int)
}

struct LazyMap<'a> {
    kept: &'a Kept<'a>,
    position: usize,
    entries: OnceCell<&'a [Entry<'a>]>,
}

impl Unread for LazyMap<'_> {
    fn entries(&self) -> &[Entry<'_>] {
        self.entries.get_or_init(|| match self.kept.root.at(self.position).read() {
            Json::Object(members) => self.kept.builder().map(members).entries(),
            _ => &[],
        })
    }
}

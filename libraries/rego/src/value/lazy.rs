//! Builds values from JSON one level at a time, so that what no rule touches is only indexed.

use std::borrow::Cow;
use std::rc::Rc;

use tollgate_json::{Json, Node, Token, index, same_text};

use super::{Array, Entry, Object, Text, Value};

/// Go's limit. With a lower one, nesting a text deeply would hide it from a rule.
const MAX_DEPTH: usize = 10_000;

impl<'a> Value<'a> {
    /// None unless the text is one JSON value of up to 10,000 levels.
    pub fn from_json(json: impl Into<Text<'a>>) -> Option<Self> {
        let json = json.into();
        let tokens = index(&json, MAX_DEPTH).ok()?;
        Some(Level::read_root(&json, tokens, |level, node| level.value(node)))
    }

    /// The value of text that the host has checked. A collection is not read until it is used.
    ///
    /// If the text is not JSON, that use panics, so that no verdict can rest on it.
    pub fn lazy(json: impl Into<Text<'a>>) -> Self {
        let json = json.into();
        match json.as_bytes().first() {
            Some(b'{') => Self::Object(Object::unparsed(Unparsed { json, indexed: None })),
            Some(b'[') => Self::Array(Array::unparsed(Unparsed { json, indexed: None })),
            _ => Self::from_json(json).expect("the host has checked this JSON"),
        }
    }
}

/// Borrowed text with its index, which all the collections within it share.
struct Document<'a> {
    text: &'a str,
    tokens: Vec<Token>,
}

/// The JSON of an array or an object.
pub(super) struct Unparsed<'a> {
    json: Text<'a>,
    /// Its position in a document. A part of text that was looked up has none: it is a copy, and is
    /// indexed again, so that keeping it does not keep the whole object.
    indexed: Option<(Rc<Document<'a>>, usize)>,
}

impl<'a> Unparsed<'a> {
    /// Stands beside the members of a collection that a rule built.
    pub const NONE: Self = Self { json: Text::Borrowed(""), indexed: None };

    /// Whether both are written alike, which shows that they are equal without parsing either.
    #[inline]
    pub fn is_written_as(&self, other: &Self) -> bool {
        !self.json.is_empty() && same_text(&self.json, &other.json)
    }

    /// The address and length of borrowed text, which stays where it is and never changes.
    #[inline]
    pub fn place(&self) -> Option<(usize, usize)> {
        match self.json {
            Text::Borrowed(json) if !json.is_empty() => Some((json.as_ptr().addr(), json.len())),
            _ => None,
        }
    }

    pub fn items(&self) -> Vec<Value<'a>> {
        self.read(|level, node| match node.read() {
            Json::Array(items) => items.map(|item| level.value(item)).collect(),
            _ => Vec::new(),
        })
    }

    pub fn entries(&self) -> Vec<Entry<'a>> {
        self.read(|level, node| {
            let Json::Object(members) = node.read() else { return Vec::new() };
            let mut entries = Vec::with_capacity(members.len());
            for (key, value) in members {
                entries.push((level.string(key), level.value(value)));
            }
            entries
        })
    }

    fn read<T>(&self, build: fn(&Level<'_, 'a>, Node) -> T) -> T {
        let Some((document, position)) = &self.indexed else {
            let tokens = index(&self.json, MAX_DEPTH).expect("the host has checked this JSON");
            return Level::read_root(&self.json, tokens, build);
        };
        let node = Node::root(document.text, &document.tokens).at(*position);
        build(&Level { json: &self.json, document: Some(document) }, node)
    }
}

/// Makes the values of the nodes within `json`.
struct Level<'l, 'a> {
    json: &'l Text<'a>,
    document: Option<&'l Rc<Document<'a>>>,
}

impl<'a> Level<'_, 'a> {
    fn read_root<T>(
        json: &Text<'a>,
        tokens: Vec<Token>,
        build: fn(&Level<'_, 'a>, Node) -> T,
    ) -> T {
        let Text::Borrowed(text) = *json else {
            return build(&Level { json, document: None }, Node::root(json, &tokens));
        };
        let document = Rc::new(Document { text, tokens });
        build(&Level { json, document: Some(&document) }, Node::root(text, &document.tokens))
    }

    #[inline(always)]
    fn value(&self, node: Node) -> Value<'a> {
        match node.read() {
            Json::Null => Value::Null,
            Json::Bool(value) => Value::Bool(value),
            Json::Number(text) => Value::number(self.json.piece(text)),
            Json::String(text) => self.string(text),
            Json::Array(_) => Value::Array(Array::unparsed(self.unparsed(node))),
            Json::Object(_) => Value::Object(Object::unparsed(self.unparsed(node))),
        }
    }

    #[inline(always)]
    fn string(&self, text: Cow<str>) -> Value<'a> {
        match text {
            Cow::Borrowed(text) => Value::String(self.json.piece(text)),
            Cow::Owned(text) => text.into(),
        }
    }

    fn unparsed(&self, node: Node) -> Unparsed<'a> {
        let indexed = self.document.map(|document| (document.clone(), node.position()));
        Unparsed { json: self.json.piece(node.json()), indexed }
    }
}

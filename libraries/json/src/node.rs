//! Reads an indexed text, one level at a time.

use std::borrow::Cow;

use crate::escapes::unescape;
use crate::index::{HAS_ESCAPES, Token};
use crate::text::same_text;

/// One value within an indexed text.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    text: &'a str,
    tokens: &'a [Token],
    position: usize,
}

/// The outermost level of a value.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the others are the JSON types of the same names")]
pub enum Json<'a> {
    Null,
    Bool(bool),
    /// As it is written, since each language has its own numbers.
    Number(&'a str),
    /// Borrowed from the text, unless it has escapes.
    String(Cow<'a, str>),
    Array(Items<'a>),
    Object(Members<'a>),
}

impl<'a> Node<'a> {
    /// The whole value. `tokens` must be the [`crate::index`] of `text`, or reading may panic.
    #[inline]
    pub fn root(text: &'a str, tokens: &'a [Token]) -> Self {
        Self { text, tokens, position: 0 }
    }

    /// Its place among the tokens, by which [`Self::at`] finds it again.
    #[inline]
    pub fn position(self) -> usize {
        self.position
    }

    /// The node of the same text that has this [`Self::position`].
    #[inline]
    pub fn at(self, position: usize) -> Self {
        Self { position, ..self }
    }

    /// Its text, as it is written.
    #[inline]
    pub fn json(self) -> &'a str {
        let token = self.tokens[self.position];
        &self.text[token.start as usize..token.end as usize]
    }

    /// Its type, with a scalar's value or a collection's members.
    #[inline(always)]
    pub fn read(self) -> Json<'a> {
        match self.text.as_bytes()[self.tokens[self.position].start as usize] {
            b'"' => Json::String(self.string()),
            b'{' => Json::Object(Members(self.children())),
            b'[' => Json::Array(self.children()),
            b't' => Json::Bool(true),
            b'f' => Json::Bool(false),
            b'n' => Json::Null,
            _ => Json::Number(self.json()),
        }
    }

    /// The member of an object under a name. Of several it is the last, as in Kubernetes.
    pub fn field(self, name: &str) -> Option<Self> {
        let Json::Object(members) = self.read() else { return None };
        members.filter(|(key, _)| same_text(key, name)).last().map(|(_, value)| value)
    }

    #[inline(always)]
    fn string(self) -> Cow<'a, str> {
        let token = self.tokens[self.position];
        let written = &self.text[token.start as usize + 1..token.end as usize - 1];
        if token.within == HAS_ESCAPES {
            return Cow::Owned(unescape_checked(written));
        }
        Cow::Borrowed(written)
    }

    /// The position of the first token that is not part of it.
    #[inline]
    fn after(self) -> usize {
        self.position + 1 + (self.tokens[self.position].within & !HAS_ESCAPES) as usize
    }

    #[inline]
    fn children(self) -> Items<'a> {
        Items { next: self.at(self.position + 1), end: self.after() }
    }
}

/// The index has checked each escape.
#[inline(never)]
fn unescape_checked(written: &str) -> String {
    unescape(written).unwrap_or_default()
}

/// The items of an array. Asking for their number takes a step for each.
#[derive(Clone, Debug)]
pub struct Items<'a> {
    next: Node<'a>,
    end: usize,
}

impl<'a> Iterator for Items<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Node<'a>> {
        let item = self.next;
        if item.position >= self.end {
            return None;
        }
        self.next.position = item.after();
        Some(item)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = self.clone().count();
        (count, Some(count))
    }
}

impl ExactSizeIterator for Items<'_> {}

/// The keys and values of an object, in the text's order and with any repeats. Asking for their
/// number takes a step for each.
#[derive(Clone, Debug)]
pub struct Members<'a>(Items<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let key = self.0.next()?.string();
        Some((key, self.0.next()?))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = self.0.len() / 2;
        (count, Some(count))
    }
}

impl ExactSizeIterator for Members<'_> {}

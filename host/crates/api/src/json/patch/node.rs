//! A `Node` is JSON that stays text until a patch reaches into it, and then opens by one level.

use std::borrow::Cow;

use bytes::Bytes;
use indexmap::IndexMap;
use json_patch::jsonptr::{Pointer, Token};

use super::PatchError;
use super::list::List;
use crate::json::{self, Cursor, SyntaxError};

pub enum Node {
    Text(Bytes),
    /// By decoded key. A removed member leaves None, since closing the gap would move all the rest.
    Object(Box<IndexMap<Bytes, Option<Node>>>),
    Array(Box<List<Node>>),
}

/// The bytes that may still be scanned. Each level that is opened scans all that lies below it.
pub struct Budget(pub usize);

impl Node {
    /// The node at `pointer`, if there is one.
    pub fn at(
        &mut self,
        pointer: &Pointer,
        budget: &mut Budget,
    ) -> Result<Option<&mut Self>, PatchError> {
        let mut node = self;
        for token in pointer.tokens() {
            let child = match node.open(budget)? {
                Self::Object(members) => {
                    members.get_mut(token.decoded().as_bytes()).and_then(Option::as_mut)
                }
                Self::Array(items) => index(&token, items.len()).and_then(|at| items.get_mut(at)),
                Self::Text(_) => None,
            };
            let Some(child) = child else { return Ok(None) };
            node = child;
        }
        Ok(Some(node))
    }

    /// Opens an object or an array. A scalar stays text.
    pub fn open(&mut self, budget: &mut Budget) -> Result<&mut Self, PatchError> {
        if let Self::Text(text) = self
            && let Some(bracket @ (b'{' | b'[')) = Cursor::new(text).peek()
        {
            budget.0 = budget.0.checked_sub(text.len()).ok_or(PatchError::TooFar)?;
            let opened = if bracket == b'{' { members(text) } else { items(text) };
            *self = opened.map_err(json::TreeError::from)?;
        }
        Ok(self)
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Text(text) if **text == *b"null")
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let separate = |out: &mut Vec<u8>, position| out.extend((position > 0).then_some(b','));
        match self {
            Self::Text(text) => out.extend_from_slice(text),
            Self::Object(members) => {
                out.push(b'{');
                let present = members.iter().filter_map(|(key, it)| Some((key, it.as_ref()?)));
                for (position, (key, value)) in present.enumerate() {
                    separate(out, position);
                    serde_json::to_writer(&mut *out, &String::from_utf8_lossy(key))
                        .expect("memory can be written");
                    out.push(b':');
                    value.write(out);
                }
                out.push(b'}');
            }
            Self::Array(items) => {
                out.push(b'[');
                for (position, item) in items.iter().enumerate() {
                    separate(out, position);
                    item.write(out);
                }
                out.push(b']');
            }
        }
    }
}

/// The position that a token names in an array of this length. `-` is the one past the end.
pub fn index(token: &Token, length: usize) -> Option<usize> {
    token.to_index().ok()?.for_len_incl(length).ok()
}

fn members(text: &Bytes) -> Result<Node, SyntaxError> {
    let mut members = IndexMap::with_capacity(8);
    Cursor::over_valid(text).members(|key, cursor| {
        let key = match key.decoded() {
            Cow::Borrowed(plain) => text.slice_ref(plain),
            Cow::Owned(unescaped) => unescaped.into(),
        };
        members.insert(key, Some(Node::Text(text.slice_ref(cursor.value()?))));
        Ok(())
    })?;
    Ok(Node::Object(members.into()))
}

fn items(text: &Bytes) -> Result<Node, SyntaxError> {
    let mut items = List::default();
    Cursor::over_valid(text).items(|cursor| {
        items.insert(items.len(), Node::Text(text.slice_ref(cursor.value()?)));
        Ok(())
    })?;
    Ok(Node::Array(items.into()))
}

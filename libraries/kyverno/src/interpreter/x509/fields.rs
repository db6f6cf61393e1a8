//! `Fields` builds a map as Go's JSON has a struct: bytes are in base64, and an empty list is null.

use base64::prelude::{BASE64_STANDARD, Engine};
use tollgate_cel::{Arena, Value};

use super::der::Element;
use crate::interpreter::json;

pub struct Fields<'a> {
    pub arena: &'a Arena,
    members: Vec<(&'a str, Value<'a>)>,
}

impl<'a> Fields<'a> {
    pub fn new(arena: &'a Arena) -> Self {
        Self { arena, members: Vec::new() }
    }

    /// Starts another map.
    pub fn inner(&self) -> Self {
        Self::new(self.arena)
    }

    #[inline(never)]
    pub fn set(&mut self, name: &'static str, value: Value<'a>) {
        self.members.push((name, value));
    }

    #[inline(never)]
    pub fn text(&mut self, name: &'static str, text: &str) {
        self.set(name, json::string(text, self.arena));
    }

    #[inline(never)]
    pub fn bytes(&mut self, name: &'static str, bytes: &[u8]) {
        match bytes {
            [] => self.set(name, Value::Null),
            _ => self.text(name, &BASE64_STANDARD.encode(bytes)),
        }
    }

    #[inline(never)]
    pub fn list(&mut self, name: &'static str, items: Vec<Value<'a>>) {
        self.set(name, if items.is_empty() { Value::Null } else { json::list(items, self.arena) });
    }

    #[inline(never)]
    pub fn texts(&mut self, name: &'static str, texts: Vec<String>) {
        self.list(name, texts.iter().map(|text| json::string(text, self.arena)).collect());
    }

    /// An object identifier, as the list of its numbers.
    pub fn identifier(&self, element: Element) -> Value<'a> {
        json::list(element.arcs().into_iter().map(|arc| Value::Int(arc as i64)), self.arena)
    }

    pub fn finish(self) -> Value<'a> {
        json::map(self.members, self.arena)
    }
}

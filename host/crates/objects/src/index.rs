//! An `Index` finds the objects that have a value in one field, without visiting the others.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use tollgate_api::json::{Cursor, SyntaxError};
use tollgate_api::review::Fault;
use tollgate_kubernetes::pointer;

use super::Object;

const MAX_KEYS: usize = 32;

/// A JSON Pointer without array indices: it reaches into every item of an array.
#[derive(Clone, PartialEq, Eq)]
pub struct Field(Vec<String>);

impl Field {
    pub fn parse(pointer: &str) -> Result<Self, Fault> {
        let keys = pointer.split('/').skip(1);
        // Such a pointer would find nothing, which a policy would take for an answer.
        let is_index = |key: &str| key == "*" || key.bytes().all(|byte| byte.is_ascii_digit());
        if !pointer.starts_with('/')
            || keys.clone().any(is_index)
            || keys.clone().count() > MAX_KEYS
        {
            return Err(Fault::Error(format!(
                "cannot find by {pointer:.100}: write a JSON Pointer of up to {MAX_KEYS} keys with \
                 no list index, such as /spec/rules/host"
            )));
        }
        Ok(Self(pointer::keys(pointer).collect()))
    }

    pub fn has(&self, object: &[u8], value: &[u8]) -> bool {
        self.values(object).iter().any(|own| **own == *value)
    }

    /// Each string there, and the text of each number and boolean.
    fn values<'a>(&self, object: &'a [u8]) -> Vec<Cow<'a, [u8]>> {
        let mut values = Vec::new();
        gather(&self.0, &mut Cursor::new(object), true, &mut values).ok();
        values
    }
}

fn gather<'a>(
    keys: &[String],
    cursor: &mut Cursor<'a>,
    enters_array: bool,
    values: &mut Vec<Cow<'a, [u8]>>,
) -> Result<(), SyntaxError> {
    match (cursor.peek(), keys.split_first()) {
        // An array within an array is not entered, which bounds the recursion.
        (Some(b'['), _) if enters_array => cursor.items(|item| gather(keys, item, false, values)),
        (Some(b'{'), Some((wanted, rest))) => cursor.members(|key, member| match key.is(wanted) {
            true => gather(rest, member, true, values),
            false => member.value().map(drop),
        }),
        (_, Some(_)) | (Some(b'{' | b'[' | b'n'), None) => cursor.value().map(drop),
        (_, None) => {
            let raw = cursor.value()?;
            let text = serde_json::from_slice::<String>(raw).ok();
            values.push(text.map_or(raw.into(), |text| text.into_bytes().into()));
            Ok(())
        }
    }
}

pub struct Index {
    pub field: Field,
    hasher: RandomState,
    /// A hash takes less memory than the value. None only marks where a search starts.
    entries: BTreeSet<(u64, Option<Object>)>,
}

impl Index {
    pub fn of<'a>(field: Field, objects: impl Iterator<Item = &'a Object>) -> Self {
        let mut index = Self { field, hasher: RandomState::new(), entries: BTreeSet::new() };
        index.entries = objects.flat_map(|object| index.entries_of(object)).collect();
        index
    }

    pub fn add(&mut self, object: &Object) {
        self.entries.extend(self.entries_of(object));
    }

    pub fn remove(&mut self, object: &Object) {
        for entry in self.entries_of(object) {
            self.entries.remove(&entry);
        }
    }

    /// In order. Values can share a hash, so the caller checks each.
    pub fn candidates(&self, value: &[u8]) -> impl Iterator<Item = &Object> + use<'_> {
        let hash = self.hasher.hash_one(value);
        let alike = self.entries.range((hash, None)..).take_while(move |entry| entry.0 == hash);
        alike.filter_map(|(_, object)| object.as_ref())
    }

    fn entries_of(&self, object: &Object) -> Vec<(u64, Option<Object>)> {
        let entry = |value: Cow<[u8]>| (self.hasher.hash_one(&*value), Some(object.clone()));
        self.field.values(object).into_iter().map(entry).collect()
    }
}

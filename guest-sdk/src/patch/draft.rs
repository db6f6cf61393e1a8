//! A `Draft` is an object before and after its edits. It holds only the parts that a typed edit
//! changed, until something asks for the whole.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::merge::carry_over;
use super::{diff, drop_new_nulls};
use crate::{Result, json};

#[derive(Clone)]
pub struct Draft {
    original: Value,
    edited: Value,
    is_whole: bool,
}

impl Draft {
    /// The whole of `object`, with the edits of `draft`.
    pub fn whole<'a>(draft: &'a mut Option<Self>, object: &[u8]) -> Result<&'a mut Value> {
        if let Some(Self { is_whole: true, .. }) = draft {
            return Ok(&mut draft.as_mut().expect("it was just matched").edited);
        }
        let original = json::tree(object)?;
        let mut edited = original.clone();
        if let Some(part) = draft.take() {
            overlay(&mut edited, &part.original, part.edited);
        }
        Ok(&mut draft.insert(Self { original, edited, is_whole: true }).edited)
    }

    /// Lets `change` edit `view`, which was read from `part`, the text at `pointer` in the object.
    /// There is no draft if it changes nothing.
    pub fn of_edit<T: Serialize + DeserializeOwned, R>(
        (pointer, part): (&str, &[u8]),
        mut view: T,
        change: impl FnOnce(&mut T) -> Result<R>,
    ) -> Result<(R, Option<Self>)> {
        let before = serde_json::to_vec(&view)?;
        let result = change(&mut view)?;
        let after = serde_json::to_vec(&view)?;
        if before == after {
            return Ok((result, None));
        }
        json::check_depth(&after)?;
        let [original, before, after] = differing([part, &before, &after])?;
        let edited = carry_over(&original, before, after)?;
        let in_place = |value| {
            let keys = pointer.rsplit('/').filter(|key| !key.is_empty());
            keys.fold(value, |value, key| Value::from_iter([(key, value)]))
        };
        let original = in_place(original);
        let edited = in_place(edited);
        Ok((result, Some(Self { original, edited, is_whole: false })))
    }

    pub fn patch(&mut self) -> Vec<Value> {
        drop_new_nulls(&self.original, &mut self.edited);
        diff(&self.original, &self.edited)
    }
}

/// Parses an object and its view before and after an edit, without the members that the edit left.
fn differing(texts: [&[u8]; 3]) -> Result<[Value; 3]> {
    let [object, before, after] = texts;
    if !texts.iter().all(|text| text.starts_with(b"{")) {
        let read = |text| json::read::<Value>("the object", text);
        return Ok([read(object)?, read(before)?, read(after)?]);
    }
    let members = |text| json::read::<BTreeMap<String, &RawValue>>("the object", text);
    let all = [members(object)?, members(before)?, members(after)?];
    let mut kept = [Map::new(), Map::new(), Map::new()];
    for key in all[1].keys().chain(all[2].keys().filter(|key| !all[1].contains_key(*key))) {
        let texts = all.each_ref().map(|members| members.get(key).map(|it| it.get().as_bytes()));
        if texts[1] != texts[2] {
            let values = differing(texts.map(|text| text.unwrap_or(b"null")))?;
            for ((kept, value), text) in kept.iter_mut().zip(values).zip(texts) {
                kept.extend(text.map(|_| (key.clone(), value)));
            }
        }
    }
    Ok(kept.map(Value::Object))
}

/// Makes in `whole` the change from `was` to `is`, which are parts of it.
fn overlay(whole: &mut Value, was: &Value, is: Value) {
    match (whole, was, is) {
        (Value::Object(members), Value::Object(old), Value::Object(new)) => {
            members.retain(|key, _| !old.contains_key(key) || new.contains_key(key));
            for (key, value) in new {
                overlay(members.entry(&key).or_insert(Value::Null), &was[&key], value);
            }
        }
        (whole, _, is) => *whole = is,
    }
}

//! This module takes secret values out of all that Tollgate prints, logs or stores.
//!
//! It works in two steps. `places` knows where objects hold secrets, such as a Secret's `data` or a
//! container's `env`. `fragments` then finds those values wherever a policy has copied them: in a
//! message, in a patch, or elsewhere in the object.
//!
//! Nothing here runs for a request until something about it is to be written.

mod fragments;
mod places;
mod scan;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::OnceLock;

use bytes::Bytes;
use json_patch::PatchOperation;
use json_patch::jsonptr::PointerBuf;
use serde_json::Value;

use self::fragments::{Fragments, Starts};
use self::places::{Found, Place};
use crate::json;

/// What stands in for a secret value.
pub const REDACTED: &str = "REDACTED";
/// The same, for a field that must hold base64.
const REDACTED_BASE64: &str = "UkVEQUNURUQ=";

/// The secret values of one request, and the means to take them out of what is said about it.
pub struct Secrets {
    /// Where the root of the request's object is, which depends on its kind.
    root: Place,
    found: Found,
    /// What patches write.
    written: Found,
    /// Whether an object could not be parsed, so that any text may hold its secrets.
    is_blind: bool,
    /// Built for the first text that is searched.
    fragments: OnceLock<Fragments>,
}

impl fmt::Debug for Secrets {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(REDACTED)
    }
}

/// Whether objects of this kind exist to hold a secret. What a policy says about one is never
/// stored, since the policy may have encoded the secret in a way that no search would find.
pub fn is_confidential(kind: &str) -> bool {
    matches!(kind, "Secret" | "TokenReview" | "TokenRequest")
}

impl Secrets {
    /// The secrets of these objects, which are of this kind.
    pub fn of<'a>(kind: &str, objects: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut secrets = Self {
            root: Place::root_of(kind),
            found: Found::default(),
            written: Found::default(),
            is_blind: false,
            fragments: OnceLock::new(),
        };
        for object in objects {
            secrets.is_blind |= !scan::scan(secrets.root, object, &mut secrets.found);
        }
        secrets
    }

    /// Adds the secrets that a patch writes.
    pub fn and_patch(mut self, patch: &[PatchOperation]) -> Self {
        for operation in patch {
            let place = self.root.at(operation.path());
            if let Some(value) = value_of(&mut operation.clone()) {
                self.written.take_from(place, value);
            }
        }
        Self { fragments: OnceLock::new(), ..self }
    }

    /// Leaves alone what these objects show in their plain fields.
    pub fn known_to<'a>(mut self, objects: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let shown = Self::of("", objects).found;
        self.found.plain.extend(shown.plain);
        self.found.names.extend(shown.names);
        Self { fragments: OnceLock::new(), ..self }
    }

    /// Prepares to search these texts and no others. That takes little memory however many secrets
    /// there are. It must be the last step of building.
    pub fn only_for<'a>(self, texts: impl IntoIterator<Item = &'a str>) -> Self {
        let fragments = Fragments::of(&self.found, &self.written, Some(Starts::within(texts)));
        Self { fragments: fragments.into(), ..self }
    }

    /// A text that may quote the secrets, such as a policy's message, without them.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.is_blind && !text.is_empty() {
            return REDACTED.into();
        }
        self.fragments().replace(text, REDACTED)
    }

    /// An object of the request, before or after mutation, without secrets. It is the same bytes if
    /// it has none, and empty if it cannot be parsed.
    pub fn object(&self, object: &Bytes) -> Bytes {
        let Ok(mut tree) = json::tree(object) else { return Bytes::from_static(b"{}") };
        match self.redact(self.root, &mut tree) {
            true => json::bytes(&tree).into(),
            false => object.clone(),
        }
    }

    /// The same for a tree.
    pub fn tree(&self, object: &mut Value) {
        self.redact(self.root, object);
    }

    /// Redacts each operation's value as if it were in the object, at the operation's path.
    pub fn patch(&self, patch: &[PatchOperation]) -> Vec<PatchOperation> {
        let mut patch = patch.to_vec();
        for operation in &mut patch {
            let place = self.root.at(operation.path());
            if let Some(value) = value_of(operation) {
                self.redact(place, value);
            }
            for path in paths_of(operation) {
                if let Cow::Owned(text) = self.fragments().replace(path.as_str(), REDACTED) {
                    *path = PointerBuf::parse(text)
                        .unwrap_or_else(|_| PointerBuf::from_tokens([REDACTED]));
                }
            }
        }
        patch
    }

    /// Returns whether anything was replaced.
    fn redact(&self, place: Place, value: &mut Value) -> bool {
        let mut found = Found::default();
        found.take_from(place, value);
        let had_copies = self.replace_copies(value);
        had_copies || !found.hidden.is_empty()
    }

    fn replace_copies(&self, value: &mut Value) -> bool {
        let replaced = |text: &str| match self.fragments().replace(text, REDACTED) {
            Cow::Owned(new) if text != REDACTED_BASE64 => Some(new),
            _ => None,
        };
        let mut has_changed = false;
        match value {
            Value::String(text) => {
                if let Some(new) = replaced(text) {
                    *text = new;
                    has_changed = true;
                }
            }
            Value::Array(items) => {
                items.iter_mut().for_each(|item| has_changed |= self.replace_copies(item));
            }
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| has_changed |= self.replace_copies(field));
                if fields.keys().any(|key| replaced(key).is_some()) {
                    let renamed =
                        |(key, field): (String, _)| (replaced(&key).unwrap_or(key), field);
                    *fields = std::mem::take(fields).into_iter().map(renamed).collect();
                    has_changed = true;
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
        has_changed
    }

    fn fragments(&self) -> &Fragments {
        self.fragments.get_or_init(|| Fragments::of(&self.found, &self.written, None))
    }
}

fn value_of(operation: &mut PatchOperation) -> Option<&mut Value> {
    match operation {
        PatchOperation::Add(add) => Some(&mut add.value),
        PatchOperation::Replace(replace) => Some(&mut replace.value),
        PatchOperation::Test(test) => Some(&mut test.value),
        PatchOperation::Remove(_) | PatchOperation::Move(_) | PatchOperation::Copy(_) => None,
    }
}

fn paths_of(operation: &mut PatchOperation) -> Vec<&mut PointerBuf> {
    match operation {
        PatchOperation::Add(add) => vec![&mut add.path],
        PatchOperation::Replace(replace) => vec![&mut replace.path],
        PatchOperation::Test(test) => vec![&mut test.path],
        PatchOperation::Remove(remove) => vec![&mut remove.path],
        PatchOperation::Move(moved) => vec![&mut moved.from, &mut moved.path],
        PatchOperation::Copy(copy) => vec![&mut copy.from, &mut copy.path],
    }
}

/// Whether a secret was taken out of this text.
pub fn is_redacted(text: &str) -> bool {
    text.contains(REDACTED) || text.contains(REDACTED_BASE64)
}

/// Whether `stored` could be `actual` with its secrets taken out.
pub fn agrees(stored: &Value, actual: &Value) -> bool {
    match (stored, actual) {
        (Value::String(stored), Value::String(actual)) => stored == actual || is_redacted(stored),
        (Value::Array(stored), Value::Array(actual)) => {
            stored.len() == actual.len() && stored.iter().zip(actual).all(|(a, b)| agrees(a, b))
        }
        (Value::Object(stored), Value::Object(actual)) => {
            let has = |(key, value)| actual.get::<String>(key).is_some_and(|it| agrees(value, it));
            stored.len() == actual.len() && stored.iter().all(has)
        }
        _ => stored == actual,
    }
}

/// The fields of an object from which secrets were taken, as JSON Pointers with no array indices.
/// That is the form of a policy's `reads`.
pub fn redacted_fields(object: &Value) -> BTreeSet<PointerBuf> {
    fn gather(value: &Value, path: &mut PointerBuf, all: &mut BTreeSet<PointerBuf>) {
        match value {
            Value::String(text) if is_redacted(text) => drop(all.insert(path.clone())),
            Value::Array(items) => items.iter().for_each(|item| gather(item, path, all)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    path.push_back(key.as_str());
                    gather(field, path, all);
                    path.pop_back();
                }
            }
            _ => {}
        }
    }
    let mut all = BTreeSet::new();
    gather(object, &mut PointerBuf::new(), &mut all);
    all
}

/// Two objects without their secrets, for a diff. Where only a secret differs, the second says so.
pub fn pair(first: &Value, second: &Value) -> [Value; 2] {
    fn mark(shown: &mut Value, shown_first: &Value, [first, second]: [&Value; 2]) {
        match shown {
            Value::Array(items) => items.iter_mut().enumerate().for_each(|(at, item)| {
                mark(item, &shown_first[at], [&first[at], &second[at]]);
            }),
            Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| {
                mark(field, &shown_first[key], [&first[key], &second[key]]);
            }),
            Value::String(text) if *shown_first == *text && !agrees(first, second) => {
                text.push_str(" (another value)");
            }
            _ => {}
        }
    }
    let objects = [first, second].map(json::bytes);
    let kind = second["kind"].as_str().or(first["kind"].as_str()).unwrap_or_default();
    let secrets = Secrets::of(kind, objects.iter().map(Vec::as_slice));
    let mut shown = [first.clone(), second.clone()];
    shown.iter_mut().for_each(|object| secrets.tree(object));
    let [shown_first, shown_second] = &mut shown;
    mark(shown_second, shown_first, [first, second]);
    shown
}

/// Whether a character breaks a line, steers a terminal, reorders text or is not allowed in XML.
pub fn is_special(character: char) -> bool {
    let is_separator = matches!(character, '\u{2028}' | '\u{2029}');
    let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control()
        || is_separator
        || reorders
        || matches!(character, '\u{fffe}' | '\u{ffff}')
}

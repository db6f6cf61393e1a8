//! `Pair` is the object as each side's mutators left it.
//!
//! Both are decoded as the API server would decode them, so two patches agree if they have the same
//! result, and a patch that only writes a default is no change.

use bytes::Bytes;
use json_patch::jsonptr::{Pointer, PointerBuf};
use serde_json::Value;
use tollgate_api::review::{Decision, Request};
use tollgate_api::{json, redact};
use tollgate_kinds::Model;

use super::peer::Answer;

const MAX_SHOWN_FIELDS: usize = 5;

#[derive(Default)]
pub struct Pair {
    pub ours: Value,
    pub theirs: Value,
}

impl Pair {
    pub fn of(request: &Request, decision: &Decision, answer: &Answer, model: &Model) -> Self {
        let ours = decision.mutated_object().or(request.object.as_ref());
        let theirs = answer.object.as_ref().or(request.object.as_ref());
        if ours == theirs {
            return Self::default();
        }
        Self { ours: decoded(ours, model), theirs: decoded(theirs, model) }
    }

    pub fn differing_fields(&self) -> Vec<PointerBuf> {
        fields_between(&self.ours, &self.theirs)
    }

    /// The first fields that differ, with both values and no secret.
    pub fn describe(&self) -> String {
        let [ours, theirs] = redact::pair(&self.ours, &self.theirs);
        let fields = fields_between(&ours, &theirs);
        let value = |object: &Value, field: &Pointer| {
            field.resolve(object).map_or_else(|_| "nothing".into(), Value::to_string)
        };
        let describe = |field: &PointerBuf| {
            let here = value(&ours, field);
            let there = value(&theirs, field);
            format!("{field} is {here} from Tollgate, and {there} from the peer")
        };
        let mut parts: Vec<_> = fields.iter().take(MAX_SHOWN_FIELDS).map(describe).collect();
        match fields.len() {
            0 => parts.push("a secret value differs".into()),
            1..=MAX_SHOWN_FIELDS => {}
            count => parts.push(format!("and {} more", count - MAX_SHOWN_FIELDS)),
        }
        parts.join("; ")
    }
}

fn fields_between(one: &Value, other: &Value) -> Vec<PointerBuf> {
    json_patch::diff(one, other).0.iter().map(|operation| operation.path().to_buf()).collect()
}

/// What cannot be decoded is compared as it is, and what is too deep to parse, as text.
fn decoded(object: Option<&Bytes>, model: &Model) -> Value {
    let Some(object) = object else { return Value::Null };
    match json::tree::<Value>(object) {
        Ok(tree) => model.as_sent(tree.clone()).unwrap_or(tree),
        Err(_) => tollgate_api::digest::Digest::of(object).short().into(),
    }
}

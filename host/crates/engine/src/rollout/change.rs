//! This module classifies how two answers to the same request differ, for shadows and replay.

use json_patch::PatchOperation;
use serde::Serialize;
use serde_json::Value;
use tollgate_api::{json, redact};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Fault,
    NewDenial,
    NewAllow,
    DifferentPatch,
    DifferentWarnings,
}

/// The patch of an allowed request; none for a denied one.
pub type Effect<'a> = Option<&'a [PatchOperation]>;

impl Change {
    /// None if the answers agree. Two patches agree if they give the same object, as far as what
    /// was redacted from `before` and `object` lets that be told.
    pub fn between(object: Option<&[u8]>, before: Effect<'_>, after: Effect<'_>) -> Option<Self> {
        match (before, after) {
            (None, None) => None,
            (Some(_), None) => Some(Self::NewDenial),
            (None, Some(_)) => Some(Self::NewAllow),
            (Some(before), Some(after)) if before == after => None,
            (Some(before), Some(after)) => {
                let results = patched(object, before).zip(patched(object, after));
                results
                    .is_none_or(|(before, after)| !redact::agrees(&before, &after))
                    .then_some(Self::DifferentPatch)
            }
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Fault => "fault",
            Self::NewDenial => "new denial",
            Self::NewAllow => "new allow",
            Self::DifferentPatch => "different patch",
            Self::DifferentWarnings => "different warnings",
        }
    }
}

pub fn patched(object: Option<&[u8]>, patch: &[PatchOperation]) -> Option<Value> {
    json::tree(&json::patch::apply(&object?.to_vec().into(), patch, None).ok()?).ok()
}

/// The paths that one patch touches differently from the other, without their values.
pub fn differing_paths(before: &[PatchOperation], after: &[PatchOperation]) -> String {
    let only = |these: &[PatchOperation], those: &[PatchOperation]| -> Vec<String> {
        these
            .iter()
            .filter(|each| !those.contains(each))
            .map(|each| each.path().to_string())
            .collect()
    };
    let mut paths = [only(before, after), only(after, before)].concat();
    paths.sort();
    paths.dedup();
    paths.join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::patch;

    #[test]
    fn two_answers_differ_only_if_their_effects_do() {
        let add = |path, value: Value| patch(json!([{"op": "add", "path": path, "value": value}]));
        let one = add("/spec/a", json!("1"));
        let whole = add("/spec", json!({"a": "1"}));
        let two = add("/spec/a", json!("2"));
        let redacted = add("/spec/a", json!("REDACTED"));
        let broken = add("/missing/a", json!("1"));
        for (before, after, expected) in [
            (None, None, None),
            (Some(&one), None, Some(Change::NewDenial)),
            (None, Some(&one), Some(Change::NewAllow)),
            (Some(&one), Some(&whole), None),
            (Some(&one), Some(&two), Some(Change::DifferentPatch)),
            (Some(&one), Some(&broken), Some(Change::DifferentPatch)),
            (Some(&redacted), Some(&two), None),
            (Some(&redacted), Some(&Vec::new()), Some(Change::DifferentPatch)),
        ] {
            let change = Change::between(
                Some(br#"{"spec": {}}"#),
                before.map(Vec::as_slice),
                after.map(Vec::as_slice),
            );
            assert_eq!(change, expected, "{before:?} {after:?}");
        }
    }
}

//! A `Decision` is the answer to one request, gathered from the outcomes of all its policies.
//!
//! Its methods clip and clean what policies say, so that the API server always accepts the answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use json_patch::PatchOperation;
use serde::Serialize;

use super::Fault;
use crate::config::Mode;

const MAX_MESSAGE_BYTES: usize = 64 << 10;
const MAX_NOTE_BYTES: usize = 16 << 10;
/// The most warnings in one answer, and also the most audit annotations.
const MAX_NOTES: usize = 512;
const MAX_ANNOTATION_KEY: usize = 63;

#[derive(Clone, Debug, Default)]
pub struct Decision {
    denial: Option<(u16, String)>,
    /// The status reason of the first denial.
    reason: Option<String>,
    warnings: Vec<String>,
    audit_annotations: BTreeMap<String, String>,
    patch: Vec<PatchOperation>,
    /// The object after mutation. None if it is unchanged.
    object: Option<Bytes>,
    /// One outcome for each policy that matched the request.
    pub outcomes: Vec<PolicyOutcome>,
}

/// What one policy said, before its mode was applied.
#[derive(Clone, Debug)]
pub struct PolicyOutcome {
    pub policy: Arc<str>,
    pub outcome: Outcome,
    /// The mode that the policy had for this request. For an outcome that no mode changes, such as
    /// an allow, it is `spec.mode`.
    pub mode: Mode,
    /// Whether this outcome denied the request.
    pub denies: bool,
    /// The object after this policy's patch, if the patch was applied.
    pub object: Option<Bytes>,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Allowed,
    Denied {
        code: u16,
        reason: Option<String>,
        message: String,
        /// The parts of the message, where the module gave several.
        violations: Vec<String>,
    },
    Patched(Vec<PatchOperation>),
    Fault(Fault),
    /// An exception with this reason covered the request, so the policy did not run.
    Excepted(String),
}

impl Outcome {
    pub fn denied(code: Option<u16>, reason: Option<String>, message: Option<String>) -> Self {
        let message = message.filter(|text| !text.is_empty());
        Self::Denied {
            code: code.filter(|code| (400..600).contains(code)).unwrap_or(403),
            reason: reason.filter(|word| word.len() <= 64 && word.chars().all(char::is_alphabetic)),
            message: clip(message.as_deref().unwrap_or("denied"), MAX_MESSAGE_BYTES),
            violations: Vec::new(),
        }
    }

    /// Gives a denial the parts of its message, as many as an answer could hold warnings.
    pub fn with_violations(mut self, parts: &[String]) -> Self {
        if let Self::Denied { violations, .. } = &mut self
            && parts.len() > 1
        {
            let kept = parts.iter().take(MAX_NOTES);
            *violations = kept.map(|part| clip(part, MAX_NOTE_BYTES)).collect();
        }
        self
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Denied { .. } => "denied",
            Self::Patched(_) => "patched",
            Self::Fault(_) => "fault",
            Self::Excepted(_) => "excepted",
        }
    }

    /// The paths that its patch changes, each once. The first few hundred stand for a longer patch.
    pub fn paths(&self) -> Vec<&str> {
        let Self::Patched(operations) = self else { return Vec::new() };
        let mut paths = Vec::new();
        for operation in operations.iter().take(MAX_NOTES) {
            let changed = match operation {
                PatchOperation::Test(_) => [None, None],
                PatchOperation::Move(moved) => {
                    [Some(moved.from.as_str()), Some(moved.path.as_str())]
                }
                other => [Some(other.path().as_str()), None],
            };
            for path in changed.into_iter().flatten() {
                if !paths.contains(&path) {
                    paths.push(path);
                }
            }
        }
        paths
    }

    pub fn status_reason(&self) -> Option<&str> {
        if let Self::Denied { reason, .. } = self { reason.as_deref() } else { None }
    }

    /// Why the policy denied, failed or did not run.
    pub fn message(&self) -> Option<String> {
        match self {
            Self::Denied { message, .. } | Self::Excepted(message) => Some(message.clone()),
            Self::Fault(fault) => Some(clip(&fault.to_string(), MAX_NOTE_BYTES)),
            Self::Allowed | Self::Patched(_) => None,
        }
    }
}

impl Serialize for PolicyOutcome {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({
            "policy": self.policy,
            "outcome": self.outcome.name(),
            "message": self.outcome.message(),
        })
        .serialize(serializer)
    }
}

impl Decision {
    pub fn allowed(&self) -> bool {
        self.denial.is_none()
    }

    /// The code of the first denial, and the messages of all.
    pub fn denial(&self) -> Option<(u16, &str)> {
        self.denial.as_ref().map(|(code, message)| (*code, message.as_str()))
    }

    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub fn audit_annotations(&self) -> &BTreeMap<String, String> {
        &self.audit_annotations
    }

    pub fn patch(&self) -> &[PatchOperation] {
        &self.patch
    }

    pub fn mutated_object(&self) -> Option<&Bytes> {
        self.object.as_ref()
    }

    /// Whether the request is denied only because its policies got no free instance in time.
    pub fn is_overloaded(&self) -> bool {
        let mut denying = self.outcomes.iter().filter(|each| each.denies);
        !self.allowed()
            && denying.all(|each| matches!(each.outcome, Outcome::Fault(Fault::Overloaded)))
    }

    pub fn deny(&mut self, code: u16, reason: Option<&str>, message: &str) {
        match &mut self.denial {
            Some((_, earlier)) => earlier.extend(["; ", message]),
            None => {
                self.denial = Some((code, message.to_owned()));
                self.reason = reason.map(str::to_owned);
            }
        }
    }

    /// Replaces control characters, since the API server would drop a warning that holds one.
    pub fn warn(&mut self, text: &str) {
        if self.warnings.len() >= MAX_NOTES {
            return;
        }
        let text = clip(text.trim(), MAX_NOTE_BYTES).replace(char::is_control, " ");
        if !text.is_empty() && !self.warnings.contains(&text) {
            self.warnings.push(text);
        }
    }

    /// Makes `key` a qualified name, since the API server would otherwise drop the annotation.
    pub fn annotate(&mut self, key: &str, value: &str) {
        if self.audit_annotations.len() >= MAX_NOTES {
            return;
        }
        let valid = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let mut name = key.replace(|c| !valid(c), "-");
        if name.len() > MAX_ANNOTATION_KEY {
            let distinction = crate::digest::Digest::of(key).short();
            name.replace_range(MAX_ANNOTATION_KEY - distinction.len().., &distinction);
        }
        let name = name.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        self.audit_annotations.insert(name.to_owned(), clip(value, MAX_NOTE_BYTES));
    }

    /// Appends `operations` to the patch. `object` is the result of the whole patch.
    pub fn mutate(&mut self, operations: &[PatchOperation], object: Bytes) {
        self.patch.extend_from_slice(operations);
        self.object = Some(object);
    }

    /// Notes for the API server's audit log which paths each policy changed.
    pub fn annotate_patches(&mut self) {
        if self.object.is_none() {
            return;
        }
        let outcomes = std::mem::take(&mut self.outcomes);
        for each in outcomes.iter().filter(|each| each.object.is_some()) {
            self.annotate(&format!("{}.patched", each.policy), &each.outcome.paths().join(", "));
        }
        self.outcomes = outcomes;
    }

    pub fn discard_mutation(&mut self) {
        self.patch.clear();
        self.object = None;
    }

    /// Adds the decision of a webhook that was called after this one.
    pub fn absorb(&mut self, later: Self) {
        if let Some((code, message)) = later.denial() {
            self.deny(code, later.reason(), message);
        }
        later.warnings.iter().for_each(|warning| self.warn(warning));
        self.audit_annotations.extend(later.audit_annotations);
        if let Some(object) = later.object {
            self.mutate(&later.patch, object);
        }
        for mut outcome in later.outcomes {
            match self.outcomes.iter_mut().find(|earlier| earlier.policy == outcome.policy) {
                None => self.outcomes.push(outcome),
                Some(_) if matches!(outcome.outcome, Outcome::Allowed) => {}
                Some(earlier) => {
                    // A reinvoked mutator's patch comes on top of its first.
                    if let (Outcome::Patched(first), Outcome::Patched(second), Some(_)) =
                        (&mut earlier.outcome, &mut outcome.outcome, &earlier.object)
                    {
                        second.splice(..0, first.drain(..));
                    }
                    *earlier = outcome;
                }
            }
        }
    }
}

/// Cuts a text that is too long, and marks the cut.
pub fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_annotation_keys_stay_valid_and_distinct() {
        let mut decision = Decision::default();
        for ending in ["a/b", "c/d"] {
            decision.annotate(&format!("{}{ending}", "x".repeat(70)), "value");
        }
        let lengths: Vec<_> = decision.audit_annotations().keys().map(String::len).collect();
        assert_eq!(lengths, [63, 63]);
    }
}

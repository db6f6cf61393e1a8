//! This module applies [`crate::redact`] to a request and its decision.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Decision, Fault, Outcome, PolicyOutcome, Request};
use crate::redact::{self, Secrets};

impl Request {
    /// Whether it is about a Secret or a token, so that no message about it may be stored.
    pub fn is_confidential(&self) -> bool {
        redact::is_confidential(self.stored_kind())
    }

    /// The secrets of its objects. They are found on the first call.
    pub fn secrets(&self) -> &Secrets {
        self.secrets.get_or_init(|| Arc::new(self.find_secrets()))
    }

    /// The secrets of its objects, and those that mutators wrote or would write.
    pub fn secrets_after(&self, decision: &Decision) -> Secrets {
        let patches = decision.outcomes.iter().filter_map(|each| match &each.outcome {
            Outcome::Patched(patch) => Some(&patch[..]),
            _ => None,
        });
        patches.fold(self.find_secrets(), Secrets::and_patch)
    }

    /// What a policy said about this request, as a log, a page or a report may keep it. None for a
    /// confidential request.
    pub fn storable<'a>(&self, text: &'a str) -> Option<Cow<'a, str>> {
        (!self.is_confidential()).then(|| self.secrets().text(text))
    }

    /// The same request without secrets.
    pub fn redacted(&self, secrets: &Secrets) -> Self {
        let object = self.object.as_ref().map(|object| secrets.object(object));
        let old_object = self.old_object.as_ref().map(|object| secrets.object(object));
        self.clone().with_objects(object, old_object)
    }

    pub fn objects(&self) -> impl Iterator<Item = &[u8]> {
        self.object.as_deref().into_iter().chain(self.old_object.as_deref())
    }

    fn find_secrets(&self) -> Secrets {
        Secrets::of(self.stored_kind(), self.objects())
    }

    fn stored_kind(&self) -> &str {
        if self.attributes.is_core("secrets") { "Secret" } else { &self.attributes.kind.kind }
    }
}

impl Decision {
    /// The same decision, with no secret in its messages, warnings, patches and objects.
    pub fn redacted(&self, secrets: &Secrets) -> Self {
        let mut redacted = Self::default();
        if let Some((code, message)) = self.denial() {
            redacted.deny(code, self.reason(), &secrets.text(message));
        }
        for warning in self.warnings() {
            redacted.warn(&secrets.text(warning));
        }
        for (key, value) in self.audit_annotations() {
            redacted.annotate(key, &secrets.text(value));
        }
        if let Some(object) = self.mutated_object() {
            redacted.mutate(&secrets.patch(self.patch()), secrets.object(object));
        }
        let outcome = |each: &PolicyOutcome| PolicyOutcome {
            outcome: each.outcome.redacted(secrets),
            object: each.object.as_ref().map(|object| secrets.object(object)),
            ..each.clone()
        };
        redacted.outcomes = self.outcomes.iter().map(outcome).collect();
        redacted
    }
}

impl Outcome {
    pub fn redacted(&self, secrets: &Secrets) -> Self {
        let mut redacted = self.clone();
        match &mut redacted {
            Self::Denied { message, violations, .. } => {
                for text in violations.iter_mut().chain([message]) {
                    *text = secrets.text(text).into_owned();
                }
            }
            Self::Patched(patch) => *patch = secrets.patch(patch),
            Self::Fault(fault) => {
                if let Some(text) = fault.text_mut() {
                    *text = secrets.text(text).into_owned();
                }
            }
            Self::Allowed | Self::Excepted(_) => {}
        }
        redacted
    }
}

impl Fault {
    /// The part of its message that may quote what the guest saw.
    pub fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Trap(text)
            | Self::Error(text)
            | Self::Settings(text)
            | Self::Output(text)
            | Self::Patch(text)
            | Self::Unavailable(text) => Some(text),
            Self::Timeout(_)
            | Self::Deadline
            | Self::Overloaded
            | Self::Memory(_)
            | Self::Stack
            | Self::Nesting => None,
        }
    }
}

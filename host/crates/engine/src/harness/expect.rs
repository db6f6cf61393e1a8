//! This module compares the result of a test case with what the case expects.

use std::sync::Arc;

use serde_json::Value;
use tollgate_api::config::Expectation;
use tollgate_api::redact::{self, Secrets};
use tollgate_api::review::Decision;

/// The result of running a case, before it is compared with `expect`.
pub(super) struct Observation {
    pub decision: Decision,
    /// The resulting object. None if the request has no object or was denied.
    pub object: Option<Value>,
    /// Failures that hold whatever the case expects, such as a fault.
    pub failures: Vec<Failure>,
    /// The secrets of the case's objects, which a failure must not quote.
    pub secrets: Arc<Secrets>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Fault(String),
    #[error("expected a denial, but it is allowed")]
    Allowed,
    #[error("expected a denial, but no policy matches the request")]
    Unmatched,
    #[error(
        "no policy matches the request, so the case checks nothing; if that is its point, add `matched: false` to its `expect`"
    )]
    Unchecked,
    #[error("expected no policy to match the request, but {0} does")]
    Matched(String),
    #[error("expected it to be allowed, but it is denied: {0}")]
    Denied(String),
    #[error("expected a message with {expected:?}, but it is {actual:?}")]
    Message { expected: String, actual: String },
    #[error("expected warnings with {expected:?}, but they are {actual:?}")]
    Warnings { expected: Vec<String>, actual: Vec<String> },
    #[error("{}", if expected.is_null() { "the expected object's file is missing or empty; write it with --update" } else { "the object differs from the one expected" })]
    Object { expected: Value, actual: Value },
    #[error("a second pass changes the object again")]
    NotIdempotent { once: Value, twice: Value },
    #[error("a second pass denies the mutated object: {0}")]
    SecondPassDenied(String),
}

impl Failure {
    /// The expected and the actual object, for a failure that can be shown as a diff.
    pub fn difference(&self) -> Option<(&Value, &Value)> {
        match self {
            Self::Object { expected, actual } if !expected.is_null() => Some((expected, actual)),
            Self::NotIdempotent { once, twice } => Some((once, twice)),
            _ => None,
        }
    }

    /// Takes secrets out of what it quotes. Its objects stay whole, since `--update` writes them.
    pub(super) fn redact(&mut self, secrets: &Secrets) {
        let texts: Vec<_> = match self {
            Self::Fault(text) | Self::Denied(text) | Self::SecondPassDenied(text) => vec![text],
            Self::Message { expected, actual } => vec![expected, actual],
            Self::Warnings { expected, actual } => expected.iter_mut().chain(actual).collect(),
            _ => Vec::new(),
        };
        texts.into_iter().for_each(|text| *text = secrets.text(text).into_owned());
    }
}

pub(super) fn compare(
    expect: &Expectation,
    object: Option<Value>,
    observed: Observation,
) -> Vec<Failure> {
    let Observation { decision, object: actual, mut failures, .. } = observed;
    if failures.iter().any(|failure| matches!(failure, Failure::Fault(_))) {
        return failures;
    }
    // A message implies a denial, and an object the opposite.
    let implied = expect.message.as_ref().map(|_| false).or(object.as_ref().map(|_| true));
    match (expect.allowed.or(implied), decision.denial(), &expect.message) {
        (Some(false), None, _) if decision.outcomes.is_empty() => failures.push(Failure::Unmatched),
        (Some(false), None, _) => failures.push(Failure::Allowed),
        (Some(true), Some((_, message)), _) => failures.push(Failure::Denied(message.to_owned())),
        (_, Some((_, actual)), Some(expected)) if !actual.contains(expected) => {
            failures
                .push(Failure::Message { expected: expected.clone(), actual: actual.to_owned() });
        }
        _ => {}
    }
    match (expect.matched, decision.outcomes.first()) {
        (Some(true), None) if failures.is_empty() => failures.push(Failure::Unchecked),
        (Some(false), Some(first)) => failures.push(Failure::Matched(first.policy.to_string())),
        _ => {}
    }
    if let Some(expected) = &expect.warnings {
        let actual = decision.warnings();
        let found = expected.iter().all(|part| actual.iter().any(|warning| warning.contains(part)));
        if !found || expected.is_empty() != actual.is_empty() {
            failures
                .push(Failure::Warnings { expected: expected.clone(), actual: actual.to_vec() });
        }
    }
    if let Some(expected) = object.filter(|_| decision.allowed()) {
        let actual = actual.unwrap_or_default();
        if !redact::agrees(&expected, &actual) || expected.is_null() {
            failures.push(Failure::Object { expected, actual });
        }
    }
    failures
}

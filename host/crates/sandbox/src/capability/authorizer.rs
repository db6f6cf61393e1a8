//! The `authorizer` capability checks anyone's access, with a SubjectAccessReview.

use std::fmt;

use bytes::Bytes;
use serde_json::{Map, Value};
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::review::Fault;
use wasmtime::component::HasSelf;

use self::bindings::tollgate::policy::authorizer;
use super::granted::{Asker, Granted, Interface, call};
use super::{Answer, Question, Terms};
use crate::runtime::State;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../../wit",
        inline: "package tollgate:host; world host { import tollgate:policy/authorizer@1.0.0; }",
        imports: { "tollgate:policy/authorizer": async | trappable },
    });
}

pub(super) const TERMS: Terms = Terms::of("authorizer");
/// Room for a user with some hundreds of groups.
const MAX_BYTES: usize = 64 << 10;

pub(super) fn interface<A: Asker>() -> Interface<A> {
    Interface {
        name: "tollgate:policy/authorizer",
        capability: TERMS.capability,
        link: |linker| authorizer::add_to_linker::<_, HasSelf<_>>(linker, |state| state),
    }
}

impl<A: Asker> authorizer::Host for State<A> {
    async fn check(&mut self, spec: Vec<u8>) -> wasmtime::Result<Vec<u8>> {
        Ok(call(self, |granted| granted.authorize(&spec, false)).await?.into())
    }
}

impl Granted<'_> {
    /// Takes the `spec` of a SubjectAccessReview, and returns its `status`.
    pub async fn authorize(self, spec: &[u8], is_fresh: bool) -> Result<Bytes, Fault> {
        if !self.capabilities.authorizer {
            let fix = "set spec.capabilities.authorizer to true";
            return Err(Fault::Error(format!("access checks are not granted; {fix}")));
        }
        let question = Question::Access(AccessQuestion::parse(spec)?);
        let answer = self.ask(&question, is_fresh).await;
        answer
            .and_then(|status| status.ok_or_else(|| "the review has no status".into()))
            .map_err(|reason| Fault::Unavailable(format!("cannot check access: {reason}")))
    }
}

/// The last review that fits answers, so that a case's context wins over its test's.
pub(super) fn answer_from(documents: &[Document], question: &AccessQuestion) -> Answer {
    for document in documents.iter().rev().filter(|it| it.kind == "SubjectAccessReview") {
        let review: Value = json::tree(&document.json)
            .map_err(|error| format!("an object in the context is {error}"))?;
        if review["status"]["allowed"].is_boolean() && question.fits(&review["spec"]) {
            return Ok(Some(json::bytes(&review["status"]).into()));
        }
    }
    Err(format!(
        "there is no cluster to ask; in --context FILE or the test's context, give a \
         SubjectAccessReview with status.allowed and any part of the spec {question}"
    ))
}

/// The `spec` of a SubjectAccessReview, as a guest wrote it.
///
/// The API server is left to validate its fields. The host only bounds its size, and sorts its keys
/// so that equal questions share an answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AccessQuestion(String);

impl AccessQuestion {
    fn parse(json: &[u8]) -> Result<Self, Fault> {
        if json.len() > MAX_BYTES {
            return Err(Fault::Output("an access check is over 64 KiB".into()));
        }
        let invalid = |error| Fault::Output(format!("an access check is no JSON object: {error}"));
        let mut spec = Value::from(serde_json::from_slice::<Map<_, _>>(json).map_err(invalid)?);
        spec.sort_all_objects();
        Ok(Self(spec.to_string()))
    }

    pub fn json(&self) -> &str {
        &self.0
    }

    /// Whether the question has every field and list item that `pattern` has.
    fn fits(&self, pattern: &Value) -> bool {
        serde_json::from_str(&self.0).is_ok_and(|spec| includes(&spec, pattern))
    }
}

/// Whether `whole` has every field and list item that `part` has.
pub(super) fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, field)| includes(&whole[key], field))
        }
        (Value::Array(all), Value::Array(items)) => items.iter().all(|item| all.contains(item)),
        (Value::Null, Value::String(text)) => text.is_empty(),
        _ => whole == part,
    }
}

impl fmt::Display for AccessQuestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

//! A `Record` is one line of a recording: a request and its answer. Later releases must read it.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use json_patch::PatchOperation;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tollgate_api::config::Phase;
use tollgate_api::json;
use tollgate_api::redact::{self, Secrets};
use tollgate_api::review::{self, Decision, Request};

pub const VERSION: u32 = 1;

/// Unknown fields are passed over, so that fields can be added within a version.
#[derive(Deserialize, Serialize)]
pub struct Record<'a> {
    pub version: u32,
    pub time: Timestamp,
    pub path: Cow<'a, str>,
    /// For a shared entry, the own paths of the policies that the request was for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    pub phase: Phase,
    /// Whether secret values were taken out, or for a Secret or a token, all messages too.
    #[serde(default)]
    pub redacted: bool,
    pub answer: Answer,
    /// An AdmissionReview. It must stay the last field, for [`Exchange::line`].
    #[serde(borrow)]
    pub review: &'a RawValue,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Answer {
    pub allowed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<u16>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patch: Vec<PatchOperation>,
    #[serde(default)]
    pub verdicts: Vec<Verdict>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Verdict {
    pub policy: String,
    pub outcome: String,
    /// Whether it denied the request.
    pub denies: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// The own paths of a record's policies: `paths` for a shared entry, and otherwise `path`.
pub fn own_paths(path: String, paths: Vec<String>) -> Vec<String> {
    if paths.is_empty() { vec![path] } else { paths }
}

impl Answer {
    pub fn new(decision: &Decision) -> Self {
        let verdicts = decision.outcomes.iter().map(|each| Verdict {
            policy: each.policy.to_string(),
            outcome: each.outcome.name().to_owned(),
            denies: each.denies,
            message: each.outcome.message(),
        });
        Self {
            allowed: decision.allowed(),
            code: decision.denial().map(|(code, _)| code),
            warnings: decision.warnings().to_vec(),
            patch: if decision.allowed() { decision.patch().to_vec() } else { Vec::new() },
            verdicts: verdicts.collect(),
        }
    }

    /// The answer as a recording may keep it.
    fn redacted(mut self, request: &Request, secrets: &Secrets) -> Self {
        if request.is_confidential() {
            self.warnings.clear();
            self.verdicts.iter_mut().for_each(|verdict| verdict.message = None);
        }
        let messages = self.verdicts.iter_mut().filter_map(|verdict| verdict.message.as_mut());
        for text in messages.chain(&mut self.warnings) {
            *text = secrets.text(text).into_owned();
        }
        Self { patch: secrets.patch(&self.patch), ..self }
    }
}

/// The request as an AdmissionReview, without secrets.
pub fn review_of(request: &Request) -> bytes::Bytes {
    review_without(request.secrets(), request)
}

fn review_without(secrets: &Secrets, request: &Request) -> bytes::Bytes {
    let request = request.redacted(secrets);
    review::assemble(&request.envelope, [request.object.as_deref(), request.old_object.as_deref()])
}

/// A request with its answer.
pub struct Exchange {
    pub time: Timestamp,
    pub path: String,
    pub paths: Vec<String>,
    pub phase: Phase,
    pub request: Arc<Request>,
    pub decision: Decision,
}

impl Exchange {
    pub fn line(&self) -> Vec<u8> {
        let secrets = self.request.secrets_after(&self.decision);
        let review = review_without(&secrets, &self.request);
        let answer = Answer::new(&self.decision).redacted(&self.request, &secrets);
        let has_placeholder = |json: &[u8]| str::from_utf8(json).is_ok_and(redact::is_redacted);
        let redacted = self.request.is_confidential()
            || has_placeholder(&review)
            || has_placeholder(&json::bytes(&answer));
        let mut line = json::bytes(&Record {
            version: VERSION,
            time: self.time,
            path: self.path.as_str().into(),
            paths: self.paths.clone(),
            phase: self.phase,
            redacted,
            answer,
            review: RawValue::NULL,
        });
        // Splice the review in as bytes, since serde would validate it a second time.
        line.truncate(line.len() - "null}".len());
        line.extend_from_slice(&review);
        // In JSON a raw newline can only be white space.
        line.iter_mut().for_each(|byte| *byte = if *byte == b'\n' { b' ' } else { *byte });
        line.extend_from_slice(b"}\n");
        line
    }
}

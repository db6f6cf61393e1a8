//! `Peer` calls another server's webhooks in the order in which the API server would.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use json_patch::PatchOperation;
use serde::Deserialize;
use tollgate_api::config::Phase;
use tollgate_api::json;
use tollgate_api::review::Request;
use tollgate_foreign::messages::{self, Statement};

use super::names::Names;
use super::registration;
use super::{Cause, Doubt};
use crate::harness::{Cluster, Subject};
use crate::routes::Routes;

/// Posts a review to a URL, and returns the body of an answer with the status 200.
pub trait Caller: Send + Sync {
    fn post<'a>(&'a self, url: &'a str, review: Bytes) -> BoxFuture<'a, Result<Bytes, CallError>>;
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("it gave no answer: {0}")]
    Unreachable(String),
    #[error("{0}")]
    Failed(String),
}

pub struct Webhook {
    pub url: String,
    pub path: String,
    /// None if only its answers tell: one with a patch is a mutator's.
    pub(super) phase: Option<Phase>,
    pub(super) is_reinvoked: bool,
    /// The one policy that stands for its rules, selectors and conditions. None sends it everything.
    pub(super) selection: Option<Routes>,
}

pub struct Peer {
    webhooks: Vec<Webhook>,
    /// All the webhooks' selections.
    selection: Option<Routes>,
    caller: Box<dyn Caller>,
}

/// What all its webhooks made of one request.
#[derive(Default)]
pub struct Answer {
    pub is_called: bool,
    pub denials: Vec<Statement>,
    pub warnings: Vec<Statement>,
    pub patch: Vec<PatchOperation>,
    /// None if no mutator patched it.
    pub object: Option<Bytes>,
    /// False if a webhook that may be a mutator denied the request, and so gave no patch.
    pub is_mutation_whole: bool,
    /// Whether a mutator's denial kept the request from the validators.
    pub has_stopped_early: bool,
    pub doubt: Option<Doubt>,
}

#[derive(Deserialize)]
struct Review {
    response: Response,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    uid: String,
    #[serde(default)]
    allowed: bool,
    #[serde(default, deserialize_with = "json::or_default")]
    status: Status,
    #[serde(default, deserialize_with = "json::or_default")]
    warnings: Vec<String>,
    #[serde(default, deserialize_with = "json::or_default")]
    patch: String,
    patch_type: Option<String>,
}

#[derive(Default, Deserialize)]
struct Status {
    code: Option<i64>,
    message: Option<String>,
    reason: Option<String>,
}

/// One webhook's answer.
struct Reply {
    /// Empty if it allows the request.
    denials: Vec<Statement>,
    warnings: Vec<Statement>,
    patch: Vec<PatchOperation>,
}

/// One request on its way through the webhooks.
struct Passage<'a> {
    peer: &'a Peer,
    subject: &'a Subject,
    cluster: &'a Cluster,
    names: &'a Names,
    answer: Answer,
}

impl Webhook {
    /// One that is sent every request.
    pub fn at(url: String, path: String) -> Self {
        Self { url, path, phase: None, is_reinvoked: false, selection: None }
    }

    fn failed(&self, why: impl std::fmt::Display) -> Doubt {
        Doubt::new(Cause::PeerFailed, format!("{}: {why}", self.path))
    }

    /// Holds the answer to what the API server demands of one.
    fn read(&self, body: &[u8], request: &Request, names: &Names) -> Result<Reply, Doubt> {
        let Review { response } = json::tree(body)
            .map_err(|why| self.failed(format!("the answer is no AdmissionReview: {why}")))?;
        if response.uid != request.attributes.uid {
            return Err(self.failed("the answer does not have the request's uid"));
        }
        let split = |text: &str| messages::statements(&self.path, text, &|it| names.is_known(it));
        let warnings = response.warnings.iter().flat_map(|text| split(text)).collect();
        if !response.allowed {
            let Status { code, message, reason } = response.status;
            let text = message.filter(|text| !text.is_empty()).or(reason).unwrap_or_default();
            if let Some(code @ 500..) = code {
                return Err(self.failed(format!("it denied with the code {code}: {text}")));
            }
            return Ok(Reply { denials: split(&text), warnings, patch: Vec::new() });
        }
        let mut patch = Vec::new();
        if !response.patch.is_empty() {
            if response.patch_type.as_deref() != Some("JSONPatch") {
                return Err(self.failed("the answer has a patch, and no patchType of JSONPatch"));
            }
            let decoded = BASE64_STANDARD.decode(&response.patch);
            let decoded = decoded.map_err(|_| self.failed("the patch is not in base64"))?;
            let operations: Option<_> =
                json::tree(&decoded).map_err(|_| self.failed("the patch is no JSON Patch"))?;
            patch = operations.unwrap_or_default();
        }
        Ok(Reply { denials: Vec::new(), warnings, patch })
    }
}

impl Peer {
    /// Mutators are called in the order given.
    pub fn new(webhooks: Vec<Webhook>, selection: Option<Routes>, caller: Box<dyn Caller>) -> Self {
        Self { webhooks, selection, caller }
    }

    /// Policies that match what its webhooks are registered for, if that is known.
    pub fn selection(&self) -> Option<&Routes> {
        self.selection.as_ref()
    }

    pub(super) async fn admit(
        &self,
        subject: &Subject,
        cluster: &Cluster,
        names: &Names,
    ) -> Answer {
        let mut mutates: Vec<_> =
            self.webhooks.iter().map(|it| it.phase == Some(Phase::Mutate)).collect();
        loop {
            let answer = Answer::default();
            let mut passage = Passage { peer: self, subject, cluster, names, answer };
            match passage.run(&mutates).await {
                Ok(None) => return passage.answer,
                // The validators must see its patch, so the request starts again.
                Ok(Some(mutator)) => mutates[mutator] = true,
                Err(doubt) => return Answer { doubt: Some(doubt), ..passage.answer },
            }
        }
    }
}

impl Passage<'_> {
    /// Returns the index of a webhook that has turned out to be a mutator, if one has.
    async fn run(&mut self, mutates: &[bool]) -> Result<Option<usize>, Doubt> {
        let webhooks = &self.peer.webhooks;
        let mutators: Vec<_> =
            webhooks.iter().zip(mutates).filter(|(_, is)| **is).map(|(it, _)| it).collect();
        self.mutate(&mutators).await?;
        if self.answer.has_stopped_early {
            return Ok(None);
        }
        self.answer.is_mutation_whole = true;
        let validated = self.subject.validated(self.answer.object.as_ref());
        for (index, webhook) in webhooks.iter().enumerate() {
            if mutates[index] {
                continue;
            }
            let Some(reply) = self.call(webhook, &validated).await? else { continue };
            match (reply.patch.is_empty(), webhook.phase) {
                (true, _) => {}
                (false, None) => return Ok(Some(index)),
                (false, Some(_)) => return Err(webhook.failed("a validator answered with a patch")),
            }
            self.answer.is_mutation_whole &= reply.denials.is_empty() || webhook.phase.is_some();
            self.answer.denials.extend(reply.denials);
        }
        Ok(None)
    }

    /// One round, and a second for each mutator that asks for it and whose object has changed since.
    async fn mutate(&mut self, mutators: &[&Webhook]) -> Result<(), Doubt> {
        let mut subject = self.subject.clone();
        let mut left_by: Vec<Option<Bytes>> = vec![None; mutators.len()];
        for turn in 0..2 * mutators.len() {
            let position = turn % mutators.len();
            let webhook = mutators[position];
            let has_changed =
                left_by[position].is_some() && left_by[position] != subject.request.object;
            if turn >= mutators.len() && !(webhook.is_reinvoked && has_changed) {
                continue;
            }
            let Some(reply) = self.call(webhook, &subject).await? else { continue };
            if !reply.denials.is_empty() {
                self.answer.denials = reply.denials;
                self.answer.has_stopped_early = true;
                return Ok(());
            }
            if !reply.patch.is_empty() {
                let object = self.patched(webhook, &subject.request, &reply.patch)?;
                subject.request = subject.request.with_object(object.clone());
                self.answer.object = Some(object);
            }
            left_by[position] = subject.request.object.clone();
        }
        Ok(())
    }

    /// The object with the patch, and with the defaults for what that adds.
    fn patched(
        &mut self,
        webhook: &Webhook,
        request: &Request,
        patch: &[PatchOperation],
    ) -> Result<Bytes, Doubt> {
        self.answer.patch.extend_from_slice(patch);
        let object = request.object.as_ref();
        let object = object.ok_or_else(|| webhook.failed("it patched a request with no object"))?;
        let patched = json::patch::apply(object, patch, None)
            .map_err(|why| webhook.failed(format!("its patch does not apply: {why}")))?;
        let decoded = json::tree(&patched).ok().and_then(|it| self.cluster.kinds.decoded(it).ok());
        Ok(decoded.map_or(patched, |decoded| json::bytes(&decoded).into()))
    }

    /// None if the API server would not send the webhook this request.
    async fn call(&mut self, webhook: &Webhook, subject: &Subject) -> Result<Option<Reply>, Doubt> {
        if let Some(selection) = &webhook.selection {
            let is_sent = registration::selects(selection, self.cluster, subject).await;
            if !is_sent.map_err(|why| webhook.failed(why))? {
                return Ok(None);
            }
        }
        self.answer.is_called = true;
        let review = super::review_of(&subject.request);
        let body =
            self.peer.caller.post(&webhook.url, review).await.map_err(|error| match error {
                CallError::Unreachable(_) => {
                    Doubt { cause: Cause::Unreachable, ..webhook.failed(error) }
                }
                CallError::Failed(_) => webhook.failed(error),
            })?;
        let mut reply = webhook.read(&body, &subject.request, self.names)?;
        self.answer.warnings.append(&mut reply.warnings);
        Ok(Some(reply))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::pod;

    fn read(response: Value) -> Result<Reply, Doubt> {
        let webhook = Webhook::at(String::new(), "/validate".into());
        webhook.read(&json::bytes(&json!({"response": response})), &pod("shop"), &Names::default())
    }

    #[test]
    fn an_answer_that_the_api_server_would_not_take_is_no_verdict() {
        let patch = |text: &str| json!({"uid": "1", "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(text)});
        for (response, expected) in [
            (json!(null), "no AdmissionReview"),
            (json!({"uid": "2", "allowed": true}), "uid"),
            (json!({"uid": "1", "allowed": "yes"}), "no AdmissionReview"),
            (json!({"uid": "1", "status": {"code": 500, "message": "down"}}), "code 500: down"),
            (json!({"uid": "1", "allowed": true, "patch": "W10="}), "patchType"),
            (
                json!({"uid": "1", "allowed": true, "patchType": "JSONPatch", "patch": "!"}),
                "base64",
            ),
            (patch("{}"), "no JSON Patch"),
        ] {
            let Err(doubt) = read(response.clone()) else { panic!("{response} is taken") };
            assert!(doubt.detail.contains(expected), "{}", doubt.detail);
        }
        for empty in ["[]", "null"] {
            assert!(read(patch(empty)).unwrap().patch.is_empty());
        }
    }

    #[test]
    fn an_answer_that_does_not_say_allowed_denies() {
        let reply = read(json!({"uid": "1", "status": null, "warnings": null})).unwrap();
        assert_eq!(reply.denials, [Statement { policy: None, text: String::new() }]);
    }
}

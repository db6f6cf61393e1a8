//! A `Comparer` puts the same requests to Tollgate's policies and to a peer, which is any other
//! webhook server, and says where the answers differ.
//!
//! Both sides' mutators start from the same object, and both sides' validators judge the object
//! that the peer's mutators left. So one difference in a mutation is reported once.

mod contrast;
mod names;
mod objects;
mod peer;
mod registration;

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};
use tollgate_api::config::Phase;
use tollgate_api::document::Document;
use tollgate_api::review::{self, Decision, Request};
use tollgate_api::{json, redact};

use self::contrast::Ours;
pub use self::contrast::{Difference, DifferenceKind, Effect};
use self::names::Names;
pub use self::peer::{CallError, Caller, Peer, Webhook};
pub use self::registration::{Registration, RegistrationError};
use crate::chain::{Enforcement, Terms};
use crate::harness::{self, Circumstances, Cluster, Guess, Judged, Subject};
use crate::routes::Routes;

const MAX_DETAIL_BYTES: usize = 2 << 10;

/// Tollgate's side of a comparison.
pub struct Setting {
    pub routes: Routes,
    pub cluster: Cluster,
    /// The namespaces whose requests the API server does not send to Tollgate.
    pub exempt_namespaces: Vec<String>,
    pub enforcement: Enforcement,
    /// What requests for manifests were made with.
    pub circumstances: Circumstances,
    /// The groups and plurals of the kinds among the manifests.
    pub plurals: BTreeSet<(String, String)>,
}

pub struct Comparer {
    pub setting: Setting,
    pub peer: Peer,
    mutators: Routes,
    validators: Routes,
    names: Names,
}

pub struct Input {
    pub subject: Subject,
    /// The manifest that the request was made from, if it was.
    pub manifest: Option<Document>,
    /// Whether secrets were taken out of it when it was recorded.
    pub is_redacted: bool,
}

/// The result for one input. Nothing in it holds a secret.
#[derive(Default)]
pub struct Comparison {
    /// For each of Tollgate's policies that the input reached.
    pub effects: Vec<(Arc<str>, Effect)>,
    pub differences: Vec<Difference>,
    /// Why the input proves no agreement.
    pub doubt: Option<Doubt>,
    pub has_called_the_peer: bool,
    /// The first review that was sent. None unless there is a difference.
    pub review: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Doubt {
    pub cause: Cause,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The peer gave no answer.
    Unreachable,
    /// The peer's answer is no verdict.
    PeerFailed,
    /// One of Tollgate's policies lacked time, memory or a look-up.
    Fault,
    /// A Namespace or a CRD is unknown.
    Guess,
    Redacted,
    /// An audit log does not have the object.
    NoBody,
}

impl Doubt {
    pub fn new(cause: Cause, detail: impl ToString) -> Self {
        Self { cause, detail: detail.to_string() }
    }
}

impl Comparer {
    pub fn new(setting: Setting, peer: Peer) -> Self {
        let of_phase = |phase| setting.routes.only(|_, chain| chain.phase == phase);
        Self {
            mutators: of_phase(Phase::Mutate),
            validators: of_phase(Phase::Validate),
            names: Names::of(setting.routes.policies()),
            setting,
            peer,
        }
    }

    /// Whether either side may judge a request of which only the names are known.
    pub fn may_judge(&self, request: &Request) -> bool {
        self.peer
            .selection()
            .into_iter()
            .chain([&self.setting.routes])
            .any(|it| it.may_judge(request))
    }

    pub async fn compare(&self, mut input: Input) -> Comparison {
        mark_as_dry_run(&mut input.subject.request);
        let subject = &input.subject;
        let mutated = self.dispatch(&self.mutators, subject).await;
        let answer = self.peer.admit(subject, &self.setting.cluster, &self.names).await;
        let object = match answer.is_mutation_whole {
            true => answer.object.as_ref(),
            false => answer.object.as_ref().or(mutated.mutated_object()),
        };
        let mut decision = mutated.clone();
        if mutated.allowed() {
            decision.absorb(self.dispatch(&self.validators, &subject.validated(object)).await);
        }
        let ours =
            Ours { decision: &decision, has_stopped_early: !mutated.allowed(), names: &self.names };
        let doubt = match answer.doubt.clone().or_else(|| ours.doubt()) {
            None => self.guess(&input, &decision).await.map(|it| Doubt::new(Cause::Guess, it)),
            doubt => doubt,
        };
        let mut comparison =
            Comparison { has_called_the_peer: answer.is_called, doubt, ..Comparison::default() };
        if comparison.doubt.is_none() {
            let request = &subject.request;
            let objects =
                objects::Pair::of(request, &decision, &answer, &self.setting.cluster.kinds);
            comparison.differences = ours.differences(&answer, &objects);
            if input.is_redacted && (answer.is_called || !decision.outcomes.is_empty()) {
                comparison.doubt = redaction(request);
            }
        }
        comparison.effects =
            ours.effects(&answer, &comparison.differences, comparison.doubt.is_some());
        if comparison.doubt.is_some() || !comparison.differences.is_empty() {
            let secrets = subject.request.secrets_after(&decision).and_patch(&answer.patch);
            comparison.redact(&subject.request, &secrets);
        }
        comparison
    }

    async fn dispatch(&self, routes: &Routes, subject: &Subject) -> Decision {
        if self.setting.exempt_namespaces.contains(&subject.request.attributes.namespace) {
            return Decision::default();
        }
        let terms = Terms::from(self.setting.enforcement);
        harness::dispatch(routes, &self.setting.cluster, subject, terms).await
    }

    async fn guess(&self, input: &Input, decision: &Decision) -> Option<Guess> {
        let Setting { routes, cluster, circumstances, plurals, .. } = &self.setting;
        let review = Document {
            json: Bytes::new(),
            line: 0,
            api_version: input.subject.request.version.into(),
            kind: "AdmissionReview".into(),
        };
        // For `check`, one sure denial settles the verdict. Here each policy's verdict counts, so
        // the Namespace is asked about again as if there were no denial.
        let undecided = Decision::default();
        let of_manifest = input.manifest.iter().map(|manifest| (routes, manifest, decision));
        let of_namespace = [routes].into_iter().chain(self.peer.selection());
        let questions: Vec<_> =
            of_manifest.chain(of_namespace.map(|routes| (routes, &review, &undecided))).collect();
        for (routes, document, decision) in questions {
            let subject = &input.subject;
            let judged =
                Judged { routes, cluster, circumstances, document, subject, decision, plurals };
            if let Some(guess) = Box::pin(judged.guess()).await {
                return Some(guess);
            }
        }
        None
    }
}

impl Comparison {
    fn redact(&mut self, request: &Request, secrets: &redact::Secrets) {
        let details = self.differences.iter_mut().map(|it| &mut it.detail);
        for detail in details.chain(self.doubt.iter_mut().map(|it| &mut it.detail)) {
            *detail = review::clip(&secrets.text(detail), MAX_DETAIL_BYTES);
        }
        if !self.differences.is_empty() {
            self.review = Some(review_of(&request.redacted(secrets)));
        }
    }
}

fn review_of(request: &Request) -> Bytes {
    review::assemble(&request.envelope, [request.object.as_deref(), request.old_object.as_deref()])
}

/// A webhook must have no side effects for such a request. Tollgate's policies see the mark too,
/// since a policy may read it.
fn mark_as_dry_run(request: &mut Request) {
    let Ok(mut envelope) = json::tree::<serde_json::Map<String, Value>>(&request.envelope) else {
        // The API server's decoder takes the last of two equal keys.
        return request.extend_envelope("dryRun", b"true");
    };
    envelope.insert("dryRun".into(), true.into());
    if let Some(Value::Object(options)) = envelope.get_mut("options") {
        options.insert("dryRun".into(), json!(["All"]));
    }
    request.envelope = json::bytes(&envelope).into();
}

/// Nothing tells what the peer reads, so any placeholder may have changed its answer.
fn redaction(request: &Request) -> Option<Doubt> {
    let objects = request.objects().filter_map(|object| json::tree::<Value>(object).ok());
    let fields: BTreeSet<_> = objects.flat_map(|it| redact::redacted_fields(&it)).collect();
    let first = fields.first()?;
    let detail = format!(
        "the recording has a placeholder for {first}; compare on an audit log, on manifests or \
         with --cluster"
    );
    Some(Doubt::new(Cause::Redacted, detail))
}

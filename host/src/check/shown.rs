//! `Shown` is one result of `check` as a report may print it: without secrets, unless the user has
//! asked for them.

use std::borrow::Cow;

use bytes::Bytes;
use tollgate_api::redact::Secrets;
use tollgate_api::review::{Decision, Outcome};
use tollgate_engine::harness::Explanation;

use super::Checked;

pub struct Shown<'a> {
    /// For its place and its names. Its own decision and objects may hold secrets.
    pub checked: &'a Checked,
    pub decision: Cow<'a, Decision>,
    shows_secrets: bool,
}

impl<'a> Shown<'a> {
    pub fn new(checked: &'a Checked, shows_secrets: bool) -> Self {
        let decision = &checked.decision;
        let mut shown = Self { checked, decision: Cow::Borrowed(decision), shows_secrets };
        // Most objects pass without a word, and need not be searched.
        let is_silent = decision.warnings().is_empty()
            && decision.outcomes.iter().all(|each| matches!(each.outcome, Outcome::Allowed));
        if !is_silent && let Some(secrets) = shown.secrets() {
            shown.decision = Cow::Owned(decision.redacted(&secrets));
        }
        shown
    }

    /// Such as `Pod demo/web`, or `Pod demo/web of overlays/prod`.
    pub fn title(&self) -> String {
        let attributes = &self.checked.subject.request.attributes;
        let kind = &attributes.kind.kind;
        let name = &self.checked.subject.name;
        let whole = self.checked.rendered_by.as_ref().map(|it| format!(" of {it}"));
        let whole = whole.unwrap_or_default();
        if attributes.is_namespaced() {
            format!("{kind} {}/{name}{whole}", attributes.namespace)
        } else {
            format!("{kind} {name}{whole}")
        }
    }

    /// The object after mutation.
    pub fn object(&self) -> Option<Bytes> {
        let object = self.checked.object()?;
        Some(self.secrets().map_or_else(|| object.clone(), |secrets| secrets.object(&object)))
    }

    /// None without `--explain`.
    pub fn explanation(&self) -> Option<Vec<Explanation>> {
        let explanations = self.checked.explanation.as_ref()?;
        let secrets = self.secrets().unwrap_or_else(|| Secrets::of("", []));
        let shown = |each: &Explanation| Explanation {
            policy: each.policy.clone(),
            reason: secrets.text(&each.reason).into_owned(),
            patch: if self.shows_secrets { each.patch.clone() } else { secrets.patch(&each.patch) },
            ..*each
        };
        Some(explanations.iter().map(shown).collect())
    }

    fn secrets(&self) -> Option<Secrets> {
        let Checked { subject, decision, .. } = self.checked;
        (!self.shows_secrets).then(|| subject.request.secrets_after(decision))
    }
}

//! A `Transcript` holds what a guest writes during one evaluation, and the Secrets that it looks up.
//!
//! Only when the evaluation has ended is it known which values must be taken out of the guest's
//! words. An evaluation that says nothing pays for no search.

use std::borrow::Cow;
use std::cell::RefCell;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use tollgate_api::redact::Secrets;
use tollgate_api::review::{Fault, Request, Verdict};
use tracing::Level;
use tracing::level_filters::LevelFilter;

use crate::sized_work;

tokio::task_local! {
    static CURRENT: RefCell<Transcript>;
}

#[derive(Default)]
pub struct Transcript {
    lines: Vec<Line>,
    looked_up: Vec<Bytes>,
}

pub(super) struct Line {
    pub policy: Arc<str>,
    pub level: Level,
    pub text: String,
}

impl Transcript {
    /// Runs an evaluation, and keeps its output out of the log. If the evaluation is dropped before
    /// it ends, its output is dropped too.
    pub async fn of<F: Future>(evaluate: impl FnOnce() -> F) -> (F::Output, Self) {
        let mut evaluation = pin!(CURRENT.scope(RefCell::default(), evaluate()));
        let output = evaluation.as_mut().await;
        (output, evaluation.take_value().unwrap_or_default().into_inner())
    }

    /// Notes that the running guest is handed these Secrets.
    pub fn note_secrets(secrets: impl IntoIterator<Item = Bytes>) {
        CURRENT.try_with(|current| current.borrow_mut().looked_up.extend(secrets)).ok();
    }

    /// Logs the output about a request. It also takes the looked-up Secrets out of the result, since
    /// whoever made the request may have no right to read them.
    pub fn close(self, request: &Request, result: &mut Result<Verdict, Fault>) {
        let has_words = || result.as_ref().map_or(true, has_words);
        if self.lines.is_empty() && (self.looked_up.is_empty() || !has_words()) {
            return;
        }
        sized_work(request.size() + self.looked_up.iter().map(Bytes::len).sum::<usize>(), || {
            let looked_up = self.looked_up_beyond(request.objects());
            match (&looked_up, result) {
                (Some(secrets), Ok(verdict)) => redact(verdict, secrets),
                (Some(secrets), Err(fault)) => fault.redact(secrets),
                (None, _) => {}
            }
            self.log(looked_up.as_ref(), |text| request.storable(text));
        });
    }

    /// The same for the conversion of an object.
    pub fn close_conversion(self, object: &[u8]) {
        if !self.lines.is_empty() {
            let secrets = sized_work(object.len(), || Secrets::of("", [object]));
            let looked_up = self.looked_up_beyond([object]);
            self.log(looked_up.as_ref(), |text| Some(secrets.text(text)));
        }
    }

    /// What the looked-up Secrets hold and these objects do not show. None if there are none.
    fn looked_up_beyond<'a>(&self, objects: impl IntoIterator<Item = &'a [u8]>) -> Option<Secrets> {
        let secrets = self.looked_up.iter().map(|json| &**json);
        (!self.looked_up.is_empty()).then(|| Secrets::of("Secret", secrets).known_to(objects))
    }

    fn log(self, looked_up: Option<&Secrets>, storable: impl Fn(&str) -> Option<Cow<str>>) {
        for line in self.lines {
            let text = looked_up.map_or(Cow::from(&line.text), |secrets| secrets.text(&line.text));
            let Some(text) = storable(&text) else {
                return line.log_as("(withheld, since the request is about a Secret or a token)");
            };
            line.log_as(&text);
        }
    }
}

impl Line {
    /// Adds the line to the current transcript. A guest that is being loaded has seen no request,
    /// so its lines are logged at once.
    pub fn write(self) {
        if self.level > LevelFilter::current() {
            return;
        }
        match CURRENT.try_with(|_| ()) {
            Ok(()) => CURRENT.with(|current| current.borrow_mut().lines.push(self)),
            Err(_) => self.log_as(&self.text),
        }
    }

    fn log_as(&self, text: &str) {
        let policy = &*self.policy;
        match self.level {
            Level::ERROR => tracing::error!(policy, text, "guest output"),
            Level::WARN => tracing::warn!(policy, text, "guest output"),
            Level::INFO => tracing::info!(policy, text, "guest output"),
            _ => tracing::debug!(policy, text, "guest output"),
        }
    }
}

fn has_words(verdict: &Verdict) -> bool {
    verdict.message.is_some()
        || !verdict.violations.is_empty()
        || !verdict.warnings.is_empty()
        || !verdict.audit_annotations.is_empty()
}

fn redact(verdict: &mut Verdict, secrets: &Secrets) {
    let Verdict { message, violations, reason, warnings, audit_annotations, .. } = verdict;
    let annotations = audit_annotations.iter_mut().flat_map(|(key, value)| [key, value]);
    let notes = warnings.iter_mut().chain(annotations);
    for text in message.iter_mut().chain(violations).chain(reason).chain(notes) {
        if let Cow::Owned(redacted) = secrets.text(text) {
            *text = redacted;
        }
    }
}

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
    pub fn close(mut self, request: &Request, result: &mut Result<Verdict, Fault>) {
        if !self.looked_up.is_empty() {
            let words = match result {
                Ok(verdict) => words_of(verdict).collect(),
                Err(fault) => Vec::from_iter(fault.text_mut()),
            };
            self.redact_looked_up(words, request.objects());
        }
        if !self.lines.is_empty() {
            sized_work(request.size(), || self.log(|text| request.storable(text)));
        }
    }

    /// The same for the conversion of an object.
    pub fn close_conversion(mut self, object: &[u8], fault: Option<&mut Fault>) {
        if !self.looked_up.is_empty() {
            self.redact_looked_up(Vec::from_iter(fault.and_then(Fault::text_mut)), [object]);
        }
        if !self.lines.is_empty() {
            let secrets = sized_work(object.len(), || Secrets::of("", [object]));
            self.log(|text| Some(secrets.text(text)));
        }
    }

    /// Takes out of the lines and of `words` what the Secrets hold and `objects` do not show.
    fn redact_looked_up<'a, 'b>(
        &'a mut self,
        mut words: Vec<&'a mut String>,
        objects: impl IntoIterator<Item = &'b [u8]>,
    ) {
        words.extend(self.lines.iter_mut().map(|line| &mut line.text));
        if words.is_empty() {
            return;
        }
        sized_work(self.looked_up.iter().map(Bytes::len).sum(), || {
            let secrets = Secrets::of("Secret", self.looked_up.iter().map(|json| &**json))
                .known_to(objects)
                .only_for(words.iter().map(|text| text.as_str()));
            for text in words {
                *text = secrets.text(text).into_owned();
            }
        });
    }

    fn log(self, storable: impl Fn(&str) -> Option<Cow<str>>) {
        for line in self.lines {
            let Some(text) = storable(&line.text) else {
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

/// Every text that the guest wrote into its verdict.
fn words_of(verdict: &mut Verdict) -> impl Iterator<Item = &mut String> {
    let Verdict { message, violations, reason, warnings, audit_annotations, .. } = verdict;
    let annotations = audit_annotations.iter_mut().flat_map(|(key, value)| [key, value]);
    message.iter_mut().chain(violations).chain(reason).chain(warnings).chain(annotations)
}

//! A `Transcript` holds what a guest writes during one evaluation, where it was when it failed, and
//! the Secrets that it looks up.
//!
//! Only when the evaluation has ended is it known which values must be taken out of the guest's
//! words. An evaluation that says nothing pays for no search.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Serialize, Serializer};
use tollgate_api::redact::Secrets;
use tollgate_api::review::{Fault, Request, Verdict};
use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::trail::Trail;
use super::watch::{self, GuestReport};
use crate::runtime::Allowance;
use crate::sized_work;
use crate::stack::{Captured, Frame, Symbols, tidy};

const WITHHELD: &str = "(withheld, since the request is about a Secret or a token)";

tokio::task_local! {
    static CURRENT: RefCell<Notes>;
}

/// What is gathered while the guest runs.
#[derive(Default)]
struct Notes {
    lines: Vec<Line>,
    looked_up: Vec<Bytes>,
    trail: Trail,
}

pub struct Transcript<'a> {
    allowance: &'a Allowance,
    symbols: &'a Arc<Symbols>,
    notes: Notes,
    /// Set once the evaluation is known to have crashed.
    stack: Option<Captured>,
}

/// One entry of a guest's log.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    #[serde(serialize_with = "in_lower_case")]
    pub level: Level,
    pub text: String,
    /// Whether it is last words or from a standard stream, which is where runtimes report a crash.
    #[serde(skip)]
    pub(super) may_report_a_crash: bool,
}

/// None outside an evaluation.
pub(super) fn with_trail<T>(work: impl FnOnce(&mut Trail) -> T) -> Option<T> {
    CURRENT.try_with(|notes| work(&mut notes.borrow_mut().trail)).ok()
}

impl<'a> Transcript<'a> {
    /// Runs an evaluation, and keeps its output out of the log. If the evaluation is dropped before
    /// it ends, its output is dropped too.
    pub async fn of<F: Future>(
        allowance: &'a Allowance,
        symbols: &'a Arc<Symbols>,
        evaluate: impl FnOnce() -> F,
    ) -> (F::Output, Self) {
        let mut evaluation = pin!(CURRENT.scope(RefCell::default(), evaluate()));
        let output = evaluation.as_mut().await;
        let notes = evaluation.take_value().unwrap_or_default().into_inner();
        (output, Self { allowance, symbols, notes, stack: None })
    }

    /// Runs a step of loading, and logs its output. The guest has seen no request.
    pub async fn of_loading<T, F: Future<Output = Result<T, Fault>>>(
        allowance: &'a Allowance,
        symbols: &'a Arc<Symbols>,
        step: impl FnOnce() -> F,
    ) -> Result<T, Fault> {
        let (mut result, transcript) = Self::of(allowance, symbols, step).await;
        transcript.close_conversion(b"{}", result.as_mut().err());
        result
    }

    /// Notes that the running guest is handed these Secrets.
    pub fn note_secrets(secrets: impl IntoIterator<Item = Bytes>) {
        CURRENT.try_with(|notes| notes.borrow_mut().looked_up.extend(secrets)).ok();
    }

    /// Logs the output about a request. It also takes the looked-up Secrets out of the result, since
    /// whoever made the request may have no right to read them.
    pub fn close(mut self, request: &Request, result: &mut Result<Verdict, Fault>) {
        let Notes { lines, looked_up, .. } = &self.notes;
        if result.is_ok() && lines.is_empty() && looked_up.is_empty() && !watch::is_watching() {
            return;
        }
        let is_confidential = request.is_confidential();
        let cause = result.as_ref().err().map(|fault| self.note_fault(fault, is_confidential));
        let notice = if is_confidential { self.withhold() } else { None };
        if !self.notes.looked_up.is_empty() {
            let words = match result {
                Ok(verdict) => words_of(verdict).collect(),
                Err(fault) => Vec::from_iter(fault.text_mut()),
            };
            self.redact_looked_up(words, request.objects());
        }
        if self.has_words() {
            sized_work(request.size(), || self.redact(request.secrets()));
        }
        self.notes.lines.extend(notice);
        self.deliver(cause);
    }

    /// The same for the conversion of an object.
    pub fn close_conversion(mut self, object: &[u8], fault: Option<&mut Fault>) {
        let cause = fault.as_ref().map(|fault| self.note_fault(fault, false));
        if !self.notes.looked_up.is_empty() {
            self.redact_looked_up(Vec::from_iter(fault.and_then(Fault::text_mut)), [object]);
        }
        if self.has_words() {
            let secrets = sized_work(object.len(), || Secrets::of("", [object]));
            self.redact(&secrets);
        }
        self.deliver(cause);
    }

    /// Keeps the stack of a crash, unless the log has had that crash already. Returns the cause.
    fn note_fault(&mut self, fault: &Fault, is_confidential: bool) -> &'static str {
        let cause = fault.cause();
        let stack = self.notes.trail.take_stack();
        let place = match fault {
            // Where a guest runs out of something differs each time, and is still one crash.
            Fault::Timeout(_) | Fault::Deadline | Fault::Memory(_) | Fault::Stack => None,
            Fault::Trap(_) => Some((&stack, self.place_of_a_panic())),
            _ => return cause,
        };
        // A crash that shows nothing must not use up the one chance to show it.
        let crash = (cause, place, stack.is_some(), is_confidential);
        if watch::is_watching() || self.allowance.crashes.is_new(crash) {
            self.stack = stack;
        } else {
            self.notes.lines.retain(|line| !line.may_report_a_crash);
        }
        cause
    }

    /// A stripped module has the same stack for all the panics of one function. Rust's message
    /// starts with a line that tells them apart.
    fn place_of_a_panic(&self) -> Option<&str> {
        let mut first_lines = self.notes.lines.iter().filter_map(|it| it.text.lines().next());
        first_lines.rfind(|line| line.starts_with("panicked at "))
    }

    fn has_words(&self) -> bool {
        !self.notes.lines.is_empty() || matches!(self.stack, Some(Captured::Reported(_)))
    }

    /// Takes out of the guest's words what the Secrets hold and `objects` do not show.
    fn redact_looked_up<'w, 'o>(
        &'w mut self,
        mut words: Vec<&'w mut String>,
        objects: impl IntoIterator<Item = &'o [u8]>,
    ) {
        let Notes { lines, looked_up, .. } = &mut self.notes;
        words.extend(words_in(lines, &mut self.stack));
        if words.is_empty() {
            return;
        }
        sized_work(looked_up.iter().map(Bytes::len).sum(), || {
            let secrets = Secrets::of("Secret", looked_up.iter().map(|json| &**json))
                .known_to(objects)
                .only_for(words.iter().map(|text| text.as_str()));
            for text in words {
                *text = secrets.text(text).into_owned();
            }
        });
    }

    fn redact(&mut self, secrets: &Secrets) {
        for text in words_in(&mut self.notes.lines, &mut self.stack) {
            *text = secrets.text(text).into_owned();
        }
    }

    /// Drops what the guest wrote, and returns a line that says so. A stack that the host captured
    /// has only the module's own names, and stays.
    fn withhold(&mut self) -> Option<Line> {
        // A command shows a reported stack redacted, as it does a message. The log keeps neither.
        self.stack.take_if(|it| matches!(it, Captured::Reported(_)) && !watch::is_watching());
        let first = self.notes.lines.drain(..).next()?;
        Some(Line { text: WITHHELD.into(), ..first })
    }

    /// Gives the output to whoever watches, or else to the log. `cause` is that of a fault.
    fn deliver(self, cause: Option<&'static str>) {
        let Self { allowance, symbols, notes: Notes { lines, trail, .. }, stack } = self;
        let policy = &allowance.policy;
        let stack = stack.map(|stack| tidy(symbols.frames(&stack))).unwrap_or_default();
        if watch::is_watching() {
            let policy = policy.clone();
            let failed = cause.is_some();
            let report = GuestReport { policy, failed, log: lines, stack, memory: trail.memory };
            return watch::note(report, trail.samples, symbols);
        }
        lines.iter().for_each(|line| line.log(policy));
        if !stack.is_empty() {
            let stack = Vec::from_iter(stack.iter().map(Frame::to_string)).join("\n");
            tracing::error!(policy = &**policy, cause, %stack, "guest stack");
        }
    }
}

impl Line {
    /// Adds the line to the current transcript, or logs it at once if there is none.
    pub(super) fn write(self, policy: &str) {
        if self.level > LevelFilter::current() && !watch::is_watching() {
            return;
        }
        match CURRENT.try_with(|_| ()) {
            Ok(()) => CURRENT.with(|notes| notes.borrow_mut().lines.push(self)),
            Err(_) => self.log(policy),
        }
    }

    pub(super) fn log(&self, policy: &str) {
        let text = &*self.text;
        match self.level {
            Level::ERROR => tracing::error!(policy, text, "guest output"),
            Level::WARN => tracing::warn!(policy, text, "guest output"),
            Level::INFO => tracing::info!(policy, text, "guest output"),
            _ => tracing::debug!(policy, text, "guest output"),
        }
    }
}

fn in_lower_case<S: Serializer>(level: &Level, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&level.as_str().to_lowercase())
}

/// Every text that the guest wrote beside its verdict.
fn words_in<'w>(
    lines: &'w mut [Line],
    stack: &'w mut Option<Captured>,
) -> impl Iterator<Item = &'w mut String> {
    let frames = match stack {
        Some(Captured::Reported(frames)) => &mut frames[..],
        Some(Captured::Wasm(_)) | None => &mut [],
    };
    let names = frames.iter_mut().flat_map(|it| [Some(&mut it.function), it.file.as_mut()]);
    lines.iter_mut().map(|line| &mut line.text).chain(names.flatten())
}

/// Every text that the guest wrote into its verdict.
fn words_of(verdict: &mut Verdict) -> impl Iterator<Item = &mut String> {
    let Verdict { message, violations, reason, warnings, audit_annotations, .. } = verdict;
    let annotations = audit_annotations.iter_mut().flat_map(|(key, value)| [key, value]);
    message.iter_mut().chain(violations).chain(reason).chain(warnings).chain(annotations)
}

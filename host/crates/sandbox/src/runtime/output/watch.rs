//! A command can watch its guests, and then gets what they say in place of the log. So `test` shows
//! a stack under the case that failed, and `bench` learns each policy's memory and profile.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use serde::Serialize;

use super::transcript::Line;
use crate::stack::{Captured, Frame, Symbols};

tokio::task_local! {
    static WATCH: RefCell<Watch>;
}

#[derive(Default)]
struct Watch {
    reports: Vec<GuestReport>,
    /// None unless the guests are profiled.
    samples: Option<Vec<Sampled>>,
}

/// The samples of one evaluation.
struct Sampled {
    policy: Arc<str>,
    symbols: Arc<Symbols>,
    stacks: Vec<Captured>,
}

/// What one call of a guest left behind. It is redacted as the log would be.
#[derive(Clone, Debug, Serialize)]
pub struct GuestReport {
    pub policy: Arc<str>,
    /// Whether it gave no verdict.
    pub failed: bool,
    /// The message of a panic or an exception comes last.
    pub log: Vec<Line>,
    /// Where it trapped or ran out of time or memory, the innermost frame first.
    pub stack: Vec<Frame>,
    /// The bytes that count against `limits.memory`, if it had an instance of its own.
    #[serde(skip)]
    pub memory: usize,
}

/// Each policy's stack at each millisecond, the innermost frame first. A stack may be empty.
pub type Profile = BTreeMap<Arc<str>, Vec<Vec<Frame>>>;

impl GuestReport {
    /// Whether it has neither a log nor a stack.
    pub fn is_silent(&self) -> bool {
        self.log.is_empty() && self.stack.is_empty()
    }

    /// Logs its lines after all, for a watcher that does not show them.
    pub fn write_to_the_log(&self) {
        self.log.iter().for_each(|line| line.log(&self.policy));
    }
}

/// Runs `work`, and returns a report of each evaluation that it made on this task, in order.
pub async fn watch_guests<F: Future>(work: F) -> (F::Output, Vec<GuestReport>) {
    let (output, watch) = scope(Watch::default(), work).await;
    (output, watch.reports)
}

/// Runs `work`, and samples its guests. What they say is dropped.
pub async fn profile_guests(work: impl Future<Output = ()>) -> Profile {
    let profiling = Watch { samples: Some(Vec::new()), ..Watch::default() };
    let ((), watch) = scope(profiling, work).await;
    let mut samples = watch.samples.unwrap_or_default();
    samples.sort_by_key(|it| (Arc::as_ptr(&it.symbols), it.policy.clone()));
    let is_same =
        |a: &Sampled, b: &Sampled| Arc::ptr_eq(&a.symbols, &b.symbols) && a.policy == b.policy;
    let mut profile = Profile::new();
    for same in samples.chunk_by(is_same) {
        let stacks: Vec<_> = same.iter().flat_map(|it| it.stacks.clone()).collect();
        let frames = same[0].symbols.frames_of_each(&stacks);
        profile.entry(same[0].policy.clone()).or_default().extend(frames);
    }
    profile
}

async fn scope<F: Future>(watch: Watch, work: F) -> (F::Output, Watch) {
    let mut work = pin!(WATCH.scope(RefCell::new(watch), work));
    let output = work.as_mut().await;
    (output, work.take_value().unwrap_or_default().into_inner())
}

pub(super) fn is_watching() -> bool {
    WATCH.try_with(|_| ()).is_ok()
}

pub fn is_profiling() -> bool {
    WATCH.try_with(|watch| watch.borrow().samples.is_some()).unwrap_or(false)
}

pub(super) fn note(report: GuestReport, stacks: Vec<Captured>, symbols: &Arc<Symbols>) {
    let note = |watch: &RefCell<Watch>| {
        let watch = &mut *watch.borrow_mut();
        match &mut watch.samples {
            None => watch.reports.push(report),
            Some(_) if stacks.is_empty() => {}
            Some(samples) => {
                let symbols = symbols.clone();
                samples.push(Sampled { policy: report.policy, symbols, stacks });
            }
        }
    };
    WATCH.try_with(note).ok();
}

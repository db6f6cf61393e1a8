//! This crate lets an interpreter tell the host which of the user's rules it is in, so that a timeout
//! or a profile shows those, and not the interpreter's own functions.
//!
//! An interpreter wraps each rule in [`within`], and calls [`step`] in each loop. Either takes a few
//! instructions: a frame is put into words only when the host asks for a sample.

mod host;

use std::cell::Cell;
use std::ptr;

/// The host is asked this often. Asking takes about as long as a few steps.
const STEPS_BETWEEN_QUESTIONS: u32 = 256;

/// One rule that is being evaluated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// What its author calls it.
    pub rule: String,
    /// The text that it is written in, or nothing.
    pub source: String,
    /// Counted from 1, or 0 if it is not known.
    pub line: u32,
}

impl Frame {
    /// A rule that has a name and no line.
    pub fn named(rule: impl ToString) -> Self {
        Self { rule: rule.to_string(), ..Self::default() }
    }
}

/// One call of [`within`]. Each is on the machine's stack, and they make a list.
struct Link<'a> {
    frame: &'a dyn Fn() -> Frame,
    outer: *const Link<'static>,
}

thread_local! {
    static INNERMOST: Cell<*const Link<'static>> = const { Cell::new(ptr::null()) };
    static STEPS_LEFT: Cell<u32> = const { Cell::new(STEPS_BETWEEN_QUESTIONS) };
    /// True until the host has said otherwise.
    static MAY_BE_PROFILED: Cell<bool> = const { Cell::new(true) };
}

/// Runs `work` as the rule that `frame` describes.
#[inline]
pub fn within<T>(frame: impl Fn() -> Frame, work: impl FnOnce() -> T) -> T {
    // A profile charges time to the rule of the next sample, so it needs one at each border.
    sample_if_profiled();
    let link = Link { frame: &frame, outer: INNERMOST.get() };
    INNERMOST.set((&raw const link).cast());
    let result = work();
    sample_if_profiled();
    result
}

impl Drop for Link<'_> {
    #[inline]
    fn drop(&mut self) {
        INNERMOST.set(self.outer);
    }
}

/// Counts one turn of a loop whose length the input decides.
#[inline]
pub fn step() {
    match STEPS_LEFT.get().checked_sub(1) {
        Some(left) => STEPS_LEFT.set(left),
        None => sample_if_due(),
    }
}

/// The rules that are being evaluated, the innermost first.
pub fn frames() -> Vec<Frame> {
    let mut frames = Vec::new();
    let mut next = INNERMOST.get();
    // SAFETY: a link is in the list only until it is dropped, which its `within` does before it
    // returns or unwinds. All those calls are further up this thread's stack, so each link and what
    // it borrows is alive, and has not moved.
    while let Some(link) = unsafe { next.as_ref() } {
        frames.push((link.frame)());
        next = link.outer;
    }
    frames
}

#[inline]
fn sample_if_profiled() {
    if MAY_BE_PROFILED.get() {
        sample_for_a_profile();
    }
}

#[cold]
#[inline(never)]
fn sample_for_a_profile() {
    MAY_BE_PROFILED.set(host::is_profiled());
    if MAY_BE_PROFILED.get() {
        sample_if_due();
    }
}

#[cold]
#[inline(never)]
fn sample_if_due() {
    STEPS_LEFT.set(STEPS_BETWEEN_QUESTIONS);
    if host::is_sample_due() {
        host::sample(frames());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules() -> Vec<String> {
        frames().into_iter().map(|frame| frame.rule).collect()
    }

    #[test]
    fn a_rule_is_listed_only_while_it_runs() {
        let outer = String::from("outer");
        within(
            || Frame::named(&outer),
            || {
                assert_eq!(within(|| Frame::named("inner"), rules), ["inner", "outer"]);
                let panicking = || within(|| Frame::named("lost"), || panic!("as intended"));
                assert!(std::panic::catch_unwind(panicking).is_err());
                assert_eq!(rules(), ["outer"]);
            },
        );
        assert!(rules().is_empty());
    }
}

//! Waiting for conditions.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Long enough for an unoptimised host to compile a module on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until there is a value.
#[track_caller]
pub fn for_value<T>(what: &str, poll: impl FnMut() -> Option<T>) -> T {
    within(PATIENCE, what, poll)
}

#[track_caller]
pub fn within<T>(patience: Duration, what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(start.elapsed() < patience, "gave up waiting: {what}");
        thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), PATIENCE / 1000));
    }
}

/// Polls until the condition holds, and returns how long that took.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) -> Duration {
    let start = Instant::now();
    for_value(what, || holds().then(|| start.elapsed()))
}

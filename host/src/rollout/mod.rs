//! Knowing what a change will do before it does it: shadows, recordings and their replay.

pub mod audit_log;
mod change;
pub mod record;
mod recorder;
mod redact;
pub mod replay;
mod shadow;

pub use change::Change;
pub use recorder::{Recorder, RecorderOptions};
pub use shadow::{Shadows, TrialReport};

/// Lets every other thread go first. Only Linux keeps a priority for each thread.
fn take_lowest_priority() {
    #[cfg(target_os = "linux")]
    // SAFETY: the call reads only its argument, which outlives it.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed());
    }
}

/// For after each job. Even at the lowest priority a thread gets a turn now and then, and would
/// keep the core for milliseconds.
fn yield_to_requests() {
    std::thread::yield_now();
}

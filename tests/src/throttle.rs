//! Throttling a process as a CPU limit of 100m does.

use std::{thread, time::Duration};

use crate::{process::Process, wait::PATIENCE};

const PERIOD: Duration = Duration::from_millis(100);

/// Calls `work` while the process is stopped for nine tenths of every 100 ms.
pub fn to_a_tenth<T: Send>(process: &mut Process, work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let working = scope.spawn(work);
        for _ in 0..PATIENCE.as_millis() / PERIOD.as_millis() {
            if working.is_finished() {
                break;
            }
            process.signal(libc::SIGSTOP);
            thread::sleep(PERIOD * 9 / 10);
            process.signal(libc::SIGCONT);
            thread::sleep(PERIOD / 10);
        }
        working.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

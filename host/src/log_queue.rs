//! A queue keeps a server's threads from blocking on standard error.
//!
//! A write to a full pipe that nobody reads never returns, so only one thread writes. When that
//! thread falls too far behind, lines are dropped and counted.

use std::fs::File;
use std::io::{self, Write, stderr};
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use tollgate_engine::metrics::METRICS;

const MAX_QUEUED_BYTES: usize = 4 << 20;
/// How long the end of the process waits for the last lines.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static QUEUE: OnceLock<Sender<Job>> = OnceLock::new();
static QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);

enum Job {
    Write(Vec<u8>),
    Acknowledge(Sender<()>),
}

/// Standard error, through the queue once that is started. Each write must be whole lines.
pub struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let Some(queue) = QUEUE.get() else { return stderr().write(line) };
        if QUEUED_BYTES.load(Ordering::Relaxed) < MAX_QUEUED_BYTES {
            QUEUED_BYTES.fetch_add(line.len(), Ordering::Relaxed);
            let _ = queue.send(Job::Write(line.to_vec()));
        } else {
            METRICS.dropped_log_lines.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start() -> io::Result<()> {
    // A copy of the descriptor, so that a stuck write does not hold the lock of `stderr()`.
    let mut target = File::from(stderr().as_fd().try_clone_to_owned()?);
    // A file has no reader to wait for, and writing at once loses nothing in a crash.
    if target.metadata()?.is_file() {
        return Ok(());
    }
    let (queue, jobs) = mpsc::channel();
    std::thread::Builder::new().name("log".into()).spawn(move || {
        for job in jobs {
            match job {
                Job::Write(line) => {
                    if target.write_all(&line).is_err() {
                        METRICS.dropped_log_lines.inc();
                    }
                    QUEUED_BYTES.fetch_sub(line.len(), Ordering::Relaxed);
                }
                Job::Acknowledge(waiting) => drop(waiting),
            }
        }
    })?;
    let _ = QUEUE.set(queue);
    Ok(())
}

/// Waits a moment for the lines that are still queued.
pub fn drain() {
    let (waiting, written) = mpsc::channel();
    if QUEUE.get().is_some_and(|queue| queue.send(Job::Acknowledge(waiting)).is_ok()) {
        let _ = written.recv_timeout(FLUSH_TIMEOUT);
    }
}

//! This module takes the log to standard error, so that no request blocks on it.
//!
//! A write to a full pipe that nobody reads never returns, so only one thread writes. When that
//! thread falls too far behind, lines are dropped and counted.

use std::cell::RefCell;
use std::fs::File;
use std::future::poll_fn;
use std::io::{self, Write, stderr};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use tollgate_engine::metrics::METRICS;

const MAX_QUEUED_BYTES: usize = 4 << 20;
/// A request's lines are passed on when they reach this size, whether or not more will follow.
const MAX_GATHERED_BYTES: usize = 32 << 10;
/// How long the end of the process waits for the last lines.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static QUEUE: OnceLock<Sender<Job>> = OnceLock::new();
static QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The lines of the request that this thread is judging. None at any other time.
    static GATHERED: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

enum Job {
    Write(Vec<u8>),
    Acknowledge(Sender<()>),
}

/// Standard error, through the queue once that is started. Each write must be whole lines.
pub struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        GATHERED.with_borrow_mut(|gathered| match gathered {
            Some(lines) if lines.len() < MAX_GATHERED_BYTES => lines.extend_from_slice(line),
            Some(lines) => pass_on(std::mem::replace(lines, line.to_vec())),
            None => pass_on(line.to_vec()),
        });
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs the judging of one request. Its lines are written together, when it ends or has to wait,
/// since a write for each denial would cost more than most policies do.
pub(crate) async fn gathering<F: Future>(mut work: Pin<&mut F>) -> F::Output {
    poll_fn(|context| {
        let _gathering = Gathering::begin();
        work.as_mut().poll(context)
    })
    .await
}

/// Passes the thread's lines on when it is dropped, so that a panic loses none.
struct Gathering;

impl Gathering {
    fn begin() -> Self {
        GATHERED.set(Some(Vec::new()));
        Self
    }
}

impl Drop for Gathering {
    fn drop(&mut self) {
        if let Some(lines) = GATHERED.take().filter(|lines| !lines.is_empty()) {
            pass_on(lines);
        }
    }
}

fn pass_on(lines: Vec<u8>) {
    match QUEUE.get() {
        None => write_or_count(&mut stderr(), &lines),
        Some(queue) if QUEUED_BYTES.load(Ordering::Relaxed) < MAX_QUEUED_BYTES => {
            QUEUED_BYTES.fetch_add(lines.len(), Ordering::Relaxed);
            let _ = queue.send(Job::Write(lines));
        }
        Some(_) => count_as_dropped(&lines),
    }
}

fn write_or_count(target: &mut impl Write, lines: &[u8]) {
    if target.write_all(lines).is_err() {
        count_as_dropped(lines);
    }
}

fn count_as_dropped(lines: &[u8]) {
    let count = lines.iter().filter(|byte| **byte == b'\n').count();
    METRICS.dropped_log_lines.inc_by(count as u64);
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
                Job::Write(lines) => {
                    write_or_count(&mut target, &lines);
                    QUEUED_BYTES.fetch_sub(lines.len(), Ordering::Relaxed);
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

//! Writing a recording, off the request path.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::record::Exchange;
use crate::json::TREE_STACK_BYTES;
use crate::metrics::METRICS;
use crate::state_dir;

const QUEUE_BYTES: usize = 64 << 20;
/// What a request keeps alive, however small it is.
const MIN_REQUEST_BYTES: usize = 16 << 10;
/// The writer looks this often rather than being woken, which each request would pay for.
const IDLE: Duration = Duration::from_millis(5);
/// The oldest file goes when the recording is full, so each holds this share of it.
const FILES: u64 = 8;
const PREFIX: &str = "requests-";
const SUFFIX: &str = ".jsonl";

pub struct RecorderOptions {
    pub directory: PathBuf,
    /// The share of requests to record.
    pub sample: f64,
    pub max_bytes: u64,
}

pub struct Recorder {
    sample: f64,
    room: Arc<Semaphore>,
    queue: mpsc::Sender<Job>,
}

enum Job {
    Write(Box<Exchange>, OwnedSemaphorePermit),
    Flush(oneshot::Sender<()>),
}

impl Recorder {
    pub fn start(options: RecorderOptions) -> io::Result<Self> {
        state_dir::create_private(&options.directory)?;
        let (queue, jobs) = mpsc::channel();
        let sample = options.sample;
        let writer = Writer { options, current: None, failing: false };
        thread::Builder::new()
            .name("record".into())
            .stack_size(TREE_STACK_BYTES)
            .spawn(move || writer.run(&jobs))?;
        Ok(Self { sample, room: Arc::new(Semaphore::new(QUEUE_BYTES)), queue })
    }

    /// Whether to record the next request.
    pub fn samples(&self) -> bool {
        fastrand::f64() < self.sample
    }

    /// Queues it, or counts it as dropped. It never waits.
    pub fn submit(&self, exchange: Exchange) {
        let size = exchange.request.size().max(MIN_REQUEST_BYTES) as u32;
        let place = self.room.clone().try_acquire_many_owned(size).ok();
        if place
            .and_then(|place| self.queue.send(Job::Write(exchange.into(), place)).ok())
            .is_none()
        {
            METRICS.recorded(false);
        }
    }

    /// Waits for what is queued to be written.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        if self.queue.send(Job::Flush(done)).is_ok() {
            flushed.await.ok();
        }
    }
}

struct Writer {
    options: RecorderOptions,
    /// The open file and its length.
    current: Option<(File, u64)>,
    failing: bool,
}

impl Writer {
    fn run(mut self, jobs: &mpsc::Receiver<Job>) {
        super::take_lowest_priority();
        loop {
            match jobs.try_recv() {
                Ok(Job::Write(exchange, _place)) => self.record(&exchange),
                Ok(Job::Flush(done)) => drop(done.send(())),
                Err(TryRecvError::Empty) => thread::sleep(IDLE),
                Err(TryRecvError::Disconnected) => return,
            }
            super::yield_to_requests();
        }
    }

    fn record(&mut self, exchange: &Exchange) {
        let written = self.append(&exchange.line());
        METRICS.recorded(written.is_ok());
        if let (Err(error), false) = (&written, self.failing) {
            tracing::warn!(directory = %self.options.directory.display(), %error, "cannot record");
        }
        self.failing = written.is_err();
    }

    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let (size, share) = (line.len() as u64, self.options.max_bytes / FILES);
        if size > self.options.max_bytes {
            return Err(io::Error::other("a request is larger than --record-max-size"));
        }
        let (file, length) = match &mut self.current {
            Some(current) if current.1 + size <= share.max(size) => current,
            current => current.insert((rotate(&self.options, share.max(size))?, 0)),
        };
        if let Err(error) = file.write_all(line) {
            // Half a line would spoil the next one, once there is room again.
            if file.set_len(*length).is_err() {
                self.current = None;
            }
            return Err(error);
        }
        *length += size;
        Ok(())
    }
}

/// Makes room for `needed` more bytes, oldest files first, and opens the next file.
fn rotate(options: &RecorderOptions, needed: u64) -> io::Result<File> {
    state_dir::create_private(&options.directory)?;
    let mut files = Vec::new();
    for entry in fs::read_dir(&options.directory)? {
        let entry = entry?;
        if entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
        {
            files.push((entry.path(), entry.metadata()?.len()));
        }
    }
    files.sort();
    let mut total = needed;
    for (path, size) in files.into_iter().rev() {
        total += size;
        if total > options.max_bytes {
            fs::remove_file(path)?;
        }
    }
    let name = format!("{PREFIX}{}{SUFFIX}", Timestamp::now().strftime("%Y%m%dT%H%M%S.%9fZ"));
    File::options().append(true).create_new(true).mode(0o600).open(options.directory.join(name))
}

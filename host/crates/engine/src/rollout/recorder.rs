//! `Recorder` writes requests to rotating files on its own thread. It drops records when it falls
//! behind, so a slow disk never delays an answer.

use std::fs::{self, File};
use std::io::{self, Write};
use std::mem;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::oneshot;
use tollgate_api::json::TREE_STACK_BYTES;
use tollgate_files::state_dir;

use super::background::{self, Backlog, Place};
use super::record::Exchange;
use crate::metrics::METRICS;

const QUEUE_BYTES: usize = 64 << 20;
/// Records are written together, since each write has a fixed cost in the file system.
const BATCH_BYTES: usize = 128 << 10;
/// The writer polls at this interval, since waking it would cost each request some time.
const IDLE: Duration = Duration::from_millis(5);
/// A recording is split into about this many files. The oldest is deleted when it is full.
const FILES: u64 = 8;
const PREFIX: &str = "requests-";
const SUFFIX: &str = ".jsonl";

pub struct RecorderOptions {
    pub directory: PathBuf,
    /// The share of requests to record.
    pub sample: f64,
    pub max_bytes: u64,
}

impl RecorderOptions {
    fn bytes_per_file(&self) -> u64 {
        self.max_bytes / FILES
    }
}

pub struct Recorder {
    sample: f64,
    backlog: Backlog,
    queue: mpsc::Sender<Job>,
    writer: Arc<Mutex<Writer>>,
}

type Job = (Box<Exchange>, Place);

impl Recorder {
    pub fn start(options: RecorderOptions) -> io::Result<Self> {
        state_dir::create_private(&options.directory)?;
        let (queue, jobs) = mpsc::channel();
        let sample = options.sample;
        let writer =
            Writer { jobs, options, batch: Vec::new(), batched: 0, current: None, failing: false };
        let writer = Arc::new(Mutex::new(writer));
        let own = Arc::downgrade(&writer);
        spawn(move || {
            background::take_lowest_priority();
            while let Some(writer) = own.upgrade() {
                let has_written = lock(&writer).write_next();
                if has_written { background::yield_to_requests() } else { thread::sleep(IDLE) }
            }
        })?;
        Ok(Self { sample, backlog: Backlog::new(QUEUE_BYTES), queue, writer })
    }

    /// Whether to record the next request.
    pub fn samples(&self) -> bool {
        fastrand::f64() < self.sample
    }

    /// Queues the exchange without waiting, or counts it as dropped if the backlog is full.
    pub fn submit(&self, exchange: Exchange) {
        let place = self.backlog.place_for(&exchange.request);
        if place.and_then(|place| self.queue.send((exchange.into(), place)).ok()).is_none() {
            METRICS.recorded(false, 1);
        }
    }

    /// Writes what is queued. That takes a thread of its own, since on a busy machine the usual one
    /// may get no turn before the process ends.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let writer = self.writer.clone();
        let flushing = spawn(move || {
            let mut writer = lock(&writer);
            while writer.write_next() {}
            done.send(()).ok();
        });
        if flushing.is_ok() {
            flushed.await.ok();
        }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("record".into()).stack_size(TREE_STACK_BYTES).spawn(work).map(drop)
}

fn lock(writer: &Mutex<Writer>) -> MutexGuard<'_, Writer> {
    writer.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Writer {
    jobs: mpsc::Receiver<Job>,
    options: RecorderOptions,
    /// Whole lines that are yet to be written, and how many.
    batch: Vec<u8>,
    batched: u64,
    /// The open file and its length.
    current: Option<(File, u64)>,
    failing: bool,
}

impl Writer {
    /// Records the next job. If there is none, it writes the batch and returns false.
    fn write_next(&mut self) -> bool {
        let Ok((exchange, _place)) = self.jobs.try_recv() else {
            self.write_batch();
            return false;
        };
        self.record(&exchange.line());
        true
    }

    fn record(&mut self, line: &[u8]) {
        let limit = (BATCH_BYTES as u64).min(self.options.bytes_per_file()) as usize;
        if self.batch.len() + line.len() > limit {
            self.write_batch();
        }
        if line.len() > limit {
            self.write(line, 1);
        } else {
            self.batch.extend_from_slice(line);
            self.batched += 1;
        }
    }

    fn write_batch(&mut self) {
        let mut batch = mem::take(&mut self.batch);
        let records = mem::take(&mut self.batched);
        if records > 0 {
            self.write(&batch, records);
        }
        batch.clear();
        self.batch = batch;
    }

    fn write(&mut self, lines: &[u8], records: u64) {
        let written = self.append(lines);
        METRICS.recorded(written.is_ok(), records);
        if let (Err(error), false) = (&written, self.failing) {
            tracing::warn!(directory = %self.options.directory.display(), %error, "cannot record");
        }
        self.failing = written.is_err();
    }

    fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let size = lines.len() as u64;
        let share = self.options.bytes_per_file();
        if size > self.options.max_bytes {
            return Err(io::Error::other("a request is larger than --record-max-size"));
        }
        let (file, length) = match &mut self.current {
            Some(current) if current.1 + size <= share.max(size) => current,
            current => current.insert((rotate(&self.options, share.max(size))?, 0)),
        };
        if let Err(error) = file.write_all(lines) {
            // Remove any partial line, which would corrupt the next record once the disk has space
            // again.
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

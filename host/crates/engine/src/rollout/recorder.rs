//! `Recorder` writes requests to rotating files on its own thread. It drops records when it falls
//! behind, so a slow disk never delays an answer.

use std::fs::{self, File};
use std::io::{self, Write};
use std::mem;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::mpsc::{self, TryRecvError};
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
}

enum Job {
    Write(Box<Exchange>, Place),
    Flush(oneshot::Sender<()>),
}

impl Recorder {
    pub fn start(options: RecorderOptions) -> io::Result<Self> {
        state_dir::create_private(&options.directory)?;
        let (queue, jobs) = mpsc::channel();
        let sample = options.sample;
        let writer =
            Writer { options, batch: Vec::new(), batched: 0, current: None, failing: false };
        thread::Builder::new()
            .name("record".into())
            .stack_size(TREE_STACK_BYTES)
            .spawn(move || writer.run(&jobs))?;
        Ok(Self { sample, backlog: Backlog::new(QUEUE_BYTES), queue })
    }

    /// Whether to record the next request.
    pub fn samples(&self) -> bool {
        fastrand::f64() < self.sample
    }

    /// Queues the exchange without waiting, or counts it as dropped if the backlog is full.
    pub fn submit(&self, exchange: Exchange) {
        let place = self.backlog.place_for(&exchange.request);
        if place
            .and_then(|place| self.queue.send(Job::Write(exchange.into(), place)).ok())
            .is_none()
        {
            METRICS.recorded(false, 1);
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
    /// Whole lines that are yet to be written, and how many.
    batch: Vec<u8>,
    batched: u64,
    /// The open file and its length.
    current: Option<(File, u64)>,
    failing: bool,
}

impl Writer {
    fn run(mut self, jobs: &mpsc::Receiver<Job>) {
        background::take_lowest_priority();
        loop {
            match jobs.try_recv() {
                Ok(Job::Write(exchange, _place)) => self.record(&exchange.line()),
                Ok(Job::Flush(done)) => {
                    self.write_batch();
                    done.send(()).ok();
                }
                Err(TryRecvError::Empty) => {
                    self.write_batch();
                    thread::sleep(IDLE);
                }
                Err(TryRecvError::Disconnected) => return self.write_batch(),
            }
        }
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
        background::yield_to_requests();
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

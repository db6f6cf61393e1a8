//! This module sends a guest's output to the log, up to a cap for each evaluation.

mod crashes;
mod trail;
mod transcript;
mod watch;

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use tracing::Level;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

pub use self::crashes::Crashes;
pub use self::trail::Trail;
pub use self::transcript::{Line, Transcript};
pub use self::watch::{GuestReport, Profile, is_profiling, profile_guests, watch_guests};

const MAX_BYTES: usize = 8 << 10;
const MAX_LINES: usize = 64;
/// Last words have a cap of their own, so that a talkative guest's panic is not lost.
const MAX_LAST_WORDS_BYTES: usize = 8 << 10;

#[derive(Clone)]
pub struct Output(Arc<Mutex<Log>>);

struct Log {
    policy: Arc<str>,
    bytes_left: usize,
    lines_left: usize,
    /// Standard output and error so far, logged when the evaluation ends.
    streamed: Vec<u8>,
    last_words: Vec<u8>,
    truncated: bool,
}

impl Output {
    pub(super) fn new(policy: Arc<str>) -> Self {
        Self(Arc::new(Mutex::new(Log {
            policy,
            bytes_left: MAX_BYTES,
            lines_left: MAX_LINES,
            streamed: Vec::new(),
            last_words: Vec::new(),
            truncated: false,
        })))
    }

    pub fn log(&self, level: Level, text: &[u8]) {
        let mut log = self.lock();
        let text = log.within_cap(text);
        log.emit(level, text, false);
    }

    pub fn last_words(&self, text: &[u8]) {
        let mut log = self.lock();
        let length = text.len().min(MAX_LAST_WORDS_BYTES - log.last_words.len());
        log.truncated |= length < text.len();
        log.last_words.extend_from_slice(&text[..length]);
    }

    fn stream(&self, bytes: &[u8]) {
        let mut log = self.lock();
        let bytes = log.within_cap(bytes);
        log.streamed.extend_from_slice(bytes);
    }

    fn lock(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Log {
    /// The part of `bytes` that fits under the cap.
    fn within_cap<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let length = bytes.len().min(self.bytes_left);
        self.bytes_left -= length;
        self.truncated |= length < bytes.len();
        &bytes[..length]
    }

    fn emit(&mut self, level: Level, text: &[u8], may_report_a_crash: bool) {
        if text.is_empty() {
            return;
        }
        let Some(lines_left) = self.lines_left.checked_sub(1) else {
            self.truncated = true;
            return;
        };
        self.lines_left = lines_left;
        let text = String::from_utf8_lossy(text).into_owned();
        Line { level, text, may_report_a_crash }.write(&self.policy);
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        for line in std::mem::take(&mut self.streamed).split(|byte| *byte == b'\n') {
            self.emit(Level::INFO, line, true);
        }
        if !self.last_words.is_empty() {
            let text = String::from_utf8_lossy(&self.last_words).into_owned();
            Line { level: Level::ERROR, text, may_report_a_crash: true }.write(&self.policy);
        }
        if self.truncated {
            tracing::warn!(policy = &*self.policy, "the guest wrote too much; the rest is dropped");
        }
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.stream(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

#[async_trait::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Output {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.stream(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

//! `Compiling` tells the user of a compilation that takes long, for as long as it lasts.
//!
//! It logs, for a server. It also keeps a span open, which a command can show as a spinner.

use std::convert::Infallible;
use std::fmt::Display;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

/// Nothing is said of what ends sooner, as loading from the cache does.
const PATIENCE: Duration = Duration::from_millis(500);
const REMINDER: Duration = Duration::from_secs(5);

/// Drop it when the compilation has ended.
pub struct Compiling(Option<(Sender<Infallible>, JoinHandle<()>)>);

impl Compiling {
    /// The target of the span. Its one field says what is being compiled.
    pub const SPAN_TARGET: &str = "tollgate::compiling";

    pub fn start(module: impl Display, wasm: &[u8]) -> Self {
        let module = format!("{module} ({:.1} MB)", wasm.len() as f64 / 1e6);
        let (running, ended) = mpsc::channel();
        let reporter =
            Builder::new().name("progress".into()).spawn(move || report(&module, &ended));
        // The compilation can do without its report.
        Self(reporter.ok().map(|reporter| (running, reporter)))
    }
}

impl Drop for Compiling {
    /// Waits for the reporter, so that a spinner is gone before the caller prints anything.
    fn drop(&mut self) {
        if let Some((running, reporter)) = self.0.take() {
            drop(running);
            reporter.join().ok();
        }
    }
}

fn report(module: &str, ended: &Receiver<Infallible>) {
    let started = Instant::now();
    let goes_on_for = |time| matches!(ended.recv_timeout(time), Err(RecvTimeoutError::Timeout));
    if !goes_on_for(PATIENCE) {
        return;
    }
    let _span = tracing::debug_span!(target: Compiling::SPAN_TARGET, "compiling", %module);
    tracing::info!(module, "compiling; the code will be cached");
    while goes_on_for(REMINDER) {
        tracing::info!(module, seconds = started.elapsed().as_secs(), "still compiling");
    }
    tracing::info!(
        module,
        milliseconds = started.elapsed().as_millis() as u64,
        "compiling has ended"
    );
}

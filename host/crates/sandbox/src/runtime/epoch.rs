//! One thread advances wasmtime's epoch, which makes guests yield. It parks while the server is
//! idle.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

pub(super) const TICK: Duration = Duration::from_millis(1);
/// The ticks between checks for idleness. Parking sooner would make each request pay for a wake-up.
const IDLE_TICKS: u32 = 100;

pub struct Ticker {
    shared: Arc<Shared>,
    thread: Thread,
}

#[derive(Default)]
struct Shared {
    running: AtomicUsize,
    used: AtomicBool,
    stopped: AtomicBool,
}

pub struct Ticking<'a>(&'a Shared);

impl Ticker {
    pub fn start(engine: &Engine) -> std::io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let engine = engine.clone();
        let state = shared.clone();
        let handle = thread::Builder::new().name("epoch".into()).spawn(move || {
            while !state.stopped.load(SeqCst) {
                if !state.used.swap(false, SeqCst) && state.running.load(SeqCst) == 0 {
                    thread::park();
                }
                for _ in 0..IDLE_TICKS {
                    thread::sleep(TICK);
                    engine.increment_epoch();
                }
            }
        })?;
        Ok(Self { shared, thread: handle.thread().clone() })
    }

    pub fn keep_ticking(&self) -> Ticking<'_> {
        self.shared.running.fetch_add(1, SeqCst);
        if !self.shared.used.swap(true, SeqCst) {
            self.thread.unpark();
        }
        Ticking(&self.shared)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}

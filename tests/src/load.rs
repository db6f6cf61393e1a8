//! Requests sent in the background while a test changes something.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crate::{client::Failure, wait};

/// Between one thread's calls, so that the server keeps some of a small machine.
const PAUSE: Duration = Duration::from_millis(5);
/// A load stops by itself after this, and its test fails.
const LONGEST: Duration = Duration::from_secs(600);

pub struct Load {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    calls: AtomicUsize,
    failures: Mutex<Vec<Failure>>,
}

impl Load {
    /// Makes the call over and over from each thread, and returns once calls are being answered.
    /// A call may also fail by panicking.
    pub fn start(
        threads: usize,
        call: impl Fn() -> Result<(), Failure> + Clone + Send + 'static,
    ) -> Self {
        let shared = Arc::new(Shared::default());
        let spawn = |_| {
            let shared = Arc::clone(&shared);
            let call = call.clone();
            thread::spawn(move || shared.repeat(call))
        };
        let load = Self { threads: (0..threads).map(spawn).collect(), shared };
        load.wait_for_calls(threads);
        load
    }

    /// Waits for this many more calls to succeed.
    #[track_caller]
    pub fn wait_for_calls(&self, count: usize) {
        let goal = self.shared.calls.load(SeqCst) + count;
        wait::until("the load makes progress", || {
            self.assert_no_failure();
            assert!(!self.threads.iter().any(JoinHandle::is_finished), "a load thread ended");
            self.shared.calls.load(SeqCst) >= goal
        });
    }

    /// Stops, asserts that no call failed, and returns how many were made.
    #[track_caller]
    pub fn finish(mut self) -> usize {
        self.wait_for_calls(self.threads.len());
        self.shared.stop.store(true, SeqCst);
        for thread in self.threads.drain(..) {
            assert!(thread.join().is_ok(), "a load thread panicked");
        }
        self.assert_no_failure();
        self.shared.calls.load(SeqCst)
    }

    #[track_caller]
    fn assert_no_failure(&self) {
        let failures = self.shared.failures.lock().unwrap();
        assert!(failures.is_empty(), "calls failed under load: {failures:#?}");
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.stop.store(true, SeqCst);
    }
}

impl Shared {
    fn repeat(&self, call: impl Fn() -> Result<(), Failure>) {
        let start = Instant::now();
        while !self.stop.load(SeqCst) && start.elapsed() < LONGEST {
            if let Err(failure) = call() {
                return self.failures.lock().unwrap().push(failure);
            }
            self.calls.fetch_add(1, SeqCst);
            thread::sleep(PAUSE);
        }
    }
}

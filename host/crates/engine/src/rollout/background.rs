//! Keeping work on answered requests out of the way of those that still wait.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tollgate_api::review::Request;

/// What a request counts as, however small it is.
const MIN_REQUEST_BYTES: usize = 16 << 10;

/// A bound on the bytes in a queue.
pub struct Backlog(Arc<Semaphore>);

/// A request's share of a [`Backlog`], until it is dropped.
pub type Place = OwnedSemaphorePermit;

impl Backlog {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Semaphore::new(bytes)))
    }

    /// None if there is no room. It never waits.
    pub fn place_for(&self, request: &Request) -> Option<Place> {
        let size = request.size().max(MIN_REQUEST_BYTES).try_into().ok()?;
        self.0.clone().try_acquire_many_owned(size).ok()
    }
}

/// Lets every other thread go first. Only Linux keeps a priority for each thread.
pub fn take_lowest_priority() {
    #[cfg(target_os = "linux")]
    // SAFETY: the call reads only its argument, which outlives it.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed());
    }
}

/// For after each job. Even at the lowest priority a thread gets a turn now and then, and would
/// keep the core for milliseconds.
pub fn yield_to_requests() {
    std::thread::yield_now();
}

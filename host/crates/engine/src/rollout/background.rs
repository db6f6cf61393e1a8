//! These helpers keep shadows and the recorder from slowing the requests that await an answer.
//!
//! Background work has bounded queues and the lowest priority, so under load it is dropped.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tollgate_api::review::Request;

/// A smaller request still takes this much of a backlog.
const MIN_REQUEST_BYTES: usize = 16 << 10;

/// A bound on the bytes in a queue.
pub struct Backlog(Arc<Semaphore>);

/// A request's share of a [`Backlog`], until it is dropped.
pub type Place = OwnedSemaphorePermit;

impl Backlog {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Semaphore::new(bytes)))
    }

    /// Reserves the request's share without waiting. None if the backlog is full.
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

/// Call this after each job. Even at the lowest priority a thread gets a turn now and then, and
/// would keep the core for milliseconds.
pub fn yield_to_requests() {
    std::thread::yield_now();
}

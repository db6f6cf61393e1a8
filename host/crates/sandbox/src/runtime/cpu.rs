//! This module measures the CPU time of one poll of an evaluation, which stays on one thread.
//!
//! Reading a thread's CPU clock is a system call, and most evaluations end within microseconds. So
//! an evaluation's first poll is counted only from when it proves slow, or starts on host work that
//! may be. It is charged up to two ticks less than it used, and never more.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

thread_local! {
    /// The thread's clock when counting began.
    static COUNTED_FROM: Cell<Option<Duration>> = const { Cell::new(None) };
    /// What other threads have done for this poll.
    static ELSEWHERE: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// The CPU time that this thread has used. It stands still while the thread waits for a core.
fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Runs one poll, and returns the time that was counted in it if it did not finish.
pub(super) fn measure<T>(poll: impl FnOnce() -> Poll<T>) -> Polled<T> {
    COUNTED_FROM.set(None);
    ELSEWHERE.set(Duration::ZERO);
    if let Poll::Ready(result) = poll() {
        return Polled::Finished(result);
    }
    Polled::Used(counted())
}

/// The time that has been counted in this poll so far.
pub(super) fn counted() -> Duration {
    let here = COUNTED_FROM.get().map(|from| thread_time().saturating_sub(from));
    here.unwrap_or_default() + ELSEWHERE.get()
}

pub(super) enum Polled<T> {
    Finished(T),
    Used(Duration),
}

/// Counts the rest of this poll. Call it before host work that may take long.
pub fn start_counting() {
    if COUNTED_FROM.get().is_none() {
        COUNTED_FROM.set(Some(thread_time()));
    }
}

/// Runs `work`, and returns its CPU time too, for the evaluation that awaits it to [`charge`].
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let before = thread_time();
    let result = work();
    (result, thread_time().saturating_sub(before))
}

/// Like [`timed`] for a future. The time between its polls does not count.
pub async fn timed_future<T>(work: impl Future<Output = T>) -> (T, Duration) {
    let mut work = pin!(work);
    let mut total = Duration::ZERO;
    poll_fn(|context| {
        let (poll, time) = timed(|| work.as_mut().poll(context));
        total += time;
        poll.map(|result| (result, total))
    })
    .await
}

/// Charges the evaluation that is being polled for work that another thread did.
pub fn charge(time: Duration) {
    ELSEWHERE.set(ELSEWHERE.get() + time);
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORK: Duration = Duration::from_millis(5);

    fn used(poll: impl FnOnce()) -> Duration {
        let polled = measure(|| {
            poll();
            Poll::<()>::Pending
        });
        let Polled::Used(time) = polled else { panic!("it finished") };
        time
    }

    fn work() {
        let until = thread_time() + WORK;
        while thread_time() < until {}
    }

    #[test]
    fn work_counts_on_any_thread_and_waiting_does_not() {
        let here = used(|| {
            start_counting();
            work();
        });
        assert!(here >= WORK);
        let elsewhere = used(|| charge(std::thread::spawn(|| timed(work).1).join().unwrap()));
        assert!(elsewhere >= WORK);
        let waiting = used(|| {
            start_counting();
            std::thread::sleep(20 * WORK);
        });
        assert!(waiting < 10 * WORK);
        assert_eq!(used(work), Duration::ZERO);
    }
}

//! A `Queue` has the requests of one path finish oldest first, where sharing the cores evenly would
//! make all of them late.
//!
//! A request starts at once, so a quick one never queues. Once it has yielded it goes on only with
//! a turn, and there is one turn for each core. It gives its turn up to an older request, whenever
//! it waits for anything, and after each tick of an evaluation that has run long. So a policy that
//! loops, sleeps or waits does not stop the queue. Paths have separate queues, and share the cores
//! evenly.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use futures_util::{pending, poll};
use tokio::task::coop::has_budget_remaining;
use tokio::time::{Instant, timeout_at};

use super::epoch::TICK;

pub(super) static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

thread_local! {
    /// Whether the work that was just polled has only yielded, and can go on at once.
    static KEEPS_TURN: Cell<bool> = const { Cell::new(false) };
}

/// The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    kind: Kind,
    /// A path's requests have one timeout, so the earliest deadline is the oldest request's.
    deadline: Instant,
    /// Tells apart the parts of one request.
    number: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// A chain that has begun holds an instance and perhaps memory, which other paths need too.
    Begun,
    Request,
}

pub struct Queue {
    numbers: AtomicU64,
    turns: Mutex<Turns>,
}

struct Turns {
    free: usize,
    /// Whoever is taken out of here has been given a turn.
    waiting: BTreeMap<Rank, Waker>,
}

/// A turn, or a place among those who wait for one.
struct Turn<'a> {
    queue: &'a Queue,
    rank: Rank,
}

impl Default for Queue {
    fn default() -> Self {
        Self::new(*CORES)
    }
}

impl Queue {
    fn new(turns: usize) -> Self {
        let turns = Turns { free: turns, waiting: BTreeMap::new() };
        Self { numbers: AtomicU64::new(0), turns: Mutex::new(turns) }
    }

    /// Runs a request. The caller pins `work`, which would otherwise be copied into this future.
    pub async fn run<F: Future>(&self, deadline: Instant, mut work: Pin<&mut F>) -> F::Output {
        match poll!(&mut work) {
            Poll::Ready(output) => output,
            Poll::Pending => Box::pin(self.run_in_turns(Kind::Request, deadline, work)).await,
        }
    }

    /// Runs the rest of a chain that a request has begun, and has moved to a task of its own.
    pub async fn finish<F: Future + Unpin>(&self, deadline: Instant, mut work: F) -> F::Output {
        match poll!(&mut work) {
            Poll::Ready(output) => output,
            Poll::Pending => self.run_in_turns(Kind::Begun, deadline, Pin::new(&mut work)).await,
        }
    }

    /// Lets older requests go first, if any are waiting.
    pub async fn give_way(&self) {
        if !self.turns().waiting.is_empty() {
            yield_keeping_turn().await;
        }
    }

    async fn run_in_turns<F: Future>(
        &self,
        kind: Kind,
        deadline: Instant,
        mut work: Pin<&mut F>,
    ) -> F::Output {
        let rank = Rank { kind, deadline, number: self.numbers.fetch_add(1, Relaxed) };
        let mut turn = None;
        loop {
            // The last poll of `work` has arranged for this task to be woken.
            pending!();
            if turn.is_none() || self.has_waiting_before(rank) {
                drop(turn.take());
                // Past its deadline, work needs no turn to find that out.
                turn = timeout_at(deadline, self.take_turn(rank)).await.ok();
            }
            KEEPS_TURN.set(false);
            if let Poll::Ready(output) = poll!(&mut work) {
                return output;
            }
            if !KEEPS_TURN.get() {
                turn = None;
            }
        }
    }

    fn has_waiting_before(&self, rank: Rank) -> bool {
        self.turns().waiting.first_key_value().is_some_and(|(first, _)| *first < rank)
    }

    async fn take_turn(&self, rank: Rank) -> Turn<'_> {
        {
            let mut turns = self.turns();
            match turns.free.checked_sub(1) {
                Some(free) => turns.free = free,
                None => drop(turns.waiting.insert(rank, Waker::noop().clone())),
            }
        }
        let turn = Turn { queue: self, rank };
        poll_fn(|context| match self.turns().waiting.get_mut(&rank) {
            Some(waker) => {
                waker.clone_from(context.waker());
                Poll::Pending
            }
            None => Poll::Ready(()),
        })
        .await;
        turn
    }

    fn turns(&self) -> MutexGuard<'_, Turns> {
        self.turns.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut turns = self.queue.turns();
        if turns.waiting.remove(&self.rank).is_some() {
            return;
        }
        match turns.waiting.pop_first() {
            Some((_, next)) => {
                drop(turns);
                next.wake();
            }
            None => turns.free += 1,
        }
    }
}

/// Lets connections, probes and other paths run, but no younger request of this path.
pub(super) async fn yield_keeping_turn() {
    KEEPS_TURN.set(true);
    tokio::task::yield_now().await;
}

/// How far one poll has brought some work.
pub enum Progress<T> {
    Done(T),
    /// It has only let others run, and can go on at once.
    Yielded,
    /// It waits for something, or has run so long that nothing should wait for it.
    Waits,
}

/// Polls `work` once.
pub fn progress<F: Future>(work: Pin<&mut F>, context: &mut Context<'_>) -> Progress<F::Output> {
    KEEPS_TURN.set(false);
    match work.poll(context) {
        Poll::Ready(output) => Progress::Done(output),
        Poll::Pending if KEEPS_TURN.get() => Progress::Yielded,
        Poll::Pending => Progress::Waits,
    }
}

/// Runs `work` to its end, unless it first has to wait for something or has run long.
pub async fn until_it_waits<F: Future + Unpin>(work: &mut F) -> Poll<F::Output> {
    poll_fn(|context| match progress(Pin::new(work), context) {
        Progress::Done(output) => Poll::Ready(Poll::Ready(output)),
        Progress::Yielded => Poll::Pending,
        Progress::Waits => Poll::Ready(Poll::Pending),
    })
    .await
}

/// Makes a long series of quick evaluations yield as often as one slow evaluation does.
pub struct Pace {
    last_yield: Instant,
}

impl Pace {
    pub fn start() -> Self {
        Self { last_yield: Instant::now() }
    }

    pub async fn yield_if_due(&mut self) {
        if self.last_yield.elapsed() >= TICK || !has_budget_remaining() {
            yield_keeping_turn().await;
            self.last_yield = Instant::now();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::Arc;
    use std::time::Duration;

    use tokio::sync::Notify;
    use tokio::task::JoinHandle;

    use super::*;

    /// Runs `work` in a task, as a request that has so many seconds left.
    fn spawn(
        queue: &Arc<Queue>,
        seconds: u64,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<()> {
        let queue = queue.clone();
        let deadline = Instant::now() + Duration::from_secs(seconds);
        tokio::spawn(async move { queue.run(deadline, pin!(work)).await })
    }

    #[tokio::test]
    async fn the_oldest_runs_to_its_end_first() {
        let queue = Arc::new(Queue::new(1));
        let steps = Arc::new(Mutex::new(Vec::new()));
        let tasks = [300, 100, 400, 200].map(|seconds| {
            let steps = steps.clone();
            spawn(&queue, seconds, async move {
                for _ in 0..10 {
                    yield_keeping_turn().await;
                    steps.lock().unwrap().push(seconds);
                }
            })
        });
        futures_util::future::try_join_all(tasks).await.unwrap();
        // The first step goes to whichever asks while the turn is free.
        let steps = steps.lock().unwrap();
        assert!(steps[1..].is_sorted(), "{steps:?}");
        assert_eq!(queue.turns().free, 1);
    }

    #[tokio::test]
    async fn a_request_that_waits_or_runs_long_or_is_dropped_holds_up_no_other() {
        let queue = Arc::new(Queue::new(1));
        let waits = spawn(&queue, 100, async {
            yield_keeping_turn().await;
            Notify::new().notified().await;
        });
        let runs_long = spawn(&queue, 100, async {
            loop {
                tokio::task::yield_now().await;
            }
        });
        let dropped = [100, 150].map(|seconds| {
            spawn(&queue, seconds, async {
                loop {
                    yield_keeping_turn().await;
                }
            })
        });
        while queue.turns().waiting.is_empty() {
            tokio::task::yield_now().await;
        }
        dropped.iter().for_each(JoinHandle::abort);
        let youngest = spawn(&queue, 200, async {
            for _ in 0..10 {
                yield_keeping_turn().await;
            }
        });
        tokio::time::timeout(Duration::from_secs(60), youngest).await.unwrap().unwrap();
        assert!(!waits.is_finished() && !runs_long.is_finished());
    }
}

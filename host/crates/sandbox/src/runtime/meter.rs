//! This module shares time and memory so that one policy cannot starve the rest.
//!
//! An evaluation that has an instance starts at once. A slow one then needs one of its policy's few
//! permits, and a large one also reserves its memory limit from a budget that all policies share.
//! Waiting for either counts against the request's deadline but not the policy's timeout.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tollgate_api::review::Fault;

/// Growth up to here needs no share of the budget.
pub const SMALL_MEMORY_BYTES: usize = 4 << 20;
const INSTANCES_OF_ONE_POLICY: usize = 32;
const INSTANCES_OF_ONE_TEAM: usize = 2;

/// Capacity that policies share: instance slots, and a memory budget for large evaluations.
/// Shadows have a room of their own, and so do teams.
pub struct Room {
    /// One permit for each slot of the pool, so that a full pool means waiting.
    pub slots: Semaphore,
    memory: Arc<Semaphore>,
    mebibytes: usize,
}

impl Room {
    pub fn new(slots: u32, mebibytes: usize) -> Arc<Self> {
        Arc::new(Self {
            slots: Semaphore::new(slots as usize),
            memory: Arc::new(Semaphore::new(mebibytes)),
            mebibytes,
        })
    }
}

/// One policy's limits: time and memory for each evaluation, and how many may run at once.
pub struct Allowance {
    pub policy: Arc<str>,
    pub timeout: Duration,
    pub memory: usize,
    pub tenant: Tenant,
    pub(super) share: Arc<Share>,
}

/// Whose room a policy runs in.
#[derive(Clone)]
pub enum Tenant {
    Cluster,
    Shadow,
    /// All the NamespacedPolicies of one namespace have one share between them.
    Team(Arc<Share>),
}

/// How many evaluations may run at once, and how many of those may be slow.
pub struct Share {
    pub(super) instances: Semaphore,
    slow: Arc<Semaphore>,
}

impl Share {
    fn new(instances: usize, slow: usize) -> Arc<Self> {
        Arc::new(Self { instances: Semaphore::new(instances), slow: Semaphore::new(slow).into() })
    }

    pub fn of_a_team() -> Arc<Self> {
        Self::new(INSTANCES_OF_ONE_TEAM, 1)
    }
}

impl Allowance {
    pub fn new(policy: Arc<str>, timeout: Duration, memory: usize, tenant: Tenant) -> Arc<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let share = match &tenant {
            Tenant::Team(share) => share.clone(),
            Tenant::Cluster | Tenant::Shadow => {
                Share::new(INSTANCES_OF_ONE_POLICY, cores().clamp(2, 8))
            }
        };
        Arc::new(Self { policy, timeout, memory, tenant, share })
    }
}

/// The deadlines and permits of one evaluation.
pub struct Meter {
    pub allowance: Arc<Allowance>,
    room: Arc<Room>,
    request_deadline: Instant,
    /// When the policy's timeout expires. None while it waits for a permit or an answer.
    timeout_at: Mutex<Option<Instant>>,
    slow_permit: Mutex<Option<OwnedSemaphorePermit>>,
    memory_permit: OnceCell<Option<OwnedSemaphorePermit>>,
}

impl Meter {
    pub fn start(
        allowance: Arc<Allowance>,
        room: Arc<Room>,
        request_deadline: Instant,
    ) -> Result<Arc<Self>, Fault> {
        let now = Instant::now();
        if now >= request_deadline {
            return Err(Fault::Deadline);
        }
        Ok(Arc::new(Self {
            timeout_at: Mutex::new(Some(now + allowance.timeout)),
            allowance,
            room,
            request_deadline,
            slow_permit: Mutex::default(),
            memory_permit: OnceCell::new(),
        }))
    }

    /// When the evaluation must end, and its fault if it does not.
    pub fn expiry(&self) -> (Instant, Fault) {
        match *self.timeout_at() {
            Some(at) if at < self.request_deadline => (at, Fault::Timeout(self.allowance.timeout)),
            _ => (self.request_deadline, Fault::Deadline),
        }
    }

    pub async fn run_slow(&self) {
        if self.slow_permit().is_none() {
            let permit = self.waiting(self.allowance.share.slow.clone().acquire_owned()).await;
            *self.slow_permit() = permit.ok();
        }
    }

    /// Reserves the guest's whole memory limit at once, so that two large guests cannot deadlock.
    pub async fn run_large(&self) {
        self.run_slow().await;
        let mebibytes = self.allowance.memory.div_ceil(1 << 20).min(self.room.mebibytes);
        let acquire = self.room.memory.clone().acquire_many_owned(mebibytes as u32);
        self.memory_permit.get_or_init(|| self.waiting(async { acquire.await.ok() })).await;
    }

    /// As `waiting`, for an answer from outside. It gives back the permit to run slowly, or a few
    /// guests that wait on a dead host would hold up all the policy's others.
    pub async fn asking<T>(&self, ask: impl Future<Output = T>) -> T {
        let mut ask = std::pin::pin!(ask);
        self.waiting(std::future::poll_fn(|context| {
            let poll = ask.as_mut().poll(context);
            // A large guest keeps it, since those that would take it may wait for this one's memory.
            if poll.is_pending() && !self.memory_permit.initialized() {
                self.slow_permit().take();
            }
            poll
        }))
        .await
    }

    /// Stops the policy's timeout for as long as `wait` takes. The request's deadline still holds.
    async fn waiting<T>(&self, wait: impl Future<Output = T>) -> T {
        let (mut wait, mut paused) = (std::pin::pin!(wait), None);
        // Only a wait that yields is excused, or a guest could spin on instant answers for free.
        let result = std::future::poll_fn(|context| {
            let poll = wait.as_mut().poll(context);
            if poll.is_pending() && paused.is_none() {
                paused = self.timeout_at().take().map(|at| (at, Instant::now()));
            }
            poll
        })
        .await;
        if let Some((at, since)) = paused {
            *self.timeout_at() = Some(at + since.elapsed());
        }
        result
    }

    fn slow_permit(&self) -> MutexGuard<'_, Option<OwnedSemaphorePermit>> {
        self.slow_permit.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn timeout_at(&self) -> MutexGuard<'_, Option<Instant>> {
        self.timeout_at.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_slow_guest_gives_back_its_permit_only_while_it_waits_for_an_answer() {
        let minute = Duration::from_secs(60);
        let allowance = Allowance::new("p".into(), minute, 1 << 20, Tenant::Cluster);
        let free = || allowance.share.slow.available_permits();
        let (all, deadline) = (free(), Instant::now() + minute);
        let meter = Meter::start(allowance.clone(), Room::new(1, 1), deadline).unwrap();
        meter.run_slow().await;
        meter.asking(async {}).await;
        assert_eq!(free(), all - 1);
        meter.asking(std::future::pending::<()>()).now_or_never();
        assert_eq!(free(), all);
        meter.run_large().await;
        meter.asking(std::future::pending::<()>()).now_or_never();
        assert_eq!(free(), all - 1);
    }
}

//! This module shares time and memory so that one policy cannot starve the rest.
//!
//! An evaluation that has an instance starts at once. A slow one then needs one of its policy's few
//! permits, and a large one also reserves its memory limit from a budget that all policies share.
//!
//! The policy's timeout bounds the CPU time of the evaluation, and the time that it asks to sleep.
//! Waiting for a core, a permit or an answer counts only against the request's deadline.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tollgate_api::review::Fault;

use super::cpu;
use super::epoch::TICK;
use super::output::Crashes;
use super::queue::{CORES, yield_keeping_turn};

/// Growth up to here needs no share of the budget.
pub const SMALL_MEMORY_BYTES: usize = 4 << 20;
const INSTANCES_OF_ONE_POLICY: usize = 32;
const INSTANCES_OF_ONE_TEAM: usize = 2;
/// An evaluation that has used this much may never end, so younger requests stop waiting for it.
const LONG: Duration = Duration::from_millis(25);

/// Capacity that policies share: instance slots, and a memory budget for large evaluations.
/// Shadows have a room of their own, and so do teams.
pub struct Room {
    /// One permit for each slot of the pool, so that a full pool means waiting.
    pub slots: Arc<Semaphore>,
    memory: Arc<Semaphore>,
    mebibytes: usize,
}

impl Room {
    pub fn new(slots: u32, mebibytes: usize) -> Arc<Self> {
        Arc::new(Self {
            slots: Arc::new(Semaphore::new(slots as usize)),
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
    pub(super) crashes: Crashes,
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
        let share = match &tenant {
            Tenant::Team(share) => share.clone(),
            Tenant::Cluster | Tenant::Shadow => {
                Share::new(INSTANCES_OF_ONE_POLICY, (*CORES).clamp(2, 8))
            }
        };
        Arc::new(Self { policy, timeout, memory, tenant, share, crashes: Crashes::default() })
    }
}

/// The time and permits of one evaluation.
pub struct Meter {
    pub allowance: Arc<Allowance>,
    room: Arc<Room>,
    request_deadline: Instant,
    account: Mutex<Account>,
    slow_permit: Mutex<Option<OwnedSemaphorePermit>>,
    /// It passes from one evaluation to the next, if they take turns in one instance.
    memory_permit: OnceCell<Option<Arc<OwnedSemaphorePermit>>>,
}

/// What counts against the policy's timeout.
#[derive(Default)]
struct Account {
    used: Duration,
    /// The latest time at which the guest has asked to be woken.
    alarm: Option<Instant>,
    asleep_since: Option<Instant>,
    /// Whether it waits for the host, and so is not asleep whatever alarm it has set.
    is_waiting: bool,
}

impl Meter {
    pub fn start(
        allowance: Arc<Allowance>,
        room: Arc<Room>,
        request_deadline: Instant,
    ) -> Result<Arc<Self>, Fault> {
        if Instant::now() >= request_deadline {
            return Err(Fault::Deadline);
        }
        Ok(Arc::new(Self {
            account: Mutex::default(),
            allowance,
            room,
            request_deadline,
            slow_permit: Mutex::default(),
            memory_permit: OnceCell::new(),
        }))
    }

    /// Charges a poll that did not finish, and returns the latest time for the next one.
    pub fn suspend(&self, cpu_time: Duration) -> Result<Instant, Fault> {
        let mut account = self.account();
        account.used += cpu_time;
        let now = Instant::now();
        let runs_out = now + self.time_left(&account, now)?;
        let Some(alarm) = account.alarm.filter(|alarm| *alarm > now && !account.is_waiting) else {
            return Ok(self.request_deadline);
        };
        account.asleep_since = Some(now);
        Ok(if alarm > runs_out {
            runs_out.min(self.request_deadline)
        } else {
            self.request_deadline
        })
    }

    /// Charges a sleep up to its alarm, however late the guest is woken. Fails if time is up.
    pub fn wake(&self) -> Result<(), Fault> {
        let mut account = self.account();
        let now = Instant::now();
        if let Some((since, alarm)) = account.asleep_since.take().zip(account.alarm) {
            account.used += now.min(alarm).saturating_duration_since(since);
        }
        self.time_left(&account, now).map(drop)
    }

    fn time_left(&self, account: &Account, now: Instant) -> Result<Duration, Fault> {
        let timeout = self.allowance.timeout;
        if account.used >= timeout {
            Err(Fault::Timeout(timeout))
        } else if now >= self.request_deadline {
            Err(Fault::Deadline)
        } else {
            Ok(timeout - account.used)
        }
    }

    /// The time that has been charged so far, without the poll that is under way.
    pub fn used(&self) -> Duration {
        self.account().used
    }

    /// Notes that the guest may sleep for this long from now.
    pub fn set_alarm(&self, delay: Duration) {
        let alarm = Instant::now().checked_add(delay).unwrap_or(self.request_deadline);
        let mut account = self.account();
        account.alarm = account.alarm.max(Some(alarm));
    }

    /// Lets other tasks run, as a slow guest does at each tick.
    pub async fn pause(&self) {
        let used = self.account().used;
        // Ticks also pass while a quick guest waits for a core. Only its CPU time may put it behind
        // the policy's slow evaluations, which may be looping.
        if used >= TICK {
            self.run_slow().await;
        }
        if used < LONG {
            self.waiting(yield_keeping_turn()).await;
        } else {
            self.waiting(tokio::task::yield_now()).await;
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
        // The host may be about to copy much into the guest, which no epoch interrupts.
        cpu::start_counting();
        self.run_slow().await;
        let acquire = self.room.memory.clone().acquire_many_owned(self.reservation() as u32);
        let reserve = || self.waiting(async { acquire.await.ok().map(Arc::new) });
        self.memory_permit.get_or_init(reserve).await;
    }

    /// The mebibytes that a large evaluation reserves.
    fn reservation(&self) -> usize {
        self.allowance.memory.div_ceil(1 << 20).min(self.room.mebibytes)
    }

    /// Takes on the memory that an earlier evaluation in the same instance has reserved, if any.
    ///
    /// Returns false if that is too little, or if this policy has no free permit to run slowly. To
    /// wait for either while holding memory could deadlock.
    pub fn inherit(&self, earlier: &Self) -> bool {
        let Some(Some(reserved)) = earlier.memory_permit.get() else { return true };
        if reserved.num_permits() < self.reservation() {
            return false;
        }
        let Ok(permit) = self.allowance.share.slow.clone().try_acquire_owned() else {
            return false;
        };
        *self.slow_permit() = Some(permit);
        self.memory_permit.set(Some(reserved.clone())).is_ok()
    }

    /// Gives back the policy's permit to run slowly, when the instance outlives the evaluation.
    pub fn finish(&self) {
        self.slow_permit().take();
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

    /// Awaits something of the host's. The request's deadline still holds.
    async fn waiting<T>(&self, wait: impl Future<Output = T>) -> T {
        self.account().is_waiting = true;
        let result = wait.await;
        self.account().is_waiting = false;
        result
    }

    fn slow_permit(&self) -> MutexGuard<'_, Option<OwnedSemaphorePermit>> {
        self.slow_permit.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn meter(timeout: Duration) -> Arc<Meter> {
        let allowance = Allowance::new("p".into(), timeout, 1 << 20, Tenant::Cluster);
        Meter::start(allowance, Room::new(1, 1), Instant::now() + Duration::from_secs(600)).unwrap()
    }

    #[test]
    fn a_sleep_counts_up_to_its_alarm_however_late_it_ends() {
        let timeout = Duration::from_millis(20);
        for (asked, is_in_time) in [(timeout / 2, true), (Duration::MAX, false)] {
            let meter = meter(timeout);
            meter.set_alarm(asked);
            meter.suspend(Duration::ZERO).unwrap();
            std::thread::sleep(2 * timeout);
            assert_eq!(meter.wake().is_ok(), is_in_time);
        }
    }

    #[test]
    fn waiting_for_the_host_is_no_sleep() {
        let timeout = Duration::from_millis(20);
        let meter = meter(timeout);
        meter.set_alarm(Duration::MAX);
        meter.asking(std::future::pending::<()>()).now_or_never();
        meter.suspend(timeout / 2).unwrap();
        std::thread::sleep(2 * timeout);
        meter.wake().unwrap();
        assert!(matches!(meter.suspend(timeout / 2), Err(Fault::Timeout(_))));
    }

    #[tokio::test]
    async fn a_slow_guest_gives_back_its_permit_only_while_it_waits_for_an_answer() {
        let minute = Duration::from_secs(60);
        let allowance = Allowance::new("p".into(), minute, 1 << 20, Tenant::Cluster);
        let free = || allowance.share.slow.available_permits();
        let all = free();
        let deadline = Instant::now() + minute;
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

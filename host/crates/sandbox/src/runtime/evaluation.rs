//! An `Evaluation` is one policy's run in a store, under that policy's limits.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use tokio::sync::{OwnedSemaphorePermit, SemaphorePermit};
use tokio::time::{Instant, sleep_until, timeout_at};
use tollgate_api::review::Fault;
use wasmtime::{Engine, Store, Trap, UpdateDeadline};

use super::cpu::{self, Polled};
use super::epoch::{Ticker, Ticking};
use super::meter::{Allowance, Meter, Room};
use super::output::Trail;
use super::state::State;

/// The most that one call may hand to the host.
const MAX_RETURNED_BYTES: usize = 64 << 20;

pub struct Evaluation<'a> {
    engine: &'a Engine,
    room: &'a Room,
    meter: Arc<Meter>,
    deadline: Instant,
    _permit: SemaphorePermit<'a>,
    _ticking: Ticking<'a>,
}

/// A place in the pool of instances. It must outlive the store that fills it.
pub struct Slot {
    _permit: OwnedSemaphorePermit,
}

impl<'a> Evaluation<'a> {
    pub(super) async fn begin(
        engine: &'a Engine,
        ticker: &'a Ticker,
        room: &'a Arc<Room>,
        allowance: &'a Arc<Allowance>,
        deadline: Instant,
    ) -> Result<Self, Fault> {
        let permits = &allowance.share.instances;
        let permit = match permits.try_acquire() {
            Ok(permit) => permit,
            Err(_) => in_time(deadline, permits.acquire()).await?,
        };
        Ok(Self {
            engine,
            room,
            meter: Meter::start(allowance.clone(), room.clone(), deadline)?,
            deadline,
            _permit: permit,
            _ticking: ticker.keep_ticking(),
        })
    }

    pub async fn slot(&self) -> Result<Slot, Fault> {
        let slots = &self.room.slots;
        let permit = match slots.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => in_time(self.deadline, slots.clone().acquire_owned()).await?,
        };
        Ok(Slot { _permit: permit })
    }

    /// A fresh store. `abi` is the state that the ABI's host functions need.
    pub fn store<A: Send>(&self, abi: A) -> Store<State<A>> {
        let mut store = Store::new(self.engine, State::new(self.meter.clone(), abi));
        store.limiter_async(|state| &mut state.limiter);
        store.set_hostcall_fuel(MAX_RETURNED_BYTES);
        store.set_epoch_deadline(Trail::first_ticks());
        store.epoch_deadline_callback(|store| {
            cpu::start_counting();
            Trail::note_tick(&store);
            let meter = store.data().limiter.meter.clone();
            let pause = async move { meter.pause().await };
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(pause)))
        });
        store
    }

    /// Puts a store whose last evaluation has finished under this one's limits and log. Returns
    /// false if its memory, as it is now, is more than this evaluation may have without waiting.
    #[must_use]
    pub fn take_over<A>(&self, store: &mut Store<State<A>>) -> bool {
        store.set_epoch_deadline(Trail::first_ticks());
        store.data_mut().hand_to(&self.meter)
    }

    /// Runs `call` until it ends, or its time does.
    pub async fn drive<T>(
        &self,
        mut call: Pin<&mut impl Future<Output = wasmtime::Result<T>>>,
    ) -> Result<T, Fault> {
        // An epoch cannot interrupt a guest that sleeps or waits, so a timer outside the guest
        // ends it. A guest that returns without yielding never sets the timer.
        let mut timer = pin!(None);
        poll_fn(|context| {
            let polled = cpu::measure(|| {
                if timer.is_some() {
                    cpu::start_counting();
                    self.meter.wake()?;
                }
                call.as_mut().poll(context).map_err(fault_of)
            });
            let used = match polled {
                Polled::Finished(result) => return Poll::Ready(result),
                Polled::Used(time) => time,
            };
            timer.set(Some(sleep_until(self.meter.suspend(used)?)));
            if timer.as_mut().as_pin_mut().is_some_and(|timer| timer.poll(context).is_ready()) {
                context.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }
}

/// Waits for a permit. It is boxed, so that an evaluation that need not wait carries no timer.
async fn in_time<T, E>(
    deadline: Instant,
    acquire: impl Future<Output = Result<T, E>>,
) -> Result<T, Fault> {
    let acquired = Box::pin(timeout_at(deadline, acquire)).await;
    acquired
        .ok()
        .and_then(Result::ok)
        .filter(|_| Instant::now() < deadline)
        .ok_or(Fault::Overloaded)
}

fn fault_of(error: wasmtime::Error) -> Fault {
    Trail::note_error(&error);
    if let Some(fault) = error.downcast_ref::<Fault>() {
        return fault.clone();
    }
    match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => Fault::Stack,
        _ => Fault::Trap(error.root_cause().to_string()),
    }
}

//! `Sandbox` runs each call of a guest in a fresh instance, with limits on its time and memory.

mod cache;
mod compiler;
pub mod cpu;
mod engine;
mod epoch;
mod meter;
mod output;
mod queue;
pub mod sleep;
mod state;

use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;

pub use cache::Compiled;
pub use meter::{Allowance, Share, Tenant};
pub use output::{Output, Transcript};
pub use queue::{Pace, Queue};
pub use state::State;
use tokio::time::{Instant, sleep_until, timeout_at};
use tollgate_api::digest::Digest;
use tollgate_api::review::Fault;
use wasmtime::error::Context;
use wasmtime::{Engine, Module, Store, Trap, UpdateDeadline};

use self::cache::Cache;
use self::cpu::Polled;
use self::epoch::Ticker;
use self::meter::{Meter, Room};

/// The most that one call may hand to the host.
const MAX_RETURNED_BYTES: usize = 64 << 20;
const LARGE_MEMORY_MIB: usize = 384;
const SHADOW_SLOTS: u32 = 4;
const SHADOW_MEMORY_MIB: usize = 128;
const TEAM_SLOTS: u32 = 32;
const TEAM_MEMORY_MIB: usize = 128;

/// The most that instances can hold at once: each its small share, and the budgets for large ones.
pub const MAX_GUEST_BYTES: usize = engine::SLOTS as usize * meter::SMALL_MEMORY_BYTES
    + ((LARGE_MEMORY_MIB + SHADOW_MEMORY_MIB + TEAM_MEMORY_MIB) << 20);

pub struct Sandbox {
    engine: Engine,
    cache: Cache,
    ticker: Ticker,
    room: Arc<Room>,
    shadow_room: Arc<Room>,
    team_room: Arc<Room>,
    /// None in a binary that was built without its guests.
    builtins_wasm: Option<&'static [u8]>,
    builtins_module: Mutex<Option<Module>>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot start the WebAssembly engine: {0:#}")]
pub struct EngineError(wasmtime::Error);

impl Sandbox {
    /// `rego_builtins` is the module of `policies/rego-builtins`.
    pub fn new(
        cache_directory: PathBuf,
        rego_builtins: Option<&'static [u8]>,
    ) -> Result<Arc<Self>, EngineError> {
        let (engine, config) = engine::build().map_err(EngineError)?;
        Ok(Arc::new(Self {
            cache: Cache::new(cache_directory, &engine, config),
            ticker: Ticker::start(&engine).map_err(|error| EngineError(error.into()))?,
            room: Room::new(engine::SLOTS - SHADOW_SLOTS - TEAM_SLOTS, LARGE_MEMORY_MIB),
            shadow_room: Room::new(SHADOW_SLOTS, SHADOW_MEMORY_MIB),
            team_room: Room::new(TEAM_SLOTS, TEAM_MEMORY_MIB),
            builtins_wasm: rego_builtins,
            builtins_module: Mutex::default(),
            engine,
        }))
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Compiles `wasm`, or loads its code from the cache. Blocks meanwhile.
    pub fn compile<C: Compiled>(&self, wasm: &[u8]) -> wasmtime::Result<C> {
        self.cache.load_or_compile(&self.engine, Digest::of(wasm), wasm)
    }

    /// The module of Rego's builtins. The first call compiles it, and blocks meanwhile.
    pub(crate) fn rego_builtins(&self) -> wasmtime::Result<Module> {
        let mut module = self.builtins_module.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(module) = &*module {
            return Ok(module.clone());
        }
        let wasm = self.builtins_wasm.context(
            "this binary was built without them, as Rust's Wasm target was missing; \
             run `rustup target add wasm32-unknown-unknown` and install it again",
        )?;
        let compiled = self.compile(wasm)?;
        tracing::debug!("loaded Rego's builtins");
        Ok(module.insert(compiled).clone())
    }

    /// Runs `call` in a fresh store. `abi` is the state that the ABI's host functions need.
    pub async fn run<A, T, F>(
        &self,
        allowance: &Arc<Allowance>,
        deadline: Instant,
        abi: A,
        call: impl FnOnce(Store<State<A>>) -> F,
    ) -> Result<T, Fault>
    where
        A: Send + 'static,
        F: Future<Output = wasmtime::Result<T>>,
    {
        let room = match allowance.tenant {
            Tenant::Cluster => &self.room,
            Tenant::Shadow => &self.shadow_room,
            Tenant::Team(_) => &self.team_room,
        };
        let slot =
            async { (allowance.share.instances.acquire().await, room.slots.acquire().await) };
        let _slot = timeout_at(deadline, slot).await.map_err(|_| Fault::Overloaded)?;
        let _ticking = self.ticker.keep_ticking();

        let meter = Meter::start(allowance.clone(), room.clone(), deadline)?;
        let mut evaluation = pin!(call(self.store(&meter, abi)));
        // An epoch cannot interrupt a guest that sleeps or waits, so a timer outside the guest
        // ends it. A guest that returns without yielding never sets the timer.
        let mut timer = pin!(None);
        std::future::poll_fn(|context| {
            let polled = cpu::measure(|| {
                if timer.is_some() {
                    cpu::start_counting();
                    meter.wake()?;
                }
                evaluation.as_mut().poll(context).map_err(fault_of)
            });
            let used = match polled {
                Polled::Finished(result) => return Poll::Ready(result),
                Polled::Used(time) => time,
            };
            timer.set(Some(sleep_until(meter.suspend(used)?)));
            if timer.as_mut().as_pin_mut().is_some_and(|timer| timer.poll(context).is_ready()) {
                context.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }

    fn store<A: Send>(&self, meter: &Arc<Meter>, abi: A) -> Store<State<A>> {
        let mut store = Store::new(&self.engine, State::new(meter.clone(), abi));
        store.limiter_async(|state| &mut state.limiter);
        store.set_hostcall_fuel(MAX_RETURNED_BYTES);
        // The next tick may be a moment away, so it takes two to guarantee one whole tick of
        // running.
        store.set_epoch_deadline(2);
        store.epoch_deadline_callback(|store| {
            cpu::start_counting();
            let meter = store.data().limiter.meter.clone();
            let pause = async move { meter.pause().await };
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(pause)))
        });
        store
    }
}

fn fault_of(error: wasmtime::Error) -> Fault {
    if let Some(fault) = error.downcast_ref::<Fault>() {
        return fault.clone();
    }
    match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => Fault::Stack,
        _ => Fault::Trap(error.root_cause().to_string()),
    }
}

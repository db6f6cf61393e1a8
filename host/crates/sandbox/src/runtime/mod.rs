//! `Sandbox` compiles guests and runs them, with limits on their time and memory.

mod cache;
mod compiler;
mod compiling;
pub mod cpu;
mod engine;
mod epoch;
mod evaluation;
mod meter;
mod output;
mod queue;
pub mod sleep;
mod state;

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

pub use cache::{CodeStore, Compiled};
pub use compiler::release_memory;
pub use compiling::Compiling;
pub(crate) use evaluation::{Evaluation, Slot};
pub use meter::{Allowance, Share, Tenant};
pub use output::{
    GuestReport, Output, Profile, Trail, Transcript, is_profiling, profile_guests, watch_guests,
};
pub use queue::{Pace, Queue, until_it_waits};
pub(crate) use queue::{Progress, progress};
pub use state::State;
use tokio::time::Instant;
use tollgate_api::digest::Digest;
use tollgate_api::review::Fault;
use wasmtime::error::Context;
use wasmtime::{Engine, Module, Store};

use self::cache::Cache;
use self::compiler::Compiler;
use self::epoch::Ticker;
use self::meter::Room;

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
    measures_coverage: AtomicBool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot start the WebAssembly engine: {0:#}")]
pub struct EngineError(wasmtime::Error);

impl Sandbox {
    /// `rego_builtins` is the module of `policies/rego-builtins`.
    pub fn new(
        store: CodeStore,
        rego_builtins: Option<&'static [u8]>,
    ) -> Result<Arc<Self>, EngineError> {
        let (engine, config) = engine::build().map_err(EngineError)?;
        Ok(Arc::new(Self {
            cache: Cache::new(store, Compiler::new(config).map_err(EngineError)?),
            ticker: Ticker::start(&engine).map_err(|error| EngineError(error.into()))?,
            room: Room::new(engine::SLOTS - SHADOW_SLOTS - TEAM_SLOTS, LARGE_MEMORY_MIB),
            shadow_room: Room::new(SHADOW_SLOTS, SHADOW_MEMORY_MIB),
            team_room: Room::new(TEAM_SLOTS, TEAM_MEMORY_MIB),
            builtins_wasm: rego_builtins,
            builtins_module: Mutex::default(),
            measures_coverage: false.into(),
            engine,
        }))
    }

    /// Has the policies that load from now on note which of their validations and rules fail.
    pub fn measure_coverage(&self) {
        self.measures_coverage.store(true, Ordering::Relaxed);
    }

    pub fn measures_coverage(&self) -> bool {
        self.measures_coverage.load(Ordering::Relaxed)
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Compiles `wasm`, or loads its code from the cache. Blocks meanwhile.
    pub fn compile<C: Compiled>(&self, wasm: &[u8]) -> wasmtime::Result<C> {
        self.compile_hashed(wasm, Digest::of(wasm))
    }

    /// The same for a caller that has the digest. Hashing is much of what a warm start costs.
    pub(crate) fn compile_hashed<C: Compiled>(
        &self,
        wasm: &[u8],
        digest: Digest,
    ) -> wasmtime::Result<C> {
        self.cache.load_or_compile(&self.engine, digest, wasm)
    }

    /// Compiles a module that has next to no code, and does not cache it.
    pub(crate) fn compile_stub<C: Compiled>(&self, wasm: &[u8]) -> wasmtime::Result<C> {
        let code = C::compile(&self.cache.compiler.serial_engine()?, wasm)?;
        // SAFETY: the code comes straight from the compiler.
        unsafe { C::load(&self.engine, &code) }
    }

    /// Compiles Rego's builtins now, and not when a policy first needs them.
    pub fn precompile_builtins(&self) -> wasmtime::Result<()> {
        self.rego_builtins().map(drop)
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
        let _progress = Compiling::start("Rego's builtins", wasm);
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
        let evaluation = self.begin(allowance, deadline).await?;
        let _slot = evaluation.slot().await?;
        evaluation.drive(pin!(call(evaluation.store(abi)))).await
    }

    /// Waits until the policy may have one more evaluation.
    pub(crate) async fn begin<'a>(
        &'a self,
        allowance: &'a Arc<Allowance>,
        deadline: Instant,
    ) -> Result<Evaluation<'a>, Fault> {
        let room = match allowance.tenant {
            Tenant::Cluster => &self.room,
            Tenant::Shadow => &self.shadow_room,
            Tenant::Team(_) => &self.team_room,
        };
        Evaluation::begin(&self.engine, &self.ticker, room, allowance, deadline).await
    }
}

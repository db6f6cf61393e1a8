//! Starts a Go module once, and saves the running program as a new module.
//!
//! The runtime, every package's `init` and `main` run here, so that no request pays for them. They
//! see no files, none of the user's environment and the same clock every time, which keeps builds reproducible.

use std::io::Write;

use futures_util::FutureExt;
use wasmtime::{
    Caller, Config, Engine, Instance, Linker, Memory, Module, OptLevel, Store, Val, WasmBacktrace,
    format_err,
};
use wasmtime_wizer::{InstanceState, SnapshotVal, ValType, Wizer};

use super::adapter::{self, BAD_DESCRIPTOR, WASI};

/// The SDK's export that runs `main`. It returns a `result<json, string>`.
const START: &str = "tollgate_start";
/// Some packages read `os.Args[0]` as they start.
const PROGRAM: &[u8] = b"policy\0";
/// A stack that has shrunk must grow again, which takes time, and empties WebAssembly's own stack
/// of the callers that a timeout should show.
const ENVIRONMENT: &[u8] = b"GODEBUG=gcshrinkstackoff=1\0";
const CLOCK_STEP_NANOSECONDS: u64 = 1000;
const FRAMES_SHOWN: usize = 12;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0:#}")]
    Engine(wasmtime::Error),
    #[error("the policy cannot start: {cause}{stack}")]
    Stopped { cause: String, stack: String },
    /// In the SDK's words.
    #[error("{0}")]
    Refused(String),
    #[error("the snapshot did not finish")]
    Unfinished,
    #[error("cannot assemble the adapter for WASI: {0}")]
    Adapter(#[from] wat::Error),
}

impl From<wasmtime::Error> for StartError {
    fn from(error: wasmtime::Error) -> Self {
        Self::Engine(error)
    }
}

pub struct Started {
    pub module: Vec<u8>,
    pub adapter: Vec<u8>,
    /// What the SDK says of the policy, in JSON.
    pub description: Vec<u8>,
}

#[derive(Default)]
struct World {
    clock: u64,
    is_seeded: bool,
}

pub fn start(wasm: &[u8]) -> Result<Started, StartError> {
    let mut wizer = Wizer::new();
    wizer.init_func(START);
    let (layout, instrumented) = wizer.instrument(wasm)?;
    // This code runs once, so compiling it quickly matters most.
    let engine = Engine::new(Config::new().cranelift_opt_level(OptLevel::None))?;
    let module = Module::new(&engine, instrumented)?;
    let mut store = Store::new(&engine, World::default());
    let instance = link(&module)?.instantiate(&mut store, &module)?;
    let mut running = Running { store, instance };

    let description = running.run_main().map_err(with_stack)?;
    let description = description
        .map_err(|message| StartError::Refused(String::from_utf8_lossy(&message).into()))?;
    let snapshot = wizer.snapshot(&layout, &mut running).now_or_never();
    Ok(Started {
        module: snapshot.ok_or(StartError::Unfinished)??,
        adapter: adapter::assemble(&adapter::imports(&module), running.store.data().clock)?,
        description,
    })
}

/// Says why the program stopped, and in which functions.
fn with_stack(error: wasmtime::Error) -> StartError {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let names = frames.iter().filter_map(|frame| frame.func_name());
    let own = names.filter(|name| !name.starts_with("runtime.") && name.contains('.'));
    let stack = own.take(FRAMES_SHOWN).map(|name| format!("\n  in {name}")).collect();
    StartError::Stopped { cause: error.root_cause().to_string(), stack }
}

fn link(module: &Module) -> wasmtime::Result<Linker<World>> {
    let mut linker = Linker::new(module.engine());
    linker.allow_shadowing(true);
    for import in module.imports() {
        let Some(signature) = import.ty().func().cloned() else { continue };
        let interface = import.module().to_owned();
        linker.func_new(import.module(), import.name(), signature, move |_, _, results| {
            match results {
                [errno] if interface == WASI => *errno = Val::I32(BAD_DESCRIPTOR),
                [] if interface.starts_with("tollgate:policy/log@") => {}
                _ => wasmtime::bail!(
                    "it calls {interface} from `init` or `main`, which run when it is built; \
                     make that call while judging a request"
                ),
            }
            Ok(())
        })?;
    }
    link_process(&mut linker)?;
    link_clocks_and_randomness(&mut linker)?;
    Ok(linker)
}

fn link_process(linker: &mut Linker<World>) -> wasmtime::Result<()> {
    link_list_of_one(linker, "args", PROGRAM)?;
    link_list_of_one(linker, "environ", ENVIRONMENT)?;
    linker.func_wrap(
        WASI,
        "fd_write",
        |mut guest: Guest, _: u32, buffer: u32, _: u32, written: u32| {
            let text = read_list(memory(&mut guest)?.data(&guest), buffer)?;
            std::io::stderr().write_all(&text)?;
            write(&mut guest, written, &(text.len() as u32).to_le_bytes())
        },
    )?;
    linker.func_wrap(WASI, "sched_yield", || 0)?;
    linker.func_wrap(WASI, "proc_exit", |code: i32| -> wasmtime::Result<()> {
        Err(format_err!("it exited with status {code}"))
    })?;
    Ok(())
}

/// Answers the two calls by which a program reads its arguments, or its environment.
fn link_list_of_one(
    linker: &mut Linker<World>,
    list: &str,
    item: &'static [u8],
) -> wasmtime::Result<()> {
    let sizes = move |mut guest: Guest, count: u32, bytes: u32| {
        write(&mut guest, count, &1u32.to_le_bytes())?;
        write(&mut guest, bytes, &(item.len() as u32).to_le_bytes())
    };
    let items = move |mut guest: Guest, pointers: u32, text: u32| {
        write(&mut guest, pointers, &text.to_le_bytes())?;
        write(&mut guest, text, item)
    };
    linker.func_wrap(WASI, &format!("{list}_sizes_get"), sizes)?;
    linker.func_wrap(WASI, &format!("{list}_get"), items)?;
    Ok(())
}

fn link_clocks_and_randomness(linker: &mut Linker<World>) -> wasmtime::Result<()> {
    linker.func_wrap(WASI, "clock_time_get", |mut guest: Guest, _: u32, _: u64, time: u32| {
        guest.data_mut().clock += CLOCK_STEP_NANOSECONDS;
        let now = guest.data().clock;
        write(&mut guest, time, &now.to_le_bytes())
    })?;
    // A sleep moves the clock on, and takes no time.
    linker.func_wrap(
        WASI,
        "poll_oneoff",
        |mut guest: Guest, subscription: u32, _: u32, _: u32, events: u32| {
            let timeout = read(memory(&mut guest)?.data(&guest), subscription as usize + 24)?;
            guest.data_mut().clock = guest.data().clock.saturating_add(u64::from_le_bytes(timeout));
            write(&mut guest, events, &[0; 4])
        },
    )?;
    // The first call seeds the runtime, which the SDK seeds again for each request.
    linker.func_wrap(WASI, "random_get", |mut guest: Guest, at: u32, length: u32| {
        wasmtime::ensure!(
            !std::mem::replace(&mut guest.data_mut().is_seeded, true),
            "it reads crypto/rand from `init` or `main`, which run when it is built, so the bytes \
             would be no secret; read them while judging a request"
        );
        write(&mut guest, at, &vec![1; length as usize])
    })?;
    Ok(())
}

type Guest<'a> = Caller<'a, World>;

fn memory(guest: &mut Guest) -> wasmtime::Result<Memory> {
    let memory = guest.get_export("memory").and_then(|export| export.into_memory());
    memory.ok_or_else(|| format_err!("it exports no memory"))
}

/// Returns WASI's code for success.
fn write(guest: &mut Guest, at: u32, bytes: &[u8]) -> wasmtime::Result<i32> {
    memory(guest)?.write(guest, at as usize, bytes)?;
    Ok(0)
}

fn read<const N: usize>(memory: &[u8], at: usize) -> wasmtime::Result<[u8; N]> {
    let bytes = memory.get(at..).and_then(|rest| rest.first_chunk());
    bytes.copied().ok_or_else(|| format_err!("it gave a pointer outside its memory"))
}

/// The bytes whose pointer and length are at `at`.
fn read_list(memory: &[u8], at: u32) -> wasmtime::Result<Vec<u8>> {
    let start = u32::from_le_bytes(read(memory, at as usize)?) as usize;
    let length = u32::from_le_bytes(read(memory, at as usize + 4)?) as usize;
    let bytes = memory.get(start..start + length);
    bytes.map(<[u8]>::to_vec).ok_or_else(|| format_err!("it gave a list outside its memory"))
}

struct Running {
    store: Store<World>,
    instance: Instance,
}

impl Running {
    /// The policy's description, or the SDK's reason for refusing it.
    fn run_main(&mut self) -> wasmtime::Result<Result<Vec<u8>, Vec<u8>>> {
        let Self { store, instance } = self;
        instance.get_typed_func::<(), ()>(&mut *store, "_initialize")?.call(&mut *store, ())?;
        let result =
            instance.get_typed_func::<(), u32>(&mut *store, START)?.call(&mut *store, ())?;
        let memory = self.memory("memory");
        let is_refused = read(memory, result as usize)? != [0];
        let text = read_list(memory, result.saturating_add(4))?;
        Ok(if is_refused { Err(text) } else { Ok(text) })
    }

    fn memory(&mut self, name: &str) -> &[u8] {
        let memory = self.instance.get_memory(&mut self.store, name);
        memory.map_or(&[], |memory| memory.data(&self.store))
    }
}

impl InstanceState for Running {
    async fn global_get(&mut self, name: &str, _: ValType) -> SnapshotVal {
        let global = self.instance.get_global(&mut self.store, name);
        match global.expect("instrumenting exports each global").get(&mut self.store) {
            Val::I32(value) => SnapshotVal::I32(value),
            Val::I64(value) => SnapshotVal::I64(value),
            _ => unreachable!("Go's linker writes only integer globals"),
        }
    }

    async fn memory_contents(&mut self, name: &str, contents: impl FnOnce(&[u8]) + Send) {
        contents(self.memory(name));
    }
}

//! This module is the host's side of `tollgate:policy/stack`, by which a guest shows its own stack.

use tollgate_api::review::Fault;
use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Lift, Linker, WasmList, WasmStr};

use super::imports::Host;
use crate::runtime::{Trail, is_profiling};
use crate::stack::{Frame, MAX_FRAMES};

const INTERFACE: &str = "tollgate:policy/stack@1.0.0";

/// The WIT's `frame`. It stays in the guest, so that only what is kept is copied.
#[derive(ComponentType, Lift)]
#[component(record)]
struct GuestFrame {
    function: WasmStr,
    file: WasmStr,
    line: u32,
}

type Frames = WasmList<GuestFrame>;

pub fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut stack = linker.instance(INTERFACE)?;
    stack.func_wrap("crash", crash)?;
    stack.func_wrap("sample", |store, (frames,)| sample(store, &frames))?;
    stack.func_wrap("is-sample-due", |store, ()| {
        Ok((Trail::take_sample_due(store.data().memory_limit()),))
    })?;
    stack.func_wrap("is-profiled", |_, ()| Ok((is_profiling(),)))
}

/// The fault does not quote the message, since the API server shows a fault to its caller.
fn crash(
    store: StoreContextMut<Host>,
    (message, frames): (WasmStr, Frames),
) -> wasmtime::Result<()> {
    store.data().output.last_words(message.to_str(&store)?.as_bytes());
    sample(store, &frames)?;
    Err(Fault::Trap("a panic or an exception was not caught".into()).into())
}

fn sample(mut store: StoreContextMut<Host>, frames: &Frames) -> wasmtime::Result<()> {
    let lifted: Vec<_> = frames.iter(&mut store)?.take(MAX_FRAMES).collect::<Result<_, _>>()?;
    let mut kept = Vec::new();
    for GuestFrame { function, file, line } in lifted {
        kept.push(Frame::new(&function.to_str(&store)?, &file.to_str(&store)?, line));
    }
    Trail::note_reported(kept);
    Ok(())
}

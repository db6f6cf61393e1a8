//! A `Trail` notes where a guest is while it runs, so that there is a stack to show if it fails.
//!
//! A trap brings its own stack. A guest that runs out of time is stopped from outside, when it is
//! too late to look, so it is sampled once much of its time is gone. A quick one never is.

use std::time::Duration;

use wasmtime::{StoreContextMut, WasmBacktrace};

use super::transcript::with_trail;
use super::watch;
use crate::runtime::{State, cpu};
use crate::stack::{Captured, Frame};

/// Sampling starts by now, since the request's deadline may come long before the policy's.
const LATEST_FIRST_SAMPLE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Trail {
    wasm: Option<Captured>,
    reported: Option<Captured>,
    /// The CPU time of the last sample.
    sampled_at: Duration,
    /// Whether the guest has yet to be told of that sample.
    is_sample_due: bool,
    /// The bytes in the guest's memories, now and at its last sample.
    pub(super) memory: usize,
    sampled_memory: usize,
    /// For a profile, the stack at each tick.
    pub(super) samples: Vec<Captured>,
}

impl Trail {
    /// The ticks after which a guest is first interrupted. The next may be a moment away, so it takes
    /// two to guarantee one whole tick of running. A profile needs every one.
    pub fn first_ticks() -> u64 {
        if watch::is_profiling() { 1 } else { 2 }
    }

    /// Samples the WebAssembly stack if that is due. The guest is interrupted meanwhile.
    pub fn note_tick<A>(store: &StoreContextMut<State<A>>) {
        let capture = || Captured::of(&WasmBacktrace::force_capture(store));
        with_trail(|trail| {
            if watch::is_profiling() {
                trail.samples.push(capture().into_sample());
                trail.is_sample_due = true;
            }
            let meter = &store.data().limiter.meter;
            let first = LATEST_FIRST_SAMPLE.min(meter.allowance.timeout / 2);
            let used = meter.used() + cpu::counted();
            if used >= first.max(trail.sampled_at + first / 4) {
                trail.sampled_at = used;
                trail.is_sample_due = true;
                trail.wasm = Some(capture());
            }
        });
    }

    /// Keeps the stack of an error that ended a call of the guest.
    pub fn note_error(error: &wasmtime::Error) {
        if let Some(backtrace) = error.downcast_ref::<WasmBacktrace>() {
            with_trail(|trail| trail.wasm = Some(Captured::of(backtrace)));
        }
    }

    pub fn note_memory(bytes: usize) {
        with_trail(|trail| trail.memory = trail.memory.max(bytes));
    }

    /// Whether the guest should say where it is.
    pub fn take_sample_due(memory_limit: usize) -> bool {
        let is_due = with_trail(|trail| {
            if trail.memory > trail.sampled_memory.max(memory_limit / 4) {
                trail.sampled_memory = trail.memory;
                trail.is_sample_due = true;
            }
            std::mem::take(&mut trail.is_sample_due)
        });
        is_due.unwrap_or(false)
    }

    /// Keeps the guest's own account of where it is.
    pub fn note_reported(frames: Vec<Frame>) {
        let stack = Captured::Reported(frames);
        with_trail(|trail| {
            let nameless = trail.samples.iter_mut().rev().take_while(|it| it.is_nameless());
            nameless.for_each(|sample| *sample = stack.clone());
            trail.reported = Some(stack);
        });
    }

    /// The stack to show for a fault. A guest knows its language better than the host does.
    pub(super) fn take_stack(&mut self) -> Option<Captured> {
        self.reported.take().or(self.wasm.take())
    }
}

//! This module notes how long a guest asks to sleep, and leaves the sleeping to wasmtime's WASI.
//!
//! A sleep uses no CPU but holds an instance, so it counts against the policy's timeout. A busy
//! server wakes the guest late, which must not count, so the clock alone cannot tell how long it
//! slept.

use std::time::Duration;

use wasmtime::component::{self, HasSelf, Resource};
use wasmtime::{AsContextMut, Caller, Extern, Linker, format_err};
use wasmtime_wasi::WasiView;
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p1::wasi_snapshot_preview1::{WasiSnapshotPreview1, poll_oneoff};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wiggle::GuestMemory;

use super::State;

/// Replaces the monotonic clock of a linker that has WASI 0.2.
pub fn link_p2<A>(linker: &mut component::Linker<State<A>>) -> wasmtime::Result<()>
where
    State<A>: WasiView,
{
    linker.allow_shadowing(true);
    monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    linker.allow_shadowing(false);
    Ok(())
}

impl<A> monotonic_clock::Host for State<A>
where
    Self: WasiView,
{
    fn now(&mut self) -> wasmtime::Result<u64> {
        self.clocks().now()
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        self.clocks().resolution()
    }

    fn subscribe_instant(&mut self, when: u64) -> wasmtime::Result<Resource<DynPollable>> {
        let nanoseconds = when.saturating_sub(self.now()?);
        self.subscribe_duration(nanoseconds)
    }

    fn subscribe_duration(&mut self, nanoseconds: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.limiter.meter.set_alarm(Duration::from_nanos(nanoseconds));
        self.clocks().subscribe_duration(nanoseconds)
    }
}

/// Adds all of WASI 0.1 to a linker.
pub fn link_p1<A: Send + 'static>(
    linker: &mut Linker<State<A>>,
    wasi: fn(&mut State<A>) -> &mut WasiP1Ctx,
) -> wasmtime::Result<()> {
    p1::add_to_linker_async(linker, wasi)?;
    linker.allow_shadowing(true);
    linker.func_wrap_async("wasi_snapshot_preview1", "poll_oneoff", move |caller, arguments| {
        Box::new(poll_p1(caller, wasi, arguments))
    })?;
    linker.allow_shadowing(false);
    Ok(())
}

async fn poll_p1<A: Send + 'static>(
    mut caller: Caller<'_, State<A>>,
    wasi: fn(&mut State<A>) -> &mut WasiP1Ctx,
    (subscriptions, events, count, written): (i32, i32, i32, i32),
) -> wasmtime::Result<i32> {
    let fuel = caller.as_context_mut().hostcall_fuel();
    let memory = caller.get_export("memory").and_then(Extern::into_memory);
    let memory = memory.ok_or_else(|| format_err!("it exports no memory"))?;
    let (memory, state) = memory.data_and_store_mut(&mut caller);
    let listed = memory.get(subscriptions.cast_unsigned() as usize..).unwrap_or_default();
    let (listed, _) = listed.as_chunks();
    if let Some(sleep) = listed.iter().take(count.cast_unsigned() as usize).filter_map(delay).min()
    {
        state.limiter.meter.set_alarm(sleep);
    }
    let wasi = wasi(state);
    wasi.set_hostcall_fuel(fuel);
    poll_oneoff(wasi, &mut GuestMemory::Unshared(memory), subscriptions, events, count, written)
        .await
}

/// How long a subscription of WASI 0.1 waits at most, if it is to a clock. One that names a time
/// has no bound here, so all the time that it takes is charged.
fn delay(subscription: &[u8; 48]) -> Option<Duration> {
    const TAG: usize = 8;
    const TIMEOUT: usize = 24;
    const FLAGS: usize = 40;
    let is_clock = subscription[TAG] == 0;
    let is_absolute = subscription[FLAGS] & 1 != 0;
    let nanoseconds = u64::from_le_bytes(*subscription[TIMEOUT..].first_chunk()?);
    is_clock.then(|| Duration::from_nanos(if is_absolute { u64::MAX } else { nanoseconds }))
}

//! `State` is the data of a wasmtime store: the guest's limits, its log and the ABI's own state.

use std::sync::Arc;

use tollgate_api::review::Fault;
use wasmtime::ResourceLimiterAsync;
use wasmtime_wasi::WasiCtxBuilder;

use super::engine::TABLE_ELEMENTS;
use super::meter::{Meter, SMALL_MEMORY_BYTES};
use super::output::{Output, Trail};

pub struct State<A> {
    pub abi: A,
    pub output: Output,
    pub(super) limiter: Limiter,
}

impl<A> State<A> {
    pub(super) fn new(meter: Arc<Meter>, abi: A) -> Self {
        Self {
            abi,
            output: Output::new(meter.allowance.policy.clone()),
            limiter: Limiter { meter, total: 0, grown: 0, is_next_image_exempt: false },
        }
    }

    /// Has another evaluation go on in this store. Returns false if the memory does not fit it.
    pub(super) fn hand_to(&mut self, meter: &Arc<Meter>) -> bool {
        if self.limiter.total > meter.allowance.memory || !meter.inherit(&self.limiter.meter) {
            return false;
        }
        self.limiter.meter = meter.clone();
        self.output = Output::new(meter.allowance.policy.clone());
        true
    }

    /// Ends an evaluation whose store is kept for another. Dropping its output writes it out.
    pub fn finish(&mut self) {
        self.limiter.meter.finish();
        self.output = Output::new(self.limiter.meter.allowance.policy.clone());
    }

    /// How many bytes the guest's memories have grown by.
    pub fn growth(&self) -> usize {
        self.limiter.grown
    }

    /// Leaves the initial size of the next memory out of the count. All that it grows by counts.
    pub fn exempt_next_image(&mut self) {
        self.limiter.is_next_image_exempt = true;
    }

    /// The most bytes that the guest may use.
    pub fn memory_limit(&self) -> usize {
        self.limiter.meter.allowance.memory
    }

    /// Awaits something outside the guest, which does not count against the policy's timeout.
    pub fn waiting<'a, F: Future>(
        &'a self,
        wait: F,
    ) -> impl Future<Output = F::Output> + use<'a, A, F> {
        self.limiter.meter.asking(wait)
    }

    /// Waits until the guest may be handed this many bytes. Fails at once if they cannot fit.
    pub fn make_room(&self, bytes: usize) -> impl Future<Output = Result<(), Fault>> + use<'_, A> {
        let meter = &self.limiter.meter;
        async move {
            if bytes > meter.allowance.memory {
                return Err(Fault::Memory(meter.allowance.memory));
            }
            if bytes > SMALL_MEMORY_BYTES {
                meter.run_large().await;
            }
            Ok(())
        }
    }
}

impl Output {
    /// A WASI context that writes to this output, and has no files, sockets, environment or input.
    pub fn wasi(&self) -> WasiCtxBuilder {
        // The host generates random bytes without yielding, so one request for them must be small.
        const MAX_RANDOM_BYTES: u64 = 1 << 20;
        let mut wasi = WasiCtxBuilder::new();
        wasi.stdout(self.clone())
            .stderr(self.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES);
        wasi
    }
}

pub(super) struct Limiter {
    pub meter: Arc<Meter>,
    /// The bytes in all the instance's memories.
    total: usize,
    /// The bytes beyond the memories' initial sizes, which are mostly an image that instances
    /// share.
    grown: usize,
    is_next_image_exempt: bool,
}

#[async_trait::async_trait]
impl ResourceLimiterAsync for Limiter {
    /// Traps rather than refuses: a guest would turn a refusal into an abort with no cause.
    async fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if current == 0 && std::mem::take(&mut self.is_next_image_exempt) {
            return Ok(true);
        }
        let growth = desired.saturating_sub(current);
        self.total = self.total.saturating_add(growth);
        Trail::note_memory(self.total);
        if self.total > self.meter.allowance.memory {
            return Err(Fault::Memory(self.meter.allowance.memory).into());
        }
        if current > 0 {
            self.grown += growth;
        }
        if self.grown > SMALL_MEMORY_BYTES || self.total > 8 * SMALL_MEMORY_BYTES {
            self.meter.run_large().await;
        }
        Ok(true)
    }

    async fn table_growing(
        &mut self,
        _current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(desired <= TABLE_ELEMENTS)
    }
}

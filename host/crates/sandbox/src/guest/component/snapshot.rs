//! A snapshot is a component whose initial state already has its settings applied, so that requests
//! skip a slow `configure`.
//!
//! A snapshot costs a compile for each value of the settings, so it is made only where `configure`
//! is measured to be slow. A module with a prepare step never gets one.

use std::time::Duration;

use tokio::time::Instant;
use tollgate_api::digest::Digest;
use wasmtime::Store;
use wasmtime::component::{Instance, Lift};
use wasmtime_wizer::{ComponentInstanceState, Wizer};

use super::{ComponentGuest, Context, Host, Imports};
use crate::runtime::{Compiling, cpu};

/// `configure` is slow if it takes this long, about the cost of a whole request, plus a multiple of
/// the time to instantiate. The multiple adjusts for the speed of the machine.
const SLOW: Duration = Duration::from_micros(60);
/// Compiling a snapshot of a larger module would hold up a reload for too long.
const MAX_SNAPSHOTTED_BYTES: usize = 8 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

impl ComponentGuest {
    /// Whether configuring is slow, and gives the same state every time.
    pub async fn deserves_snapshot(&self, context: &Context) -> bool {
        const TRIES: usize = 5;
        if self.is_prepared() {
            return false;
        }
        let mut instantiating = Duration::MAX;
        let mut configuring = Duration::MAX;
        for _ in 0..TRIES {
            let time = |mut store| async move {
                // CPU time, since a busy machine must not make every policy look slow.
                let (instance, first) =
                    cpu::timed_future(self.pre.instantiate_async(&mut store)).await;
                let (configured, second) =
                    cpu::timed_future(self.configure(&mut store, instance?, context)).await;
                configured?;
                Ok((first, second, store.data().abi.is_untouched()))
            };
            let deadline = Instant::now() + PATIENCE;
            let Ok((first, second, true)) = context
                .sandbox
                .run(&context.allowance, deadline, Imports::new(context), time)
                .await
            else {
                return false;
            };
            // The quickest try is the one least disturbed.
            instantiating = instantiating.min(first);
            configuring = configuring.min(second);
            if configuring < SLOW {
                return false;
            }
        }
        configuring > SLOW + 4 * instantiating
    }

    /// Configures an instance, and compiles its state as a new component. Blocks while compiling.
    pub async fn snapshot(context: &Context, wasm: &[u8]) -> wasmtime::Result<Self> {
        wasmtime::ensure!(wasm.len() <= MAX_SNAPSHOTTED_BYTES, "the module is over 8 MiB");
        let sandbox = &context.sandbox;
        let policy = &context.allowance.policy;
        let _progress = Compiling::start(format!("a snapshot of policy {policy}"), wasm);
        let mut wizer = Wizer::new();
        let wizer = &*wizer.keep_init_func(true);
        let (layout, instrumented) = wizer.instrument_component(wasm)?;
        let layout = &layout;
        let probe = &Self::load(sandbox, &instrumented, Digest::of(&instrumented))?;
        let capture = |mut store| async move {
            let instance = probe.configured(&mut store, context).await?;
            wasmtime::ensure!(store.data().abi.is_untouched(), "configuring calls the host");
            let mut reader = Reader { store, instance, failure: None };
            let configured = wizer.snapshot_component(layout, &mut reader).await;
            reader.failure.map_or(configured, Err)
        };
        let deadline = Instant::now() + PATIENCE;
        let configured =
            sandbox.run(&context.allowance, deadline, Imports::new(context), capture).await?;
        let loaded = Self::load(sandbox, &configured, Digest::of(&configured))?;
        let snapshot = Self { is_configured: true, ..loaded };
        snapshot.load_builtins(sandbox)?;
        Ok(snapshot)
    }
}

/// Reads an instance's state through the accessors that instrumenting added.
struct Reader {
    store: Store<Host>,
    instance: Instance,
    /// `ComponentInstanceState` cannot return errors, so the first one is kept here.
    failure: Option<wasmtime::Error>,
}

impl Reader {
    async fn read<R: Lift + Default + Send + Sync + 'static>(
        &mut self,
        interface: &str,
        function: &str,
    ) -> R {
        let Self { store, instance, failure } = self;
        let call = async {
            let interface = instance.get_export_index(&mut *store, None, interface);
            let export = instance.get_export_index(&mut *store, interface.as_ref(), function);
            let export = export.ok_or_else(|| wasmtime::format_err!("no accessor {function}"))?;
            instance
                .get_typed_func::<(), (R,)>(&mut *store, export)?
                .call_async(&mut *store, ())
                .await
        };
        call.await
            .map_err(|error| failure.get_or_insert(error))
            .map(|(value,)| value)
            .unwrap_or_default()
    }
}

impl ComponentInstanceState for Reader {
    async fn call_func_ret_list_u8(
        &mut self,
        interface: &str,
        function: &str,
        contents: impl FnOnce(&[u8]) + Send,
    ) {
        contents(&self.read::<Vec<u8>>(interface, function).await);
    }

    async fn call_func_ret_s32(&mut self, interface: &str, function: &str) -> i32 {
        self.read(interface, function).await
    }

    async fn call_func_ret_s64(&mut self, interface: &str, function: &str) -> i64 {
        self.read(interface, function).await
    }

    async fn call_func_ret_f32(&mut self, interface: &str, function: &str) -> u32 {
        self.read::<f32>(interface, function).await.to_bits()
    }

    async fn call_func_ret_f64(&mut self, interface: &str, function: &str) -> u64 {
        self.read::<f64>(interface, function).await.to_bits()
    }
}

//! This module runs waPC, in which the guest pulls its input and pushes its reply through host
//! functions.

use tokio::time::Instant;
use tollgate_api::review::Fault;
use tracing::Level;
use wasmtime::{Caller, InstancePre, Linker, Module, Store, ensure};
use wasmtime_wasi::p1::WasiP1Ctx;

use super::{Operation, capabilities, start};
use crate::guest::{Context, linear};
use crate::lookup::Grants;
use crate::runtime::{State, sleep};

const ENTRY: &str = "__guest_call";

type Host = State<Exchange>;

#[derive(Default)]
struct Exchange {
    grants: Grants,
    operation: &'static str,
    input: Vec<u8>,
    reply: Vec<u8>,
    error: Vec<u8>,
    /// The reply to the guest's last host call. `host_error` holds its error.
    host_reply: Vec<u8>,
    host_error: Vec<u8>,
    /// Made on first use.
    wasi: Option<Box<WasiP1Ctx>>,
}

pub struct Wapc(InstancePre<Host>);

impl Wapc {
    pub(super) fn link(module: &Module) -> wasmtime::Result<Self> {
        ensure!(module.get_export(ENTRY).is_some(), "it does not export {ENTRY}");
        let mut linker = Linker::new(module.engine());
        sleep::link_p1(&mut linker, |host: &mut Host| {
            host.abi.wasi.get_or_insert_with(|| Box::new(host.output.wasi().build_p1()))
        })?;
        link_guest_call(&mut linker)?;
        link_host_call(&mut linker)?;
        linker.instantiate_pre(module).map(Self)
    }

    pub(super) async fn call(
        &self,
        context: &Context,
        deadline: Instant,
        operation: Operation,
        input: Vec<u8>,
    ) -> Result<Vec<u8>, Fault> {
        let name = match operation {
            Operation::Validate => "validate",
            Operation::ValidateSettings => "validate_settings",
        };
        let lengths = (name.len() as u32, input.len() as u32);
        let grants = context.grants.clone();
        let exchange = Exchange { grants, operation: name, input, ..Exchange::default() };
        let call = |mut store: Store<Host>| async move {
            let instance = self.0.instantiate_async(&mut store).await?;
            for initialiser in ["_initialize", "_start", "wapc_init"] {
                start(&mut store, instance, initialiser).await?;
            }
            let entry = instance.get_typed_func::<_, u32>(&mut store, ENTRY)?;
            let succeeded = entry.call_async(&mut store, lengths).await? != 0;
            let Exchange { reply, error, .. } = &mut store.data_mut().abi;
            let error = String::from_utf8_lossy(error).into_owned();
            match operation {
                _ if succeeded => Ok(std::mem::take(reply)),
                Operation::Validate => Err(Fault::Error(error).into()),
                Operation::ValidateSettings => Err(Fault::Settings(error).into()),
            }
        };
        context.sandbox.run(&context.allowance, deadline, exchange, call).await
    }
}

fn with_memory<T>(
    mut caller: Caller<'_, Host>,
    work: impl FnOnce(&mut [u8], &mut Host) -> Result<T, Fault>,
) -> wasmtime::Result<T> {
    let (memory, host) = linear::memory(&mut caller)?.data_and_store_mut(&mut caller);
    Ok(work(memory, host)?)
}

type Buffer = fn(&mut Exchange) -> &mut Vec<u8>;

fn link_guest_call(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    linker.func_wrap("wapc", "__guest_request", |caller: Caller<'_, Host>, name, input| {
        with_memory(caller, |memory, host| {
            linear::write(memory, name, host.abi.operation.as_bytes())?;
            linear::write(memory, input, &host.abi.input)
        })
    })?;
    let outputs: [(_, Buffer); 2] =
        [("__guest_response", |all| &mut all.reply), ("__guest_error", |all| &mut all.error)];
    for (name, buffer) in outputs {
        linker.func_wrap("wapc", name, move |caller: Caller<'_, Host>, address, length| {
            with_memory(caller, |memory, host| {
                *buffer(&mut host.abi) = linear::slice(memory, address, length)?.to_vec();
                Ok(())
            })
        })?;
    }
    linker.func_wrap("wapc", "__console_log", |caller: Caller<'_, Host>, address, length| {
        with_memory(caller, |memory, host| {
            host.output.log(Level::INFO, linear::slice(memory, address, length)?);
            Ok(())
        })
    })?;
    Ok(())
}

fn link_host_call(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    linker.func_wrap_async(
        "wapc",
        "__host_call",
        |mut caller: Caller<'_, Host>, spans: capabilities::Spans| {
            Box::new(async move {
                let grants = caller.data().abi.grants.clone();
                let answer = capabilities::call(&mut caller, spans, grants).await?;
                let succeeded = answer.is_ok();
                let exchange = &mut caller.data_mut().abi;
                (exchange.host_reply, exchange.host_error) = match answer {
                    Ok(reply) => (reply, Vec::new()),
                    Err(error) => (Vec::new(), error.into_bytes()),
                };
                Ok(u32::from(succeeded))
            })
        },
    )?;
    let results: [(_, Buffer); 2] = [
        ("__host_response", |all| &mut all.host_reply),
        ("__host_error", |all| &mut all.host_error),
    ];
    for (name, buffer) in results {
        linker.func_wrap("wapc", &format!("{name}_len"), move |mut caller: Caller<'_, Host>| {
            buffer(&mut caller.data_mut().abi).len() as u32
        })?;
        linker.func_wrap("wapc", name, move |caller: Caller<'_, Host>, address| {
            with_memory(caller, |memory, host| {
                linear::write(memory, address, buffer(&mut host.abi))
            })
        })?;
    }
    Ok(())
}

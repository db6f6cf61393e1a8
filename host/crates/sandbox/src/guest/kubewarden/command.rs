//! This module runs Kubewarden's WASI mode, in which a policy is a command that reads standard
//! input and writes standard output.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use tokio::io::AsyncRead;
use tokio::time::Instant;
use tollgate_api::review::Fault;
use wasmtime::{Caller, InstancePre, Linker, Module, Store, ensure};
use wasmtime_wasi::cli::{IsTerminal, StdinStream};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::p2::{InputStream, Pollable, StreamError, StreamResult};

use super::{Operation, capabilities, start};
use crate::guest::{Context, linear};
use crate::lookup::Grants;
use crate::runtime::{State, sleep};

/// The limit on host-call answers that the guest has not read, which lie outside its memory cap.
const MAX_UNREAD_BYTES: usize = 64 << 20;

type Host = State<Streams>;

struct Streams {
    grants: Grants,
    argument: &'static str,
    stdin: Stdin,
    stdout: MemoryOutputPipe,
    wasi: Option<WasiP1Ctx>,
}

pub struct Command(InstancePre<Host>);

impl Command {
    pub(super) fn link(module: &Module) -> wasmtime::Result<Self> {
        ensure!(module.get_export("_start").is_some(), "it does not export _start");
        let mut linker = Linker::new(module.engine());
        sleep::link_p1(&mut linker, |host: &mut Host| {
            let Streams { argument, stdin, stdout, wasi, .. } = &mut host.abi;
            wasi.get_or_insert_with(|| {
                let mut wasi = host.output.wasi();
                wasi.args(&["policy.wasm", argument]).stdin(stdin.clone()).stdout(stdout.clone());
                wasi.build_p1()
            })
        })?;
        for name in ["host", "kubewarden:javy/host"] {
            linker.func_wrap_async(name, "call", |caller, spans| {
                Box::new(host_call(caller, spans))
            })?;
        }
        linker.instantiate_pre(module).map(Self)
    }

    pub(super) async fn call(
        &self,
        context: &Context,
        deadline: Instant,
        operation: Operation,
        input: Vec<u8>,
    ) -> Result<Bytes, Fault> {
        let streams = Streams {
            grants: context.grants.clone(),
            argument: match operation {
                Operation::Validate => "validate",
                Operation::ValidateSettings => "validate-settings",
            },
            stdin: Stdin(Arc::new(Mutex::new(input.into()))),
            stdout: MemoryOutputPipe::new(linear::MAX_REPLY_BYTES),
            wasi: None,
        };
        let call = |mut store: Store<Host>| async move {
            let instance = self.0.instantiate_async(&mut store).await?;
            start(&mut store, instance, "_start").await?;
            Ok(store.data().abi.stdout.contents())
        };
        context.sandbox.run(&context.allowance, deadline, streams, call).await
    }
}

/// Success is 0 here, and 1 in waPC. The answer or the error follows on standard input.
async fn host_call(
    mut caller: Caller<'_, Host>,
    spans: capabilities::Spans,
) -> wasmtime::Result<u32> {
    let grants = caller.data().abi.grants.clone();
    let answer = capabilities::call(&mut caller, spans, grants).await?;
    let failed = answer.is_err();
    let mut unread = caller.data().abi.stdin.unread();
    ensure!(unread.len() < MAX_UNREAD_BYTES, "it does not read the answers to its host calls");
    unread.extend(answer.unwrap_or_else(String::into_bytes));
    Ok(failed.into())
}

/// Standard input that can grow after its end was read, since host calls append their answers.
#[derive(Clone)]
struct Stdin(Arc<Mutex<VecDeque<u8>>>);

impl Stdin {
    fn unread(&self) -> MutexGuard<'_, VecDeque<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl IsTerminal for Stdin {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdinStream for Stdin {
    /// Only WASI 0.3 reads this way, and it is not linked.
    fn async_stream(&self) -> Box<dyn AsyncRead + Send + Sync> {
        Box::new(tokio::io::empty())
    }

    fn p2_stream(&self) -> Box<dyn InputStream> {
        Box::new(self.clone())
    }
}

impl InputStream for Stdin {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let mut unread = self.unread();
        match unread.len() {
            0 => Err(StreamError::Closed),
            length => Ok(unread.drain(..size.min(length)).collect()),
        }
    }
}

#[async_trait::async_trait]
impl Pollable for Stdin {
    async fn ready(&mut self) {}
}

//! This module drives OPA's WebAssembly ABI, from version 1.1 on.

use std::collections::BTreeMap;
use std::sync::Arc;

use tollgate_api::review::Fault;
use tracing::Level;
use wasmtime::error::Context;
use wasmtime::{
    AsContextMut, Caller, Instance, InstancePre, Linker, Memory, Module, Store, WasmParams,
    WasmResults, ensure,
};

use super::dialect::Data;
use super::input::Input;
use super::memory::NOWHERE;
use crate::guest::builtins::{Builtins, HasSession, Session};
use crate::guest::linear::{self, MAX_REPLY_BYTES};
use crate::runtime::State;

/// The id of the first entrypoint that was given to `opa build`.
pub const ENTRYPOINT: u32 = 0;

pub type Host = State<Evaluation>;

/// The builtins that a module leaves to its host.
pub struct Imported {
    /// By the ids with which the module calls them.
    pub names: BTreeMap<u32, String>,
    pub builtins: Builtins<Evaluation>,
}

#[derive(Default)]
pub struct Evaluation {
    imported: Option<Arc<Imported>>,
    session: Session,
    vm: Option<Vm>,
}

impl Evaluation {
    pub fn new(imported: Option<Arc<Imported>>) -> Self {
        Self { imported, ..Self::default() }
    }
}

impl HasSession for Evaluation {
    fn session(&mut self) -> &mut Session {
        &mut self.session
    }
}

pub fn link(module: &Module) -> wasmtime::Result<InstancePre<Host>> {
    ensure!(module.get_export("memory").is_some(), "it is from a very old OPA; build it again");
    let mut linker = Linker::new(module.engine());
    linker.func_wrap("env", "opa_abort", |mut caller: Caller<'_, Host>, address| {
        let memory = linear::memory(&mut caller)?;
        let text = linear::terminated(memory.data(&caller), address, MAX_REPLY_BYTES)?;
        wasmtime::Result::<()>::Err(Fault::Error(String::from_utf8_lossy(text).into()).into())
    })?;
    linker.func_wrap("env", "opa_println", |mut caller: Caller<'_, Host>, address| {
        let memory = linear::memory(&mut caller)?;
        let text = linear::terminated(memory.data(&caller), address, MAX_REPLY_BYTES)?;
        caller.data().output.log(Level::INFO, text);
        wasmtime::Result::<()>::Ok(())
    })?;
    macro_rules! builtin {
        ($name:literal $(, $argument:ident)*) => {
            linker.func_wrap_async("env", $name, |caller, (id, _, $($argument),*): (u32, u32, $(builtin!(@type $argument)),*)| {
                Box::new(call_builtin(caller, id, vec![$($argument),*]))
            })?;
        };
        (@type $argument:ident) => { u32 };
    }
    builtin!("opa_builtin0");
    builtin!("opa_builtin1", a);
    builtin!("opa_builtin2", a, b);
    builtin!("opa_builtin3", a, b, c);
    builtin!("opa_builtin4", a, b, c, d);
    linker.instantiate_pre(module)
}

/// As in OPA, a builtin that is given the wrong arguments is undefined, which is address 0.
async fn call_builtin(
    mut caller: Caller<'_, Host>,
    id: u32,
    addresses: Vec<u32>,
) -> wasmtime::Result<u32> {
    let imported = caller.data().abi.imported.clone().context("it called no known builtin")?;
    let name = imported.names.get(&id).context("it called no known builtin")?;
    // Each level of nesting would take a stack from the pool that all policies share.
    let vm = caller.data_mut().abi.vm.take().context("it called a builtin from within another")?;
    let mut arguments = vec![b'['];
    for address in addresses {
        if arguments.len() > 1 {
            arguments.push(b',');
        }
        let dump = vm.call(&mut caller, "opa_value_dump", address).await?;
        arguments.extend(linear::terminated(vm.memory.data(&caller), dump, MAX_REPLY_BYTES)?);
    }
    arguments.push(b']');
    let result = match imported.builtins.call(&mut caller, name, arguments).await? {
        Some(result) => vm.put(&mut caller, "opa_value_parse", &result).await?,
        None => 0,
    };
    caller.data_mut().abi.vm = Some(vm);
    Ok(result)
}

#[derive(Clone, Copy)]
pub struct Vm {
    instance: Instance,
    memory: Memory,
}

impl Vm {
    pub async fn start(pre: &InstancePre<Host>, store: &mut Store<Host>) -> wasmtime::Result<Self> {
        let instance = pre.instantiate_async(&mut *store).await?;
        let memory = instance.get_memory(&mut *store, "memory").context("it exports no memory")?;
        let vm = Self { instance, memory };
        store.data_mut().abi.vm = Some(vm);
        Ok(vm)
    }

    /// The JSON of the result set.
    pub async fn evaluate(
        self,
        store: &mut Store<Host>,
        Input { json, withheld }: &Input,
        data: &Data,
    ) -> wasmtime::Result<Vec<u8>> {
        let input = self.put(store, "opa_json_parse", json).await?;
        // The module takes two values at one address for equal, so each gets its own.
        for (path, nowhere) in withheld.iter().zip(NOWHERE..) {
            let path = self.put(store, "opa_json_parse", path.as_bytes()).await?;
            let status: u32 =
                self.call(store, "opa_value_add_path", (input, path, nowhere)).await?;
            ensure!(status == 0, "it could not change its input");
        }
        let length = data.pieces().map(<[u8]>::len).sum();
        let write = |memory: &mut [u8], start: u32| {
            let mut at = start;
            crate::sized_work(length, || {
                data.pieces().try_for_each(|piece| {
                    linear::write(memory, at, piece)
                        .map(|()| at = at.saturating_add(piece.len() as u32))
                })
            })
        };
        let data = self.put_with(store, "opa_json_parse", length, write).await?;
        let context: u32 = self.call(store, "opa_eval_ctx_new", ()).await?;
        for (setter, value) in [
            ("opa_eval_ctx_set_input", input),
            ("opa_eval_ctx_set_data", data),
            ("opa_eval_ctx_set_entrypoint", ENTRYPOINT),
        ] {
            self.call::<_, ()>(store, setter, (context, value)).await?;
        }
        let status: u32 = self.call(store, "eval", context).await?;
        ensure!(status == 0, "the evaluation ended with status {status}");
        let results = self.call(store, "opa_eval_ctx_get_result", context).await?;
        self.json(store, results).await
    }

    /// The ids of the module's `builtins` or `entrypoints`, by name.
    pub async fn table(
        self,
        store: &mut Store<Host>,
        name: &str,
    ) -> wasmtime::Result<BTreeMap<String, u32>> {
        let table = self.call(store, name, ()).await?;
        Ok(serde_json::from_slice(&self.json(store, table).await?)?)
    }

    async fn json(self, store: &mut Store<Host>, value: u32) -> wasmtime::Result<Vec<u8>> {
        let text = self.call(store, "opa_json_dump", value).await?;
        Ok(linear::terminated(self.memory.data(store), text, MAX_REPLY_BYTES)?.to_vec())
    }

    async fn put(
        self,
        store: &mut (impl AsContextMut<Data = Host> + Send),
        parser: &str,
        text: &[u8],
    ) -> wasmtime::Result<u32> {
        let write = |memory: &mut [u8], at| linear::write(memory, at, text);
        self.put_with(store, parser, text.len(), write).await
    }

    /// Has the guest parse the `length` bytes that `write` puts at the address that it is given.
    async fn put_with(
        self,
        store: &mut (impl AsContextMut<Data = Host> + Send),
        parser: &str,
        length: usize,
        write: impl FnOnce(&mut [u8], u32) -> Result<(), Fault>,
    ) -> wasmtime::Result<u32> {
        let length = u32::try_from(length)?;
        let address = self.call(store, "opa_malloc", length).await?;
        write(self.memory.data_mut(&mut *store), address)?;
        let value = self.call(store, parser, (address, length)).await?;
        ensure!(value != 0, "it could not parse its input");
        Ok(value)
    }

    async fn call<P: WasmParams + Sync, R: WasmResults + Sync>(
        self,
        store: &mut (impl AsContextMut<Data = Host> + Send),
        name: &str,
        parameters: P,
    ) -> wasmtime::Result<R> {
        let function = self.instance.get_typed_func(&mut *store, name)?;
        function.call_async(store, parameters).await
    }
}

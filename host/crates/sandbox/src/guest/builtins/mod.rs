//! This module runs Rego's builtins for a guest that calls them.
//!
//! The builtins are a core module, built from `policies/rego-builtins`. The first call of an
//! evaluation instantiates it in the caller's own store, so one meter counts the time and the
//! memory of both.

mod signatures;

use jiff::Timestamp;
use tollgate_api::review::Fault;
use tracing::Level;
use wasmtime::error::Context;
use wasmtime::{AsContextMut, Caller, InstancePre, Linker, Memory, TypedFunc};

use super::linear;
use crate::runtime::{Sandbox, State};

/// The builtins' module, linked for the stores of one ABI.
pub struct Builtins<A: 'static>(InstancePre<State<A>>);

/// What the builtins keep from one call to the next within an evaluation.
#[derive(Default)]
pub struct Session {
    instance: Option<Instance>,
    now: Option<i64>,
}

/// The state of an ABI whose guests call builtins.
pub trait HasSession: Send + 'static {
    fn session(&mut self) -> &mut Session;
}

struct Instance {
    instance: wasmtime::Instance,
    memory: Memory,
    /// Takes the length of the next input, and returns the address to write it to.
    reserve: TypedFunc<u32, u32>,
    /// Takes the length of the name that starts the input, and the time. Returns the address of
    /// the result in its upper half, and the length in its lower half.
    call: TypedFunc<(u32, i64), u64>,
}

impl Session {
    /// The session of the next evaluation in the same store.
    pub fn renewed(self) -> Self {
        Self { instance: self.instance, now: None }
    }

    /// The nanoseconds since 1970, which Rego holds still throughout an evaluation.
    pub fn now(&mut self) -> i64 {
        *self.now.get_or_insert_with(|| Timestamp::now().as_nanosecond() as i64)
    }
}

impl<A: HasSession> Builtins<A> {
    /// Blocks while the module compiles, which happens once in a process.
    pub fn load(sandbox: &Sandbox) -> Result<Self, Fault> {
        Self::link(sandbox)
            .map_err(|error| Fault::Unavailable(format!("it needs Rego's builtins: {error:#}")))
    }

    fn link(sandbox: &Sandbox) -> wasmtime::Result<Self> {
        let mut linker = Linker::new(sandbox.engine());
        linker.func_wrap("host", "fail", |mut caller: Caller<'_, State<A>>, address, length| {
            let text = linear::slice(linear::memory(&mut caller)?.data(&caller), address, length)?;
            wasmtime::Result::<()>::Err(Fault::Error(String::from_utf8_lossy(text).into()).into())
        })?;
        linker.func_wrap(
            "host",
            "trace",
            |mut caller: Caller<'_, State<A>>, address, length| {
                let text =
                    linear::slice(linear::memory(&mut caller)?.data(&caller), address, length)?;
                caller.data().output.log(Level::DEBUG, text);
                wasmtime::Result::<()>::Ok(())
            },
        )?;
        signatures::link(&mut linker)?;
        Ok(Self(linker.instantiate_pre(&sandbox.rego_builtins()?)?))
    }

    /// `arguments` is an array in Rego's syntax for values. So is the result, unless it is undefined.
    pub async fn call(
        &self,
        store: &mut (impl AsContextMut<Data = State<A>> + Send),
        name: &str,
        arguments: Vec<u8>,
    ) -> wasmtime::Result<Option<Vec<u8>>> {
        let instance = self.with_input(store, name, arguments).await?;
        let now = session(store, Session::now);
        let span = instance.call.call_async(&mut *store, (name.len() as u32, now)).await?;
        let result =
            linear::slice(instance.memory.data(&*store), (span >> 32) as u32, span as u32)?;
        let result = (!result.is_empty()).then(|| result.to_vec());
        session(store, |session| session.instance = Some(instance));
        Ok(result)
    }

    /// Fails with each of these names that is not a builtin.
    pub async fn check(
        &self,
        store: &mut (impl AsContextMut<Data = State<A>> + Send),
        names: &[&str],
    ) -> wasmtime::Result<()> {
        let started = self.with_input(store, &names.join("\n"), Vec::new()).await?;
        let check = started.instance.get_typed_func::<(), ()>(&mut *store, "check")?;
        check.call_async(store, ()).await
    }

    /// Takes the instance from the session, or starts it, and gives it its next input.
    async fn with_input(
        &self,
        store: &mut (impl AsContextMut<Data = State<A>> + Send),
        name: &str,
        arguments: Vec<u8>,
    ) -> wasmtime::Result<Instance> {
        let instance = match session(store, |session| session.instance.take()) {
            Some(instance) => instance,
            None => self.instantiate(store).await?,
        };
        let length = u32::try_from(name.len() + arguments.len())?;
        let address = instance.reserve.call_async(&mut *store, length).await?;
        let memory = instance.memory.data_mut(&mut *store);
        linear::write(memory, address, name.as_bytes())?;
        linear::write(memory, address.saturating_add(name.len() as u32), &arguments)?;
        Ok(instance)
    }

    async fn instantiate(
        &self,
        store: &mut (impl AsContextMut<Data = State<A>> + Send),
    ) -> wasmtime::Result<Instance> {
        // A policy's limit was chosen for its own module, and should not have to fit our tables.
        store.as_context_mut().data_mut().exempt_next_image();
        let instance = self.0.instantiate_async(&mut *store).await?;
        Ok(Instance {
            instance,
            memory: instance.get_memory(&mut *store, "memory").context("no memory is exported")?,
            reserve: instance.get_typed_func(&mut *store, "reserve")?,
            call: instance.get_typed_func(&mut *store, "call")?,
        })
    }
}

fn session<A: HasSession, T>(
    store: &mut impl AsContextMut<Data = State<A>>,
    work: impl FnOnce(&mut Session) -> T,
) -> T {
    work(store.as_context_mut().data_mut().abi.session())
}

//! This module runs Tollgate's own ABI: components built against `wit/`.

mod snapshot;

use bytes::Bytes;
use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_api::review::{Fault, Request, Verdict};
use tracing::Level;
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentNamedList, ComponentType, HasSelf, Instance,
    InstancePre, Lift, Linker, Lower, ResourceTable, TypedFunc,
};
use wasmtime::{Store, format_err};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use self::bindings::tollgate::policy::{log, lookup, types};
use super::{Context, ModuleError};
use crate::lookup::Grants;
use crate::runtime::{Sandbox, State};

/// The exports are named as imports only to have their types generated.
mod bindings {
    wasmtime::component::bindgen!({
        path: "../../../wit",
        inline: "package tollgate:host; world host {
            import tollgate:policy/log@1.0.0;
            import tollgate:policy/lookup@1.0.0;
            import tollgate:policy/validator@1.0.0;
            import tollgate:policy/mutator@1.0.0;
                }",
        imports: { "tollgate:policy/lookup": trappable },
    });
}

/// Pollables and streams live in the host's memory, outside the guest's cap.
const MAX_RESOURCES: usize = 4096;

type Host = State<Imports>;

struct Imports {
    grants: Grants,
    looked_up: bool,
    /// Made on first use: most policies never call WASI.
    wasi: Option<Box<(WasiCtx, ResourceTable)>>,
}

impl Imports {
    fn new(context: &Context) -> Self {
        Self { grants: context.grants.clone(), looked_up: false, wasi: None }
    }

    /// Whether the guest has learnt nothing from the host: no time, randomness, handle or object.
    fn is_untouched(&self) -> bool {
        self.wasi.is_none() && !self.looked_up
    }
}

/// The WIT's `request`, borrowed so that its bytes are copied only into the guest.
#[derive(ComponentType, Lower)]
#[component(record)]
struct RequestRef<'a> {
    envelope: &'a [u8],
    object: Option<&'a [u8]>,
    #[component(name = "old-object")]
    old_object: Option<&'a [u8]>,
}

pub struct ComponentGuest {
    pre: InstancePre<Host>,
    configure: ComponentExportIndex,
    entries: Vec<(Phase, ComponentExportIndex)>,
    /// Whether the component is a snapshot, whose settings are already applied.
    is_configured: bool,
}

impl ComponentGuest {
    pub fn load(sandbox: &Sandbox, wasm: &[u8]) -> Result<Self, ModuleError> {
        let component: Component = sandbox.compile(wasm).map_err(ModuleError::Compile)?;
        Self::link(sandbox, &component).map_err(ModuleError::Contract)
    }

    fn link(sandbox: &Sandbox, component: &Component) -> wasmtime::Result<Self> {
        let mut linker = Linker::new(sandbox.engine());
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        log::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
        lookup::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
        let export = |interface: &str, function: &str| {
            let name = format!("tollgate:policy/{interface}@1.0.0");
            let interface = component.get_export_index(None, name.as_str())?;
            component.get_export_index(Some(&interface), function)
        };
        let configure = export("settings", "configure")
            .ok_or_else(|| format_err!("it does not export tollgate:policy/settings"))?;
        let entries: Vec<_> = [
            (Phase::Validate, "validator"),
            (Phase::Mutate, "mutator"),
            (Phase::Convert, "converter"),
        ]
        .into_iter()
        .filter_map(|(phase, interface)| Some((phase, export(interface, &phase.to_string())?)))
        .collect();
        if entries.is_empty() {
            return Err(format_err!("it exports no validator, mutator or converter"));
        }
        Ok(Self {
            pre: linker.instantiate_pre(component)?,
            configure,
            entries,
            is_configured: false,
        })
    }

    pub fn phases(&self) -> Vec<Phase> {
        self.entries.iter().map(|(phase, _)| *phase).collect()
    }

    /// Also checks the exports' types, which would otherwise first fail on a request.
    pub async fn check_settings(&self, context: &Context, deadline: Instant) -> Result<(), Fault> {
        let call = |mut store| async move {
            let instance = self.configured(&mut store, context).await?;
            for (phase, entry) in &self.entries {
                let store = &mut store;
                match phase {
                    Phase::Validate => {
                        typed::<(RequestRef,), types::Verdict>(store, instance, entry).map(drop)
                    }
                    Phase::Mutate => {
                        typed::<(RequestRef,), types::Mutation>(store, instance, entry).map(drop)
                    }
                    Phase::Convert => {
                        typed::<(&[u8], &str), Option<Vec<u8>>>(store, instance, entry).map(drop)
                    }
                }?;
            }
            Ok(())
        };
        context.sandbox.run(&context.allowance, deadline, Imports::new(context), call).await
    }

    pub async fn admit(
        &self,
        context: &Context,
        deadline: Instant,
        phase: Phase,
        request: &Request,
        object: Option<&Bytes>,
    ) -> Result<Verdict, Fault> {
        let arguments = (RequestRef {
            envelope: &request.envelope,
            object: object.map(|object| &**object),
            old_object: request.old_object.as_deref(),
        },);
        let (verdict, patch): (types::Verdict, _) = if phase == Phase::Mutate {
            let mutation: types::Mutation = self.call(context, deadline, phase, arguments).await?;
            (mutation.verdict, mutation.patch)
        } else {
            (self.call(context, deadline, phase, arguments).await?, None)
        };
        let types::Verdict { allowed, message, code, warnings, audit_annotations } = verdict;
        Ok(Verdict { allowed, message, code, warnings, audit_annotations, patch })
    }

    pub async fn convert(
        &self,
        context: &Context,
        deadline: Instant,
        object: &[u8],
        desired_api_version: &str,
    ) -> Result<Option<Vec<u8>>, Fault> {
        self.call(context, deadline, Phase::Convert, (object, desired_api_version)).await
    }

    async fn call<P, R>(
        &self,
        context: &Context,
        deadline: Instant,
        phase: Phase,
        arguments: P,
    ) -> Result<R, Fault>
    where
        P: ComponentNamedList + Lower + Send + Sync,
        R: Lift + Send + Sync + 'static,
    {
        let guest = context.snapshot.as_deref().unwrap_or(self);
        let Some((_, entry)) = guest.entries.iter().find(|(exported, _)| *exported == phase) else {
            return Err(Fault::Unavailable(format!("the module cannot {phase}")));
        };
        let call = |mut store| async move {
            let instance = guest.configured(&mut store, context).await?;
            let function = typed::<P, R>(&mut store, instance, entry)?;
            Ok(function.call_async(&mut store, arguments).await?.0.map_err(Fault::Error)?)
        };
        context.sandbox.run(&context.allowance, deadline, Imports::new(context), call).await
    }

    async fn configured(
        &self,
        store: &mut Store<Host>,
        context: &Context,
    ) -> wasmtime::Result<Instance> {
        let instance = self.pre.instantiate_async(&mut *store).await?;
        if !self.is_configured {
            self.configure(store, instance, context).await?;
        }
        Ok(instance)
    }

    async fn configure(
        &self,
        store: &mut Store<Host>,
        instance: Instance,
        context: &Context,
    ) -> wasmtime::Result<()> {
        let configure = typed::<(&[u8],), ()>(store, instance, &self.configure)?;
        Ok(configure.call_async(store, (&context.settings,)).await?.0.map_err(Fault::Settings)?)
    }
}

/// Every export returns a `result<R, string>`.
fn typed<P: ComponentNamedList + Lower, R: Lift>(
    store: &mut Store<Host>,
    instance: Instance,
    export: &ComponentExportIndex,
) -> wasmtime::Result<TypedFunc<P, (Result<R, String>,)>> {
    instance.get_typed_func(store, export)
}

impl log::Host for Host {
    fn log(&mut self, level: log::Level, message: String) {
        let level = match level {
            log::Level::Debug => Level::DEBUG,
            log::Level::Info => Level::INFO,
            log::Level::Warn => Level::WARN,
            log::Level::Error => Level::ERROR,
        };
        self.output.log(level, message.as_bytes());
    }

    fn last_words(&mut self, character: char) {
        self.output.last_words(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

/// A failed look-up traps, so that no guest can take it for an empty answer.
impl lookup::Host for Host {
    fn get(
        &mut self,
        api_version: String,
        kind: String,
        namespace: Option<String>,
        name: String,
    ) -> wasmtime::Result<Option<Vec<u8>>> {
        self.abi.looked_up = true;
        let found = self.abi.grants.get(&api_version, &kind, namespace.as_deref(), &name);
        Ok(found.map_err(Fault::from)?.map(Vec::from))
    }

    fn list(
        &mut self,
        api_version: String,
        kind: String,
        namespace: Option<String>,
    ) -> wasmtime::Result<Vec<Vec<u8>>> {
        self.abi.looked_up = true;
        let found = self.abi.grants.list(&api_version, &kind, namespace.as_deref());
        Ok(found.map_err(Fault::from)?.into_iter().map(Vec::from).collect())
    }
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (ctx, table) = &mut **self.abi.wasi.get_or_insert_with(|| {
            let mut table = ResourceTable::new();
            table.set_max_capacity(MAX_RESOURCES);
            Box::new((self.output.wasi().build(), table))
        });
        WasiCtxView { ctx, table }
    }
}

//! This module runs Tollgate's own ABI: components built against `wit/`.

mod imports;
mod inventory;
mod kinds;
mod lookups;
mod rego;
mod shared;
mod snapshot;
mod stack;

use bytes::Bytes;
use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_api::digest::Digest;
use tollgate_api::review::{Fault, Request, Verdict};
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentNamedList, ComponentType, Instance, InstancePre,
    Lift, Linker, Lower, TypedFunc,
};
use wasmtime::{Store, format_err};

use self::imports::{Host, Imports, Remarks, preparer, types};
use self::rego::LazyBuiltins;
pub use self::shared::{Turn, sharing};
use super::builtins::Builtins;
use super::{Context, ModuleError, contract};
use crate::runtime::Sandbox;

/// The WIT's `request`, borrowed so that its bytes are copied only into the guest.
#[derive(ComponentType, Lower)]
#[component(record)]
struct RequestRef<'a> {
    envelope: &'a [u8],
    object: Option<&'a [u8]>,
    #[component(name = "old-object")]
    old_object: Option<&'a [u8]>,
}

impl<'a> RequestRef<'a> {
    /// `object` is the request's new object, or an excerpt of it.
    fn of(request: &'a Request, object: Option<&'a Bytes>) -> Self {
        Self {
            envelope: &request.envelope,
            object: object.map(|object| &**object),
            old_object: request.old_object.as_deref(),
        }
    }
}

pub struct ComponentGuest {
    pre: InstancePre<Host>,
    configure: ComponentExportIndex,
    prepare: Option<ComponentExportIndex>,
    /// The export through which policies take turns in one instance.
    judge: Option<ComponentExportIndex>,
    entries: Vec<(Phase, ComponentExportIndex)>,
    /// Whether the component is a snapshot, whose settings are already applied.
    is_configured: bool,
    builtins: LazyBuiltins,
}

impl ComponentGuest {
    pub fn load(sandbox: &Sandbox, wasm: &[u8], digest: Digest) -> Result<Self, ModuleError> {
        let linker = Self::linker(sandbox, &LazyBuiltins::default());
        contract::check_component(sandbox, &linker.map_err(ModuleError::Contract)?, wasm)?;
        let component: Component =
            sandbox.compile_hashed(wasm, digest).map_err(ModuleError::Compile)?;
        Self::link(sandbox, &component).map_err(ModuleError::Contract)
    }

    fn linker(sandbox: &Sandbox, builtins: &LazyBuiltins) -> wasmtime::Result<Linker<Host>> {
        let mut linker = Linker::new(sandbox.engine());
        imports::link(&mut linker)?;
        lookups::link(&mut linker)?;
        inventory::link(&mut linker)?;
        stack::link(&mut linker)?;
        rego::link(&mut linker, builtins.clone())?;
        Ok(linker)
    }

    fn link(sandbox: &Sandbox, component: &Component) -> wasmtime::Result<Self> {
        let builtins = LazyBuiltins::default();
        let linker = Self::linker(sandbox, &builtins)?;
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
            prepare: export("preparer", "prepare"),
            judge: export("interpreter", "judge"),
            entries,
            is_configured: false,
            builtins,
        })
    }

    /// Readies Rego's builtins, if the component imports them. Blocks while they compile.
    pub fn load_builtins(&self, sandbox: &Sandbox) -> Result<(), Fault> {
        let component = self.pre.component().component_type();
        let is_imported = component.get_import(self.pre.engine(), rego::INTERFACE).is_some();
        if is_imported && self.builtins.get().is_none() {
            self.builtins.set(Builtins::load(sandbox)?).ok();
        }
        Ok(())
    }

    pub fn phases(&self) -> Vec<Phase> {
        self.entries.iter().map(|(phase, _)| *phase).collect()
    }

    pub fn is_prepared(&self) -> bool {
        self.prepare.is_some()
    }

    /// The capabilities whose interfaces it imports. Unused imports are dropped when it is built.
    pub fn capabilities(&self) -> Vec<String> {
        let component = self.pre.component().component_type();
        let interfaces = crate::capability::interfaces::<Imports>();
        let capability = |(import, _): (&str, _)| {
            let name = import.split('@').next()?;
            Some(interfaces.iter().find(|it| it.name == name)?.capability.to_owned())
        };
        component.imports(self.pre.engine()).filter_map(capability).collect()
    }

    /// None if the component has no prepare step.
    pub async fn prepare(
        &self,
        context: &Context,
        policy: &[u8],
        deadline: Instant,
    ) -> Result<Option<preparer::Preparation>, Fault> {
        let Some(export) = &self.prepare else { return Ok(None) };
        let call = |mut store| async move {
            let instance = self.pre.instantiate_async(&mut store).await?;
            let prepare = typed::<(&[u8], &[u8]), _>(&mut store, instance, export)?;
            let (result,) = prepare.call_async(&mut store, (&context.settings, policy)).await?;
            Ok(Some(result.map_err(Fault::Settings)?))
        };
        context.sandbox.run(&context.allowance, deadline, Imports::new(context), call).await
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
        let arguments = (RequestRef::of(request, object),);
        let imports = Imports::judging(context, request);
        let (mutation, remarks) = if phase == Phase::Mutate {
            self.call(context, imports, deadline, phase, arguments).await?
        } else {
            let (verdict, remarks) =
                self.call(context, imports, deadline, phase, arguments).await?;
            (types::Mutation { verdict, patch: None }, remarks)
        };
        Ok(verdict_of(mutation, remarks, phase))
    }

    pub async fn convert(
        &self,
        context: &Context,
        deadline: Instant,
        object: &[u8],
        desired_api_version: &str,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let imports = Imports::new(context);
        let arguments = (object, desired_api_version);
        Ok(self.call(context, imports, deadline, Phase::Convert, arguments).await?.0)
    }

    async fn call<P, R>(
        &self,
        context: &Context,
        imports: Imports,
        deadline: Instant,
        phase: Phase,
        arguments: P,
    ) -> Result<(R, Remarks), Fault>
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
            let (result,) = function.call_async(&mut store, arguments).await?;
            Ok((result.map_err(Fault::Error)?, std::mem::take(&mut store.data_mut().abi.remarks)))
        };
        context.sandbox.run(&context.allowance, deadline, imports, call).await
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

fn verdict_of(mutation: types::Mutation, remarks: Remarks, phase: Phase) -> Verdict {
    let types::Verdict { allowed, message, code, warnings, audit_annotations } = mutation.verdict;
    Verdict {
        allowed,
        message,
        violations: if allowed { Vec::new() } else { remarks.violations },
        code,
        reason: remarks.reason,
        warnings,
        audit_annotations,
        patch: mutation.patch.filter(|_| phase == Phase::Mutate),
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

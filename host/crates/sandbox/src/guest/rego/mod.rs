//! This module runs Rego that `opa build -t wasm` compiled, in OPA's or Gatekeeper's dialect.

mod dialect;
mod input;
mod memory;
mod vm;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};
use tollgate_api::config::{LookupKind, Phase};
use tollgate_api::review::{Fault, Operation, Request, Verdict};
use wasmtime::{InstancePre, Store};

use self::dialect::Dialect;
use self::input::Input;
use self::vm::{Evaluation, Host, Imported, Vm};
use super::annotation::{Annotation, ExecutionMode};
use super::builtins::Builtins;
use super::linear::{self, Nulls};
use super::{Context, ModuleError};
use crate::runtime::Sandbox;

pub struct RegoGuest {
    pre: InstancePre<Host>,
    /// The dialect that Kubewarden's metadata states, if the module has that metadata.
    declared: Option<Dialect>,
    is_raw: bool,
    /// The kinds that the module reads, according to its metadata.
    needs: Vec<LookupKind>,
    /// Whether its code names the field in which Gatekeeper gives a request's Namespace.
    pub reads_namespace: bool,
    /// Filled on first use, since only a running instance can list its entrypoints and builtins.
    tables: OnceCell<Tables>,
    /// Whether it has ever trapped for want of what an [`Input`] withheld.
    needs_whole_input: AtomicBool,
}

struct Tables {
    dialect: Dialect,
    /// None if the module has all its builtins in itself.
    imported: Option<Arc<Imported>>,
}

impl RegoGuest {
    pub fn load(
        sandbox: &Sandbox,
        wasm: &[u8],
        annotation: Option<&Annotation>,
    ) -> Result<Self, ModuleError> {
        let module =
            sandbox.compile(&memory::with_own_memory(wasm)?).map_err(ModuleError::Compile)?;
        Ok(Self {
            pre: vm::link(&module).map_err(ModuleError::Contract)?,
            declared: annotation.map(|annotation| match annotation.execution_mode {
                ExecutionMode::Gatekeeper => Dialect::Gatekeeper,
                _ => Dialect::Opa,
            }),
            is_raw: annotation.is_some_and(Annotation::is_raw),
            needs: annotation.map(Annotation::lookups).unwrap_or_default().to_vec(),
            reads_namespace: annotation.is_none()
                && [&b"namespaceObject"[..], b"_unstable"]
                    .iter()
                    .any(|name| wasm.windows(name.len()).any(|it| it == *name)),
            tables: OnceCell::new(),
            needs_whole_input: AtomicBool::new(false),
        })
    }

    /// Rego takes any settings, but a module that could not work is refused here.
    pub async fn check_settings(&self, context: &Context, deadline: Instant) -> Result<(), Fault> {
        let tables = self.tables(context, deadline).await?;
        if tables.dialect == Dialect::Opa && !context.settings.starts_with(b"{") {
            return Err(Fault::Settings("they become `data`, so they must be a map".into()));
        }
        // Rego cannot tell a kind that was not granted from one that has no objects.
        let granted = context.grants.stores();
        match self.needs.iter().find(|need| !granted.iter().any(|has| has.kind.kind == need.kind)) {
            Some(kind) => Err(Fault::Error(format!("it reads {kind}; add it to spec.lookups"))),
            None => Ok(()),
        }
    }

    pub async fn admit(
        &self,
        context: &Context,
        deadline: Instant,
        phase: Phase,
        request: &Request,
    ) -> Result<Verdict, Fault> {
        let Tables { dialect, imported } = self.tables(context, deadline).await?;
        let nulls = if self.declared.is_some() { Nulls::Dropped } else { Nulls::Kept };
        let input = match (dialect, self.declared) {
            (Dialect::Gatekeeper, None) => dialect.input(
                &*as_gatekeeper_sends(request, context, deadline).await?,
                nulls,
                &context.settings,
            ),
            _ if self.is_raw => linear::raw_input(request, None),
            _ => dialect.input(request, nulls, &context.settings),
        };
        let data = dialect.data(&context.settings, &context.grants)?;
        let data = &data;
        let run = |input: Input| {
            let call = |mut store: Store<Host>| async move {
                let vm = Vm::start(&self.pre, &mut store).await?;
                vm.evaluate(&mut store, &input, data).await
            };
            context.sandbox.run(
                &context.allowance,
                deadline,
                Evaluation::new(imported.clone()),
                call,
            )
        };
        if !self.needs_whole_input.load(Relaxed) {
            let lean = crate::sized_work(input.len(), || Input::without_managed_fields(&input));
            let withholds = !lean.withheld.is_empty();
            match run(lean).await {
                Err(Fault::Trap(_)) if withholds => self.needs_whole_input.store(true, Relaxed),
                result => return dialect.verdict(&result?, phase),
            }
        }
        dialect.verdict(&run(Input::whole(input)).await?, phase)
    }

    async fn tables(&self, context: &Context, deadline: Instant) -> Result<&Tables, Fault> {
        self.tables.get_or_try_init(|| Box::pin(self.read_tables(context, deadline))).await
    }

    async fn read_tables(&self, context: &Context, deadline: Instant) -> Result<Tables, Fault> {
        let ask = |mut store: Store<Host>| async move {
            let vm = Vm::start(&self.pre, &mut store).await?;
            Ok((
                vm.table(&mut store, "entrypoints").await?,
                vm.table(&mut store, "builtins").await?,
            ))
        };
        let (entrypoints, ids) =
            context.sandbox.run(&context.allowance, deadline, Evaluation::default(), ask).await?;
        let first = entrypoints.into_iter().find(|(_, id)| *id == vm::ENTRYPOINT);
        let by_name = Dialect::of_entrypoint(&first.unwrap_or_default().0);
        let dialect = self.declared.unwrap_or(by_name);
        if ids.is_empty() {
            return Ok(Tables { dialect, imported: None });
        }

        // Compiling the builtins is not the module's doing, so it does not use up the deadline.
        let began = Instant::now();
        let builtins = Builtins::load(&context.sandbox)?;
        let deadline = deadline + began.elapsed();
        let names: Vec<_> = ids.keys().map(String::as_str).collect();
        let check = |mut store: Store<Host>| {
            let builtins = &builtins;
            async move { builtins.check(&mut store, &names).await }
        };
        context.sandbox.run(&context.allowance, deadline, Evaluation::default(), check).await?;
        let names = ids.into_iter().map(|(name, id)| (id, name)).collect();
        Ok(Tables { dialect, imported: Some(Arc::new(Imported { names, builtins })) })
    }
}

/// Gatekeeper adds the request's Namespace, and gives what is being deleted as the object too.
async fn as_gatekeeper_sends<'a>(
    request: &'a Request,
    context: &Context,
    deadline: Instant,
) -> Result<Cow<'a, Request>, Fault> {
    let mut request = Cow::Borrowed(request);
    if request.attributes.operation == Operation::Delete {
        request.to_mut().object = request.old_object.clone();
    }
    if let Some(home) = context.grants.home(&request).filter(|_| request.attributes.is_namespaced())
    {
        let finding = context.grants.find(
            LookupKind::namespaces(),
            request.attributes.namespace.clone(),
            Some(&home),
        );
        let namespace = timeout_at(deadline, finding).await.map_err(|_| Fault::Deadline)??;
        let namespace = namespace
            .ok_or_else(|| Fault::Unavailable("the request's Namespace is not found".into()))?;
        let request = request.to_mut();
        request.extend_envelope("namespaceObject", &namespace);
        request.extend_envelope("_unstable", &[br#"{"namespace":"#, &namespace[..], b"}"].concat());
    }
    Ok(request)
}

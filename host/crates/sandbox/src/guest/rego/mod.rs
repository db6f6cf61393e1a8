//! This module runs Rego that `opa build -t wasm` compiled, in OPA's or Gatekeeper's dialect.

mod builtins;
mod dialect;
mod memory;
mod sprintf;
mod term;
mod vm;

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::OnceCell;
use tokio::time::Instant;
use tollgate_api::config::{LookupKind, Phase};
use tollgate_api::review::{Fault, Request, Verdict};
use wasmtime::{InstancePre, Store};

use self::builtins::Builtin;
use self::dialect::Dialect;
use self::vm::{Evaluation, Host, Vm};
use super::annotation::{Annotation, ExecutionMode};
use super::linear::Nulls;
use super::{Context, ModuleError};
use crate::runtime::Sandbox;

pub struct RegoGuest {
    pre: InstancePre<Host>,
    /// The dialect that Kubewarden's metadata states, if the module has that metadata.
    declared: Option<Dialect>,
    /// The kinds that the module reads, according to its metadata.
    needs: Vec<LookupKind>,
    /// Filled on first use, since only a running instance can list its entrypoints and builtins.
    tables: OnceCell<Tables>,
}

struct Tables {
    dialect: Dialect,
    builtins: Arc<BTreeMap<u32, Builtin>>,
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
            needs: annotation.map(Annotation::lookups).unwrap_or_default().to_vec(),
            tables: OnceCell::new(),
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
        let Tables { dialect, builtins } = self.tables(context, deadline).await?;
        let nulls = if self.declared.is_some() { Nulls::Dropped } else { Nulls::Kept };
        let input = dialect.input(request, nulls, &context.settings);
        let data = dialect.data(&context.settings, &context.grants)?;
        let call = |mut store: Store<Host>| async move {
            let vm = Vm::start(&self.pre, &mut store).await?;
            vm.evaluate(&mut store, &input, &data).await
        };
        let evaluation = Evaluation::new(builtins.clone());
        let result = context.sandbox.run(&context.allowance, deadline, evaluation, call).await?;
        dialect.verdict(&result, phase)
    }

    async fn tables(&self, context: &Context, deadline: Instant) -> Result<&Tables, Fault> {
        let ask = |mut store: Store<Host>| async move {
            let vm = Vm::start(&self.pre, &mut store).await?;
            let entrypoints = vm.table(&mut store, "entrypoints").await?;
            let first = entrypoints.into_iter().find(|(_, id)| *id == vm::ENTRYPOINT);
            let by_name = Dialect::of_entrypoint(&first.unwrap_or_default().0);
            let builtins = builtins::resolve(vm.table(&mut store, "builtins").await?)?;
            Ok(Tables { dialect: self.declared.unwrap_or(by_name), builtins: builtins.into() })
        };
        let evaluation = || Evaluation::new(Arc::default());
        let ask = || context.sandbox.run(&context.allowance, deadline, evaluation(), ask);
        self.tables.get_or_try_init(ask).await
    }
}

/// Asserts that a term parses back from its source, and that `sprintf` never panics.
#[cfg(feature = "fuzz")]
pub fn fuzz(input: &[u8]) {
    use self::term::Term;
    let Ok(term) = Term::parse(input.trim_ascii_end()) else { return };
    assert_eq!(Term::parse(term.source().as_bytes()).ok().as_ref(), Some(&term));
    if let Term::Array(items) = &term
        && let [Term::String(format), Term::Array(arguments)] = items.as_slice()
    {
        sprintf::sprintf(format, arguments).ok();
    }
}

//! `Module` is a compiled policy module. It hides which ABI the module speaks from all its callers.

mod annotation;
mod builtins;
mod component;
mod contract;
mod coverage;
mod kubewarden;
mod linear;
mod metadata;
mod needs;
mod rego;
mod surface;

use std::sync::Arc;

pub use annotation::is_offered as has_capability;
use bytes::Bytes;
pub use component::sharing;
pub use coverage::Coverage;
pub use metadata::Metadata;
pub use needs::Needs;
pub use surface::Surface;
use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_api::digest::Digest;
use tollgate_api::review::{Fault, Request, Verdict};

use self::annotation::{Annotation, ExecutionMode};
use self::component::{ComponentGuest, Turn};
use self::kubewarden::KubewardenGuest;
use self::rego::RegoGuest;
use crate::lookup::Grants;
use crate::models::Models;
use crate::runtime::{Allowance, Sandbox, Transcript};
use crate::stack::Symbols;

#[derive(Debug, thiserror::Error)]
pub enum ModuleError {
    #[error("it is not WebAssembly; name the built .wasm file")]
    NotWasm,
    #[error("it is truncated or corrupt ({0}); build or copy it again")]
    Malformed(#[from] wasmparser::BinaryReaderError),
    #[error("it does not compile: {0:#}")]
    Compile(wasmtime::Error),
    #[error("it does not fit Tollgate's contract: {0:#}")]
    Contract(wasmtime::Error),
    #[error("its metadata is invalid: {0}")]
    Metadata(String),
    #[error(
        "it is a core module, and neither Kubewarden's nor Rego; write it on one of Tollgate's SDKs \
         and build it with `tollgate build`, which makes a component"
    )]
    CoreModule,
    #[error("it needs the host capability {0}, which Tollgate lacks")]
    Capability(String),
}

pub struct Module {
    pub digest: Digest,
    pub metadata: Metadata,
    /// Whether it is one of Kubewarden's raw policies, which judge any JSON and no admission request.
    pub is_raw: bool,
    phases: Vec<Phase>,
    abi: Abi,
    symbols: Arc<Symbols>,
}

enum Abi {
    Component(ComponentGuest),
    Kubewarden(KubewardenGuest),
    Rego(RegoGuest),
}

/// What a policy brings to each call of its module.
#[derive(Clone)]
pub struct Context {
    pub sandbox: Arc<Sandbox>,
    pub allowance: Arc<Allowance>,
    /// The settings as JSON, or `{}` if the policy has none, or the bytes prepared from them.
    pub settings: Bytes,
    /// All that the module reads of a new object, if it has said so.
    pub reads: Option<Arc<[String]>>,
    pub grants: Grants,
    pub models: Models,
    /// The module with these settings already applied, where applying them is slow.
    pub snapshot: Option<Arc<ComponentGuest>>,
    /// Whether the module is an embedded interpreter and the policy the cluster's own, so that it
    /// may take turns in one instance with other such policies. See [`sharing`].
    pub shares: bool,
    /// Where it notes the validations and rules that fail, under `tollgate test --coverage`.
    pub coverage: Option<Arc<Coverage>>,
}

impl Context {
    /// What the module is sent of the request's new object.
    fn object_of<'a>(&self, request: &'a Request) -> Option<&'a Bytes> {
        let excerpt = request.excerpt.as_ref().filter(|_| self.reads.is_some());
        excerpt.or(request.object.as_ref())
    }
}

impl Module {
    /// Detects the ABI and compiles the module. Blocks while compiling. `digest` is that of `wasm`.
    pub fn load(sandbox: &Sandbox, wasm: &[u8], digest: Digest) -> Result<Self, ModuleError> {
        if !wasm.starts_with(b"\0asm") {
            return Err(ModuleError::NotWasm);
        }
        if !wasmparser::Parser::is_component(wasm) {
            return Self::load_core(sandbox, wasm, digest);
        }
        let metadata = Metadata::read(wasm)?;
        let guest = ComponentGuest::load(sandbox, wasm, digest)?;
        let phases = guest.phases();
        let symbols = Arc::new(Symbols::of(wasm));
        Ok(Self { digest, metadata, is_raw: false, phases, abi: Abi::Component(guest), symbols })
    }

    fn load_core(sandbox: &Sandbox, wasm: &[u8], digest: Digest) -> Result<Self, ModuleError> {
        let annotation = Annotation::read(wasm)?;
        let annotation = annotation.as_ref();
        let surface = Surface::of(wasm)?;
        contract::check_core_module(&surface).map_err(ModuleError::Contract)?;
        let has = |name: &str| surface.exports.iter().any(|export| export == name);
        let mode = match annotation {
            Some(annotation) => annotation.execution_mode,
            None if has("__guest_call") => ExecutionMode::Wapc,
            None if has("opa_eval_ctx_new") => ExecutionMode::Opa,
            None if has("_start") => ExecutionMode::Wasi,
            None => return Err(ModuleError::CoreModule),
        };
        let abi = match mode {
            ExecutionMode::Wapc => Abi::Kubewarden(KubewardenGuest::wapc(sandbox, wasm)?),
            ExecutionMode::Wasi => Abi::Kubewarden(KubewardenGuest::command(sandbox, wasm)?),
            ExecutionMode::Opa | ExecutionMode::Gatekeeper => {
                Abi::Rego(RegoGuest::load(sandbox, wasm, annotation)?)
            }
        };
        // Kubewarden and Rego modules validate and mutate through the same entry point.
        let mut phases = vec![Phase::Validate, Phase::Mutate];
        if annotation.is_some_and(|annotation| annotation.mutating) {
            phases.reverse();
        }
        let metadata = annotation.map(Annotation::metadata).unwrap_or_default();
        let is_raw = annotation.is_some_and(Annotation::is_raw);
        let symbols = Arc::new(Symbols::of(wasm));
        Ok(Self { digest, metadata, is_raw, phases, abi, symbols })
    }

    pub fn abi(&self) -> &'static str {
        match &self.abi {
            Abi::Component(_) => "component",
            Abi::Kubewarden(KubewardenGuest::Wapc(_)) => "kubewarden-wapc",
            Abi::Kubewarden(KubewardenGuest::Command(_)) => "kubewarden-wasi",
            Abi::Rego(_) => "rego",
        }
    }

    /// The phases in which the module can run. There is at least one, and the default comes first.
    pub fn phases(&self) -> Vec<Phase> {
        self.phases.clone()
    }

    /// Runs the module's prepare step, if it has one, and leaves its result in `context`. `policy`
    /// is the JSON that tells the module how it is used. Blocks while compiling Rego's builtins.
    pub async fn prepare(
        &self,
        context: &mut Context,
        phase: Phase,
        policy: &[u8],
        deadline: Instant,
    ) -> Result<Needs, Fault> {
        let only_its_namespace = matches!(&self.abi, Abi::Rego(guest) if guest.reads_namespace);
        let mut needs = Needs { only_its_namespace, ..Needs::default() };
        if let Abi::Component(guest) = &self.abi {
            let prepare = || guest.prepare(context, policy, deadline);
            let prepared = Transcript::of_loading(&context.allowance, &self.symbols, prepare);
            if let Some(prepared) = prepared.await? {
                needs = Needs::parse(&prepared.needs)?;
                context.settings = prepared.bytes.into();
            } else {
                needs.capabilities = guest.capabilities();
            }
            if needs.rego_builtins || !guest.is_prepared() {
                guest.load_builtins(&context.sandbox)?;
            }
        }
        // The hint of a module that both validates and mutates is its validator's.
        let is_hint_for_phase = phase == Phase::Validate || !self.phases.contains(&Phase::Validate);
        let needs = needs.or(&self.metadata, is_hint_for_phase);
        context.reads = needs.reads.as_deref().map(Arc::from);
        Ok(needs)
    }

    pub async fn check_settings(&self, context: &Context, deadline: Instant) -> Result<(), Fault> {
        let check = || async {
            match &self.abi {
                Abi::Component(guest) => guest.check_settings(context, deadline).await,
                Abi::Kubewarden(guest) => guest.check_settings(context, deadline).await,
                Abi::Rego(guest) => guest.check_settings(context, deadline).await,
            }
        };
        Transcript::of_loading(&context.allowance, &self.symbols, check).await
    }

    /// Makes a snapshot if `configure` is slow enough to need one. `wasm` is the module's own
    /// bytes.
    pub async fn snapshot(&self, context: &Context, wasm: &[u8]) -> Option<Arc<ComponentGuest>> {
        if !matches!(&self.abi, Abi::Component(guest) if guest.deserves_snapshot(context).await) {
            return None;
        }
        let snapshot = ComponentGuest::snapshot(context, wasm).await;
        let policy = &*context.allowance.policy;
        match &snapshot {
            Ok(_) => tracing::info!(
                policy,
                "its settings are slow to apply, so requests start from a snapshot"
            ),
            Err(error) => tracing::warn!(
                policy,
                error = error.to_string(),
                "its settings are slow to apply, and it cannot be snapshotted"
            ),
        }
        snapshot.ok().map(Arc::new)
    }

    /// Validates or mutates.
    pub async fn admit(
        &self,
        context: &Context,
        deadline: Instant,
        phase: Phase,
        request: &Request,
    ) -> Result<Verdict, Fault> {
        if let Abi::Component(guest) = &self.abi
            && context.shares
        {
            let object = context.object_of(request);
            let turn = Turn { module: self.digest, context, deadline, phase, request, object };
            // The output of a turn that is run again is dropped, so that it is logged once.
            if let (Some(mut result), transcript) =
                Transcript::of(&context.allowance, &self.symbols, || guest.take_turn(&turn)).await
            {
                transcript.close(request, &mut result);
                return result;
            }
            tracing::debug!(policy = &*context.allowance.policy, "runs apart");
        }
        let evaluate = || self.evaluate(context, deadline, phase, request);
        let (mut result, transcript) =
            Transcript::of(&context.allowance, &self.symbols, evaluate).await;
        transcript.close(request, &mut result);
        result
    }

    async fn evaluate(
        &self,
        context: &Context,
        deadline: Instant,
        phase: Phase,
        request: &Request,
    ) -> Result<Verdict, Fault> {
        match &self.abi {
            Abi::Component(guest) => {
                guest.admit(context, deadline, phase, request, context.object_of(request)).await
            }
            // Boxed, or each request to a component would carry their larger futures.
            Abi::Kubewarden(guest) => {
                Box::pin(guest.admit(context, deadline, (phase, self.is_raw), request)).await
            }
            Abi::Rego(guest) => Box::pin(guest.admit(context, deadline, phase, request)).await,
        }
    }

    /// None if the module does not convert this group and kind.
    pub async fn convert(
        &self,
        context: &Context,
        deadline: Instant,
        object: &[u8],
        desired_api_version: &str,
    ) -> Result<Option<Vec<u8>>, Fault> {
        match &self.abi {
            Abi::Component(guest) => {
                let convert = || guest.convert(context, deadline, object, desired_api_version);
                let (mut converted, transcript) =
                    Transcript::of(&context.allowance, &self.symbols, convert).await;
                transcript.close_conversion(object, converted.as_mut().err());
                converted
            }
            Abi::Kubewarden(_) | Abi::Rego(_) => {
                Err(Fault::Unavailable("the module cannot convert".into()))
            }
        }
    }
}

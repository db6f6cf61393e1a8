//! A compiled policy module. Nothing above this knows which ABI it speaks.

mod component;
mod metadata;
mod surface;

use std::sync::Arc;

use bytes::Bytes;
use tokio::time::Instant;

pub use metadata::Metadata;
pub use surface::Surface;

use self::component::ComponentGuest;
use crate::config::Phase;
use crate::digest::Digest;
use crate::lookup::Grants;
use crate::review::{Fault, Request, Verdict};
use crate::sandbox::{Allowance, Sandbox};

pub const MAX_MODULE_BYTES: u64 = 128 << 20;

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
    #[error("it is a core module, not a component; build it with `tollgate build`")]
    CoreModule,
}

pub struct Module {
    pub digest: Digest,
    pub metadata: Metadata,
    abi: Abi,
}

enum Abi {
    Component(ComponentGuest),
}

/// What a policy brings to each call of its module.
#[derive(Clone)]
pub struct Context {
    pub sandbox: Arc<Sandbox>,
    pub allowance: Arc<Allowance>,
    /// JSON, `{}` without any.
    pub settings: Bytes,
    pub grants: Grants,
    /// The module with these settings already applied, where applying them is slow.
    pub snapshot: Option<Arc<ComponentGuest>>,
}

impl Module {
    /// It blocks while it compiles.
    pub fn load(sandbox: &Sandbox, wasm: &[u8]) -> Result<Self, ModuleError> {
        if !wasm.starts_with(b"\0asm") {
            return Err(ModuleError::NotWasm);
        }
        let metadata = Metadata::read(wasm)?;
        if !wasmparser::Parser::is_component(wasm) {
            return Err(ModuleError::CoreModule);
        }
        let abi = Abi::Component(ComponentGuest::load(sandbox, wasm)?);
        Ok(Self { digest: Digest::of(wasm), metadata, abi })
    }

    pub fn abi(&self) -> &'static str {
        match &self.abi {
            Abi::Component(_) => "component",
        }
    }

    /// The phases in which it can run; never none.
    pub fn phases(&self) -> Vec<Phase> {
        match &self.abi {
            Abi::Component(guest) => guest.phases(),
        }
    }

    pub async fn check_settings(&self, context: &Context, deadline: Instant) -> Result<(), Fault> {
        match &self.abi {
            Abi::Component(guest) => guest.check_settings(context, deadline).await,
        }
    }

    /// Spares each request a slow `configure`, if it can. `wasm` is the module's own bytes.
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
        match &self.abi {
            Abi::Component(guest) => {
                let excerpt = request.excerpt.as_ref().filter(|_| self.metadata.reads.is_some());
                let object = excerpt.or(request.object.as_ref());
                guest.admit(context, deadline, phase, request, object).await
            }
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
                guest.convert(context, deadline, object, desired_api_version).await
            }
        }
    }
}

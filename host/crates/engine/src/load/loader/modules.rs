//! This module fetches and compiles modules. A load fetches each reference once, and policies with
//! the same module share its code.

use std::borrow::Cow;
use std::sync::{Arc, Weak};

use tollgate_api::digest::Digest;
use tollgate_sandbox::{Compiling, Module, ModuleError};

use super::Loader;
use crate::load::current::Load;
use crate::load::error::{LoadError, ObtainError};
use crate::source::{ModuleRef, SourceError};

impl Loader {
    /// `policy` is the name that an error gives.
    pub(super) async fn module_of(
        &mut self,
        policy: &str,
        reference: &ModuleRef,
        load: &mut Load,
    ) -> Result<Arc<Module>, LoadError> {
        let failed = |cause| LoadError::Module {
            policy: policy.to_owned(),
            module: reference.clone(),
            cause,
        };
        self.module(reference, load).await.map_err(failed)
    }

    async fn module(
        &mut self,
        reference: &ModuleRef,
        load: &mut Load,
    ) -> Result<Arc<Module>, Arc<ObtainError>> {
        if let Some(obtained) = load.modules.get(reference) {
            return obtained.clone();
        }
        let fetched = self.fetch(reference, load).await.map_err(ObtainError::from);
        let obtained = fetched
            .and_then(|wasm| {
                let module = self.compile(reference, &wasm)?;
                load.wasm.insert(module.digest, wasm);
                Ok(module)
            })
            .map_err(Arc::new);
        load.modules.insert(reference.clone(), obtained.clone());
        obtained
    }

    pub async fn fetch(
        &mut self,
        reference: &ModuleRef,
        load: &mut Load,
    ) -> Result<Cow<'static, [u8]>, SourceError> {
        load.reading.module(reference, self.standard, &mut self.registry).await
    }

    pub fn compile(
        &mut self,
        reference: &ModuleRef,
        wasm: &[u8],
    ) -> Result<Arc<Module>, ModuleError> {
        let digest = Digest::of(wasm);
        if let Some(shared) = self.modules.get(&digest).and_then(Weak::upgrade) {
            return Ok(shared);
        }
        let _progress = Compiling::start(reference, wasm);
        let module = Arc::new(Module::load(&self.sandbox, wasm, digest)?);
        self.modules.insert(digest, Arc::downgrade(&module));
        Ok(module)
    }
}

//! A `Reading` is one pass over the sources. It remembers each artifact that it fetches, so a tag
//! that moves meanwhile cannot mix two versions.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use tollgate_api::MAX_MODULE_BYTES;
use tollgate_files::Files;
use tollgate_oci::{Fetched, OciRef, Registry, RegistryError, Wait};

use super::{Contents, ModuleRef, Source, SourceError, Standard, bundle};

#[derive(Default)]
pub struct Reading {
    pub files: Files,
    pub wait: Wait,
    artifacts: HashMap<OciRef, Result<Fetched, Arc<RegistryError>>>,
}

impl Reading {
    /// The units of a source, of which there is at least one.
    pub async fn units(&mut self, source: &Source, registry: &mut Registry) -> Vec<Contents> {
        match source {
            Source::Documents(path) => Contents::read_all(path, &mut self.files),
            Source::Values(path) => vec![Contents::read_values(path, &mut self.files)],
            Source::Text { name, text } => Contents::of_text(name, text),
            Source::Module(module) => vec![Contents::bare(module)],
            Source::Artifact(text) => {
                let module = ModuleRef::Oci(text.clone());
                let unit = match self.artifact(&module, registry).await {
                    Ok(fetched) => match fetched.artifact.root() {
                        Some(folder) => bundle::read(&fetched, folder, &mut self.files),
                        None => Contents::bare(&module),
                    },
                    Err(error) => Contents { error: Some(error), ..Contents::default() },
                };
                vec![Contents { origin: text.clone(), ..unit }]
            }
        }
    }

    pub async fn module(
        &mut self,
        module: &ModuleRef,
        standard: Standard,
        registry: &mut Registry,
    ) -> Result<Cow<'static, [u8]>, SourceError> {
        let path = match module {
            ModuleRef::Standard(name) => return Ok(standard.get(name)?.into()),
            ModuleRef::Compiled(_, wasm) => return Ok(wasm.to_vec().into()),
            ModuleRef::File(path) => path.clone(),
            ModuleRef::Oci(_) => {
                let fetched = self.artifact(module, registry).await?;
                if let Some(name) = module.member() {
                    let member = self.member(&fetched, name)?;
                    return Box::pin(self.module(&member, standard, registry)).await;
                }
                let name = fetched.artifact.module().ok_or(SourceError::IsBundle)?;
                bundle::mount(&fetched, &mut self.files).join(name)
            }
        };
        let file = self.files.read(&path, MAX_MODULE_BYTES)?;
        let is_opas_bundle = path.extension().is_some_and(|it| it == "gz");
        Ok(if is_opas_bundle { tollgate_foreign::opa::module_of(&file)? } else { file }.into())
    }

    /// The artifact that this reading fetched for `module`, if any.
    pub fn fetched(&self, module: &ModuleRef) -> Option<&Fetched> {
        self.artifacts.get(&module.artifact()?.ok()?)?.as_ref().ok()
    }

    async fn artifact(
        &mut self,
        module: &ModuleRef,
        registry: &mut Registry,
    ) -> Result<Fetched, SourceError> {
        let reference =
            module.artifact().unwrap_or(Err(RegistryError::Reference)).map_err(Arc::new)?;
        if !self.artifacts.contains_key(&reference) {
            self.artifacts.insert(reference.clone(), registry.get(&reference, self.wait).await);
        }
        Ok(self.artifacts[&reference].clone()?)
    }

    /// The module of one of a bundle's policies.
    fn member(&mut self, fetched: &Fetched, name: &str) -> Result<ModuleRef, SourceError> {
        let folder = fetched.artifact.root().ok_or(SourceError::IsModule)?;
        let Contents { definitions, error, .. } = bundle::read(fetched, folder, &mut self.files);
        error.map_or(Ok(()), Err)?;
        match definitions.iter().find(|each| each.document.name == name) {
            Some(found) if found.module.member().is_none() => Ok(found.module.clone()),
            Some(found) => Err(SourceError::Indirect(found.module.to_string())),
            None => Err(SourceError::NoMember(
                definitions.into_iter().map(|each| each.document.name).collect(),
            )),
        }
    }
}

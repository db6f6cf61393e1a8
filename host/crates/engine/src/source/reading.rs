//! A `Reading` reads the sources for one load. It remembers each artifact that it fetches, so a tag
//! that moves meanwhile cannot mix two versions.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use tollgate_api::MAX_MODULE_BYTES;
use tollgate_files::Files;
use tollgate_kinds::Model;
use tollgate_oci::{Fetched, OciRef, Registry, RegistryError, Wait};

use super::{Contents, Depth, Directory, ModuleRef, Setting, Source, SourceError, Standard};
use super::{bundle, notes, translate};

#[derive(Default)]
pub struct Reading {
    pub files: Files,
    pub wait: Wait,
    artifacts: HashMap<OciRef, Result<Fetched, Arc<RegistryError>>>,
}

pub struct Read {
    /// The units of each source, which has at least one.
    pub units: Vec<Vec<Contents>>,
    /// The setting's model, with the CRDs and snapshots among the sources.
    pub model: Model,
    /// What the sources hold that does nothing, for the user to be told once.
    pub notes: Vec<String>,
}

/// One source before translation.
enum Parsed {
    Directory(Directory),
    Bundle(Directory, Fetched),
    Unit(Box<Contents>),
}

impl Reading {
    /// Reads the sources together, so that a document in one finds what it needs in another.
    pub async fn all(
        &mut self,
        sources: &[Source],
        registry: &mut Registry,
        setting: &Setting,
    ) -> Read {
        let mut parsed = Vec::new();
        for source in sources {
            parsed.push(self.parse(source, registry).await);
        }
        let mut units: Vec<_> = parsed.iter_mut().map(Parsed::take_units).collect();
        let model = translate::all(&mut units, setting);
        let has_policies =
            units.iter().flatten().any(|unit| !unit.definitions.is_empty() || unit.error.is_some());
        let mut read = Read { units: Vec::new(), model, notes: Vec::new() };
        for ((source, parsed), units) in sources.iter().zip(parsed).zip(units) {
            read.notes.extend(notes::of_source(&source.to_string(), &units));
            let whole = |directory: Directory, units| {
                let mut directory = Directory { units, ..directory };
                directory.require_policy(has_policies);
                directory
            };
            read.units.push(match parsed {
                Parsed::Directory(directory) => whole(directory, units).units,
                Parsed::Bundle(directory, fetched) => {
                    let directory = whole(directory, units);
                    read.notes.extend(bundle::unread(&fetched, &directory, &mut self.files));
                    vec![Contents {
                        origin: source.to_string(),
                        ..bundle::merge(&fetched, directory.units)
                    }]
                }
                Parsed::Unit(_) => units,
            });
        }
        read
    }

    async fn parse(&mut self, source: &Source, registry: &mut Registry) -> Parsed {
        let unit = match source {
            Source::Documents(path) => {
                return Parsed::Directory(Directory::read(path, Depth::Tree, &mut self.files));
            }
            Source::Values(path) => Contents::read_values(path, &mut self.files),
            Source::Text { name, text } => Contents::of_text(name, text),
            Source::Module(module) => Contents::bare(module),
            Source::Artifact(text) => {
                let module = ModuleRef::Oci(text.clone());
                match self.artifact(&module, registry).await {
                    Ok(fetched) => match fetched.artifact.root() {
                        Some(folder) => {
                            let directory = bundle::read(&fetched, folder, &mut self.files);
                            return Parsed::Bundle(directory, fetched.clone());
                        }
                        None => Contents::bare(&module),
                    },
                    Err(error) => Contents::failed(text.as_ref(), error),
                }
            }
        };
        Parsed::Unit(unit.into())
    }

    pub async fn module(
        &mut self,
        module: &ModuleRef,
        standard: Standard,
        registry: &mut Registry,
    ) -> Result<Cow<'static, [u8]>, SourceError> {
        let path = match module {
            ModuleRef::Standard(name) => return Ok(standard.get(name)?.into()),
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
        Ok(if is_opas_bundle { super::opa_bundle::module_of(&file)? } else { file }.into())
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
        let (units, _) = bundle::read(fetched, folder, &mut self.files).translated();
        let Contents { definitions, error, .. } = bundle::merge(fetched, units);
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

impl Parsed {
    fn take_units(&mut self) -> Vec<Contents> {
        match self {
            Self::Directory(directory) | Self::Bundle(directory, _) => {
                std::mem::take(&mut directory.units)
            }
            Self::Unit(unit) => vec![std::mem::take(&mut **unit)],
        }
    }
}

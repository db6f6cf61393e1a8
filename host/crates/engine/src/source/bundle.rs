//! A bundle is a directory of documents with the files that they name. This module packs and reads
//! bundles, and refuses any reference to a file outside one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tollgate_api::MAX_MODULE_BYTES;
use tollgate_files::{Files, ReadError, inside};
use tollgate_oci::{Fetched, MAX_BUNDLE_BYTES, RegistryError};

use super::{Contents, ModuleRef, SourceError};

/// The files that a unit's documents name: modules, and the inputs of tests.
fn named_files(unit: &Contents) -> impl Iterator<Item = PathBuf> {
    let modules =
        unit.definitions.iter().flat_map(|each| each.shadow_module.iter().chain([&each.module]));
    let modules = modules.filter_map(|module| match module {
        ModuleRef::File(path) => Some(path.clone()),
        _ => None,
    });
    modules.chain(unit.tests.iter().flat_map(|each| each.test.files(&each.file)))
}

fn escape(path: &Path) -> SourceError {
    SourceError::Registry(RegistryError::Escape(path.display().to_string()).into())
}

/// Makes an artifact's files readable, and returns the path under which they are.
pub(super) fn mount(fetched: &Fetched, files: &mut Files) -> PathBuf {
    let root = PathBuf::from(fetched.reference.to_string());
    files.mount(root.clone(), fetched.artifact.clone());
    root
}

/// Reads the whole bundle as one unit. `folder` is the bundle's folder of documents.
pub(super) fn read(fetched: &Fetched, folder: &Path, files: &mut Files) -> Contents {
    let root = mount(fetched, files);
    let mut whole = Contents {
        origin: fetched.reference.to_string(),
        digest: Some(fetched.artifact.digest),
        bundle: Some(fetched.clone()),
        ..Contents::default()
    };
    for mut unit in Contents::read_all(&root.join(folder), files) {
        let outside = named_files(&unit).find(|path| inside(&root, path).is_none());
        if let Some(outside) = outside {
            unit.error = Some(escape(&outside));
        }
        match unit.error {
            None => {
                whole.definitions.extend(unit.definitions);
                whole.tests.extend(unit.tests);
                whole.exemptions.extend(unit.exemptions);
            }
            Some(cause) => {
                whole.salvaged.extend(unit.definitions.into_iter().map(|each| each.document));
                let file = inside(&root, Path::new(&unit.origin)).unwrap_or_else(|| ".".into());
                whole.error.get_or_insert(SourceError::InFile { file, cause: cause.into() });
            }
        }
        whole.salvaged.extend(unit.salvaged);
    }
    whole
}

/// Collects a directory's documents and the files that they name, by their names in the bundle.
pub fn pack(directory: &Path) -> Result<BTreeMap<String, Bytes>, SourceError> {
    let (mut files, mut paths) = (Files::default(), BTreeSet::new());
    for unit in Contents::read_all(directory, &mut files) {
        paths.extend(named_files(&unit).chain([PathBuf::from(&unit.origin)]));
        if let Some(cause) = unit.error {
            return Err(SourceError::InFile { file: unit.origin.into(), cause: cause.into() });
        }
    }
    let real = |path: &Path| {
        path.canonicalize().map_err(|cause| ReadError::Io { path: path.to_owned(), cause })
    };
    let (mut packed, mut total) = (BTreeMap::new(), 0);
    for path in paths {
        let name = inside(directory, &path).ok_or_else(|| escape(&path))?;
        if !real(&path)?.starts_with(real(directory)?) {
            return Err(escape(&path));
        }
        let contents = files.read(&path, MAX_MODULE_BYTES)?;
        total += contents.len() as u64;
        if total > MAX_BUNDLE_BYTES {
            return Err(ReadError::TooLarge {
                path: directory.to_owned(),
                limit: MAX_BUNDLE_BYTES,
            }
            .into());
        }
        packed.insert(name.to_string_lossy().into_owned(), contents.into());
    }
    Ok(packed)
}

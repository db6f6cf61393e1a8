//! A bundle is a directory of documents with the files that they name. This module packs and reads
//! bundles, and refuses any reference to a file outside one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tollgate_api::MAX_MODULE_BYTES;
use tollgate_files::{Files, ReadError, inside};
use tollgate_oci::{Fetched, MAX_BUNDLE_BYTES, RegistryError};

use super::{Contents, Depth, Directory, ModuleRef, SourceError};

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

/// The bundle's files. `folder` is its folder of documents.
pub(super) fn read(fetched: &Fetched, folder: &Path, files: &mut Files) -> Directory {
    // A bundle of the first type means what it always has, wherever it is served.
    let depth = if fetched.artifact.is_nested { Depth::Tree } else { Depth::Top };
    Directory::read(&mount(fetched, files).join(folder), depth, files)
}

/// A note, if the bundle has documents in subdirectories that are neither read nor named.
pub(super) fn unread(
    fetched: &Fetched,
    directory: &Directory,
    files: &mut Files,
) -> Option<String> {
    let read =
        directory.units.iter().flat_map(|it| named_files(it).chain([it.origin.clone().into()]));
    let read: BTreeSet<_> = read.filter_map(|path| inside(&directory.path, &path)).collect();
    let all = files.walk(&directory.path).ok().filter(|_| !fetched.artifact.is_nested)?;
    let mut all = all.iter().filter_map(|path| inside(&directory.path, path));
    let first = all.find(|name| name.components().count() > 1 && !read.contains(name))?;
    Some(format!(
        "{}: its subdirectories are not read, such as for {first:?}; push it with `tollgate push` if they hold policies",
        fetched.reference
    ))
}

/// Makes one unit of a bundle's translated files.
pub(super) fn merge(fetched: &Fetched, units: Vec<Contents>) -> Contents {
    let root = PathBuf::from(fetched.reference.to_string());
    let mut whole = Contents {
        origin: fetched.reference.to_string(),
        digest: Some(fetched.artifact.digest),
        bundle: Some(fetched.clone()),
        ..Contents::default()
    };
    for mut unit in units {
        let outside = named_files(&unit).find(|path| inside(&root, path).is_none());
        if let Some(outside) = outside {
            unit.error = Some(escape(&outside));
        }
        match unit.error {
            None => {
                whole.definitions.extend(unit.definitions);
                whole.overlays.extend(unit.overlays);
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

pub struct Packed {
    /// By their names in the bundle.
    pub files: BTreeMap<String, Bytes>,
    /// Whether it has documents in subdirectories that are not just a test's inputs.
    pub is_nested: bool,
}

/// Collects a directory's documents and the files that they name. A file of unrelated objects stays
/// behind, since it may hold a Secret.
pub fn pack(directory: &Path) -> Result<Packed, SourceError> {
    let mut files = Files::default();
    let mut paths = BTreeSet::new();
    let mut is_nested = false;
    let (units, _) = Directory::read(directory, Depth::Tree, &mut files).translated();
    for note in super::notes::of_source(&directory.display().to_string(), &units) {
        tracing::warn!("{note}");
    }
    for unit in units {
        if let Some(cause) = unit.error {
            return Err(SourceError::InFile { file: unit.origin.into(), cause: cause.into() });
        } else if !unit.is_unrelated() {
            let file = PathBuf::from(&unit.origin);
            is_nested |= inside(directory, &file).is_some_and(|it| it.components().count() > 1);
            paths.extend(named_files(&unit).chain([file]));
        }
    }
    let real = |path: &Path| {
        path.canonicalize().map_err(|cause| ReadError::Io { path: path.to_owned(), cause })
    };
    let mut packed = BTreeMap::new();
    let mut total = 0;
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
    Ok(Packed { files: packed, is_nested })
}

//! An `Artifact` is the files of one OCI manifest. Each file is a blob that is stored by digest, so
//! no name from a registry ever becomes a path on disk.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use serde::Deserialize;
use tollgate_api::MAX_MODULE_BYTES;
use tollgate_api::digest::Digest;
use tollgate_files::{Tree, inside, is_document};

use super::RegistryError;
use super::layout::{BUNDLE, BUNDLE_FAMILY, NESTED_BUNDLE, TITLE, WASM};
use super::store::Store;

pub const MAX_BUNDLE_BYTES: u64 = 512 << 20;
const MAX_FILES: usize = 10_000;
/// How oras marks a layer that is an archive of a directory.
const UNPACK: &str = "io.deis.oras.content.unpack";
/// The type of a module's layer from before `application/wasm`. Kubewarden's modules have it.
const OLDER_WASM: &str = "application/vnd.wasm.content.layer.v1+wasm";

/// What is read of an artifact's manifest.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Manifest {
    artifact_type: Option<String>,
    pub layers: Vec<Layer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Layer {
    media_type: String,
    digest: String,
    pub size: u64,
    annotations: Option<BTreeMap<String, String>>,
}

pub struct Artifact {
    /// The digest of the manifest.
    pub digest: Digest,
    files: BTreeMap<PathBuf, Digest>,
    layers: Vec<Digest>,
    is_declared_bundle: bool,
    /// Whether the documents in subdirectories count. In any other bundle only those at the top do.
    pub is_nested: bool,
    store: Store,
}

pub(super) fn digest_of(layer: &Layer) -> Result<Digest, RegistryError> {
    layer.digest.parse().map_err(|error| RegistryError::Layout(format!("{error}")))
}

pub(super) fn annotation<'a>(layer: &'a Layer, key: &str) -> Option<&'a str> {
    layer.annotations.as_ref()?.get(key).map(String::as_str)
}

fn is_wasm(layer: &Layer) -> bool {
    [WASM, OLDER_WASM].contains(&layer.media_type.as_str())
}

fn is_module_name(name: &Path) -> bool {
    name.extension().is_some_and(|extension| extension == "wasm")
}

fn check_size(
    name: &str,
    is_module: bool,
    size: u64,
    total: &mut u64,
) -> Result<(), RegistryError> {
    *total = total.saturating_add(size);
    if size > MAX_MODULE_BYTES && (is_module || is_module_name(Path::new(name))) {
        return Err(RegistryError::TooLarge {
            what: format!("the module {name}"),
            limit: MAX_MODULE_BYTES,
        });
    }
    if *total > MAX_BUNDLE_BYTES {
        return Err(too_large());
    }
    Ok(())
}

fn too_large() -> RegistryError {
    RegistryError::TooLarge { what: "the bundle".into(), limit: MAX_BUNDLE_BYTES }
}

/// Reads a manifest, and refuses what is too large before any of it is fetched.
pub(super) fn plan(manifest: &[u8]) -> Result<Manifest, RegistryError> {
    let manifest: Manifest = serde_json::from_slice(manifest).map_err(|_| {
        RegistryError::Layout("its manifest is an index or is malformed; name one artifact".into())
    })?;
    if let Some(newer) = manifest
        .artifact_type
        .as_ref()
        .filter(|kind| kind.starts_with(BUNDLE_FAMILY) && *kind != BUNDLE && *kind != NESTED_BUNDLE)
    {
        return Err(RegistryError::Layout(format!("its type is {newer}; upgrade Tollgate")));
    }
    let mut total = 0;
    for layer in &manifest.layers {
        let title = annotation(layer, TITLE);
        if title.is_none() && !is_wasm(layer) {
            return Err(RegistryError::Layout(format!(
                "it has an unnamed layer of type {}",
                layer.media_type
            )));
        }
        check_size(title.unwrap_or(&layer.digest), is_wasm(layer), layer.size, &mut total)?;
    }
    Ok(manifest)
}

impl Artifact {
    /// Indexes and unpacks the layers, which must already be in the store. Blocks meanwhile.
    pub(super) fn assemble(
        digest: Digest,
        manifest: &Manifest,
        store: Store,
    ) -> Result<Self, RegistryError> {
        let is_nested = manifest.artifact_type.as_deref() == Some(NESTED_BUNDLE);
        let is_declared_bundle = is_nested || manifest.artifact_type.as_deref() == Some(BUNDLE);
        let mut artifact = Self {
            digest,
            files: BTreeMap::new(),
            layers: Vec::new(),
            is_declared_bundle,
            is_nested,
            store,
        };
        let mut total = 0;
        for layer in &manifest.layers {
            let blob = digest_of(layer)?;
            let title = annotation(layer, TITLE).unwrap_or_default();
            artifact.layers.push(blob);
            if annotation(layer, UNPACK) == Some("true") {
                artifact.unpack(GzDecoder::new(artifact.store.open(blob)?), &mut total)?;
                continue;
            }
            check_size(title, is_wasm(layer), layer.size, &mut total)?;
            // A lone module's title does not matter, and other tools set all sorts of titles.
            let is_lone = is_wasm(layer) && manifest.layers.len() == 1;
            let is_usable = || {
                inside(Path::new(""), Path::new(title)).is_some_and(|name| is_module_name(&name))
            };
            let name =
                if title.is_empty() || (is_lone && !is_usable()) { "policy.wasm" } else { title };
            artifact.add(Path::new(name), blob)?;
        }
        if artifact.root().is_none() && artifact.module().is_none() {
            return Err(RegistryError::Layout(
                "it holds no YAML or JSON file, and not exactly one module".into(),
            ));
        }
        Ok(artifact)
    }

    fn unpack(&mut self, archive: impl Read, total: &mut u64) -> Result<(), RegistryError> {
        let damaged = |error: io::Error| {
            RegistryError::Layout(format!("an archive in it is damaged ({error})"))
        };
        // The archive's own headers count too, or a long name could fill memory.
        let mut archive = tar::Archive::new(archive.take(MAX_BUNDLE_BYTES + (32 << 20)));
        for entry in archive.entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            let name = entry.path().map_err(damaged)?.into_owned();
            match entry.header().entry_type() {
                tar::EntryType::Directory | tar::EntryType::XGlobalHeader => continue,
                tar::EntryType::Regular => {}
                _ => return Err(RegistryError::Escape(name.display().to_string())),
            }
            check_size(&name.to_string_lossy(), false, entry.size(), total)?;
            let blob = self.store.copy(&mut entry)?;
            self.add(&name, blob)?;
        }
        Ok(())
    }

    fn add(&mut self, name: &Path, blob: Digest) -> Result<(), RegistryError> {
        let plain = inside(Path::new(""), name)
            .ok_or_else(|| RegistryError::Escape(name.display().to_string()))?;
        if self.files.insert(plain, blob).is_some() {
            return Err(RegistryError::Layout(format!("it holds {} twice", name.display())));
        }
        if self.files.len() > MAX_FILES {
            return Err(RegistryError::Layout(format!("it holds more than {MAX_FILES} files")));
        }
        Ok(())
    }

    /// The folder that holds a bundle's documents, since oras pushes a directory under its name.
    /// None if the artifact is not a bundle.
    pub fn root(&self) -> Option<&Path> {
        if self.is_nested {
            return Some(Path::new(""));
        }
        let folders =
            self.files.keys().filter(|name| is_document(name)).filter_map(|name| name.parent());
        let topmost = folders.clone().min_by_key(|folder| folder.components().count())?;
        folders.clone().all(|folder| folder.starts_with(topmost)).then_some(topmost)
    }

    /// The module's file name, if the artifact is a single module.
    pub fn module(&self) -> Option<&Path> {
        let mut modules = self.files.keys().filter(|name| is_module_name(name));
        modules
            .next()
            .filter(|_| modules.next().is_none() && !self.is_declared_bundle)
            .map(PathBuf::as_path)
    }

    /// Every blob in the store that the artifact needs.
    pub(super) fn blobs(&self) -> Vec<Digest> {
        self.files.values().chain(&self.layers).copied().chain([self.digest]).collect()
    }

    pub(super) fn is_whole(&self) -> bool {
        self.files.values().all(|blob| self.store.holds(*blob))
    }
}

impl Tree for Artifact {
    fn names(&self) -> Vec<&Path> {
        self.files.keys().map(PathBuf::as_path).collect()
    }

    fn read(&self, name: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let absent = || io::Error::new(io::ErrorKind::NotFound, "the bundle has no such file");
        self.store.read(*self.files.get(name).ok_or_else(absent)?, limit)
    }
}

//! This module caches compiled code on disk, by the digest of its module.
//!
//! An entry is wasmtime's serialised code followed by a checksum of that code and of the module's
//! digest. It is mapped and not copied, so only the code that runs takes memory.

use std::cmp::Reverse;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tollgate_api::digest::Digest;
use tollgate_files::state_dir;
use wasmtime::component::Component;
use wasmtime::error::Context;
use wasmtime::{Engine, Module};

use super::compiler::{Compiler, release_memory};

/// Past this total size, the least recently used entries are deleted.
const MAX_BYTES: u64 = 1 << 30;
const CHECKSUM_BYTES: usize = 32;

pub trait Compiled: Sized {
    fn compile(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Vec<u8>>;

    /// # Safety
    /// `code` must be the unchanged result of [`Self::compile`].
    unsafe fn load(engine: &Engine, code: &[u8]) -> wasmtime::Result<Self>;

    /// # Safety
    /// The file must begin with such code, and must not be written to for as long as it is in use.
    unsafe fn map(engine: &Engine, path: &Path) -> wasmtime::Result<Self>;
}

impl Compiled for Component {
    fn compile(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Vec<u8>> {
        engine.precompile_component(wasm)
    }

    unsafe fn load(engine: &Engine, code: &[u8]) -> wasmtime::Result<Self> {
        // SAFETY: the caller's promise is the one that wasmtime asks for.
        unsafe { Self::deserialize(engine, code) }
    }

    unsafe fn map(engine: &Engine, path: &Path) -> wasmtime::Result<Self> {
        // SAFETY: the caller's promise is the one that wasmtime asks for.
        unsafe { Self::deserialize_file(engine, path) }
    }
}

impl Compiled for Module {
    fn compile(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Vec<u8>> {
        engine.precompile_module(wasm)
    }

    unsafe fn load(engine: &Engine, code: &[u8]) -> wasmtime::Result<Self> {
        // SAFETY: the caller's promise is the one that wasmtime asks for.
        unsafe { Self::deserialize(engine, code) }
    }

    unsafe fn map(engine: &Engine, path: &Path) -> wasmtime::Result<Self> {
        // SAFETY: the caller's promise is the one that wasmtime asks for.
        unsafe { Self::deserialize_file(engine, path) }
    }
}

/// Where compiled code is kept.
pub enum CodeStore {
    Cache {
        /// Only this user may be able to write to it.
        directory: PathBuf,
        /// What [`Self::Precompiled`] has filled. It is only read.
        precompiled: Option<PathBuf>,
    },
    /// A directory to fill for other users and machines, as in an image. Nothing in it is deleted.
    Precompiled(PathBuf),
}

pub struct Cache {
    store: CodeStore,
    pub compiler: Compiler,
}

impl Cache {
    pub fn new(store: CodeStore, compiler: Compiler) -> Self {
        Self { store, compiler }
    }

    pub fn load_or_compile<C: Compiled>(
        &self,
        engine: &Engine,
        digest: Digest,
        wasm: &[u8],
    ) -> wasmtime::Result<C> {
        // Code for another processor or another wasmtime has another name, and so is never found.
        // wasmtime checks both once more as it loads.
        let name = format!("{}-{:016x}", digest.hex(), self.compiler.id);
        let precompiled = self.precompiled(&name);
        if let Some(compiled) = precompiled.and_then(|path| load(engine, &path, digest)) {
            return Ok(compiled);
        }
        let (CodeStore::Cache { directory, .. } | CodeStore::Precompiled(directory)) = &self.store;
        let path = directory.join(name);
        if let Some(compiled) = load(engine, &path, digest) {
            // The modification time records the last use. A read-only cache works without it.
            File::open(&path).and_then(|file| file.set_modified(SystemTime::now())).ok();
            return Ok(compiled);
        }
        let code = self.compiler.run(wasm, C::compile);
        let compiled = code.and_then(|code| self.keep(engine, &path, digest, code));
        release_memory();
        compiled
    }

    /// The precompiled entry with this name, if there is one that no other user can have written.
    fn precompiled(&self, name: &str) -> Option<PathBuf> {
        let CodeStore::Cache { precompiled: Some(directory), .. } = &self.store else {
            return None;
        };
        let path = directory.join(name);
        if !path.exists() {
            tracing::debug!(path = %path.display(), "no precompiled code suits this module and machine");
            return None;
        }
        if state_dir::check_private(directory).and(state_dir::check_private(&path)).is_err() {
            tracing::warn!(path = %path.display(), "another user can write to this precompiled code, so it is not used");
            return None;
        }
        Some(path)
    }

    /// Stores and loads code that has just been compiled.
    fn keep<C: Compiled>(
        &self,
        engine: &Engine,
        path: &Path,
        digest: Digest,
        mut entry: Vec<u8>,
    ) -> wasmtime::Result<C> {
        let code_bytes = entry.len();
        entry.reserve_exact(CHECKSUM_BYTES);
        entry.extend_from_slice(checksum(digest, Digest::of(&entry)).as_bytes());
        let written = state_dir::write(path, &entry);
        match &self.store {
            CodeStore::Precompiled(_) => written
                .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o644)))
                .with_context(|| format!("cannot write {}", path.display()))?,
            CodeStore::Cache { directory, .. } => {
                if let Err(error) = written.and_then(|()| evict(directory)) {
                    tracing::warn!(directory = %directory.display(), %error, "cannot cache compiled code; set --state-dir");
                }
            }
        }
        // SAFETY: the code comes straight from the compiler.
        load(engine, path, digest)
            .map_or_else(|| unsafe { C::load(engine, &entry[..code_bytes]) }, Ok)
    }
}

/// Deletes the least recently used entries, until the rest fit.
fn evict(directory: &Path) -> io::Result<()> {
    let mut entries: Vec<_> = fs::read_dir(directory)?
        .filter_map(|entry| {
            let entry = entry.ok()?;
            let metadata = entry.metadata().ok()?;
            Some((Reverse(metadata.modified().ok()?), metadata.len(), entry.path()))
        })
        .collect();
    entries.sort();
    let mut total = 0;
    for (_, size, path) in entries {
        total += size;
        if total > MAX_BYTES {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// None if there is no such entry, or it is damaged or does not suit this machine. No other user may
/// be able to write to `path`.
fn load<C: Compiled>(engine: &Engine, path: &Path, module: Digest) -> Option<C> {
    let mut file = File::open(path).ok()?;
    let code_bytes = file.metadata().ok()?.len().saturating_sub(CHECKSUM_BYTES as u64);
    let code = Digest::of_reader(file.by_ref().take(code_bytes)).ok()?;
    let mut stored = [0; CHECKSUM_BYTES];
    if file.read_exact(&mut stored).is_err() || stored != *checksum(module, code).as_bytes() {
        tracing::warn!(path = %path.display(), "the cached code is corrupt; compiling again");
        return None;
    }
    // SAFETY: the checksum shows that the file is what `keep` wrote for this module. Only this user
    // or root can change it, and Tollgate never writes to an entry: it renames another over it.
    let mapped = unsafe { C::map(engine, path) };
    mapped.ok().or_else(|| {
        // A file system that is mounted `noexec` does not let code be mapped.
        let mut copy = fs::read(path).ok()?;
        copy.truncate(code_bytes as usize);
        // SAFETY: these are the bytes that the checksum is for.
        (Digest::of(&copy) == code).then(|| unsafe { C::load(engine, &copy) }.ok())?
    })
}

fn checksum(module: Digest, code: Digest) -> Digest {
    Digest::of([*module.as_bytes(), *code.as_bytes()].as_flattened())
}

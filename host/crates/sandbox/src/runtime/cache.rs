//! This module caches compiled code on disk, by the digest of its module.
//!
//! An entry is wasmtime's serialised code followed by a checksum of that code and the entry's name.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tollgate_api::digest::Digest;
use tollgate_files::state_dir;
use wasmtime::component::Component;
use wasmtime::{Config, Engine, Module};

use super::compiler;

/// Past this total size, the least recently used entries are deleted.
const MAX_BYTES: u64 = 1 << 30;

pub trait Compiled: Sized {
    fn compile(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Vec<u8>>;

    /// # Safety
    /// `code` must be the unchanged result of [`Self::compile`].
    unsafe fn load(engine: &Engine, code: &[u8]) -> wasmtime::Result<Self>;
}

impl Compiled for Component {
    fn compile(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Vec<u8>> {
        engine.precompile_component(wasm)
    }

    unsafe fn load(engine: &Engine, code: &[u8]) -> wasmtime::Result<Self> {
        // SAFETY: the caller's promise is the one that wasmtime asks for.
        unsafe { Self::deserialize(engine, code) }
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
}

pub struct Cache {
    directory: PathBuf,
    /// Differs between versions and settings of wasmtime, and between processors.
    compiler: u64,
    /// What the engine needs its code compiled with.
    config: Config,
}

impl Cache {
    pub fn new(directory: PathBuf, engine: &Engine, config: Config) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self { directory, compiler: hasher.finish(), config }
    }

    pub fn load_or_compile<C: Compiled>(
        &self,
        engine: &Engine,
        digest: Digest,
        wasm: &[u8],
    ) -> wasmtime::Result<C> {
        let path = self.directory.join(format!("{}-{:016x}", digest.hex(), self.compiler));
        if let Some(code) = read(&path, digest) {
            // SAFETY: the checksum shows that these bytes, which are our own copy, are what `store`
            // wrote for this module, in a directory that only this user can write to.
            if let Ok(compiled) = unsafe { C::load(engine, &code) } {
                return Ok(compiled);
            }
        }
        let mut config = self.config.clone();
        config.generate_address_map(crate::stack::has_lines(wasm));
        let code = compiler::run(&config, |engine| C::compile(engine, wasm))?;
        // SAFETY: the code comes straight from the compiler.
        let compiled = unsafe { C::load(engine, &code) }?;
        if let Err(error) = self.store(&path, digest, code) {
            tracing::warn!(directory = %self.directory.display(), %error, "cannot cache compiled code; set --state-dir");
        }
        Ok(compiled)
    }

    fn store(&self, path: &Path, digest: Digest, mut code: Vec<u8>) -> io::Result<()> {
        code.extend_from_slice(checksum(digest, &code).as_bytes());
        state_dir::write(path, &code)?;
        let mut entries: Vec<_> = fs::read_dir(&self.directory)?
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
}

fn read(path: &Path, digest: Digest) -> Option<Vec<u8>> {
    let mut code = fs::read(path).ok()?;
    let stored = code.split_off(code.len().saturating_sub(32));
    if stored != checksum(digest, &code).as_bytes() {
        tracing::warn!(path = %path.display(), "the cached code is corrupt; compiling again");
        return None;
    }
    // The modification time records the last use. A read-only cache works without it.
    File::open(path).and_then(|file| file.set_modified(SystemTime::now())).ok();
    Some(code)
}

fn checksum(module: Digest, code: &[u8]) -> Digest {
    Digest::of([*module.as_bytes(), *Digest::of(code).as_bytes()].as_flattened())
}

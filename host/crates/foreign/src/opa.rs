//! This module compiles Rego to WebAssembly with the `opa` on PATH, and reads the bundles that it writes.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Read};
use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};

use bytes::Bytes;
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tollgate_api::digest::Digest;
use tollgate_api::{MAX_MODULE_BYTES, json};

/// A server translates its sources at every reload, and must not compile them each time.
static COMPILED: LazyLock<Mutex<HashMap<Digest, Bytes>>> = LazyLock::new(Mutex::default);
const MAX_COMPILED: usize = 512;

#[derive(Debug, thiserror::Error)]
pub enum OpaError {
    #[error(
        "cannot run opa ({0}); put OPA 1.0 or later on PATH, or give a server what `tollgate import` writes"
    )]
    Missing(io::Error),
    #[error("opa cannot compile its template: {0}")]
    Refused(String),
    #[error("cannot read or write opa's files: {0}")]
    Files(#[from] io::Error),
    #[error("the bundle holds no policy.wasm; build it with `opa build -t wasm -e ENTRYPOINT`")]
    NoModule,
    #[error("the bundle holds data, which its module would not get; move that into spec.settings")]
    Data,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Source {
    pub rego: String,
    #[serde(default, deserialize_with = "json::or_default")]
    pub libs: Vec<String>,
    /// The Rego version. Anything but `v1` means `v0`.
    pub version: Option<String>,
}

pub(crate) fn compile(source: &Source, entrypoint: &str) -> Result<Bytes, OpaError> {
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    let key = Digest::of(json::bytes(source));
    if let Some(wasm) = compiled.get(&key) {
        return Ok(wasm.clone());
    } else if compiled.len() >= MAX_COMPILED {
        compiled.clear();
    }
    Ok(compiled.entry(key).or_insert(build(source, entrypoint)?.into()).clone())
}

fn build(source: &Source, entrypoint: &str) -> Result<Vec<u8>, OpaError> {
    let folder = tempfile::tempdir()?;
    let mut opa = Command::new("opa");
    opa.current_dir(&folder).args(["build", "--target=wasm", "--entrypoint", entrypoint]);
    if source.version.as_deref() != Some("v1") {
        opa.arg("--v0-compatible");
    }
    let libs = source.libs.iter().enumerate().map(|(at, code)| (format!("lib-{at}.rego"), code));
    for (name, code) in libs.chain([("template.rego".into(), &source.rego)]) {
        fs::write(folder.path().join(&name), code)?;
        opa.arg(name);
    }
    let output = opa.output().map_err(OpaError::Missing)?;
    if !output.status.success() {
        let said = [output.stdout, output.stderr].concat();
        let words: Vec<_> =
            String::from_utf8_lossy(&said).split_whitespace().map(String::from).collect();
        return Err(OpaError::Refused(words.join(" ")));
    }
    module_of(&fs::read(folder.path().join("bundle.tar.gz"))?)
}

/// The module in a `bundle.tar.gz`.
pub fn module_of(bundle: &[u8]) -> Result<Vec<u8>, OpaError> {
    let mut module = None;
    for entry in tar::Archive::new(GzDecoder::new(bundle).take(MAX_MODULE_BYTES)).entries()? {
        let (mut entry, mut contents) = (entry?, Vec::new());
        entry.read_to_end(&mut contents)?;
        let is_empty =
            || json::tree::<Value>(&contents).is_ok_and(|it| it == serde_json::json!({}));
        match entry.path()? {
            path if path.ends_with("data.json") && !is_empty() => return Err(OpaError::Data),
            path if path.ends_with("policy.wasm") => module = Some(contents),
            _ => {}
        }
    }
    module.ok_or(OpaError::NoModule)
}

//! This module takes the module out of a `bundle.tar.gz` that `opa build -t wasm` wrote.

use std::io::{self, Read};

use flate2::read::GzDecoder;
use serde_json::{Value, json};
use tollgate_api::{MAX_MODULE_BYTES, json};

#[derive(Debug, thiserror::Error)]
pub enum OpaBundleError {
    #[error("cannot read the bundle: {0}")]
    Read(#[from] io::Error),
    #[error("the bundle holds no policy.wasm; build it with `opa build -t wasm -e ENTRYPOINT`")]
    NoModule,
    #[error("the bundle holds data, which its module would not get; move that into spec.settings")]
    Data,
}

pub fn module_of(bundle: &[u8]) -> Result<Vec<u8>, OpaBundleError> {
    let mut module = None;
    for entry in tar::Archive::new(GzDecoder::new(bundle).take(MAX_MODULE_BYTES)).entries()? {
        let mut entry = entry?;
        let mut contents = Vec::new();
        entry.read_to_end(&mut contents)?;
        let is_empty = || json::tree::<Value>(&contents).is_ok_and(|it| it == json!({}));
        match entry.path()? {
            path if path.ends_with("data.json") && !is_empty() => return Err(OpaBundleError::Data),
            path if path.ends_with("policy.wasm") => module = Some(contents),
            _ => {}
        }
    }
    module.ok_or(OpaBundleError::NoModule)
}

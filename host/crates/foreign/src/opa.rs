//! This module compiles a ConstraintTemplate to WebAssembly with the `opa` on PATH.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;

use flate2::read::GzDecoder;
use serde_json::Value;

use super::Reason;
use super::template::{Source, Template};

#[derive(Debug, thiserror::Error)]
pub enum OpaError {
    #[error("cannot run opa ({0}); install OPA 1.0 or later, and put it on PATH")]
    Missing(io::Error),
    #[error("opa cannot compile its template: {0}")]
    Refused(String),
    #[error("cannot exchange files with opa: {0}")]
    Files(#[from] io::Error),
}

/// With a `filter`, the module reports violations only for objects that the filter matches.
pub fn compile(template: &Template, filter: Option<&Value>) -> Result<Vec<u8>, Reason> {
    let package = template.package()?;
    let filter = filter.map(|filter| {
        let code = include_str!("filter.rego").replace("TEMPLATE_PACKAGE", package);
        code.replace("FILTER_JSON", &filter.to_string())
    });
    let entry = if filter.is_some() { "tollgate_filter" } else { package };
    Ok(build(&template.source, filter, &format!("{}/violation", entry.replace('.', "/")))?)
}

fn build(source: &Source, filter: Option<String>, entrypoint: &str) -> Result<Vec<u8>, OpaError> {
    let folder = tempfile::tempdir()?;
    let mut opa = Command::new("opa");
    opa.current_dir(&folder).args(["build", "--target=wasm", "--entrypoint", entrypoint]);
    if source.version.as_deref() != Some("v1") {
        opa.arg("--v0-compatible");
    }
    let libs = source.libs.iter().enumerate().map(|(at, code)| (format!("lib-{at}.rego"), code));
    let filter = filter.as_ref().map(|code| ("filter.rego".into(), code));
    for (name, code) in libs.chain(filter).chain([("template.rego".into(), &source.rego)]) {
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
    Ok(module_of(&folder.path().join("bundle.tar.gz"))?)
}

fn module_of(bundle: &Path) -> io::Result<Vec<u8>> {
    for entry in tar::Archive::new(GzDecoder::new(File::open(bundle)?)).entries()? {
        let mut entry = entry?;
        if entry.path()?.ends_with("policy.wasm") {
            let mut wasm = Vec::new();
            entry.read_to_end(&mut wasm)?;
            return Ok(wasm);
        }
    }
    Err(io::Error::other("its bundle holds no policy.wasm"))
}

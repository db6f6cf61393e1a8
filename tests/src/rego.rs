//! The real `opa`, as a compiler and as the judge of what Rego means.

use std::fs;

use serde_json::Value;

use crate::{folder::Folder, process, tools};

fn opa(source: &str, arguments: &[&str]) -> (Folder, process::Output) {
    let folder = Folder::default();
    folder.write("policy.rego", source);
    let mut opa = tools::command("opa");
    opa.current_dir(folder.path()).args(arguments).arg("policy.rego");
    let output = process::run(opa).exits(0);
    (folder, output)
}

/// The module of `opa build -t wasm`.
pub fn compile(source: &str, entrypoint: &str) -> Vec<u8> {
    let (folder, _) = opa(source, &["build", "-t", "wasm", "-e", entrypoint]);
    let mut tar = tools::command("tar");
    tar.current_dir(folder.path()).args(["xzf", "bundle.tar.gz"]);
    process::run(tar).exits(0);
    fs::read(folder.join("policy.wasm")).unwrap()
}

/// What `opa eval` makes of a query.
pub fn evaluate(source: &str, query: &str, input: &Value) -> Value {
    let folder = Folder::default();
    let input = folder.write("input.json", input.to_string());
    let (_, output) = opa(source, &["eval", query, "--input", input.to_str().unwrap(), "--data"]);
    output.json()["result"][0]["expressions"][0]["value"].take()
}

//! Compiles a Rust policy with cargo, and wraps the module as a component.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use wit_component::ComponentEncoder;

use super::Built;

const TARGET: &str = "wasm32-unknown-unknown";

/// One of cargo's `compiler-artifact` messages.
#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub fn build(project: &Path) -> Result<Built> {
    let manifest = fs::canonicalize(project.join("Cargo.toml"))
        .with_context(|| format!("cannot read Cargo.toml in {}", project.display()))?;
    check_target(project)?;
    let cargo = Command::new("cargo")
        .args([
            "build",
            "--release",
            "--target",
            TARGET,
            "--message-format=json-render-diagnostics",
        ])
        .current_dir(project)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo; install Rust with rustup")?;
    ensure!(cargo.status.success(), "cargo could not build {}", project.display());

    let messages = cargo.stdout.split(|byte| *byte == b'\n');
    let (name, module) = messages
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .filter(|artifact| artifact.manifest_path == manifest)
        .find_map(|artifact| {
            let module =
                artifact.filenames.iter().find(|file| file.extension() == Some("wasm".as_ref()))?;
            Some((package_name(&artifact.package_id).to_owned(), module.clone()))
        })
        .context("cargo made no module; put crate-type = [\"cdylib\"] under [lib] in Cargo.toml")?;
    Ok(Built { name, component: componentize(&module)? })
}

fn check_target(project: &Path) -> Result<()> {
    let rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--print", "target-libdir", "--target", TARGET])
        .current_dir(project)
        .output()
        .context("cannot run rustc; install Rust with rustup")?;
    ensure!(
        Path::new(String::from_utf8_lossy(&rustc.stdout).trim()).is_dir(),
        "this Rust toolchain lacks the {TARGET} target; run `rustup target add {TARGET}`"
    );
    Ok(())
}

/// An id ends in `#NAME@VERSION`, or in `/NAME#VERSION` if the folder has the package's name.
fn package_name(id: &str) -> &str {
    let (url, fragment) = id.rsplit_once('#').unwrap_or((id, ""));
    fragment.split_once('@').map_or_else(|| url.rsplit('/').next().unwrap_or(url), |(name, _)| name)
}

fn componentize(module: &Path) -> Result<Vec<u8>> {
    let wasm = fs::read(module).with_context(|| format!("cannot read {}", module.display()))?;
    let is_policy = |export: wasmparser::Export| export.name.starts_with("tollgate:policy/");
    let exports_policy = wasmparser::Parser::new(0).parse_all(&wasm).any(|payload| match payload {
        Ok(wasmparser::Payload::ExportSection(exports)) => {
            exports.into_iter().flatten().any(is_policy)
        }
        _ => false,
    });
    ensure!(exports_policy, "the crate exports no policy; put #[policy(...)] on its function");
    let encoder = ComponentEncoder::default().validate(true).module(&wasm);
    encoder
        .and_then(|mut encoder| encoder.encode())
        .map_err(|error| anyhow!("cannot make a component: {error:#}"))
}

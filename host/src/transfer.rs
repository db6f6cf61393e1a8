//! `tollgate push` and `tollgate pull` move modules and bundles to and from registries.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tollgate_api::MAX_MODULE_BYTES;
use tollgate_engine::source::bundle;
use tollgate_files::{Files, Tree};
use tollgate_oci::layout::{self, Upload, World};
use tollgate_oci::{MAX_BUNDLE_BYTES, OciRef};
use tollgate_sandbox::Surface;

use super::Finding;
use super::options::LoadOptions;

#[derive(clap::Args)]
pub struct PushArgs {
    /// A .wasm file, or a directory of Policy and PolicyTest documents
    path: PathBuf,
    /// Where to push it, such as oci://registry.example.com/policies:v1
    reference: OciRef,
    /// Push a bundle without running its tests
    #[arg(long)]
    skip_tests: bool,
    #[command(flatten)]
    load: LoadOptions,
}

#[derive(clap::Args)]
pub struct PullArgs {
    /// What to pull, such as oci://registry.example.com/policies:v1
    reference: OciRef,
    /// The file for a module, or a new or empty directory for a bundle
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    #[command(flatten)]
    load: LoadOptions,
}

/// Drawn only on a terminal.
fn progress() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}")?;
    Ok(ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear))
}

pub async fn push(PushArgs { path, reference, skip_tests, load }: PushArgs) -> Result<Finding> {
    ensure!(
        reference.digest().is_none(),
        "{reference}: push to a tag; the digest follows from the content"
    );
    let upload = match path.is_dir() {
        true => {
            let packed = bundle::pack(&path)?;
            layout::bundle(&packed.files, packed.is_nested)
        }
        false => module(&path).with_context(|| path.display().to_string())?,
    };
    if path.is_dir() && !skip_tests {
        let advice = "nothing was pushed; fix the bundle's tests, or pass --skip-tests";
        if !super::test::bundle_passes(&path, &load).await.context(advice)? {
            eprintln!("{advice}");
            return Ok(Finding::adverse_if(true));
        }
    }
    let pushed = tollgate_oci::push(&load.access(), &reference, upload, &progress()?).await;
    let digest = pushed.with_context(|| reference.to_string())?;
    super::print(|out| writeln!(out, "{}", reference.at_digest(digest)))?;
    Ok(Finding::Clean)
}

fn module(path: &Path) -> Result<Upload> {
    let wasm = Files::default().read(path, MAX_MODULE_BYTES)?;
    ensure!(
        wasm.starts_with(b"\0asm"),
        "it is not WebAssembly; name a .wasm file, or a directory to make a bundle"
    );
    let Surface { imports, exports } = Surface::of(&wasm)?;
    let world = wasmparser::Parser::is_component(&wasm).then_some(World { imports, exports });
    Ok(layout::module(&path.file_name().unwrap_or_default().to_string_lossy(), wasm.into(), world))
}

pub async fn pull(PullArgs { reference, output, load }: PullArgs) -> Result<Finding> {
    let fetched = load.fetcher()?.fetch(&reference, None, &progress()?).await;
    let artifact = fetched.with_context(|| reference.to_string())?;
    let write = |name: &Path, target: &Path| -> Result<()> {
        let contents = artifact.read(name, MAX_BUNDLE_BYTES)?;
        let written = fs::create_dir_all(target.parent().unwrap_or(target))
            .and_then(|()| fs::write(target, contents));
        written.with_context(|| format!("cannot write {}", target.display()))
    };
    match artifact.module().filter(|_| artifact.names().len() == 1) {
        Some(name) if output.is_dir() => {
            write(name, &output.join(name.file_name().unwrap_or_default()))?
        }
        Some(name) => write(name, &output)?,
        None => {
            // Old files would be mistaken for the bundle's, and an old link could lead anywhere.
            let is_free = !output.exists()
                || fs::read_dir(&output).is_ok_and(|mut entries| entries.next().is_none());
            ensure!(is_free, "{} is in the way; give a new or empty directory", output.display());
            artifact.names().into_iter().try_for_each(|name| write(name, &output.join(name)))?;
        }
    }
    super::print(|out| writeln!(out, "{}", reference.at_digest(artifact.digest)))?;
    Ok(Finding::Clean)
}

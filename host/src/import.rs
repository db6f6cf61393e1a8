//! `tollgate import` writes the Policy documents that `tollgate_foreign` translates.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tollgate_api::document::{self, DocumentError};
use tollgate_foreign::{Host, Import, Input};
use tollgate_sandbox::{Module, Sandbox};

use super::options::StateOptions;
use super::style::{BAD, plain};
use super::{Finding, input};

#[derive(clap::Args)]
pub struct Args {
    /// Admission policies with their bindings, Kubewarden's policies.yml or resources, or Gatekeeper's templates and constraints: files, directories, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The directory for the Policy documents and their modules
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Replace files in DIR that differ
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    state: StateOptions,
}

struct InSandbox(Arc<Sandbox>);

impl Host for InSandbox {
    fn has_capability(&self, name: &str) -> bool {
        tollgate_sandbox::has_capability(name)
    }

    async fn try_out(&self, wasm: &[u8]) -> Result<(), String> {
        Module::try_out(&self.0, wasm).await
    }
}

pub async fn run(Args { files, output, force, state }: Args) -> Result<Finding> {
    let mut inputs = Vec::new();
    input::each_file(&files, |name, contents| {
        read(name, contents).map(|more| inputs.extend(more))
    })?;
    let import = Import::of(&inputs, &InSandbox(state.sandbox()?)).await;
    let (count, omitted) = (import.policy_count(), import.omissions.len());
    ensure!(
        count + omitted > 0,
        "the files hold no Kubewarden policy and no Constraint, nor an admission policy"
    );
    for (name, contents) in &import.files {
        let path = output.join(name);
        let is_safe = force || !path.exists() || fs::read(&path).is_ok_and(|old| old == *contents);
        ensure!(is_safe, "{} exists and differs; add --force to replace it", path.display());
    }
    for (name, contents) in &import.files {
        let path = output.join(name);
        fs::create_dir_all(&output)
            .and_then(|()| fs::write(&path, contents))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    for omission in &import.omissions {
        anstream::eprintln!("{BAD}error{BAD:#}: {}", plain(&omission.to_string()));
    }
    super::print(|out| {
        writeln!(out, "{count} imported into {}, {omitted} not imported", output.display())
    })?;
    Ok(Finding::adverse_if(omitted > 0))
}

fn read(file: &str, contents: &[u8]) -> Result<Vec<Input>, DocumentError> {
    let mut inputs = Vec::new();
    for (line, mut value) in document::values(contents)? {
        let origin = format!("{file}:{line}");
        let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        let items = value.get_mut("items").and_then(|items| items.as_array_mut());
        let values = items.filter(|_| is_list).map(std::mem::take).unwrap_or_else(|| vec![value]);
        inputs.extend(values.into_iter().map(|value| Input { origin: origin.clone(), value }));
    }
    Ok(inputs)
}

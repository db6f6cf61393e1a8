//! `tollgate precompile` compiles modules ahead of time, so that a new pod does not have to.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use tollgate_api::digest::Digest;
use tollgate_files::state_dir;
use tollgate_sandbox::{CodeStore, Compiling, Module, Sandbox};

use super::Finding;
use super::options::{REGO_BUILTINS, STANDARD};

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm file or std:NAME [default: every standard policy, and Rego's builtins]
    #[arg(value_name = "MODULE")]
    modules: Vec<String>,
    /// Where to add the code, for --precompiled-dir
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub fn run(Args { mut modules, output }: Args) -> Result<Finding> {
    fs::create_dir_all(&output).with_context(|| format!("cannot make {}", output.display()))?;
    state_dir::check_private(&output).map_err(|_| {
        anyhow!("another user can write to {}; make it yours, with mode 755", output.display())
    })?;
    let sandbox = Sandbox::new(CodeStore::Precompiled(output.clone()), REGO_BUILTINS)?;
    if modules.is_empty() {
        sandbox.precompile_builtins().map_err(|error| anyhow!("Rego's builtins: {error:#}"))?;
        modules.extend(STANDARD.0.iter().map(|(name, _)| format!("std:{name}")));
    }
    for name in &modules {
        compile(&sandbox, name).with_context(|| name.clone())?;
    }
    super::print(|out| writeln!(out, "Compiled into {}", output.display()))?;
    Ok(Finding::Clean)
}

fn compile(sandbox: &Sandbox, name: &str) -> Result<()> {
    let wasm = match name.strip_prefix("std:") {
        Some(standard) => STANDARD.get(standard)?.to_vec(),
        None => fs::read(name)?,
    };
    let _progress = Compiling::start(name, &wasm);
    Module::load(sandbox, &wasm, Digest::of(&wasm))?;
    Ok(())
}

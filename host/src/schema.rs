//! `tollgate schema` prints the JSON Schema of Tollgate's documents, for editors.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tollgate_api::config::schema::{self, KnownModule};
use tollgate_sandbox::Metadata;

use super::Finding;
use super::options::STANDARD;

#[derive(clap::Args)]
pub struct Args {
    /// Modules of your own, whose settings are checked in each Policy that names a file of that name
    #[arg(value_name = "MODULE")]
    modules: Vec<PathBuf>,
}

pub fn run(args: &Args) -> Result<Finding> {
    let text = text(&args.modules)?;
    super::print(|out| out.write_all(text.as_bytes()))?;
    Ok(Finding::Clean)
}

/// The schema, with the settings of the standard policies and of the modules in these files.
pub fn text(files: &[PathBuf]) -> Result<String> {
    let mut modules = Vec::new();
    for (name, wasm) in STANDARD.0 {
        modules.push(known(format!("std:{name}"), wasm)?);
    }
    for file in files {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let wasm =
            std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let module = known(name.into(), &wasm).with_context(|| file.display().to_string())?;
        modules.push(module);
    }
    Ok(format!("{:#}\n", schema::of_documents(&modules)))
}

fn known(name: String, wasm: &[u8]) -> Result<KnownModule> {
    let Metadata { description, settings_schema, .. } = Metadata::read(wasm)?;
    Ok(KnownModule { name, description, settings: settings_schema })
}

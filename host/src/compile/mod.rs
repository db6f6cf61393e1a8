//! `tollgate build` compiles a policy's project to a component, with its language's own tools.

mod component;
mod go;
mod rust;
mod typescript;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::new::SCHEMA_FILE;
use super::{Finding, schema};

/// The file that marks a project of each language, and how to build one. The first found wins. A Go
/// policy may also be one package of a module, whose go.mod is in a folder above.
const LANGUAGES: &[(&str, Build)] = &[
    ("Cargo.toml", rust::build),
    ("go.mod", go::build),
    ("main.go", go::build),
    ("package.json", typescript::build),
];

type Build = fn(project: &Path) -> Result<Built>;

struct Built {
    /// The package's name, which names the file.
    name: String,
    component: Vec<u8>,
}

#[derive(clap::Args)]
pub struct Args {
    /// The policy's project, in Rust, Go or TypeScript
    #[arg(value_name = "DIR", default_value = ".")]
    project: PathBuf,
    /// Where to write the component [default: DIR/<package>.wasm]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(Args { project, output }: Args) -> Result<Finding> {
    let Built { name, component } = builder(&project)?(&project)?;

    // Write and rename, since a server may be watching the file.
    let output = output.unwrap_or_else(|| project.join(format!("{name}.wasm")));
    let staged = output.with_added_extension("partial");
    fs::write(&staged, &component)
        .and_then(|()| fs::rename(&staged, &output))
        .with_context(|| format!("cannot write {}", output.display()))?;
    // A module that is written elsewhere is not the one that the project's Policy names.
    if output.parent() == Some(&project) {
        refresh_schema(&project, &output)?;
    }
    super::print(|out| {
        writeln!(out, "Built {} ({} KB)", output.display(), component.len() / 1000)
    })?;
    Ok(Finding::Clean)
}

/// Adds the module's settings to the project's schema for editors, if it keeps one.
fn refresh_schema(project: &Path, module: &Path) -> Result<()> {
    let file = project.join(SCHEMA_FILE);
    let Ok(old) = fs::read_to_string(&file) else { return Ok(()) };
    let new = schema::text(&[module.to_owned()])?;
    if new != old {
        fs::write(&file, new).with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}

fn builder(project: &Path) -> Result<Build> {
    let found = LANGUAGES.iter().find(|(marker, _)| project.join(marker).is_file());
    found.map(|(_, build)| *build).with_context(|| {
        let markers: Vec<_> = LANGUAGES.iter().map(|(marker, _)| *marker).collect();
        format!(
            "{} has no {}; start a policy with `tollgate new NAME`",
            project.display(),
            markers.join(" or ")
        )
    })
}

//! `tollgate inspect` shows a module's ABI, imports and metadata.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::Serialize;
use tollgate_api::config::Phase;
use tollgate_api::digest::Digest;
use tollgate_api::document;
use tollgate_engine::load::Load;
use tollgate_engine::source::ModuleRef;
use tollgate_sandbox::{Metadata, Surface};

use super::Finding;
use super::options::LoadOptions;
use super::style::{self, plain};

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm file, std:NAME or an oci:// reference
    module: String,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    load: LoadOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Inspection<'a> {
    digest: Digest,
    size: usize,
    abi: &'static str,
    phases: Vec<Phase>,
    imports: Vec<String>,
    #[serde(flatten)]
    metadata: &'a Metadata,
}

pub async fn run(args: Args) -> Result<Finding> {
    let reference = ModuleRef::parse(&args.module, Path::new(""));
    let mut loader = args.load.loader()?;
    let wasm = loader
        .fetch(&reference, &mut Load::default())
        .await
        .with_context(|| args.module.clone())?;
    let module = loader.compile(&reference, &wasm).with_context(|| args.module.clone())?;
    let inspection = serde_json::json!(Inspection {
        digest: module.digest,
        size: wasm.len(),
        abi: module.abi(),
        phases: module.phases(),
        imports: Surface::of(&wasm)?.imports,
        metadata: &module.metadata,
    });
    super::print(|out| match args.output {
        Format::Json => writeln!(out, "{}", style::json(format_args!("{inspection:#}"))),
        Format::Text => text(inspection, out),
    })?;
    Ok(Finding::Clean)
}

fn text(mut inspection: serde_json::Value, out: &mut dyn Write) -> io::Result<()> {
    if let Some(fields) = inspection.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    let yaml = document::to_yaml(&inspection).map_err(io::Error::other)?;
    yaml.lines().try_for_each(|line| writeln!(out, "{}", plain(line)))
}

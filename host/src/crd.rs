//! `tollgate crd` prints Tollgate's CRDs, or CRDs for another engine's kinds.

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use tollgate_api::document;
use tollgate_foreign::replace::{REPLACEABLE, Replaceable};

use crate::{Finding, print};

#[derive(clap::Args)]
pub struct Args {
    /// Print CRDs for this engine's kinds instead, for a cluster that never had the engine
    #[arg(
        long = "for",
        value_name = "ENGINE",
        value_parser = PossibleValuesParser::new(REPLACEABLE.map(|engine| engine.name))
    )]
    engine: Option<String>,
}

pub fn run(args: &Args) -> Result<Finding> {
    let definitions = match &args.engine {
        Some(name) => Replaceable::named(name).context("there is no such engine")?.definitions(),
        None => tollgate_cluster::crd::definitions().into(),
    };
    let documents: Vec<_> = definitions.iter().map(document::to_yaml).collect::<Result<_, _>>()?;
    print(|out| out.write_all(documents.join("---\n").as_bytes()))?;
    Ok(Finding::Clean)
}

//! Compiles a Go policy with the standard compiler, starts it, and wraps it as a component.

mod segments;
mod toolchain;

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value};
use tollgate_sandbox::Metadata;
use tollgate_sandbox::go::{Started, start};
use wasm_encoder::{CustomSection, Section};

use super::{Built, component};
use crate::spinner::spin;

/// What the SDK says of the policy that `main` gave it.
#[derive(Deserialize)]
struct Description {
    /// Which of `validator`, `mutator` and `converter` the policy is. The module exports all three.
    interfaces: Vec<String>,
    metadata: Map<String, Value>,
}

pub fn build(project: &Path) -> Result<Built> {
    let package = toolchain::Package::find(project)?;
    let name = package.name().to_owned();
    let compiled = package.compile()?;

    // Starting a module means compiling it to machine code, which takes a large one many seconds.
    let _spinner = spin("Starting Go's runtime, once for all requests");
    let component = componentize(&compiled, &name)?;
    Ok(Built { name, component })
}

fn componentize(compiled: &[u8], name: &str) -> Result<Vec<u8>> {
    let Started { module, adapter, description } = start(compiled)?;
    let Description { interfaces, mut metadata } = serde_json::from_slice(&description)
        .context("the SDK is not one that this Tollgate knows; use the one that `new` writes")?;

    let mut module = segments::join(&module)?;
    metadata.entry("name").or_insert(name.into());
    let metadata = serde_json::to_vec(&metadata)?;
    CustomSection { name: Metadata::SECTION.into(), data: metadata.into() }.append_to(&mut module);

    let mut world = format!("{} export tollgate:policy/settings@1.0.0;", component::IMPORTS);
    for interface in interfaces {
        world += &format!("export tollgate:policy/{interface}@1.0.0;");
    }
    component::encode(module, &world, Some(&adapter))
}

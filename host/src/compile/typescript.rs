//! Has the TypeScript SDK build a policy in Node, and wraps the module as a component.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use wasmparser::{Parser, Payload};

use super::{Built, component};

const OLDEST_NODE: [u32; 2] = [20, 6];
const BUILDER: &str = "node_modules/tollgate-sdk/build/run.js";

#[derive(Deserialize)]
struct Package {
    name: String,
}

pub fn build(project: &Path) -> Result<Built> {
    let name = package_name(project)?;
    check_node()?;
    let module = run_builder(&find_or_install_builder(project)?, project)?;
    let world = format!("{} {}", component::IMPORTS, exports(&module)?);
    Ok(Built { name, component: component::encode(module, &world, None)? })
}

/// Without any `@scope/`.
fn package_name(project: &Path) -> Result<String> {
    let manifest = project.join("package.json");
    let read = || anyhow::Ok(serde_json::from_slice::<Package>(&fs::read(&manifest)?)?);
    let package = read().with_context(|| format!("cannot read {}", manifest.display()))?;
    Ok(package.name.rsplit('/').next().unwrap_or_default().to_owned())
}

fn check_node() -> Result<()> {
    let [major, minor] = OLDEST_NODE;
    let fix = format!("install Node.js {major}.{minor} or later with npm, from nodejs.org");
    let node = Command::new("node").arg("--version").output();
    let printed = node.with_context(|| format!("cannot run node; {fix}"))?.stdout;
    let printed = String::from_utf8_lossy(&printed);
    let version = printed.trim().trim_start_matches('v');
    let numbers = version.split('.').map_while(|number| number.parse::<u32>().ok());
    ensure!(numbers.ge(OLDEST_NODE), "Node.js {version} is too old; {fix}");
    Ok(())
}

/// As for Node, a package may be installed in a folder above, such as the root of a workspace.
fn find_or_install_builder(project: &Path) -> Result<PathBuf> {
    let folder = project.canonicalize()?;
    let find = || folder.ancestors().map(|above| above.join(BUILDER)).find(|file| file.is_file());
    if let Some(builder) = find() {
        return Ok(builder);
    }
    let npm = Command::new("npm")
        .args(["install", "--include=dev", "--no-audit", "--no-fund"])
        .current_dir(project)
        .stdout(io::stderr())
        .status()
        .context("cannot run npm; install it, as it comes with Node.js from nodejs.org")?;
    ensure!(npm.success(), "npm could not install the packages of {}", project.display());
    let Some(builder) = find() else {
        bail!(
            "{} does not depend on tollgate-sdk; start a policy with \
             `tollgate new NAME --language typescript`",
            project.join("package.json").display()
        );
    };
    Ok(builder)
}

/// Returns a core module that holds the engine, with the policy's top level already run.
fn run_builder(builder: &Path, project: &Path) -> Result<Vec<u8>> {
    let node = Command::new("node")
        .arg(builder)
        .current_dir(project)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run node")?;
    ensure!(node.status.success(), "cannot build {}", project.display());
    Ok(node.stdout)
}

/// The module's interfaces, as items of a WIT world. A function is named `INTERFACE#FUNCTION`.
fn exports(module: &[u8]) -> Result<String> {
    let mut items = String::new();
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload.context("the SDK wrote no WebAssembly module")?;
        let Payload::ExportSection(section) = payload else { continue };
        for export in section {
            if let Some((interface, _)) = export?.name.split_once('#') {
                items += &format!("export {interface};");
            }
        }
    }
    Ok(items)
}

//! `tollgate new` writes a Rust project for a policy. The project gets a copy of the SDK, which is
//! on no registry.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::Finding;

const SDK: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write; its last part names the policy
    #[arg(value_name = "NAME")]
    path: PathBuf,
    /// What the policy does
    #[arg(long, default_value = "validator")]
    kind: Kind,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    #[value(alias = "validate")]
    Validator,
    #[value(alias = "mutate")]
    Mutator,
    #[value(alias = "convert")]
    Converter,
}

macro_rules! template {
    ($kind:literal) => {
        [
            ("Cargo.toml", include_str!("../templates/common/Cargo.toml.in")),
            ("README.md", include_str!("../templates/common/README.md")),
            (".gitignore", include_str!("../templates/common/gitignore")),
            ("src/lib.rs", include_str!(concat!("../templates/", $kind, "/lib.rs"))),
            ("policy.yaml", include_str!(concat!("../templates/", $kind, "/policy.yaml"))),
            ("tests.yaml", include_str!(concat!("../templates/", $kind, "/tests.yaml"))),
        ]
    };
}

pub fn run(Args { path, kind }: Args) -> Result<Finding> {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    ensure!(
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && !name.ends_with('-')
            && name.len() <= 63
            && name.chars().all(allowed),
        "{name:?} cannot name a policy; use lower-case letters, digits and `-`, such as require-owner"
    );
    let is_vacant =
        !path.exists() || fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_vacant, "{} already exists; choose another name", path.display());

    let files = match kind {
        Kind::Validator => template!("validator"),
        Kind::Mutator => template!("mutator"),
        Kind::Converter => template!("converter"),
    };
    for (file, text) in files {
        write(&path.join(file), text.replace("POLICY_NAME", name).as_bytes())?;
    }
    for (file, contents) in SDK {
        write(&path.join("sdk").join(file), contents)?;
    }
    let path = path.display();
    super::print(|out| {
        writeln!(out, "Wrote {path}. Next:\n\n  cd {path}\n  tollgate build\n  tollgate test .")
    })?;
    Ok(Finding::Clean)
}

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("cannot write {}", path.display()))
}

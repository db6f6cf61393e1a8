//! `tollgate new` writes a policy with its tests, in CEL or in Rust. A Rust project gets a copy of
//! the SDK, which is on no registry.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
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
    /// What the policy is written in
    #[arg(long, default_value = "rust")]
    language: Language,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Language {
    Rust,
    /// Needs no compiler
    Cel,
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

macro_rules! cel_template {
    ($kind:literal) => {
        [
            ("policy.yaml", include_str!(concat!("../templates/", $kind, "/cel.yaml"))),
            ("tests.yaml", include_str!(concat!("../templates/", $kind, "/tests.yaml"))),
        ]
    };
}

pub fn run(Args { path, kind, language }: Args) -> Result<Finding> {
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

    let files: &[_] = match (language, kind) {
        (Language::Rust, Kind::Validator) => &template!("validator"),
        (Language::Rust, Kind::Mutator) => &template!("mutator"),
        (Language::Rust, Kind::Converter) => &template!("converter"),
        (Language::Cel, Kind::Validator) => &cel_template!("validator"),
        (Language::Cel, Kind::Mutator) => &cel_template!("mutator"),
        (Language::Cel, Kind::Converter) => bail!("CEL cannot convert; use --language rust"),
    };
    for (file, text) in files {
        write(&path.join(file), text.replace("POLICY_NAME", name).as_bytes())?;
    }
    let is_compiled = language == Language::Rust;
    for (file, contents) in SDK.iter().filter(|_| is_compiled) {
        write(&path.join("sdk").join(file), contents)?;
    }
    let (path, build) = (path.display(), if is_compiled { "  tollgate build\n" } else { "" });
    super::print(|out| {
        writeln!(out, "Wrote {path}. Next:\n\n  cd {path}\n{build}  tollgate test .")
    })?;
    Ok(Finding::Clean)
}

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("cannot write {}", path.display()))
}

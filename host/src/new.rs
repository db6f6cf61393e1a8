//! `tollgate new` writes a policy with its tests, in CEL or in Rust. The SDK is on no registry, so
//! a Rust project gets a copy, or shares the one in its repository.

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
    /// A copy of the SDK to share, written if it is not there [default: tollgate-sdk in a folder above, or else a copy in the project]
    #[arg(long, value_name = "DIR")]
    sdk: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Language {
    Rust,
    /// Needs no compiler
    Cel,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Validator,
    Mutator,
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

pub fn run(Args { path, kind, language, sdk }: Args) -> Result<Finding> {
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
    let is_compiled = language == Language::Rust;
    let sdk = if is_compiled { provide_sdk(&path, sdk)? } else { String::new() };
    for (file, text) in files {
        write(
            &path.join(file),
            text.replace("POLICY_NAME", name).replace("SDK_FOLDER", &sdk).as_bytes(),
        )?;
    }
    let path = path.display();
    let build = if is_compiled { "  tollgate build\n" } else { "" };
    super::print(|out| {
        writeln!(out, "Wrote {path}. Next:\n\n  cd {path}\n{build}  tollgate test .")
    })?;
    Ok(Finding::Clean)
}

/// Writes the SDK unless it is there already, and returns its path from the project.
fn provide_sdk(project: &Path, given: Option<PathBuf>) -> Result<String> {
    let has_sdk = |folder: &PathBuf| folder.join("guest-sdk/Cargo.toml").is_file();
    fs::create_dir_all(project).with_context(|| format!("cannot make {}", project.display()))?;
    let project = project.canonicalize()?;
    let shared = || project.ancestors().map(|folder| folder.join("tollgate-sdk")).find(has_sdk);
    let sdk = given.or_else(shared).unwrap_or_else(|| project.join("sdk"));
    if !has_sdk(&sdk) {
        SDK.iter().try_for_each(|(file, contents)| write(&sdk.join(file), contents))?;
    }
    let relative = pathdiff::diff_paths(sdk.canonicalize()?, &project).unwrap_or(sdk);
    let text = relative.to_str().filter(|text| !text.contains(['"', '\\', '\n']));
    Ok(text
        .context("the SDK's path cannot be written in Cargo.toml; choose a plainer one")?
        .to_owned())
}

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("cannot write {}", path.display()))
}

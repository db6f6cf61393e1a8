//! `tollgate new` writes a policy with its tests. The SDKs are on no registry, so a project gets a
//! copy of its language's, or shares the one in its repository.

mod cel;
mod go;
mod rust;
mod typescript;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::{Finding, schema};

/// Where a project keeps the schema by which editors complete and check its documents.
pub const SCHEMA_FILE: &str = ".tollgate/schema.json";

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

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    Rust,
    Go,
    #[value(name = "typescript")]
    TypeScript,
    /// Needs no compiler
    Cel,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Validator,
    Mutator,
    Converter,
}

/// What `new` writes for one language and kind.
struct Scaffold {
    /// Each file's path and text, in which POLICY_NAME and SDK_FOLDER are filled in.
    files: Vec<(&'static str, &'static str)>,
    sdk: Option<Sdk>,
    /// The commands to run in the project before `tollgate test`.
    build: &'static [&'static str],
}

/// The SDK of one language. The SDKs of several languages can share a folder.
struct Sdk {
    /// Each file's path, which is the same in a copy as in Tollgate's repository, and its bytes.
    files: &'static [(&'static str, &'static [u8])],
    /// The file by which a copy is recognised.
    manifest: &'static str,
}

impl Kind {
    /// The Policy of a compiled module, and its PolicyTest. They are the same in every language.
    fn documents(self) -> [(&'static str, &'static str); 2] {
        [
            ("policy.yaml", template!(self, "policy.yaml")),
            ("tests.yaml", template!(self, "tests.yaml")),
        ]
    }
}

/// The text of a file that `templates/` has for each kind.
macro_rules! template {
    ($kind:expr, $file:literal) => {
        match $kind {
            Kind::Validator => include_str!(concat!("../../templates/validator/", $file)),
            Kind::Mutator => include_str!(concat!("../../templates/mutator/", $file)),
            Kind::Converter => include_str!(concat!("../../templates/converter/", $file)),
        }
    };
}
use template;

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

    let scaffold = match language {
        Language::Rust => rust::scaffold(kind),
        Language::Go => go::scaffold(kind),
        Language::TypeScript => typescript::scaffold(kind),
        Language::Cel => cel::scaffold(kind)?,
    };
    let sdk_folder = match &scaffold.sdk {
        Some(files) => provide_sdk(files, &path, sdk)?,
        None => String::new(),
    };
    for (file, text) in scaffold.files {
        let mut text = text.replace("POLICY_NAME", name).replace("SDK_FOLDER", &sdk_folder);
        if file.ends_with(".yaml") {
            text.insert_str(0, &format!("# yaml-language-server: $schema={SCHEMA_FILE}\n"));
        }
        write(&path.join(file), text.as_bytes())?;
    }
    write(&path.join(SCHEMA_FILE), schema::text(&[])?.as_bytes())?;
    let path = path.display();
    let build: String = scaffold.build.iter().map(|command| format!("  {command}\n")).collect();
    super::print(|out| {
        writeln!(out, "Wrote {path}. Next:\n\n  cd {path}\n{build}  tollgate test .")
    })?;
    Ok(Finding::Clean)
}

/// Writes the SDK unless it is there already, and returns its folder's path from the project.
fn provide_sdk(sdk: &Sdk, project: &Path, given: Option<PathBuf>) -> Result<String> {
    fs::create_dir_all(project).with_context(|| format!("cannot make {}", project.display()))?;
    let project = project.canonicalize()?;
    let shared = || {
        let mut candidates = project.ancestors().map(|folder| folder.join("tollgate-sdk"));
        candidates.find(|folder| folder.join("guest-sdk").is_dir())
    };
    let folder = given.or_else(shared).unwrap_or_else(|| project.join("sdk"));
    if !folder.join(sdk.manifest).is_file() {
        sdk.files.iter().try_for_each(|(file, contents)| write(&folder.join(file), contents))?;
    }
    let relative = pathdiff::diff_paths(folder.canonicalize()?, &project).unwrap_or(folder);
    let text = relative.to_str().filter(|text| !text.contains(['"', '\\', '\n']));
    Ok(text
        .context("the SDK's path cannot be written in the project's files; choose a plainer one")?
        .to_owned())
}

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("cannot write {}", path.display()))
}

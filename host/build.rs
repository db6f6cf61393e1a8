//! This script lists the files to embed: the standard policies, Rego's builtins, and the SDKs for
//! `tollgate new`.
//!
//! `make` builds the policies first and names their folder. Under plain cargo, as in
//! `cargo install`, this script builds them if the Wasm target is there, and else leaves them out.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const GUEST_TARGET: &str = "wasm32-unknown-unknown";

fn main() -> io::Result<()> {
    // The standard policies, by name.
    println!("cargo::rerun-if-env-changed=TOLLGATE_EMBED_DIR");
    let mut modules = Vec::new();
    match env::var_os("TOLLGATE_EMBED_DIR") {
        Some(directory) if directory.is_empty() => {}
        Some(directory) => {
            println!("cargo::rerun-if-changed={}", directory.display());
            find(Path::new(&directory), &["wasm"], &mut modules)?;
        }
        None if has_guest_target()? => find(&build_policies()?, &["wasm"], &mut modules)?,
        None => {
            println!("cargo::warning=no std: policies without `rustup target add {GUEST_TARGET}`")
        }
    }
    // Rego's builtins are built with the policies, but `std:` does not name them.
    let builtins = modules.extract_if(.., |path| path.ends_with("rego-builtins.wasm")).next();
    let builtins = builtins.map_or("None".into(), |path| format!("Some(include_bytes!({path:?}))"));
    fs::write(out_dir().join("rego_builtins.rs"), builtins)?;
    write_list("embedded.rs", modules, |path| path.file_stem().map(Path::new))?;

    // The SDKs, which are on no registry, for `tollgate new`.
    write_sdk(
        "rust_sdk.rs",
        &["guest-sdk", "libraries/kubernetes", "wit"],
        &["rs", "toml", "wit"],
    )?;
    write_sdk("go_sdk.rs", &["guest-sdk/go"], &["go", "mod"])?;
    let typescript = ["ts", "js", "json", "wat"];
    write_sdk("typescript_sdk.rs", &["guest-sdk/typescript"], &typescript)?;
    // The contract, for `tollgate build`.
    write_sdk("wit.rs", &["wit"], &["wit"])
}

/// Lists the files with these extensions in these folders of the repository.
fn write_sdk(list: &str, directories: &[&str], extensions: &[&str]) -> io::Result<()> {
    let root = fs::canonicalize("..")?;
    let mut sources = Vec::new();
    for directory in directories {
        println!("cargo::rerun-if-changed={}", root.join(directory).display());
        find(&root.join(directory), extensions, &mut sources)?;
    }
    write_list(list, sources, |path| path.strip_prefix(&root).ok())
}

fn has_guest_target() -> io::Result<bool> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    let output = rustc.args(["--print", "target-libdir", "--target", GUEST_TARGET]).output()?;
    Ok(Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
}

/// Builds the standard policies, and returns the folder of their modules.
fn build_policies() -> io::Result<PathBuf> {
    println!("cargo::rerun-if-changed=../policies");
    println!("cargo::rerun-if-changed=../libraries");
    let modules = out_dir().join("policies");
    let mut script = Command::new("../scripts/build-guests.sh");
    script.arg("policies").arg(&modules).env("TOLLGATE_BUILD_DIR", out_dir().join("build"));
    // These are meant for the host's own compilation, and would break or change a guest's.
    for variable in
        ["CARGO_BUILD_TARGET", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "RUSTFLAGS"]
    {
        script.env_remove(variable);
    }
    match script.status()?.success() {
        true => Ok(modules),
        false => Err(io::Error::other(
            "the standard policies do not build; set TOLLGATE_EMBED_DIR= to leave them out",
        )),
    }
}

fn out_dir() -> PathBuf {
    env::var_os("OUT_DIR").expect("cargo sets OUT_DIR").into()
}

fn find(directory: &Path, extensions: &[&str], found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.ends_with("node_modules") || path.to_string_lossy().ends_with("_test.go") {
            continue;
        }
        if path.is_dir() {
            find(&path, extensions, found)?;
        } else if extensions.iter().any(|wanted| path.extension() == Some(wanted.as_ref())) {
            found.push(path);
        }
    }
    Ok(())
}

/// Writes Rust source for a slice of each file's name and bytes.
fn write_list(
    file: &str,
    mut paths: Vec<PathBuf>,
    name: impl Fn(&Path) -> Option<&Path>,
) -> io::Result<()> {
    paths.sort();
    let entry = |path: &PathBuf| Some(format!("({:?}, include_bytes!({path:?})),", name(path)?));
    let entries: String = paths.iter().filter_map(entry).collect();
    fs::write(out_dir().join(file), format!("&[{entries}]"))
}

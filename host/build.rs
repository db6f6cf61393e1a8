//! Lists the files that go into the binary.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    // The standard policies, by name.
    println!("cargo::rerun-if-env-changed=TOLLGATE_EMBED_DIR");
    let mut modules = Vec::new();
    if let Some(directory) = env::var_os("TOLLGATE_EMBED_DIR") {
        find(Path::new(&directory), &["wasm"], &mut modules)?;
    }
    write_list("embedded.rs", modules, |path| path.file_stem().map(Path::new))?;

    // The SDK, which is on no registry, for `tollgate new`.
    let root = fs::canonicalize("..")?;
    let mut sources = Vec::new();
    for directory in ["guest-sdk", "wit"] {
        find(&root.join(directory), &["rs", "toml", "wit"], &mut sources)?;
    }
    write_list("sdk.rs", sources, |path| path.strip_prefix(&root).ok())
}

fn find(directory: &Path, extensions: &[&str], found: &mut Vec<PathBuf>) -> io::Result<()> {
    println!("cargo::rerun-if-changed={}", directory.display());
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            find(&path, extensions, found)?;
        } else if extensions.iter().any(|wanted| path.extension() == Some(wanted.as_ref())) {
            found.push(path);
        }
    }
    Ok(())
}

/// Writes a slice of names and contents.
fn write_list(
    file: &str,
    mut paths: Vec<PathBuf>,
    name: impl Fn(&Path) -> Option<&Path>,
) -> io::Result<()> {
    paths.sort();
    let entry = |path: &PathBuf| Some(format!("({:?}, include_bytes!({path:?})),", name(path)?));
    let entries: String = paths.iter().filter_map(entry).collect();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join(file), format!("&[{entries}]"))
}

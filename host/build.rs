//! Embeds every module in `TOLLGATE_EMBED_DIR` as `std:<name>`.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=TOLLGATE_EMBED_DIR");
    let mut modules = Vec::new();
    if let Some(directory) = env::var_os("TOLLGATE_EMBED_DIR") {
        println!("cargo::rerun-if-changed={}", directory.display());
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            if let (Some(name), Some("wasm")) =
                (path.file_stem(), path.extension().and_then(|extension| extension.to_str()))
            {
                modules.push(format!("({name:?}, include_bytes!({path:?})),"));
            }
        }
    }
    modules.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("embedded.rs"), format!("&[{}]", modules.concat()))
}

//! The files to check.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::document::{self, Document, MAX_FILE_BYTES};
use crate::watch::Files;

/// Every object, in order, with the name of its file.
pub fn read(paths: &[PathBuf]) -> Result<Vec<(Arc<str>, Document)>> {
    let mut files = Files::default();
    let mut documents = Vec::new();
    let mut pending: Vec<_> = paths.iter().rev().cloned().collect();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            let mut entries = files.list(&path)?;
            entries.extend(
                subdirectories(&path).with_context(|| format!("cannot read {}", path.display()))?,
            );
            entries.sort();
            pending.extend(entries.into_iter().rev());
            continue;
        }
        let name: Arc<str> = path.to_string_lossy().into();
        let contents =
            if &*name == "-" { standard_input()? } else { files.read(&path, MAX_FILE_BYTES)? };
        let parsed = document::parse(&contents).with_context(|| name.clone())?;
        documents.extend(parsed.into_iter().map(|document| (name.clone(), document)));
    }
    Ok(documents)
}

fn standard_input() -> Result<Vec<u8>> {
    let mut contents = Vec::new();
    std::io::stdin().take(MAX_FILE_BYTES + 1).read_to_end(&mut contents)?;
    let limit = MAX_FILE_BYTES >> 20;
    ensure!(
        contents.len() as u64 <= MAX_FILE_BYTES,
        "standard input is over the limit of {limit} MiB"
    );
    Ok(contents)
}

/// Links are not followed, so there can be no cycle.
fn subdirectories(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            found.push(entry.path());
        }
    }
    Ok(found)
}

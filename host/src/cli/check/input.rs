//! The files to check.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::document::{self, Document, MAX_FILE_BYTES};
use crate::harness::Cluster;
use crate::lookup::{NoContext, Provider, Snapshot};
use crate::watch::Files;

/// Every object, in order, with the name of its file.
pub fn read(paths: &[PathBuf]) -> Result<Vec<(Arc<str>, Document)>> {
    let mut files = Files::default();
    let mut documents = Vec::new();
    let mut pending: Vec<_> = paths.iter().rev().cloned().collect();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            let mut entries = files.list(&path)?;
            entries.extend(files.subdirectories(&path)?);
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

/// The cluster that the `--context` files describe.
pub fn context(paths: &[PathBuf]) -> Result<(Arc<dyn Provider>, Cluster)> {
    let documents: Vec<_> = read(paths)?.into_iter().map(|(_, document)| document).collect();
    let mut cluster = Cluster::default();
    documents.iter().for_each(|document| cluster.learn(document));
    Ok((
        if paths.is_empty() { Arc::new(NoContext) } else { Arc::new(Snapshot::new(documents)) },
        cluster,
    ))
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

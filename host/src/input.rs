//! This module reads the manifests that a command line names: files, directories, or `-`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tollgate_api::document::{self, Document, DocumentError, MAX_FILE_BYTES};
use tollgate_engine::harness::Cluster;
use tollgate_files::Files;
use tollgate_kinds::Model;
use tollgate_sandbox::lookup::{NoContext, OfflineLookups, Provider};

/// Every object, in order, with the name of its file.
pub fn read(paths: &[PathBuf]) -> Result<Vec<(Arc<str>, Document)>> {
    let mut documents = Vec::new();
    each_file(paths, |name, contents| {
        documents
            .extend(document::manifests(contents)?.into_iter().map(|each| (name.clone(), each)));
        Ok(())
    })?;
    Ok(documents)
}

/// Calls `take` with the name and contents of each file, in order.
pub fn each_file(
    paths: &[PathBuf],
    mut take: impl FnMut(&Arc<str>, &[u8]) -> Result<(), DocumentError>,
) -> Result<()> {
    let mut files = Files::default();
    for path in walk(paths, |_| false)? {
        let name: Arc<str> = path.to_string_lossy().into();
        let contents =
            if &*name == "-" { standard_input()? } else { files.read(&path, MAX_FILE_BYTES)? };
        take(&name, &contents).with_context(|| name.clone())?;
    }
    Ok(())
}

/// The files in and below these paths, in order. A directory that `is_whole` is given as it is.
pub fn walk(paths: &[PathBuf], is_whole: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let mut files = Files::default();
    let mut found = Vec::new();
    let mut pending: Vec<_> = paths.iter().rev().cloned().collect();
    while let Some(path) = pending.pop() {
        if path.is_dir() && !is_whole(&path) {
            let mut entries = files.list(&path)?;
            entries.extend(files.subdirectories(&path)?);
            entries.sort();
            pending.extend(entries.into_iter().rev());
        } else {
            found.push(path);
        }
    }
    Ok(found)
}

/// The cluster that the `--context` files describe.
pub fn context(paths: &[PathBuf]) -> Result<(Arc<dyn Provider>, Cluster)> {
    let named = read(paths)?;
    let mut model = Model::default();
    for (file, document) in &named {
        model.learn(document).with_context(|| format!("{file}: line {}", document.line))?;
    }
    let documents: Vec<_> = named.into_iter().map(|(_, document)| document).collect();
    let mut cluster = Cluster::default();
    cluster.kinds = model.clone();
    teach(&mut cluster, &documents);
    if paths.is_empty() {
        return Ok((Arc::new(NoContext), cluster));
    }
    Ok((Arc::new(OfflineLookups::knowing(documents, model)), cluster))
}

/// Teaches `cluster` the objects among the documents. Its model must have their CRDs already.
pub fn teach<'a>(cluster: &mut Cluster, documents: impl IntoIterator<Item = &'a Document>) {
    let objects = documents.into_iter().filter(|it| !Model::learns_from(&it.api_version, &it.kind));
    objects.for_each(|document| cluster.learn(document));
}

pub fn standard_input() -> Result<Vec<u8>> {
    let mut contents = Vec::new();
    std::io::stdin().take(MAX_FILE_BYTES + 1).read_to_end(&mut contents)?;
    let limit = MAX_FILE_BYTES >> 20;
    ensure!(
        contents.len() as u64 <= MAX_FILE_BYTES,
        "standard input is over the limit of {limit} MiB"
    );
    Ok(contents)
}

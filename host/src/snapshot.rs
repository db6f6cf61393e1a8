//! `tollgate snapshot` prints a cluster's kinds, CRDs and Namespaces as one file for `--context`.

use anyhow::{Context, Result};

use super::Finding;

pub async fn run() -> Result<Finding> {
    let documents = tollgate_cluster::snapshot::take()
        .await
        .context("cannot read the cluster's kinds, CustomResourceDefinitions and Namespaces")?;
    // JSON, one document a line, which is many times quicker to read than YAML of this size.
    super::print(|out| {
        documents.iter().try_for_each(|json| out.write_all(json).and_then(|()| writeln!(out)))
    })?;
    Ok(Finding::Clean)
}

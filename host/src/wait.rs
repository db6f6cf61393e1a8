//! `tollgate wait` is the chart's hook, which holds Helm back until a release is enforced.

use std::time::Duration;

use anyhow::Result;
use tollgate_cluster::controller::wait_until_enforced;
use tollgate_plan::Service;

use super::Finding;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    service: Service,
    /// That of the replicas' first SOURCE, which must be a file
    #[arg(long)]
    digest: String,
    #[arg(long, value_parser = crate::serve::interval)]
    timeout: Duration,
}

pub async fn run(Args { service, digest, timeout }: Args) -> Result<Finding> {
    wait_until_enforced(&service, &digest, timeout).await?;
    Ok(Finding::Clean)
}

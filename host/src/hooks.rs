//! The commands that the chart's Jobs run. They are hidden, since they change with the chart.

use std::time::Duration;

use anyhow::Result;
use tollgate_cluster::controller::wait_until_enforced;
use tollgate_cluster::hooks;
use tollgate_plan::Service;

use super::Finding;

#[derive(clap::Subcommand)]
pub enum Hook {
    /// Hold Helm back until a release is enforced
    #[command(hide = true)]
    Wait {
        #[arg(long)]
        service: Service,
        /// That of the replicas' first SOURCE, which must be a file
        #[arg(long)]
        digest: String,
        #[arg(long, value_parser = crate::serve::interval)]
        timeout: Duration,
    },
    /// Bring the cluster's CRDs up to this version
    #[command(hide = true)]
    ApplyCrds,
    /// Pause and empty both webhook configurations, with or without a leader
    #[command(hide = true)]
    Pause {
        #[arg(long)]
        webhook_name: String,
    },
}

pub async fn run(hook: Hook) -> Result<Finding> {
    match hook {
        Hook::Wait { service, digest, timeout } => {
            wait_until_enforced(&service, &digest, timeout).await?;
        }
        Hook::ApplyCrds => hooks::apply_crds().await?,
        Hook::Pause { webhook_name } => hooks::pause(&webhook_name).await?,
    }
    Ok(Finding::Clean)
}

//! `tollgate audit` runs policies over the objects that are already in a cluster.

mod once;
mod output;
mod policies;
mod rollouts;
mod watch;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use tollgate_cluster::audit::{Auditor, Target};
use tollgate_plan::Service;

use self::output::Format;
use crate::Finding;
use crate::options::PolicyOptions;
use crate::serve::follow::FollowOptions;
use crate::serve::interval;

#[derive(clap::Args)]
#[command(mut_arg("sources", |sources| sources.required(false)))]
pub struct Args {
    /// With -p, also use the cluster's Policy resources and exceptions
    #[arg(long)]
    cluster_policies: bool,
    /// Tollgate's Service, if the cluster has several or you may read only its namespace
    #[arg(long, value_name = "NAMESPACE/NAME")]
    service: Option<Service>,
    /// Audit only this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Keep one PolicyReport for each namespace, and remove stale ones
    #[arg(long)]
    write_reports: bool,
    /// Keep the reports current as objects, policies and exceptions change, until stopped
    #[arg(long, conflicts_with_all = ["namespace", "output", "exit_zero"])]
    watch: bool,
    /// With --watch: how often to judge everything again, for policies that ask a registry or the time
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = interval, requires = "watch")]
    resync_interval: Duration,
    /// With --watch: how often to ask a registry what a tag names
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = interval, requires = "watch")]
    poll_interval: Duration,
    /// Run mutators and validators on what each workload would make next, and list what would break by owner
    #[arg(long, conflicts_with_all = ["watch", "write_reports"])]
    rollouts: bool,
    /// List only what -p breaks and these earlier policies do not; `cluster` stands for those served; repeatable
    #[arg(long, value_name = "SOURCE", requires = "rollouts")]
    against: Vec<String>,
    /// Exit 0 although there are violations, as a Job should
    #[arg(long)]
    exit_zero: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    policies: PolicyOptions,
    #[command(flatten)]
    engines: FollowOptions,
}

pub async fn run(args: Args) -> Result<Finding> {
    Auditor::check_connection().await?;
    if args.watch {
        return watch::run(args).await;
    }
    let scope = Scope::of(&args).await?;
    let violations = match args.rollouts {
        true => rollouts::run(&args, &scope).await?,
        false => once::run(&args, &scope).await?,
    };
    Ok(Finding::adverse_if(violations > 0 && !args.exit_zero))
}

/// The part of the cluster that is audited, with the checks that something was.
struct Scope<'a> {
    namespace: Option<&'a str>,
    /// Whether the user may not read the Namespace, so that it may not exist.
    is_unconfirmed: bool,
}

impl<'a> Scope<'a> {
    async fn of(args: &'a Args) -> Result<Self> {
        let Some(name) = args.namespace.as_deref() else {
            return Ok(Self { namespace: None, is_unconfirmed: false });
        };
        let exists = Auditor::has_namespace(name).await.context("cannot reach the cluster")?;
        ensure!(exists != Some(false), "the cluster has no namespace {name:?}");
        Ok(Self { namespace: Some(name), is_unconfirmed: exists.is_none() })
    }

    fn narrow(&self, targets: &mut Vec<Target>) {
        targets.retain(|target| target.namespaced || self.namespace.is_none());
    }

    /// The problem with having found only this many objects, if there is one.
    fn doubt(&self, objects: u64) -> Option<String> {
        let doubt = "no object was found, and without the right to get the Namespace, a misspelt \
                     one cannot be told from an empty one";
        (self.is_unconfirmed && objects == 0).then(|| doubt.into())
    }

    fn ensure_complete(&self, targets: &[Target], problems: &[String]) -> Result<()> {
        ensure!(problems.is_empty(), "the audit is incomplete:\n{}", problems.join("\n"));
        ensure!(
            !targets.is_empty(),
            "nothing was audited: no validating policy without `audit: false` has a rule for the \
             CREATE of a {}kind that this cluster lists",
            if self.namespace.is_some() { "namespaced " } else { "" }
        );
        Ok(())
    }
}

fn progress_bar() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?;
    Ok(ProgressBar::new(0).with_style(style))
}

//! `tollgate status` shows what the replicas in a cluster enforce, from their own announcements,
//! and what each policy and exception has been used for.

mod usage;

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::ValueEnum;
use tollgate_cluster::installation::Installation;
use tollgate_cluster::resources;
use tollgate_cluster::summary::{State, Summary};
use tollgate_plan::Service;

use super::Finding;
use super::style::{self, BAD, GOOD, NOTE, plain};

#[derive(clap::Args)]
pub struct Args {
    /// Tollgate's Service [default: all that the cluster has]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    service: Option<Service>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Count a finding as a problem
    #[arg(long)]
    strict: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(args: Args) -> Result<Finding> {
    let found = Installation::find(args.service.as_ref())
        .await
        .context("cannot find Tollgate's replicas")?;
    let now = tollgate_engine::activity::now();
    let mut summaries: Vec<_> = found.iter().map(|it| Summary::of(it, now)).collect();
    for (summary, installation) in summaries.iter_mut().zip(&found) {
        let mut launches = installation.replicas.iter().filter_map(|it| it.report.launch.as_ref());
        if let Some(launch) = launches.next() {
            summary.unfollowed = resources::unfollowed(&launch.follow).await;
        }
    }
    for summary in summaries.iter_mut().filter(|_| args.strict) {
        summary.problems.append(&mut summary.findings);
    }
    let is_well = !summaries.is_empty() && summaries.iter().all(|each| each.problems.is_empty());
    super::print(|out| match args.output {
        Format::Json => {
            let report = serde_json::json!({"well": is_well, "installations": summaries});
            writeln!(out, "{}", style::json(format_args!("{report:#}")))
        }
        Format::Text if summaries.is_empty() => {
            writeln!(
                out,
                "No replica announces itself. Only a server with --leader-elect does, as in the chart."
            )
        }
        Format::Text => summaries.iter().try_for_each(|summary| write(summary, out)),
    })?;
    Ok(Finding::adverse_if(!is_well))
}

fn write(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let (style, verdict) =
        if summary.problems.is_empty() { (GOOD, "all is well") } else { (BAD, "needs attention") };
    writeln!(out, "{}: {style}{verdict}{style:#}", plain(&summary.service))?;
    for problem in &summary.problems {
        writeln!(out, "  {BAD}problem:{BAD:#} {}", plain(problem))?;
    }
    for (label, notice) in summary.notices() {
        writeln!(out, "  {NOTE}{label}:{NOTE:#} {}", plain(&notice))?;
    }
    writeln!(out, "\nSTAGE     REPLICA")?;
    for replica in &summary.replicas {
        let role = if replica.leads { " (leader)" } else { "" };
        writeln!(out, "{:<9} {}{role}", replica.stage.to_string(), plain(&replica.name))?;
    }
    writeln!(out, "\nSTATE         MODE     REVISION          REPLICAS  POLICY")?;
    for policy in &summary.policies {
        let style = if policy.state == State::Live { GOOD } else { BAD };
        let state = policy.state.to_string();
        let mode = policy.mode.to_string();
        let count = format!("{}/{}", policy.replicas.len(), summary.replicas.len());
        let revision = plain(&policy.revision);
        let name = plain(&policy.name);
        let notes = policy.notes.as_ref().map(|it| format!(" ({})", plain(it))).unwrap_or_default();
        writeln!(
            out,
            "{style}{state:<13}{style:#} {mode:<8} {revision:<17} {count:<9} {name}{notes}"
        )?;
    }
    for policy in &summary.inactive {
        let state = policy.state.to_string();
        writeln!(
            out,
            "{NOTE}{state:<13}{NOTE:#} {:<8} {:<17} {:<9} {}",
            "-",
            "-",
            "-",
            plain(&policy.name)
        )?;
    }
    for omission in summary.omissions() {
        writeln!(out, "{omission}")?;
    }
    usage::write(summary, out)?;
    writeln!(out)
}

//! `tollgate replay` reports which recorded answers other policies would change.

mod summary;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tollgate_engine::rollout::history::{self, Line, Reader};
use tollgate_engine::rollout::namespaces::PastNamespaces;
use tollgate_engine::rollout::replay::Replayer;

use self::summary::Summary;
use super::options::PolicyOptions;
use super::{Finding, style};

#[derive(clap::Args)]
pub struct Args {
    /// Recordings or Kubernetes audit logs: files, or directories of them
    #[arg(value_name = "DIR", required = true)]
    inputs: Vec<PathBuf>,
    /// Write one request of each group as a PolicyTest that expects the recorded answer
    #[arg(long, value_name = "FILE")]
    save_tests: Option<PathBuf>,
    /// Objects that are in the cluster, for look-ups and Namespace labels; repeatable
    #[arg(long, value_name = "FILE")]
    context: Vec<PathBuf>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    policies: PolicyOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(mut args: Args) -> Result<Finding> {
    let files = history::files(&args.inputs)?;
    let (lookups, cluster) = super::input::context(&args.context)?;
    let routes = args.policies.load(lookups).await?;
    let replayer = Replayer::new(routes, &history::recorded_paths(&files)?, cluster);

    let mut summary = Summary::new(args.save_tests.is_some());
    let mut namespaces = PastNamespaces::default();
    for path in &files {
        let mut reader = Reader::open(path)?;
        while let Some(entry) = reader.next_entry()? {
            match entry {
                Line::Past(mut requests) => {
                    for past in &mut requests {
                        replayer.decode(past);
                        namespaces.visit(past);
                        summary.add(past, replayer.replay(past).await, &replayer);
                    }
                }
                Line::Bodiless(subject, gap) => {
                    summary.leave_out(&subject.request, gap, &replayer);
                }
                Line::Irrelevant => {}
            }
        }
    }
    ensure!(
        summary.requests > 0 || !summary.unjudged.is_empty(),
        "there is no request to replay; an audit log needs the level Request or RequestResponse"
    );
    super::print(|out| match args.output {
        Format::Text => summary.write_text(out),
        Format::Json => writeln!(out, "{}", style::json(format_args!("{:#}", summary.to_json()))),
    })?;
    if let Some(path) = args.save_tests.filter(|_| summary.changed > 0) {
        let path = if path.is_dir() { path.join("replay-tests.yaml") } else { path };
        save(&path, &summary.tests()?)
            .with_context(|| format!("cannot write {}", path.display()))?;
        eprintln!("Wrote {}", style::plain(&path.to_string_lossy()));
    }
    ensure!(
        summary.unjudged.is_empty(),
        "the replay is incomplete: the log lacks the objects of writes to {}, which a policy judges. \
         In the API server's audit policy, give these resources the level RequestResponse; or \
         replay a recording from `tollgate serve --record`",
        summary.unjudged_resources()
    );
    ensure!(
        summary.matched > 0 || summary.changed > 0,
        "no policy matches any of the {} requests, so the replay shows nothing",
        summary.requests
    );
    Ok(Finding::adverse_if(summary.changed > 0))
}

/// Writes a file that is private, like the recording. It never overwrites one, whose cases someone
/// may have edited.
fn save(path: &Path, tests: &str) -> std::io::Result<()> {
    File::options().write(true).create_new(true).mode(0o600).open(path)?.write_all(tests.as_bytes())
}

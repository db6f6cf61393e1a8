//! `tollgate bench` shows each policy's time and memory, and can profile its guest.

mod firefox;
mod report;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish};
use tollgate_engine::harness::{Bench, Circumstances, Subject};
use tollgate_sandbox::Profile;

use self::report::Report;
use super::check::cluster::Live;
use super::options::PolicyOptions;
use super::{Finding, check, input};

/// The time of each run is kept, so a run of hours would fill the memory.
const MAX_TIME: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// Manifests or AdmissionReviews: YAML or JSON files, directories, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// How long to run each policy, and as long again for --profile
    #[arg(long, value_name = "DURATION", default_value = "200ms", value_parser = time)]
    time: Duration,
    /// Write a profile of the guests to this file, for the Firefox profiler
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// The namespace of manifests that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Objects that are in the cluster, or its `tollgate snapshot`; repeatable
    #[arg(long, value_name = "FILE")]
    context: Vec<PathBuf>,
    #[command(flatten)]
    policies: PolicyOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn time(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(time <= MAX_TIME, "the most is {MAX_TIME:?}");
    Ok(time)
}

pub async fn run(mut args: Args) -> Result<Finding> {
    let documents = input::read(&args.files)?;
    ensure!(!documents.is_empty(), "there is no object to run in the files given");
    args.policies.default_namespace = Some(args.namespace.clone());
    let (Live { routes, cluster, .. }, _) =
        check::load_offline(&mut args.policies, &args.context, &documents).await?;
    let circumstances = Circumstances { namespace: args.namespace, ..Circumstances::default() };
    let mut subjects = Vec::new();
    let mut places = Vec::new();
    for (file, document) in &documents {
        let subject = Subject::new(document, &circumstances, &cluster);
        subjects.push(subject.with_context(|| format!("{file}: line {}", document.line))?);
        places.push(format!("{file}:{}", document.line));
    }

    let bench = Bench::new(&routes, &cluster, &subjects).await;
    let progress =
        ProgressBar::new(routes.chains().count() as u64).with_finish(ProgressFinish::AndClear);
    let mut costs = Vec::new();
    let mut profile = Profile::new();
    for (_, chain) in progress.wrap_iter(routes.chains()) {
        costs.extend(bench.costs(chain, args.time).await);
        if args.profile.is_some() {
            profile.extend(bench.profile(chain, args.time).await);
        }
    }
    ensure!(
        !costs.is_empty(),
        "no policy matches any object, so nothing was measured; `tollgate check --explain` says why"
    );
    let totals = bench.totals(args.time).await;

    let policies = routes.policies().map(|policy| &policy.name);
    let report = Report::new(policies, costs, &totals, &subjects, &places);
    match args.output {
        Format::Text => super::print(|out| report.write_text(out))?,
        Format::Json => super::print(|out| report.write_json(out))?,
    }
    if let Some(path) = &args.profile {
        warn_of_gaps(&report, &profile);
        std::fs::write(path, firefox::render(&profile).to_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
        eprintln!("Wrote {}; open it at https://profiler.firefox.com", path.display());
    }
    Ok(Finding::adverse_if(report.has_faults()))
}

/// An empty profile would look like a policy that costs nothing.
fn warn_of_gaps(report: &Report, profile: &Profile) {
    for policy in report.policies() {
        match profile.get(policy) {
            None => tracing::warn!("policy {policy} was never sampled; give a longer --time"),
            Some(stacks) if stacks.iter().all(Vec::is_empty) => {
                tracing::warn!("policy {policy} has no function names to show in the profile");
            }
            Some(_) => {}
        }
    }
}

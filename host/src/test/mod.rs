//! `tollgate test` runs PolicyTests, through the same harness as a server does before a swap.

mod coverage;
mod discover;
mod foreign;
mod json;
mod junit;
mod report;
mod update;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tollgate_api::config::{Case, Phase, PolicyDocument};
use tollgate_engine::INTERPRETERS;
use tollgate_engine::harness::{Failure, Suite};
use tollgate_engine::load::{Load, Loader};
use tollgate_engine::policy::Policy;
use tollgate_engine::source::TestDocument;
use tollgate_files::Watcher;
use tollgate_foreign::suite::{self, CaseResult};
use tollgate_oci::SCHEME;
use tollgate_sandbox::{GuestReport, watch_guests};

use self::coverage::Tally;
use self::discover::Folder;
use super::Finding;
use super::options::LoadOptions;

#[derive(clap::Args)]
pub struct Args {
    /// Files of PolicyTests, gator suites or Kyverno's tests, directories to search for them, or oci:// bundles
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Run only the cases whose "test/case" name holds this text
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Rewrite each expected object that differs from the result
    #[arg(long)]
    update: bool,
    /// List the validations and rules in CEL, Rego and Kyverno that no case made fail
    #[arg(long)]
    coverage: bool,
    /// Run again whenever a test, a policy or a module changes
    #[arg(long)]
    watch: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text", conflicts_with = "watch")]
    output: Format,
    /// Also write the results to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    load: LoadOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// One case that ran.
struct Ran {
    file: PathBuf,
    /// Where its PolicyTest starts in the file, and which of the test's cases it is. None for another
    /// engine's case, which `--update` leaves alone.
    place: Option<(usize, usize)>,
    test: String,
    case: String,
    expected_file: Option<PathBuf>,
    failures: Vec<Failure>,
    /// The logs and stacks of its policies, if it failed.
    guests: Vec<GuestReport>,
    updated: bool,
    /// Whether nothing judged the object of another engine's case, which shows nothing either way.
    is_unmatched: bool,
    elapsed: Duration,
}

impl Ran {
    fn foreign(file: &Path, result: CaseResult) -> Self {
        let failure = |failure| match failure {
            suite::Failure::Message(text) => Failure::Fault(text),
            suite::Failure::Object { expected, actual } => Failure::Object { expected, actual },
        };
        Self {
            file: file.to_owned(),
            place: None,
            test: result.test,
            case: result.case,
            expected_file: None,
            failures: result.failures.into_iter().map(failure).collect(),
            guests: Vec::new(),
            updated: false,
            is_unmatched: result.is_unmatched,
            elapsed: result.elapsed,
        }
    }
}

pub async fn run(args: Args) -> Result<Finding> {
    let mut loader = args.load.loader()?;
    if args.coverage {
        loader.sandbox().measure_coverage();
    }
    if !args.watch {
        return run_once(&args, &mut loader, &mut Load::default()).await;
    }
    let mut watcher = Watcher::default();
    loop {
        let mut load = Load::default();
        if let Err(error) = run_once(&args, &mut loader, &mut load).await {
            super::logging::fatal(&error);
        }
        super::print(|out| writeln!(out, "Watching for changes; Ctrl-C stops.\n"))?;
        watcher.changed(&load.reading.files).await;
    }
}

async fn run_once(args: &Args, loader: &mut Loader, load: &mut Load) -> Result<Finding> {
    let mut results = Vec::new();
    let mut tally = Tally::default();
    for path in &args.paths {
        let folders = discover::all(path, loader, load).await?;
        if args.paths.len() > 1 && !folders.iter().any(Folder::has_tests) {
            tracing::warn!("{} holds no test", path.display());
        }
        for folder in folders {
            let filter = args.filter.as_deref();
            results.extend(run_folder(filter, &folder, loader, load, &mut tally).await?);
            if args.coverage && filter.is_none() && !path.is_file() {
                add_untested(&folder, loader, load, &mut tally).await;
            }
        }
    }
    match &args.filter {
        Some(filter) => ensure!(!results.is_empty(), "no case has {filter:?} in its name"),
        None => ensure!(!results.is_empty(), "no PolicyTest was found"),
    }
    if args.update {
        let is_remote = |path: &PathBuf| path.to_string_lossy().starts_with(SCHEME);
        ensure!(
            !args.paths.iter().any(is_remote),
            "--update cannot change a bundle; pull it first"
        );
        update::expected_objects(&mut results)?;
    }
    let groups = args.coverage.then(|| tally.finish());
    super::print(|out| match args.output {
        Format::Text => {
            report::write(&results, out)?;
            groups.as_ref().map_or(Ok(()), |groups| coverage::write(groups, out))
        }
        Format::Json => json::write(&results, groups.as_deref(), out),
    })?;
    if let Some(path) = &args.junit {
        std::fs::write(path, junit::render(&results)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    ensure!(
        args.filter.is_some() || results.iter().any(|ran| !ran.is_unmatched),
        "no policy matches any case, so nothing was checked"
    );
    Ok(Finding::adverse_if(results.iter().any(|ran| !ran.failures.is_empty())))
}

/// Runs the tests of a bundle's directory, and reports those that fail on standard error.
pub async fn bundle_passes(directory: &Path, options: &LoadOptions) -> Result<bool> {
    let mut load = Load::default();
    let folder = discover::bundle(directory, &mut load.reading.files);
    if folder.tests.is_empty() {
        return Ok(true);
    }
    let loader = &mut options.loader()?;
    let results = run_folder(None, &folder, loader, &mut load, &mut Tally::default()).await?;
    let passes = results.iter().all(|ran| ran.failures.is_empty());
    if !passes {
        report::write(&results, &mut anstream::stderr())?;
    }
    Ok(passes)
}

async fn run_folder(
    filter: Option<&str>,
    folder: &Folder,
    loader: &mut Loader,
    load: &mut Load,
    tally: &mut Tally,
) -> Result<Vec<Ran>> {
    let mut results = Vec::new();
    loader.models().set_files(folder.model.clone());
    for test in &folder.suites {
        let ran = test.run(filter, loader, load, tally).map_err(|error| {
            anyhow!("{}: line {}: {error}", test.file.display(), test.document.line)
        })?;
        results.extend(ran.into_iter().map(|result| Ran::foreign(&test.file, result)));
    }
    for test in &folder.tests {
        let ran = run_test(filter, folder, test, loader, load, tally).await;
        results
            .extend(ran.with_context(|| format!("{}: line {}", test.file.display(), test.line))?);
    }
    Ok(results)
}

/// Counts the policies that stand beside PolicyTests, and that none of those names.
async fn add_untested(folder: &Folder, loader: &mut Loader, load: &mut Load, tally: &mut Tally) {
    for definition in folder.definitions.iter().filter(|_| !folder.tests.is_empty()) {
        let PolicyDocument { name, spec } = &definition.document;
        let is_tested = folder.tests.iter().any(|it| it.test.spec.policies.contains(name));
        if is_tested || !INTERPRETERS.contains(&spec.module.as_str()) {
            continue;
        }
        match loader.policy(definition, load).await {
            Ok(policy) => tally.add(&policy, None),
            Err(error) => tracing::warn!("coverage leaves out a policy: {error}"),
        }
    }
}

async fn run_test(
    filter: Option<&str>,
    folder: &Folder,
    TestDocument { file, line, test }: &TestDocument,
    loader: &mut Loader,
    load: &mut Load,
    tally: &mut Tally,
) -> Result<Vec<Ran>> {
    let wanted =
        |case: &str| filter.is_none_or(|text| format!("{}/{case}", test.name).contains(text));
    let cases: Vec<_> =
        test.spec.cases.iter().enumerate().filter(|(_, case)| wanted(&case.name)).collect();
    let mut suite =
        Suite { file, test, policies: Vec::new(), exemptions: folder.exemptions.clone() };
    for name in test.spec.policies.iter().filter(|_| !cases.is_empty()) {
        let policy = policy(name, folder, loader, load).await?;
        tally.add(&policy, Some(file));
        suite.policies.push(policy);
    }
    let mut results = Vec::new();
    for (index, case) in cases {
        let started = Instant::now();
        let strict = expecting_a_match(case, &suite);
        let (failures, mut guests) =
            watch_guests(suite.run(&strict, &mut load.reading.files)).await;
        let failures = failures.with_context(|| format!("case {:?}", case.name))?;
        guests.retain(|guest| !guest.is_silent());
        if failures.is_empty() {
            guests.drain(..).for_each(|guest| guest.write_to_the_log());
        }
        results.push(Ran {
            file: file.clone(),
            place: Some((*line, index)),
            test: test.name.clone(),
            case: case.name.clone(),
            expected_file: case
                .expect
                .as_ref()
                .and_then(|expect| expect.object.as_ref()?.path(file)),
            failures,
            guests,
            updated: false,
            is_unmatched: false,
            elapsed: started.elapsed(),
        });
    }
    Ok(results)
}

/// A case that no policy matches checks nothing, so it fails unless it says that it expects that.
/// A server does not add this: such a case is no reason to keep a policy from serving.
fn expecting_a_match(case: &Case, suite: &Suite) -> Case {
    let has_converter = suite.policies.iter().any(|policy| policy.spec.phase == Phase::Convert);
    let is_conversion =
        case.desired_api_version.is_some() || (has_converter && case.review.is_some());
    let mut case = case.clone();
    if let Some(expect) = case.expect.as_mut().filter(|_| !is_conversion) {
        expect.matched.get_or_insert(true);
    }
    case
}

async fn policy(
    name: &str,
    folder: &Folder,
    loader: &mut Loader,
    load: &mut Load,
) -> Result<Arc<Policy>> {
    let mut named = folder.definitions.iter().filter(|definition| definition.document.name == name);
    match (named.next(), named.next()) {
        (Some(as_written), None) => {
            let mut definition = as_written.clone();
            for overlay in folder.overlays.iter().filter(|overlay| overlay.names(name)) {
                overlay.apply(&mut definition.document);
            }
            Ok(loader.overlaid_policy(&definition, Some(as_written), load).await?)
        }
        (None, _) => bail!("no Policy named {name} is in the test's directory"),
        (Some(_), Some(_)) => {
            bail!("two policies in the test's directory are named {name}; rename one")
        }
    }
}

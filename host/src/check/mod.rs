//! `tollgate check` runs manifests or AdmissionReviews through policies, and writes nothing.

mod ci;
pub mod cluster;
pub mod manifests;
mod render;
mod report;
mod sarif;
mod shown;
pub mod stored;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use clap::ValueEnum;
use futures_util::stream::{self, StreamExt};
use tollgate_api::document::Document;
use tollgate_api::review::Decision;
use tollgate_engine::chain::Terms;
use tollgate_engine::harness::{self, Circumstances, Explanation, Guess, Judged, Subject};
use tollgate_engine::policy::Policy;
use tollgate_plan::Service;
use tollgate_sandbox::{GuestReport, watch_guests};

use self::cluster::Live;
use self::manifests::RequestOptions;
pub use self::manifests::load_offline;
use self::render::{Manifests, RenderOptions};
use self::shown::Shown;
use self::stored::Stored;
use super::Finding;
use super::options::PolicyOptions;

/// More objects at once would wait for a policy's instances.
const MAX_SIDE_BY_SIDE: usize = 8;

#[derive(clap::Args)]
#[command(mut_arg("sources", |sources| sources.required(false).required_unless_present("cluster")))]
pub struct Args {
    /// Manifests or AdmissionReviews: YAML or JSON files, directories, charts, kustomizations, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The form of the output; yaml prints the mutated manifests
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    requests: RequestOptions,
    /// Say of every policy which condition did not match, or else its verdict, patch and time
    #[arg(long)]
    explain: bool,
    /// Use the policies, namespaces and look-ups of the cluster in the kubeconfig
    #[arg(long, conflicts_with = "context")]
    cluster: bool,
    /// Tollgate's Service, if the cluster has several or you may read only its namespace
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "cluster")]
    service: Option<Service>,
    /// Objects that are in the cluster, or its `tollgate snapshot`; repeatable
    #[arg(long, value_name = "FILE")]
    context: Vec<PathBuf>,
    /// Go on where a verdict rests on an unknown Namespace or custom kind
    #[arg(long)]
    allow_guesses: bool,
    /// Print Secrets' values and containers' variables in every format, as yaml does
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    rendering: RenderOptions,
    #[command(flatten, next_help_heading = "Policies")]
    policies: PolicyOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
    Sarif,
    Github,
    Gitlab,
    Junit,
}

/// One input object, with the decision on it.
struct Checked {
    file: Arc<str>,
    line: usize,
    /// The kustomization that was rendered, if the file is one of a base.
    rendered_by: Option<Arc<str>>,
    subject: Subject,
    decision: Decision,
    /// None without `--explain`.
    explanation: Option<Vec<Explanation>>,
    /// The logs and stacks of the policies that failed.
    guests: Vec<GuestReport>,
}

impl Checked {
    /// The object after mutation, as the manifest has it.
    fn object(&self) -> Option<Bytes> {
        let object = self.decision.mutated_object().or(self.subject.request.object.as_ref());
        object.map(|object| self.subject.as_written(object))
    }
}

/// All that is the same for every object.
struct Checker {
    live: Live,
    circumstances: Circumstances,
    /// The groups and plurals of the kinds among the files.
    plurals: BTreeSet<(String, String)>,
    explains: bool,
}

pub async fn run(mut args: Args) -> Result<Finding> {
    let Manifests { documents, rendered_by } =
        args.rendering.read(&args.files, &args.requests.namespace)?;
    ensure!(!documents.is_empty(), "there is no object to check in the files given");
    args.policies.default_namespace = Some(args.requests.namespace.clone());
    let (live, mut stored) = load(&mut args, &documents).await?;
    let circumstances = args.requests.circumstances();
    let plurals = manifests::plurals(&documents, &live.cluster);
    let checker = Arc::new(Checker { live, circumstances, plurals, explains: args.explain });
    let routes = &checker.live.routes;

    let mut inputs = Vec::with_capacity(documents.len());
    for (file, document) in documents {
        let old =
            stored.replaced_by(&document, &checker.circumstances, &checker.live.cluster).await;
        let old = old.with_context(|| format!("{file}: line {}", document.line))?;
        inputs.push((file, document, old));
    }
    // With look-ups, each object must wait for the one before it.
    let has_lookups = routes.policies().any(|it| it.has_lookups());
    let side_by_side = match has_lookups {
        true => 1,
        false => {
            std::thread::available_parallelism().map_or(1, |it| it.get().min(MAX_SIDE_BY_SIDE))
        }
    };
    let mut results = Vec::with_capacity(inputs.len());
    let judging = stream::iter(inputs).map(|(file, document, old)| {
        let checker = checker.clone();
        tokio::spawn(async move {
            let (checked, guess) = checker.check(file, &document, old).await?;
            anyhow::Ok((document, checked, guess))
        })
    });
    let mut judging = judging.buffered(side_by_side);
    let mut rendered_by = rendered_by.into_iter();
    let mut seen = HashSet::new();
    let mut guesses = Vec::new();
    while let Some(judged) = judging.next().await {
        let (document, checked, guess) = judged??;
        if let Some(guess) = guess.filter(|guess| seen.insert(guess.clone())) {
            guesses.push(format!("{}: line {}: {guess}", checked.file, checked.line));
        }
        let request = &checked.subject.request;
        let decision = &checked.decision;
        // Later objects see this one in their look-ups, as they would under `kubectl apply`.
        if has_lookups
            && decision.allowed()
            && document.kind != "AdmissionReview"
            && !request.attributes.name.is_empty()
        {
            let stored = checked.subject.stored(decision);
            routes.policies().for_each(|policy| {
                policy.note_write(&document.api_version, request, stored.as_ref())
            });
        }
        // The decision is copied so that this thread allocates it, and can reuse the memory that it
        // freed after parsing the files.
        let decision = decision.clone();
        results.push(Checked { decision, rendered_by: rendered_by.next().flatten(), ..checked });
    }
    if !args.allow_guesses && !guesses.is_empty() {
        bail!(
            "{}\n`tollgate snapshot` prints all of those for --context, and --allow-guesses goes on \
             without them",
            guesses.join("\n")
        );
    }
    guesses.iter().for_each(|guess| tracing::warn!("{guess}"));

    let shown = results.iter().map(|checked| Shown::new(checked, args.show_secrets));
    let summary = report::summary(&results);
    match args.output {
        Format::Text => super::print(|out| {
            report::text(shown, true, out)?;
            writeln!(out, "{summary}")
        })?,
        Format::Json => super::print(|out| report::json(shown, out))?,
        Format::Sarif => super::print(|out| sarif::write(shown, out))?,
        Format::Github => super::print(|out| ci::github(shown, routes, out))?,
        Format::Gitlab => super::print(|out| ci::gitlab(shown, routes, out))?,
        Format::Junit => super::print(|out| ci::junit(shown, routes, out))?,
        Format::Yaml => {
            super::print(|out| report::yaml(&results, out))?;
            report::text(shown, false, &mut anstream::stderr())?;
        }
    }
    if !matches!(args.output, Format::Text) {
        eprintln!("{summary}");
    }
    Ok(Finding::adverse_if(results.iter().any(|checked| !checked.decision.allowed())))
}

/// The policies, what is known of the cluster, and where its stored objects are found.
async fn load(args: &mut Args, documents: &[(Arc<str>, Document)]) -> Result<(Live, Stored)> {
    if !args.cluster {
        let (live, provider) = load_offline(&mut args.policies, &args.context, documents).await?;
        return Ok((live, Stored::in_context(provider)));
    }
    let groups = manifests::groups(documents);
    let live = cluster::load(&mut args.policies, args.service.as_ref(), &groups).await?;
    Ok((manifests::knowing(live, documents)?, Stored::in_cluster()))
}

impl Checker {
    async fn check(
        &self,
        file: Arc<str>,
        document: &Document,
        old: Option<Bytes>,
    ) -> Result<(Checked, Option<Guess>)> {
        let Self { live, circumstances, plurals, explains } = self;
        let Live { routes, cluster, exempt_namespaces } = live;
        let line = document.line;
        let rendered_by = None;
        let subject = manifests::subject(document, old, circumstances, cluster);
        let subject = subject.with_context(|| format!("{file}: line {line}"))?;
        if exempt_namespaces.contains(&subject.request.attributes.namespace) {
            let unsent = |it: &Arc<Policy>| {
                Explanation::unrun(&it.name, false, "the webhooks leave out this namespace")
            };
            let explanation = explains.then(|| routes.policies().map(unsent).collect());
            let decision = Decision::default();
            let guests = Vec::new();
            return Ok((
                Checked { file, line, rendered_by, subject, decision, explanation, guests },
                None,
            ));
        }
        let judging = async {
            if *explains {
                let (decision, explanation) = harness::explain(routes, cluster, &subject).await;
                (decision, Some(explanation))
            } else {
                (harness::dispatch(routes, cluster, &subject, Terms::default()).await, None)
            }
        };
        let ((decision, explanation), mut guests) = watch_guests(judging).await;
        guests.retain(|guest| !guest.is_silent());
        guests.extract_if(.., |guest| !guest.failed).for_each(|guest| guest.write_to_the_log());
        let judged = Judged {
            routes,
            cluster,
            circumstances,
            document,
            subject: &subject,
            decision: &decision,
            plurals,
        };
        // It judges requests that the user did not make, so what guests say of those is dropped.
        let (guess, _) = Box::pin(watch_guests(judged.guess())).await;
        let decision = subject.with_patches_as_written(&decision);
        Ok((Checked { file, line, rendered_by, subject, decision, explanation, guests }, guess))
    }
}

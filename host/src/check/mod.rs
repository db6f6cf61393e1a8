//! `tollgate check` runs manifests or AdmissionReviews through policies, and writes nothing.

pub mod cluster;
mod report;
mod sarif;
mod shown;
mod stored;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use clap::ValueEnum;
use futures_util::stream::{self, StreamExt};
use serde_json::{Value, json};
use tollgate_api::document::Document;
use tollgate_api::review::{Decision, Operation};
use tollgate_api::{json, kinds};
use tollgate_cluster::Caches;
use tollgate_engine::chain::Terms;
use tollgate_engine::harness::{self, Circumstances, Explanation, Guess, Judged, Subject};
use tollgate_engine::load::load_once;
use tollgate_engine::policy::Policy;
use tollgate_kinds::Model;
use tollgate_plan::Service;
use tollgate_sandbox::lookup::Provider;
use tollgate_sandbox::{GuestReport, watch_guests};

use self::cluster::Live;
use self::shown::Shown;
use self::stored::Stored;
use super::options::PolicyOptions;
use super::{Finding, input};

/// More objects at once would wait for a policy's instances.
const MAX_SIDE_BY_SIDE: usize = 8;

#[derive(clap::Args)]
#[command(mut_arg("sources", |sources| sources.required(false).required_unless_present("cluster")))]
pub struct Args {
    /// Manifests or AdmissionReviews: YAML or JSON files, directories, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The form of the output; yaml prints the mutated manifests
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// What is done to each manifest: CREATE, UPDATE, DELETE or CONNECT
    #[arg(long, default_value = "CREATE", value_parser = operation)]
    operation: Operation,
    /// The namespace of manifests that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// The user who makes the requests
    #[arg(long, value_name = "NAME", default_value = "tollgate")]
    user: String,
    /// A group of that user; repeatable
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<String>,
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
    policies: PolicyOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
    Sarif,
}

fn operation(text: &str) -> Result<Operation, serde_json::Error> {
    serde_json::from_value(text.to_uppercase().into())
}

/// One input object, with the decision on it.
struct Checked {
    file: Arc<str>,
    line: usize,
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
    let documents = input::read(&args.files)?;
    ensure!(!documents.is_empty(), "there is no object to check in the files given");
    args.policies.default_namespace = Some(args.namespace.clone());
    let (live, mut stored) = load(&mut args, &documents).await?;
    args.groups.push("system:authenticated".into());
    let circumstances = Circumstances {
        operation: args.operation,
        namespace: args.namespace,
        user_info: json!({"username": args.user, "groups": args.groups}),
        ..Circumstances::default()
    };
    let kinds: BTreeSet<_> = documents.iter().map(|(_, it)| (&it.api_version, &it.kind)).collect();
    let plurals = kinds.into_iter().map(|(api_version, kind)| {
        let plural = live.cluster.kinds.resource(api_version, kind).plural;
        (kinds::split(api_version).0.to_owned(), plural)
    });
    let plurals = plurals.collect();
    let checker = Arc::new(Checker { live, circumstances, plurals, explains: args.explain });
    let routes = &checker.live.routes;

    let mut inputs = Vec::with_capacity(documents.len());
    for (file, document) in documents {
        let old = checker.old_object(&document, &mut stored).await;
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
        results.push(Checked { decision: decision.clone(), ..checked });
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
        return Ok((live, Stored::Context { provider, stores: Default::default() }));
    }
    let of_files = model_of(documents)?;
    let groups = documents.iter().map(|(_, it)| kinds::split(&it.api_version).0.to_owned());
    let groups = groups.collect();
    let live = cluster::load(&mut args.policies, args.service.as_ref(), &groups).await?;
    Ok((knowing(live, &of_files, documents), Stored::Cluster(Arc::new(Caches::default()))))
}

/// The policies, in a cluster that holds what the `context` files and the documents tell.
pub async fn load_offline(
    policies: &mut PolicyOptions,
    context: &[PathBuf],
    documents: &[(Arc<str>, Document)],
) -> Result<(Live, Arc<dyn Provider>)> {
    let of_files = model_of(documents)?;
    let (provider, mut cluster) = input::context(context)?;
    let mut model = provider.model().with_files_of(&of_files);
    for (_, review) in documents.iter().filter(|(_, it)| it.kind == "AdmissionReview") {
        if let Ok(subject) = Subject::from_review(review.json.clone()) {
            let envelope: Value = json::tree(&subject.request.envelope).unwrap_or_default();
            let version = envelope["resource"]["version"].as_str().unwrap_or_default();
            model.learn_request(&subject.request.attributes, version);
        }
    }
    let loader = policies.loader(provider.clone())?.knowing(model);
    let models = loader.models().clone();
    let routes = load_once(loader, &policies.sources).await?;
    cluster.kinds = models.current();
    let live = Live { routes, cluster, exempt_namespaces: Vec::new() };
    Ok((knowing(live, &of_files, documents), provider))
}

fn model_of(documents: &[(Arc<str>, Document)]) -> Result<Model> {
    let mut model = Model::default();
    for (file, document) in documents {
        model.learn(document).with_context(|| format!("{file}: line {}", document.line))?;
    }
    Ok(model)
}

fn knowing(mut live: Live, of_files: &Model, documents: &[(Arc<str>, Document)]) -> Live {
    // A CRD among the files wins over one among the policies, since it is about to be applied.
    live.cluster.kinds = live.cluster.kinds.with_files_of(of_files);
    input::teach(&mut live.cluster, documents.iter().map(|(_, document)| document));
    live
}

impl Checker {
    fn is_update(&self, document: &Document) -> bool {
        self.circumstances.operation == Operation::Update && document.kind != "AdmissionReview"
    }

    /// The stored object that a manifest replaces. None unless this is an UPDATE and there is one.
    async fn old_object(&self, document: &Document, stored: &mut Stored) -> Result<Option<Bytes>> {
        if !self.is_update(document) {
            return Ok(None);
        }
        let resource = self.live.cluster.kinds.resource(&document.api_version, &document.kind);
        let default_namespace = resource.namespaced.then_some(&*self.circumstances.namespace);
        stored.find(document, default_namespace).await
    }

    async fn check(
        &self,
        file: Arc<str>,
        document: &Document,
        old: Option<Bytes>,
    ) -> Result<(Checked, Option<Guess>)> {
        let Self { live, circumstances, plurals, explains } = self;
        let Live { routes, cluster, exempt_namespaces } = live;
        let line = document.line;
        let subject = if self.is_update(document) {
            let objects = [Some(&*document.json), old.as_deref()];
            let subject = Subject::from_objects(document, objects, circumstances, cluster);
            subject.map(|it| if old.is_none() { it.with_outline_as_old() } else { it })
        } else {
            Subject::new(document, circumstances, cluster)
        };
        let subject = subject.with_context(|| format!("{file}: line {line}"))?;
        if exempt_namespaces.contains(&subject.request.attributes.namespace) {
            let unsent = |it: &Arc<Policy>| {
                Explanation::unrun(&it.name, false, "the webhooks leave out this namespace")
            };
            let explanation = explains.then(|| routes.policies().map(unsent).collect());
            let decision = Decision::default();
            let guests = Vec::new();
            return Ok((Checked { file, line, subject, decision, explanation, guests }, None));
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
        Ok((Checked { file, line, subject, decision, explanation, guests }, guess))
    }
}

//! `tollgate check` runs manifests or AdmissionReviews through policies, and writes nothing.

pub mod cluster;
mod report;
mod sarif;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use futures_util::stream::{self, StreamExt};
use serde_json::json;
use tollgate_api::review::{Decision, Operation, Request};
use tollgate_engine::chain::Terms;
use tollgate_engine::harness::{self, Circumstances, Cluster, Explanation, Subject};
use tollgate_engine::policy::Policy;
use tollgate_engine::routes::Routes;
use tollgate_plan::Service;

use self::cluster::Live;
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
    /// What is done to each manifest: CREATE, UPDATE (of itself), DELETE or CONNECT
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
    /// Objects that are in the cluster, for look-ups, Namespace labels and plurals; repeatable
    #[arg(long, value_name = "FILE")]
    context: Vec<PathBuf>,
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
}

pub async fn run(mut args: Args) -> Result<Finding> {
    let documents = input::read(&args.files)?;
    ensure!(!documents.is_empty(), "there is no object to check in the files given");
    let mut live = if args.cluster {
        let versions: BTreeSet<_> =
            documents.iter().map(|(_, it)| it.api_version.as_str()).collect();
        cluster::load(&mut args.policies, args.service.as_ref(), &Vec::from_iter(versions)).await?
    } else {
        let (lookups, cluster) = input::context(&args.context)?;
        Live { routes: args.policies.load(lookups).await?, cluster, exempt_namespaces: Vec::new() }
    };
    args.groups.push("system:authenticated".into());

    documents.iter().for_each(|(_, document)| live.cluster.learn(document));
    let circumstances = Circumstances {
        operation: args.operation,
        namespace: args.namespace,
        user_info: json!({"username": args.user, "groups": args.groups}),
        ..Circumstances::default()
    };
    let (mut unknown_namespaces, mut results) =
        (HashSet::new(), Vec::with_capacity(documents.len()));
    let live = Arc::new(live);
    let Live { routes, cluster, .. } = &*live;
    // With look-ups, each object must wait for the one before it.
    let side_by_side = match routes.policies().any(|it| it.has_lookups()) {
        true => 1,
        false => {
            std::thread::available_parallelism().map_or(1, |it| it.get().min(MAX_SIDE_BY_SIDE))
        }
    };
    let judging = stream::iter(documents).map(|(file, document)| {
        let (live, explains) = (live.clone(), args.explain);
        let (line, subject) = (document.line, Subject::new(&document, &circumstances, cluster));
        tokio::spawn(async move {
            let subject = subject.with_context(|| format!("{file}: line {line}"))?;
            let (decision, explanation) = judge(&live, &subject, explains).await;
            anyhow::Ok((document, Checked { file, line, subject, decision, explanation }))
        })
    });
    let mut judging = judging.buffered(side_by_side);
    while let Some(judged) = judging.next().await {
        let (document, checked) = judged??;
        let (request, decision) = (&checked.subject.request, &checked.decision);
        if let Some(policy) = guessing(routes, cluster, request)
            && unknown_namespaces.insert(request.attributes.namespace.clone())
        {
            tracing::warn!(
                "the labels of namespace {:?} are unknown, so policy {policy} takes it to have \
                 none; give its Namespace among the files, or with --context FILE",
                request.attributes.namespace
            );
        }
        // Later objects see this one in their look-ups, as they would under `kubectl apply`.
        if decision.allowed()
            && document.kind != "AdmissionReview"
            && !request.attributes.name.is_empty()
        {
            let stored = decision.mutated_object().or(request.object.as_ref());
            routes
                .policies()
                .for_each(|policy| policy.note_write(&document.api_version, request, stored));
        }
        // What is kept moves to this thread's heap, where the memory of the parsed files is free.
        results.push(Checked { decision: decision.clone(), ..checked });
    }

    match args.output {
        Format::Text => super::print(|out| report::text(&results, true, out))?,
        Format::Json => super::print(|out| report::json(&results, out))?,
        Format::Sarif => super::print(|out| sarif::write(&results, out))?,
        Format::Yaml => super::print(|out| report::yaml(&results, out))?,
    }
    match args.output {
        Format::Text => {}
        Format::Yaml => report::text(&results, false, &mut anstream::stderr())?,
        Format::Json | Format::Sarif => eprintln!("{}", report::summary(&results)),
    }
    Ok(Finding::adverse_if(results.iter().any(|checked| !checked.decision.allowed())))
}

async fn judge(
    live: &Live,
    subject: &Subject,
    explains: bool,
) -> (Decision, Option<Vec<Explanation>>) {
    let Live { routes, cluster, exempt_namespaces } = live;
    if exempt_namespaces.contains(&subject.request.attributes.namespace) {
        let unsent = |it: &Arc<Policy>| {
            Explanation::unrun(&it.name, false, "the webhooks leave out this namespace")
        };
        (Decision::default(), explains.then(|| routes.policies().map(unsent).collect()))
    } else if explains {
        let (decision, explanation) = harness::explain(routes, cluster, subject).await;
        (decision, Some(explanation))
    } else {
        (harness::dispatch(routes, cluster, subject, Terms::default()).await, None)
    }
}

/// A policy whose verdict on the request depends on a Namespace that no file describes.
fn guessing<'a>(routes: &'a Routes, cluster: &Cluster, request: &Request) -> Option<&'a str> {
    let attributes = &request.attributes;
    if !attributes.is_namespaced() || cluster.has_namespace(&attributes.namespace) {
        return None;
    }
    let mut policies = routes.policies();
    policies.find(|it| it.reads_namespaces() && it.applies_to(request)).map(|it| &*it.name)
}

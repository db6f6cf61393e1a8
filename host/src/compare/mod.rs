//! `tollgate compare` sends the same requests to another webhook server and through policies, and
//! reports where the answers differ.

mod client;
mod inputs;
mod report;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use clap::builder::PossibleValuesParser;
use tollgate_engine::chain::Enforcement;
use tollgate_engine::compare::{Comparer, Peer, Registration, Setting, Webhook};
use tollgate_engine::harness::Cluster;
use tollgate_engine::load::followed::{FOLLOWABLE, Stage};
use tollgate_plan::Service;

use self::client::ClientOptions;
use self::inputs::{Inputs, Run};
use self::report::Report;
use super::check::cluster::{self, Live};
use super::check::manifests::{self, RequestOptions};
use super::check::stored::Stored;
use super::options::PolicyOptions;
use super::serve::follow::EngineOptions;
use super::{Finding, input, style};

#[derive(clap::Args)]
#[command(mut_arg("sources", |sources| sources.required(false).required_unless_present("cluster")))]
pub struct Args {
    /// Manifests, AdmissionReviews, recordings or audit logs: files, directories, or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "cluster")]
    files: Vec<PathBuf>,
    /// The peer's webhook configurations; each webhook is then called at its own path, for what it selects
    #[arg(long, value_name = "FILE")]
    webhooks: Vec<PathBuf>,
    /// Judge as if each of Tollgate's policies had `mode: enforce` and `failurePolicy: Fail`
    #[arg(long)]
    enforce: bool,
    /// Use the policies, namespaces and look-ups of the cluster in the kubeconfig, and with no FILE its objects
    #[arg(long, conflicts_with = "context")]
    cluster: bool,
    /// Also use this engine's resources in the cluster, where Tollgate does not follow them yet
    #[arg(long, value_name = "ENGINE", requires = "cluster", value_parser = engines())]
    follow: Vec<String>,
    /// Tollgate's Service, if the cluster has several or you may read only its namespace
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "cluster")]
    service: Option<Service>,
    /// Objects that are in the cluster, or its `tollgate snapshot`; repeatable
    #[arg(long, value_name = "FILE")]
    context: Vec<PathBuf>,
    /// The form of the output; json has the review of each difference
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    requests: RequestOptions,
    #[command(flatten)]
    client: ClientOptions,
    #[command(flatten)]
    engines: EngineOptions,
    #[command(flatten, next_help_heading = "Policies")]
    policies: PolicyOptions,
}

fn engines() -> PossibleValuesParser {
    PossibleValuesParser::new(FOLLOWABLE.iter().map(|engine| engine.name()))
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(mut args: Args) -> Result<Finding> {
    let inputs = Inputs::read(&args.files)?;
    let registration = registration(&args.webhooks)?;
    let client = args.client.client(registration.as_ref()).await?;
    let (live, stored) = load(&mut args, &inputs).await?;
    let Live { routes, cluster, exempt_namespaces } = live;
    let peer = peer(&args, client, registration, &cluster).await?;
    let setting = Setting {
        plurals: manifests::plurals(&inputs.manifests, &cluster),
        circumstances: args.requests.circumstances(),
        enforcement: if args.enforce { Enforcement::Strict } else { Enforcement::Configured },
        routes,
        cluster,
        exempt_namespaces,
    };
    let report = Report::new(&setting.routes, args.output == Format::Json);
    let mut run = Run::new(Arc::new(Comparer::new(setting, peer)), report);
    match args.files.is_empty() {
        true => run.cluster().await?,
        false => run.files(inputs, stored).await?,
    }
    let report = run.finish().await?;
    ensure!(report.inputs() > 0 || !report.problems.is_empty(), "there is no input to compare");
    super::print(|out| match args.output {
        Format::Text => report.write_text(out),
        Format::Json => writeln!(out, "{}", style::json(format_args!("{:#}", report.to_json()))),
    })?;
    match report.shortfall() {
        Some(shortfall) => bail!(shortfall),
        None => Ok(Finding::adverse_if(report.has_differences())),
    }
}

fn registration(files: &[PathBuf]) -> Result<Option<Registration>> {
    if files.is_empty() {
        return Ok(None);
    }
    let documents = input::read(files)?;
    let registration = Registration::read(documents.iter().map(|(_, document)| document));
    Ok(Some(registration.context("--webhooks")?))
}

async fn load(args: &mut Args, inputs: &Inputs) -> Result<(Live, Stored)> {
    let documents = &inputs.manifests;
    args.policies.default_namespace = Some(args.requests.namespace.clone());
    if !args.cluster {
        let loading = manifests::load_offline(&mut args.policies, &args.context, documents);
        let (live, provider) = loading.await?;
        return Ok((live, Stored::in_context(provider)));
    }
    let groups = manifests::groups(documents);
    let mut follow = args.engines.follow();
    follow.stages.extend(args.follow.iter().map(|engine| (engine.clone(), Stage::Replace)));
    let service = args.service.as_ref();
    let live = cluster::load_as_written(&mut args.policies, service, &groups, follow).await?;
    Ok((manifests::knowing(live, documents)?, Stored::in_cluster()))
}

async fn peer(
    args: &Args,
    client: client::Client,
    registration: Option<Registration>,
    cluster: &Cluster,
) -> Result<Peer> {
    let Some(registration) = registration else {
        let webhooks =
            client.urls.iter().map(|url| Webhook::at(url.to_string(), url.path().into()));
        return Ok(Peer::new(webhooks.collect(), None, Box::new(client)));
    };
    let loader = args.policies.load.loader()?.knowing(cluster.kinds.clone());
    let origin = client.urls[0].origin().ascii_serialization();
    let (webhooks, selection) = registration.load(loader, &origin).await.context("--webhooks")?;
    Ok(Peer::new(webhooks, Some(selection), Box::new(client)))
}

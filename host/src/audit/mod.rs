//! `tollgate audit` runs validators over the objects that are already in a cluster.

mod output;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use tollgate_api::config::Phase;
use tollgate_cluster::audit::{Auditor, Reports, Target};
use tollgate_cluster::{Caches, resources};
use tollgate_engine::load::load_what_works;
use tollgate_engine::routes::Routes;
use tollgate_plan::Service;

use self::output::{Format, Output};
use super::options::PolicyOptions;
use super::{Finding, check};

#[derive(clap::Args)]
#[command(mut_arg("sources", |sources| sources.required(false)))]
pub struct Args {
    /// With -p, also use the cluster's Policy resources and exceptions
    #[arg(long)]
    cluster_policies: bool,
    /// With no -p: Tollgate's Service, if the cluster has several or you may read only its namespace
    #[arg(long, value_name = "NAMESPACE/NAME", conflicts_with = "sources")]
    service: Option<Service>,
    /// Audit only this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Keep one PolicyReport for each namespace, and remove stale ones
    #[arg(long)]
    write_reports: bool,
    /// Exit 0 although there are violations, as a Job should
    #[arg(long)]
    exit_zero: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    policies: PolicyOptions,
}

struct Run {
    auditor: Auditor,
    output: Output,
    reports: Option<Reports>,
    progress: ProgressBar,
}

pub async fn run(mut args: Args) -> Result<Finding> {
    Auditor::check_connection().await?;
    let mut is_namespace_unconfirmed = false;
    if let Some(name) = &args.namespace {
        let exists = Auditor::has_namespace(name).await.context("cannot reach the cluster")?;
        ensure!(exists != Some(false), "the cluster has no namespace {name:?}");
        is_namespace_unconfirmed = exists.is_none();
    }
    let (validators, mut problems) = validators(&mut args).await?;
    let (auditor, targets) =
        Auditor::new(validators, &mut problems).await.context("cannot reach the cluster")?;
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?;
    let progress = ProgressBar::new(0).with_style(style);
    let reports = args.write_reports.then(Reports::default);
    let mut run = Run { auditor, output: Output::begin(args.output)?, reports, progress };

    let namespace = args.namespace.as_deref();
    let targets: Vec<_> =
        targets.iter().filter(|target| target.namespaced || namespace.is_none()).collect();
    for target in &targets {
        if let Err(error) = run.audit(target, namespace).await {
            problems.push(format!(
                "{} of {}: {error:#}",
                target.resource.kind, target.resource.api_version
            ));
        }
    }
    run.progress.finish_and_clear();
    if is_namespace_unconfirmed && run.output.objects() == 0 {
        problems.push(
            "no object was found, and without the right to get the Namespace, a misspelt one \
             cannot be told from an empty one"
                .into(),
        );
    }
    let violations = run.output.end(&problems)?;
    if let Some(reports) = run.reports {
        reports
            .write(namespace, &problems)
            .await
            .context("cannot write the PolicyReports of wgpolicyk8s.io/v1alpha2")?;
    }
    ensure!(problems.is_empty(), "the audit is incomplete:\n{}", problems.join("\n"));
    ensure!(
        !targets.is_empty(),
        "nothing was audited: no validating policy without `audit: false` has a rule for the \
         CREATE of a {}kind that this cluster lists",
        if namespace.is_some() { "namespaced " } else { "" }
    );
    Ok(Finding::adverse_if(violations > 0 && !args.exit_zero))
}

/// The policies of `-p`, and why any is missing.
async fn given(args: &mut Args) -> Result<(Routes, Vec<String>)> {
    args.policies.expand_chart_values()?;
    let loader = args.policies.load.loader()?.with_lookups(Arc::new(Caches::default()));
    let mut store = args.cluster_policies.then(resources::watch);
    let mut unlisted = None;
    if let Some(resources) = &store {
        unlisted = resources.listed().await.err().map(|error| error.to_string());
    }
    store.take_if(|_| unlisted.is_some());
    let (routes, mut problems) =
        load_what_works(loader, &args.policies.sources, store.as_ref()).await?;
    problems.extend(unlisted);
    Ok((routes, problems))
}

/// Also returns why any policy is missing.
async fn validators(args: &mut Args) -> Result<(Routes, Vec<String>)> {
    let (routes, problems) = if args.policies.sources.is_empty() {
        let live =
            check::cluster::load(&mut args.policies, args.service.as_ref(), &BTreeSet::new())
                .await?;
        (live.routes, Vec::new())
    } else {
        given(args).await?
    };
    let validators = routes.policies().filter(|policy| policy.spec.phase == Phase::Validate);
    ensure!(
        validators.clone().next().is_some(),
        "there is no validating policy to audit with{}",
        problems.iter().map(|problem| format!("\n{problem}")).collect::<String>()
    );
    let audited = validators.filter(|policy| policy.spec.audit != Some(false));
    let mut audited = Routes::new(audited.cloned())?;
    audited.exemptions = routes.exemptions.clone();
    Ok((audited, problems))
}

impl Run {
    async fn audit(&mut self, target: &Target, namespace: Option<&str>) -> Result<()> {
        self.progress.set_message(target.resource.plural.clone());
        let mut pages = self.auditor.pages(target, namespace);
        while let Some(page) = pages.next().await? {
            self.progress
                .set_length(self.progress.position() + page.len() as u64 + pages.remaining);
            let mut judged = Vec::new();
            for object in page {
                judged.push(self.auditor.judge(&object, target).await?);
                self.progress.inc(1);
            }
            if let Some(reports) = &mut self.reports {
                judged.iter().for_each(|(object, decision)| reports.add(object, decision));
            }
            self.progress.suspend(|| self.output.add(&judged))?;
        }
        Ok(())
    }
}

//! `check --cluster` loads what the cluster's replicas load, and looks up where they do.
//!
//! It fails rather than leave out a policy that they serve, since its answer would then be wrong.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tollgate_api::config::team_of;
use tollgate_cluster::installation::{self, Installation, Replica};
use tollgate_cluster::report::Launch;
use tollgate_cluster::{Caches, resources};
use tollgate_engine::findings::Interception;
use tollgate_engine::harness::Cluster;
use tollgate_engine::load::followed::{Follow, Stage};
use tollgate_engine::load::{Loader, Watched, load_what_works};
use tollgate_engine::routes::Routes;
use tollgate_engine::source::{ModuleRef, Source};
use tollgate_plan::Service;

use crate::options::PolicyOptions;

/// Where the chart mounts its ConfigMap.
const CONFIG_FOLDER: &str = "etc/tollgate/config/";

pub struct Live {
    pub routes: Routes,
    pub cluster: Cluster,
    /// The namespaces whose requests the API server does not send.
    pub exempt_namespaces: Vec<String>,
}

/// What the replicas load, ready to be loaded here.
pub struct Served {
    pub loader: Loader,
    pub sources: Vec<Source>,
    pub watched: Option<Watched>,
    pub launch: Launch,
    pub installation: Option<Installation>,
}

pub async fn find(options: &mut PolicyOptions, service: Option<&Service>) -> Result<Served> {
    let installation = installation(service).await?;
    let launch = launch(options, installation.as_ref());
    served(options, installation, launch).await
}

async fn installation(service: Option<&Service>) -> Result<Option<Installation>> {
    let mut found = Installation::find(service).await.context("cannot find Tollgate's replicas")?;
    let names: Vec<_> = found.iter().map(|it| format!("{}/{}", it.namespace, it.name)).collect();
    ensure!(found.len() < 2, "choose one of {} with --service", names.join(", "));
    ensure!(service.is_none() || !found.is_empty(), "no replica serves that Service");
    Ok(found.pop())
}

/// A replica's arguments, or the chart's defaults.
fn launch(options: &PolicyOptions, installation: Option<&Installation>) -> Launch {
    let unknown =
        Launch { watches_cluster: true, teams: options.load.teams.bounds(), ..Launch::default() };
    serving_replica(installation).and_then(|it| it.report.launch.clone()).unwrap_or(unknown)
}

async fn served(
    options: &mut PolicyOptions,
    installation: Option<Installation>,
    launch: Launch,
) -> Result<Served> {
    options.expand_chart_values()?;
    options.load.inherit_gates(launch.feature_gates.clone());
    options.load.trusted_exceptions.extend(launch.trusted_exceptions.iter().cloned());
    let mut sources = Vec::new();
    for text in &launch.sources {
        sources.extend(readable(text, installation.as_ref()).await?);
    }
    // The replicas' bundles must mean here what they mean there.
    let has_bundle = sources.iter().any(|source| matches!(source, Source::Artifact(_)));
    let default_namespace = options.default_namespace.clone().filter(|_| !has_bundle);
    sources.append(&mut options.sources);
    let watched = resources::watch_as(&launch);
    if let Some(watched) = &watched {
        watched.listed().await?;
    }
    let loader = options
        .load
        .loader()?
        .with_lookups(Arc::new(Caches::default()))
        .intercepting(Interception {
            exempt_namespaces: launch.exempt_namespaces.iter().cloned().collect(),
        })
        .in_namespace(default_namespace)
        .bounding_teams(launch.teams.clone());
    Ok(Served { loader, sources, watched, launch, installation })
}

fn serving_replica(installation: Option<&Installation>) -> Option<&Replica> {
    installation?.replicas.iter().find(|it| it.announcement.counts())
}

pub async fn load(
    options: &mut PolicyOptions,
    service: Option<&Service>,
    groups: &BTreeSet<String>,
) -> Result<Live> {
    live(find(options, service).await?, groups).await
}

/// Like [`load`], but each followed resource has its own mode, whatever the stage. The engines of
/// `also` are followed too, and Tollgate need not be installed.
pub async fn load_as_written(
    options: &mut PolicyOptions,
    service: Option<&Service>,
    groups: &BTreeSet<String>,
    also: Follow,
) -> Result<Live> {
    let installation = installation(service).await?;
    let mut launch = launch(options, installation.as_ref());
    // With no installation, the cluster may well lack Tollgate's CRDs.
    launch.watches_cluster &= installation.is_some();
    match launch.follow.stages.is_empty() {
        true => launch.follow = also,
        false => launch.follow.stages.extend(also.stages),
    }
    launch.follow.stages.values_mut().for_each(|stage| *stage = Stage::Replace);
    ensure!(
        installation.is_some() || !launch.follow.stages.is_empty() || !options.sources.is_empty(),
        "Tollgate is not installed in this cluster; name the policies with --follow or -p"
    );
    live(served(options, installation, launch).await?, groups).await
}

async fn live(served: Served, groups: &BTreeSet<String>) -> Result<Live> {
    let Served { loader, sources, watched, launch, installation } = served;
    let models = loader.models().clone();
    let (routes, problems) = load_what_works(loader, &sources, watched.as_ref()).await?;
    ensure!(
        problems.is_empty(),
        "some of the cluster's policies do not load here:\n{}",
        problems.join("\n")
    );

    if let Some(replica) = serving_replica(installation.as_ref()) {
        let loaded: BTreeSet<_> = routes.policies().map(|policy| &*policy.name).collect();
        let served = replica.announcement.policies.keys().map(String::as_str);
        let missing: Vec<_> =
            served.filter(|name| !loaded.contains(name) && team_of(name).is_none()).collect();
        if !missing.is_empty() {
            bail!(
                "replica {} also serves {}; give their source with -p",
                replica.pod,
                missing.join(", ")
            );
        }
        let unlisted = replica.announcement.summary.cluster_policies;
        let count = loaded.iter().filter(|name| team_of(name).is_none()).count();
        ensure!(
            count >= unlisted,
            "replica {} serves {unlisted} policies, and only {count} load here; give their source with -p",
            replica.pod
        );
        for name in &replica.report.paused {
            tracing::warn!("policy {name} is paused, so the cluster does not enforce it now");
        }
    }
    let mut cluster = Cluster::default();
    installation::learn(&mut cluster, &models, groups)
        .await
        .context("cannot read the cluster's namespaces and kinds")?;
    Ok(Live { routes, cluster, exempt_namespaces: launch.exempt_namespaces })
}

/// One of a replica's sources as this process can read it. None for a file that only the pod has.
async fn readable(text: &str, installation: Option<&Installation>) -> Result<Option<Source>> {
    Ok(match (Source::from(text), text.split_once(CONFIG_FOLDER).zip(installation)) {
        (_, Some(((_, file), installation))) => {
            let name = format!("ConfigMap {}/{}", installation.namespace, installation.name);
            let text = installation
                .config_file(file)
                .await
                .with_context(|| format!("cannot read {name}"))?;
            text.map(|text| Source::Text { name, text })
        }
        (Source::Documents(_) | Source::Module(ModuleRef::File(_)), _) => None,
        (source, _) => Some(source),
    })
}

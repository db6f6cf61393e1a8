//! This module loads an audit's policies: those that the command line gives, or else all that the
//! cluster's replicas serve.
//!
//! A rollout meets a followed resource as it is written, since its engine applies it until Tollgate
//! does. So `--rollouts` takes every engine as replaced, and that engine's mutators mend.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use tollgate_cluster::installation::Installation;
use tollgate_cluster::report::Launch;
use tollgate_cluster::{Caches, resources};
use tollgate_engine::load::followed::{Follow, Stage};
use tollgate_engine::load::load_what_works;
use tollgate_engine::routes::Routes;

use super::Args;
use crate::check::cluster::{self, load_as_written};
use crate::options::PolicyOptions;

pub struct Policies {
    pub routes: Routes,
    /// Why any is missing.
    pub problems: Vec<String>,
    /// The namespaces whose requests the API server does not send.
    pub exempt_namespaces: Vec<String>,
}

pub async fn load(args: &Args) -> Result<Policies> {
    match are_given(args)? {
        true => given(args, args.policies.clone()).await,
        false => served(args, args.policies.clone()).await,
    }
}

pub fn are_given(args: &Args) -> Result<bool> {
    Ok(!args.policies.sources.is_empty() || !args.engines.follow()?.stages.is_empty())
}

/// What a replica would say of itself if it had this command line.
pub fn launch(args: &Args, options: &PolicyOptions) -> Result<Launch> {
    let system = (!options.load.include_kube_system).then(|| "kube-system".to_owned());
    let own = args.service.as_ref().map(|service| service.namespace.clone());
    let mut follow = args.engines.follow()?;
    if args.rollouts {
        follow.stages.values_mut().for_each(|stage| *stage = Stage::Replace);
    }
    Ok(Launch {
        watches_cluster: args.cluster_policies,
        teams: options.load.teams.bounds(),
        exempt_namespaces: system.into_iter().chain(own).collect(),
        follow,
        service: args.service.as_ref().map(ToString::to_string),
        ..Launch::default()
    })
}

pub async fn given(args: &Args, mut options: PolicyOptions) -> Result<Policies> {
    options.expand_chart_values()?;
    let launch = launch(args, &options)?;
    let loader = options.load.loader()?.with_lookups(Arc::new(Caches::default()));
    let mut watched = resources::watch_as(&launch);
    let mut unlisted = None;
    if let Some(watched) = &watched {
        unlisted = watched.listed().await.err().map(|error| error.to_string());
    }
    watched.take_if(|_| unlisted.is_some());
    let (routes, mut problems) =
        load_what_works(loader, &options.sources, watched.as_ref()).await?;
    problems.extend(unlisted);
    Ok(Policies { routes, problems, exempt_namespaces: launch.exempt_namespaces })
}

pub async fn served(args: &Args, mut options: PolicyOptions) -> Result<Policies> {
    let service = args.service.as_ref();
    let groups = BTreeSet::new();
    let found = Installation::find(service).await.context("cannot find Tollgate's replicas")?;
    let live = match args.rollouts && !found.is_empty() {
        true => load_as_written(&mut options, service, &groups, Follow::default()).await?,
        false => cluster::load(&mut options, service, &groups).await?,
    };
    Ok(Policies {
        routes: live.routes,
        problems: Vec::new(),
        exempt_namespaces: live.exempt_namespaces,
    })
}

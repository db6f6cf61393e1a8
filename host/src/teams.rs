//! This module defines the flags that bound what a NamespacedPolicy may do.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::BoolishValueParser;
use tollgate_api::config::{LookupKind, TeamBounds, parse_bytes};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "NamespacedPolicies")]
pub struct TeamOptions {
    /// Globs of the modules that they may use
    #[arg(
        long,
        env = "TOLLGATE_TEAM_MODULES",
        value_name = "GLOBS",
        value_delimiter = ',',
        default_value = "std:*"
    )]
    team_modules: Vec<String>,
    /// The kinds that they may look up in their own namespace, each as APIVERSION/KIND
    #[arg(long, env = "TOLLGATE_TEAM_LOOKUPS", value_name = "KINDS", default_value = "v1/ConfigMap", value_parser = kinds)]
    team_lookups: Kinds,
    /// Send them Secrets
    #[arg(long, env = "TOLLGATE_TEAM_SECRETS", value_parser = BoolishValueParser::new())]
    team_secrets: bool,
    /// Let them mutate
    #[arg(long, env = "TOLLGATE_TEAM_MUTATORS", value_parser = BoolishValueParser::new())]
    team_mutators: bool,
    /// The most time for one evaluation
    #[arg(long, env = "TOLLGATE_TEAM_TIMEOUT", value_name = "DURATION", default_value = "1s", value_parser = humantime::parse_duration)]
    team_timeout: Duration,
    /// The most memory for one evaluation
    #[arg(long, env = "TOLLGATE_TEAM_MEMORY", value_name = "SIZE", default_value = "32Mi", value_parser = size)]
    team_memory: usize,
    /// How many resources one namespace may have
    #[arg(long, env = "TOLLGATE_TEAM_POLICIES", value_name = "COUNT", default_value = "10")]
    team_policies: usize,
    /// How many resources the cluster may have
    #[arg(
        long,
        env = "TOLLGATE_TEAM_POLICIES_IN_ALL",
        value_name = "COUNT",
        default_value = "200"
    )]
    team_policies_in_all: usize,
}

#[derive(Clone)]
struct Kinds(Vec<LookupKind>);

fn kinds(text: &str) -> Result<Kinds> {
    let kind = |text: &str| {
        let (api_version, kind) = text.rsplit_once('/')?;
        Some(LookupKind { api_version: api_version.into(), kind: kind.into() })
            .filter(LookupKind::is_well_formed)
    };
    let kinds = text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(kind);
    kinds
        .collect::<Option<_>>()
        .map(Kinds)
        .context("write kinds such as v1/ConfigMap,apps/v1/Deployment")
}

fn size(text: &str) -> Result<usize> {
    parse_bytes(text).map(|bytes| bytes as usize).context("give a size such as 32Mi")
}

impl TeamOptions {
    pub fn bounds(&self) -> TeamBounds {
        TeamBounds {
            modules: self.team_modules.clone(),
            lookups: self.team_lookups.0.clone(),
            secrets: self.team_secrets,
            mutators: self.team_mutators,
            timeout: self.team_timeout,
            memory: self.team_memory,
            in_a_namespace: self.team_policies,
            in_all: self.team_policies_in_all,
        }
    }
}

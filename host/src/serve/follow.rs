//! This module defines and checks the flags of `serve` for following other engines' resources.

use anyhow::{Result, ensure};
use tollgate_api::config::is_dns_label;
use tollgate_engine::load::followed::{Follow, Stage};

#[derive(clap::Args)]
#[command(next_help_heading = "Other engines")]
pub struct FollowOptions {
    /// Also serve the resources of kyverno, gatekeeper or kubewarden, at the stage observe, enforce or replace
    #[arg(long, env = "TOLLGATE_FOLLOW", value_name = "ENGINE=STAGE", value_delimiter = ',', value_parser = Follow::parse_stage)]
    follow: Vec<(String, Stage)>,
    #[command(flatten)]
    engines: EngineOptions,
}

// A doc comment here would become the description of each command that has these flags.
#[derive(clap::Args)]
#[command(next_help_heading = "Other engines")]
pub struct EngineOptions {
    /// Kyverno's ConfigMap, which has its resource filters and excluded users
    #[arg(long, env = "TOLLGATE_KYVERNO_CONFIG", value_name = "NAMESPACE/NAME", default_value_t = Follow::default().kyverno_config, value_parser = object)]
    kyverno_config: String,
    /// The namespace of Gatekeeper and its Config
    #[arg(long, env = "TOLLGATE_GATEKEEPER_NAMESPACE", value_name = "NAMESPACE", default_value_t = Follow::default().gatekeeper_namespace, value_parser = namespace)]
    gatekeeper_namespace: String,
    /// The other namespaces that may be given the label admission.gatekeeper.sh/ignore
    #[arg(long, env = "TOLLGATE_GATEKEEPER_EXEMPT_NAMESPACES", value_name = "GLOBS", value_delimiter = ',', value_parser = glob)]
    gatekeeper_exempt_namespaces: Vec<String>,
}

impl EngineOptions {
    /// With no engine followed yet.
    pub fn follow(&self) -> Follow {
        Follow {
            kyverno_config: self.kyverno_config.clone(),
            gatekeeper_namespace: self.gatekeeper_namespace.clone(),
            gatekeeper_exempt_namespaces: self.gatekeeper_exempt_namespaces.clone(),
            ..Follow::default()
        }
    }
}

impl FollowOptions {
    pub fn follow(&self) -> Result<Follow> {
        let mut follow = self.engines.follow();
        for (engine, stage) in &self.follow {
            let earlier = follow.stages.insert(engine.clone(), *stage);
            ensure!(earlier.is_none_or(|it| it == *stage), "--follow gives {engine} two stages");
        }
        Ok(follow)
    }
}

fn object(text: &str) -> Result<String> {
    let is_name = |name: &str| name.split('.').all(is_dns_label);
    let is_sound = text.split_once('/').is_some_and(|(it, name)| is_dns_label(it) && is_name(name));
    ensure!(is_sound, "write NAMESPACE/NAME");
    Ok(text.to_owned())
}

fn namespace(text: &str) -> Result<String> {
    ensure!(is_dns_label(text), "it is not the name of a namespace");
    Ok(text.to_owned())
}

fn glob(text: &str) -> Result<String> {
    ensure!(is_dns_label(&text.replace('*', "a")), "write names such as infra or infra-*");
    Ok(text.to_owned())
}

//! This module defines the flags that every command that loads policies shares.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tollgate_api::config::FeatureGates;
use tollgate_engine::load::{Loader, load_once};
use tollgate_engine::routes::Routes;
use tollgate_engine::source::{Source, Standard};
use tollgate_files::state_dir;
use tollgate_oci::{Access, Fetcher, Registry};
use tollgate_sandbox::Sandbox;
use tollgate_sandbox::lookup::Provider;

use super::registry::{AccessOptions, SignerOptions};

/// The standard policies that the build script embeds.
const STANDARD: Standard = Standard(include!(concat!(env!("OUT_DIR"), "/embedded.rs")));

#[derive(clap::Args)]
pub struct StateOptions {
    /// Where compiled code, artifacts and the development CA are kept [default: the user's cache directory]
    #[arg(long, env = "TOLLGATE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl StateOptions {
    fn directory(&self) -> Result<PathBuf> {
        let default = || Some(dirs::cache_dir()?.join("tollgate"));
        let directory = self
            .state_dir
            .clone()
            .or_else(default)
            .context("this user has no cache directory; set --state-dir")?;
        for holder in ["", "compiled", "registry"] {
            state_dir::check_private(&directory.join(holder))?;
        }
        Ok(directory)
    }

    pub fn sandbox(&self) -> Result<Arc<Sandbox>> {
        Ok(Sandbox::new(self.directory()?.join("compiled"))?)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Loading")]
pub struct LoadOptions {
    #[command(flatten)]
    state: StateOptions,
    /// The gates that are on, such as StrictPods=true,Other=false
    #[arg(long, env = "TOLLGATE_FEATURE_GATES", value_name = "GATES")]
    feature_gates: Vec<FeatureGates>,
    #[command(flatten)]
    access: AccessOptions,
    #[command(flatten)]
    signers: SignerOptions,
}

impl LoadOptions {
    pub fn state_dir(&self) -> Result<PathBuf> {
        self.state.directory()
    }

    pub fn access(&self) -> Access {
        self.access.access()
    }

    pub fn fetcher(&self) -> Result<Fetcher> {
        Ok(Fetcher::new(self.access(), self.signers.signers(), self.state_dir()?.join("registry"))?)
    }

    pub fn loader(&self) -> Result<Loader> {
        self.loader_polling(None)
    }

    pub fn loader_polling(&self, interval: Option<Duration>) -> Result<Loader> {
        let registry = Registry::new(self.fetcher()?, interval);
        let gates = self.feature_gates.iter().cloned().collect();
        Ok(Loader::new(self.state.sandbox()?, STANDARD, registry, gates))
    }
}

/// The policies of an offline command.
#[derive(clap::Args)]
pub struct PolicyOptions {
    /// A file or directory of Policy documents, a module or an oci:// bundle; repeat it for more
    #[arg(short = 'p', long = "policy", value_name = "SOURCE", required = true)]
    sources: Vec<Source>,
    #[command(flatten)]
    load: LoadOptions,
}

impl PolicyOptions {
    pub async fn load(&self, lookups: Arc<dyn Provider>) -> Result<Routes> {
        Ok(load_once(self.load.loader()?.with_lookups(lookups), &self.sources).await?)
    }
}

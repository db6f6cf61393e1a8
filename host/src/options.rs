//! This module defines the flags that every command that loads policies shares.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::BoolishValueParser;
use tollgate_api::config::FeatureGates;
use tollgate_engine::findings::Interception;
use tollgate_engine::load::{Loader, load_once};
use tollgate_engine::routes::Routes;
use tollgate_engine::source::{ChartValues, Source, Standard};
use tollgate_files::{Files, state_dir};
use tollgate_oci::{Access, Fetcher, Registry};
use tollgate_sandbox::lookup::Provider;
use tollgate_sandbox::{CodeStore, Sandbox};

use super::registry::{AccessOptions, SignerOptions};
use super::teams::TeamOptions;

/// The standard policies that the build script embeds.
pub const STANDARD: Standard = Standard(include!(concat!(env!("OUT_DIR"), "/embedded.rs")));
/// The module of Rego's builtins, which is no policy.
pub const REGO_BUILTINS: Option<&[u8]> = include!(concat!(env!("OUT_DIR"), "/rego_builtins.rs"));

const MAX_VALUES_BYTES: u64 = 16 << 20;

#[derive(Clone, clap::Args)]
pub struct StateOptions {
    /// Where compiled code, artifacts and the development CA are kept [default: the user's cache directory]
    #[arg(long, env = "TOLLGATE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// What `tollgate precompile` wrote; code that does not suit this machine is passed over
    #[arg(long, env = "TOLLGATE_PRECOMPILED_DIR", value_name = "DIR")]
    precompiled_dir: Option<PathBuf>,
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
        let directory = self.directory()?.join("compiled");
        let store = CodeStore::Cache { directory, precompiled: self.precompiled_dir.clone() };
        Ok(Sandbox::new(store, REGO_BUILTINS)?)
    }
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Loading")]
pub struct LoadOptions {
    #[command(flatten)]
    state: StateOptions,
    /// The gates that are on, such as StrictPods=true,Other=false
    #[arg(long, env = "TOLLGATE_FEATURE_GATES", value_name = "GATES")]
    feature_gates: Vec<FeatureGates>,
    /// Refuse another engine's policy if it has a finding, as a Policy is refused
    #[arg(long, env = "TOLLGATE_STRICT", value_parser = BoolishValueParser::new())]
    pub strict: bool,
    /// A namespace whose Kyverno PolicyExceptions count in every namespace, or * for all
    #[arg(
        long,
        env = "TOLLGATE_TRUSTED_EXCEPTIONS",
        value_name = "NAMESPACE",
        value_delimiter = ','
    )]
    pub trusted_exceptions: Vec<String>,
    /// The webhooks also intercept requests in kube-system
    #[arg(long, env = "TOLLGATE_INCLUDE_KUBE_SYSTEM", value_parser = BoolishValueParser::new())]
    pub include_kube_system: bool,
    /// A directory with the tls.crt and tls.key to show to Gatekeeper's providers of external data
    #[arg(long, env = "TOLLGATE_PROVIDER_IDENTITY", value_name = "DIR")]
    provider_identity: Option<PathBuf>,
    #[command(flatten)]
    access: AccessOptions,
    #[command(flatten)]
    signers: SignerOptions,
    #[command(flatten)]
    pub teams: TeamOptions,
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

    /// For an offline command, which refuses what a server in the chart would.
    pub fn loader(&self) -> Result<Loader> {
        let exempt = (!self.include_kube_system).then(|| "kube-system".to_owned());
        let interception = Interception { exempt_namespaces: exempt.into_iter().collect() };
        Ok(self.loader_polling(None)?.intercepting(interception))
    }

    pub fn loader_polling(&self, interval: Option<Duration>) -> Result<Loader> {
        let registry = Registry::new(self.fetcher()?, interval);
        let registry = registry.with_provider_identity(self.provider_identity.clone());
        let loader = Loader::new(self.state.sandbox()?, STANDARD, registry, self.gates());
        let loader = loader.trusting_exceptions(self.trusted_exceptions.clone());
        Ok(loader.strict(self.strict).bounding_teams(self.teams.bounds()))
    }

    pub fn gates(&self) -> FeatureGates {
        self.feature_gates.iter().cloned().collect()
    }

    /// Adds gates from elsewhere, over which the command line's win.
    pub fn inherit_gates(&mut self, gates: FeatureGates) {
        self.feature_gates.insert(0, gates);
    }
}

/// The policies of an offline command.
#[derive(Clone, clap::Args)]
pub struct PolicyOptions {
    /// A file or directory of policies, the chart's values file, a module or an oci:// bundle; repeat it for more
    #[arg(short = 'p', long = "policy", value_name = "SOURCE", required = true)]
    pub sources: Vec<Source>,
    /// Where another engine's namespaced document is if it names no namespace.
    #[arg(skip)]
    pub default_namespace: Option<String>,
    #[command(flatten)]
    pub load: LoadOptions,
}

impl PolicyOptions {
    pub async fn load(&mut self, lookups: Arc<dyn Provider>) -> Result<Routes> {
        let loader = self.loader(lookups)?;
        let routes = load_once(loader, &self.sources).await?;
        // Another engine's document may name a kind with no group, and only its CRD has the plural.
        let in_any_group =
            routes.policies().filter(|it| it.rules.iter().any(|it| it.covers_group("*")));
        for policy in in_any_group {
            for kind in &policy.assessment().awaited {
                tracing::warn!(
                    "policy {}: {kind} is not known, so its plural may be wrong; give its \
                     CustomResourceDefinition among the sources",
                    policy.name
                );
            }
        }
        Ok(routes)
    }

    pub fn loader(&mut self, lookups: Arc<dyn Provider>) -> Result<Loader> {
        self.expand_chart_values()?;
        Ok(self.load.loader()?.with_lookups(lookups).in_namespace(self.default_namespace.clone()))
    }

    /// A values file stands for its own policies, its `sources` and its `featureGates`.
    pub fn expand_chart_values(&mut self) -> Result<()> {
        for source in std::mem::take(&mut self.sources) {
            let values = match &source {
                // A pipe can be read only once.
                Source::Documents(path) if path.is_file() => {
                    let file = Files::default().read(path, MAX_VALUES_BYTES).ok();
                    file.and_then(|file| Some((path, ChartValues::parse(&file)?)))
                }
                _ => None,
            };
            let Some((path, values)) = values else {
                self.sources.push(source);
                continue;
            };
            let values = values.with_context(|| source.to_string())?;
            self.sources.push(Source::Values(path.clone()));
            self.sources.extend(values.sources.iter().map(|text| Source::from(text.as_str())));
            self.load.include_kube_system |= values.webhooks["includeKubeSystem"] == true;
            self.load.inherit_gates(values.feature_gates);
        }
        Ok(())
    }
}

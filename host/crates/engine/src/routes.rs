//! `Routes` is a fixed set of chains by their own paths, for the commands that load once and exit.
//! A server uses `serving::Catalog` instead.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use tollgate_api::config::Phase;
use tollgate_api::json::Reads;
use tollgate_api::matcher::Mismatch;
use tollgate_api::review::Request;
use tollgate_plan::{Conflict, Layout};

use crate::chain::{self, Assigns, Chain};
use crate::exemptions::Exemptions;
use crate::policy::Policy;

#[derive(Clone, Default)]
pub struct Routes {
    chains: BTreeMap<String, Arc<Chain>>,
    pub(crate) assigns: Assigns,
    shared_reads: Arc<OnceLock<Option<Reads>>>,
    pub exemptions: Arc<Exemptions>,
    /// The names of the policies whose feature gates are off.
    pub gated_off: Arc<[String]>,
    /// Each followed resource that does not load, with the cause. Only a single load sets this.
    pub broken_resources: Arc<[String]>,
}

impl Routes {
    pub fn new(policies: impl IntoIterator<Item = Arc<Policy>>) -> Result<Self, Conflict> {
        let policies: Vec<_> = policies.into_iter().collect();
        let layout = Layout::new(policies.iter().map(|policy| policy.version.clone()))?;
        let by_name: HashMap<_, _> = policies.iter().map(|policy| (&policy.name, policy)).collect();
        let chains = layout.chains.into_iter().map(|chain| {
            let members = chain.members.iter().map(|version| by_name[&version.name].clone());
            (chain.path.clone(), Arc::new(Chain::new(chain.phase, members.collect())))
        });
        Ok(Self::of(chains.collect()))
    }

    fn of(chains: BTreeMap<String, Arc<Chain>>) -> Self {
        Self { assigns: Assigns::among(chains.values()), chains, ..Self::default() }
    }

    pub fn only(&self, keep: impl Fn(&str, &Chain) -> bool) -> Self {
        let kept = self.chains.iter().filter(|(path, chain)| keep(path, chain));
        let chains = kept.map(|(path, chain)| (path.clone(), chain.clone())).collect();
        Self {
            exemptions: self.exemptions.clone(),
            gated_off: self.gated_off.clone(),
            ..Self::of(chains)
        }
    }

    /// In lexical order of their paths.
    pub fn chains(&self) -> impl Iterator<Item = (&str, &Arc<Chain>)> {
        self.chains.iter().map(|(path, chain)| (path.as_str(), chain))
    }

    /// All that the validators in shared instances have said they read.
    pub(crate) fn shared_reads(&self) -> Option<&Reads> {
        let validators =
            self.policies().filter(|it| it.shares() && it.spec.phase == Phase::Validate);
        self.shared_reads.get_or_init(|| chain::reads(Phase::Validate, validators)).as_ref()
    }

    /// Whether a policy may match a request of which only the names are known.
    pub fn may_judge(&self, request: &Request) -> bool {
        let mut policies = self.policies().filter(|it| it.spec.phase != Phase::Convert);
        policies.any(|policy| {
            matches!(policy.matcher.first_mismatch(request), Ok(()) | Err(Mismatch::ObjectSelector))
        })
    }

    pub fn policies(&self) -> impl Iterator<Item = &Arc<Policy>> + Clone {
        self.chains.values().flat_map(|chain| &chain.members)
    }
}

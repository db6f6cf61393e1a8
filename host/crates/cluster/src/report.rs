//! A `Report` is what a replica tells people about itself, inside its announcement. With it a
//! laptop needs only the API server to learn what is enforced.
//!
//! A command may be older or newer than the replicas, so fields may only be added.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tollgate_api::config::{FeatureGates, Mode, TeamBounds};
use tollgate_api::review::clip;
use tollgate_engine::serving::Catalog;
use tollgate_plan::Progress;

/// The announcement shares a Lease's 256 KiB with the names of all policies.
const MAX_PROBLEMS: usize = 20;
const MAX_PROBLEM_BYTES: usize = 500;

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    pub launch: Option<Launch>,
    /// The policies that are not in `enforce` mode.
    pub modes: BTreeMap<String, Mode>,
    /// The policies of which an older version serves, since the newer does not load.
    pub stale: BTreeSet<String>,
    /// The policies whose webhook configuration is paused.
    pub paused: BTreeSet<String>,
    /// The policies that no webhook entry sends their requests.
    pub unregistered: BTreeSet<String>,
    /// The policies that no request can reach, and of those the ones that wait for a CRD.
    pub never_called: BTreeSet<String>,
    pub waiting: BTreeSet<String>,
    /// What the policies that serve cannot do, or wait for. A team's are in its own status.
    pub findings: Vec<String>,
    pub awaited: Vec<String>,
    /// Why sources and Policy resources do not load.
    pub problems: Vec<String>,
    /// The same for NamespacedPolicies.
    pub team_problems: Vec<String>,
}

/// The arguments that decide which policies a replica loads.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Launch {
    pub sources: Vec<String>,
    pub watches_cluster: bool,
    pub feature_gates: FeatureGates,
    pub teams: TeamBounds,
    /// The namespaces that its webhooks leave out.
    pub exempt_namespaces: Vec<String>,
}

impl Report {
    pub(crate) fn of(Catalog { plan, loaded, .. }: &Catalog, launch: &Launch) -> Self {
        let policies = || loaded.policies.iter();
        let names = |test: &dyn Fn(&Progress) -> bool| {
            plan.progress
                .iter()
                .filter(|(_, it)| test(it))
                .map(|(name, _)| name.to_string())
                .collect()
        };
        let of_cluster = || policies().filter(|policy| policy.team().is_none());
        let never_called = || of_cluster().filter(|policy| policy.assessment().is_never_called);
        let of_teams = plan.selection.failures.iter().filter(|(origin, _)| origin.is_of_a_team());
        Self {
            launch: Some(launch.clone()),
            modes: policies()
                .filter(|it| !it.enforces())
                .map(|it| (it.name.to_string(), it.spec.mode))
                .collect(),
            stale: policies()
                .filter(|it| it.is_available() && plan.selection.errors.contains_key(&it.name))
                .map(|it| it.name.to_string())
                .collect(),
            paused: names(&|progress| *progress == Progress::Paused),
            unregistered: names(&|progress| *progress == Progress::Unregistered),
            never_called: never_called().map(|it| it.name.to_string()).collect(),
            waiting: never_called()
                .filter(|it| !it.assessment().awaited.is_empty())
                .map(|it| it.name.to_string())
                .collect(),
            findings: first(of_cluster().flat_map(|policy| {
                let findings = policy.assessment().findings.clone().into_iter();
                findings.map(|finding| format!("policy {}: {}", policy.name, finding.headline()))
            })),
            awaited: first(of_cluster().filter_map(|policy| {
                Some(format!("policy {}: {}", policy.name, policy.assessment().waiting()?))
            })),
            problems: first(loaded.errors.iter().cloned()),
            team_problems: first(
                of_teams.map(|(origin, failure)| format!("{origin}: {}", failure.message)),
            ),
        }
    }
}

fn first(problems: impl Iterator<Item = String>) -> Vec<String> {
    problems.take(MAX_PROBLEMS).map(|problem| clip(&problem, MAX_PROBLEM_BYTES)).collect()
}

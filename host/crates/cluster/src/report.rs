//! A `Report` is what a replica tells people about itself, inside its announcement. With it a
//! laptop needs only the API server to learn what is enforced.
//!
//! A command may be older or newer than the replicas, so fields may only be added.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tollgate_api::config::{FeatureGates, Mode, TeamBounds, team_of};
use tollgate_api::json;
use tollgate_api::review::clip;
use tollgate_engine::findings::Assessment;
use tollgate_engine::load::followed::Follow;
use tollgate_engine::serving::Catalog;
use tollgate_plan::{Origin, Plan, Progress};

/// A report shares a Lease's 256 KiB with the rest of the announcement.
const MAX_BYTES: usize = 56 << 10;
const MAX_PROBLEMS: usize = 20;
const MAX_PROBLEM_BYTES: usize = 500;

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    pub launch: Option<Launch>,
    /// The policies that are not in `enforce` mode.
    pub modes: BTreeMap<String, Mode>,
    /// Each policy's other modes and its overlays, in words, if it has any.
    pub notes: BTreeMap<String, String>,
    /// The policies of which an older version serves, since the newer does not load.
    pub stale: BTreeSet<String>,
    /// The policies whose webhook configuration is paused.
    pub paused: BTreeSet<String>,
    /// The policies that no webhook entry sends their requests.
    pub unregistered: BTreeSet<String>,
    /// The policies that no request can reach, and of those the ones that wait for a CRD.
    pub never_called: BTreeSet<String>,
    pub waiting: BTreeSet<String>,
    /// The policies of which no version has loaded, and those whose feature gate is off.
    pub unloaded: BTreeSet<String>,
    pub gated_off: BTreeSet<String>,
    /// What the policies that serve cannot do, or wait for. A team's are in its own status.
    pub findings: Vec<String>,
    pub awaited: Vec<String>,
    /// Why sources and Policy resources do not load.
    pub problems: Vec<String>,
    /// The same for NamespacedPolicies.
    pub team_problems: Vec<String>,
    /// The other errors of its `/health`, once they have lasted. None of them quotes a setting.
    pub troubles: Vec<String>,
    /// How many of each followed engine's resources it has read.
    pub followed: BTreeMap<String, usize>,
    /// The rules of the cluster's followed resources that are left to their engine.
    pub left: Vec<String>,
    /// Whether something was left out, for lack of room.
    pub is_cut_short: bool,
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
    pub follow: Follow,
    pub trusted_exceptions: Vec<String>,
    /// As `NAMESPACE/NAME`. The last good versions of followed resources are kept beside it.
    pub service: Option<String>,
}

impl Report {
    /// Whether a report names the policies that have come this far.
    pub(crate) fn names(progress: &Progress) -> bool {
        matches!(progress, Progress::Paused | Progress::Unregistered)
    }

    pub(crate) fn of(catalog: &Catalog, launch: &Launch, troubles: &[String]) -> Self {
        let troubles = first(troubles.iter().cloned());
        Self { troubles, ..Self::in_full(catalog, launch) }.bounded()
    }

    /// Leaves only names, since a message may quote a setting.
    pub fn forget_messages(&mut self) {
        self.findings.clear();
        self.awaited.clear();
        self.left.clear();
        self.problems.clear();
        self.team_problems.clear();
    }

    pub(crate) fn in_full(Catalog { plan, loaded, .. }: &Catalog, launch: &Launch) -> Self {
        let policies = || loaded.policies.iter();
        let names = |test: &dyn Fn(&Progress) -> bool| {
            plan.progress
                .iter()
                .filter(|(_, it)| test(it))
                .map(|(name, _)| name.to_string())
                .collect()
        };
        let of_cluster = policies().filter(|policy| policy.team().is_none());
        let mut assessed: Vec<_> = of_cluster.map(|it| (&*it.name, it.assessment())).collect();
        assessed.retain(|(_, assessment)| **assessment != Assessment::default());
        let never_called = || assessed.iter().filter(|(_, it)| it.is_never_called);
        let of_teams = plan.selection.failures.iter().filter(|(origin, _)| origin.is_of_a_team());
        let mut followed = BTreeMap::new();
        for resource in &loaded.followed {
            *followed.entry(resource.engine.to_owned()).or_default() += 1;
        }
        let followed_of_cluster = loaded.followed.iter().filter(|it| !it.origin().is_of_a_team());
        Self {
            launch: Some(launch.clone()),
            modes: policies()
                .filter(|it| it.spec.mode != Mode::Enforce)
                .map(|it| (it.name.to_string(), it.spec.mode))
                .collect(),
            notes: policies()
                .map(|it| (it.name.to_string(), it.spec.local_notes().join("; ")))
                .filter(|(_, notes)| !notes.is_empty())
                .collect(),
            stale: policies()
                .filter(|it| it.is_available() && plan.selection.errors.contains_key(&it.name))
                .map(|it| it.name.to_string())
                .collect(),
            paused: names(&|progress| *progress == Progress::Paused),
            unregistered: names(&|progress| *progress == Progress::Unregistered),
            never_called: never_called().map(|(name, _)| name.to_string()).collect(),
            waiting: never_called()
                .filter(|(_, it)| !it.awaited.is_empty())
                .map(|(name, _)| name.to_string())
                .collect(),
            unloaded: unloaded(plan),
            gated_off: loaded.gated_off.iter().cloned().collect(),
            findings: first(assessed.iter().flat_map(|(name, it)| {
                it.findings.iter().map(move |it| format!("policy {name}: {}", it.headline()))
            })),
            awaited: first(
                assessed
                    .iter()
                    .filter_map(|(name, it)| Some(format!("policy {name}: {}", it.waiting()?))),
            ),
            problems: first(loaded.errors.iter().cloned()),
            team_problems: first(
                of_teams.map(|(origin, failure)| format!("{origin}: {}", failure.message)),
            ),
            troubles: Vec::new(),
            followed,
            left: first(followed_of_cluster.flat_map(|resource| {
                resource.left.iter().map(|rule| format!("{}: {rule}", resource.origin()))
            })),
            is_cut_short: false,
        }
    }

    /// Leaves out as much as it takes to fit: the teams' names, then the cluster's, then messages.
    fn bounded(mut self) -> Self {
        let fits = |report: &Self| json::bytes(report).len() <= MAX_BYTES;
        if fits(&self) {
            return self;
        }
        self.is_cut_short = true;
        self.retain_names(|name| team_of(name).is_none());
        self.team_problems.truncate(1);
        let mut room = MAX_BYTES;
        while !fits(&self) {
            room /= 2;
            for names in self.name_sets() {
                *names = take(std::mem::take(names), room);
            }
            self.notes = take(std::mem::take(&mut self.notes), room);
            self.modes = take(std::mem::take(&mut self.modes), room);
            let Self { findings, awaited, problems, troubles, left, .. } = &mut self;
            for messages in [findings, awaited, problems, troubles, left] {
                *messages = take(std::mem::take(messages), room);
            }
            self.launch.take_if(|launch| json::bytes(launch).len() > room);
        }
        self
    }

    fn retain_names(&mut self, keep: impl Fn(&String) -> bool) {
        self.modes.retain(|name, _| keep(name));
        self.name_sets().into_iter().for_each(|names| names.retain(&keep));
    }

    fn name_sets(&mut self) -> [&mut BTreeSet<String>; 7] {
        let Self {
            stale, paused, unregistered, never_called, waiting, unloaded, gated_off, ..
        } = self;
        [stale, paused, unregistered, never_called, waiting, unloaded, gated_off]
    }
}

/// A resource that does not even parse has no policy to name, so it goes by its own name.
fn unloaded(plan: &Plan) -> BTreeSet<String> {
    let resources = plan.selection.failures.keys().filter_map(|origin| match origin {
        Origin::Resource { name, .. } => Some(name),
        _ => None,
    });
    let failing = plan.selection.errors.keys().chain(resources);
    failing.filter(|name| !plan.progress.contains_key(*name)).map(|name| name.to_string()).collect()
}

/// The first items, for as long as they fit in this many bytes of JSON.
fn take<T: Serialize, C: IntoIterator<Item = T> + FromIterator<T>>(items: C, bytes: usize) -> C {
    let mut total = 0;
    let fits = |item: &T| {
        total += json::bytes(item).len() + 1;
        total <= bytes
    };
    items.into_iter().take_while(fits).collect()
}

fn first(problems: impl Iterator<Item = String>) -> Vec<String> {
    problems.take(MAX_PROBLEMS).map(|problem| clip(&problem, MAX_PROBLEM_BYTES)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(prefix: &str, count: usize) -> BTreeSet<String> {
        (0..count).map(|number| format!("{prefix}{number:060}")).collect()
    }

    #[test]
    fn the_teams_names_give_way_to_the_clusters() {
        let stale = &names("team/", 5000) | &names("z", 100);
        let report = Report { stale, ..Report::default() }.bounded();
        assert_eq!(report.stale, names("z", 100));
        assert!(report.is_cut_short);
    }

    #[test]
    fn a_report_of_any_size_fits_and_keeps_some_of_each_list() {
        let report = Report {
            launch: Some(Launch::default()),
            modes: names("", 5000).into_iter().map(|name| (name, Mode::Audit)).collect(),
            paused: names("", 5000),
            unregistered: names("", 5000),
            problems: vec!["\u{1}".repeat(MAX_PROBLEM_BYTES); MAX_PROBLEMS],
            ..Report::default()
        };
        let report = report.bounded();
        assert!(json::bytes(&report).len() <= MAX_BYTES);
        assert!(report.is_cut_short && report.launch.is_some());
        assert!(!report.paused.is_empty() && !report.problems.is_empty());
    }
}

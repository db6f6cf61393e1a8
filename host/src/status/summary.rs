//! A `Summary` compares the announcements of one installation's replicas, and lists what is wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use tollgate_api::config::{Mode, team_of};
use tollgate_cluster::installation::{Installation, Replica};
use tollgate_plan::Stage;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub service: String,
    pub problems: BTreeSet<String>,
    /// These do not make the installation unwell, or any team could fail the platform's checks.
    pub team_problems: BTreeSet<String>,
    /// What policies that serve cannot do. These make it unwell only under `--strict`.
    pub findings: BTreeSet<String>,
    /// The CRDs that policies wait for.
    pub awaited: BTreeSet<String>,
    pub replicas: Vec<ReplicaRow>,
    /// One for each revision that is served, with those that need attention first.
    pub policies: Vec<PolicyRow>,
    /// How many more policies there are, for whose names a Lease has no room.
    pub unlisted: usize,
    /// Whether a replica had no room to report the mode and state of every policy.
    pub is_cut_short: bool,
}

#[derive(Serialize)]
pub struct ReplicaRow {
    pub name: String,
    pub stage: Stage,
    pub leads: bool,
}

#[derive(Serialize)]
pub struct PolicyRow {
    pub name: String,
    pub state: State,
    pub mode: Mode,
    pub revision: String,
    pub replicas: Vec<String>,
}

/// From the most urgent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Paused,
    Broken,
    Unregistered,
    Stale,
    Differs,
    Uncalled,
    Waiting,
    Live,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Summary {
    pub fn of(Installation { namespace, name, leader, replicas }: &Installation) -> Self {
        let reports = || replicas.iter().map(|replica| &replica.report);
        let mut problems: BTreeSet<_> = reports().flat_map(|it| it.problems.clone()).collect();
        let mut team_problems: BTreeSet<_> =
            reports().flat_map(|it| it.team_problems.clone()).collect();
        if replicas.iter().all(|replica| replica.announcement.stage != Stage::Serving) {
            problems.insert("no replica is serving".into());
        }
        problems.extend(leader.is_none().then(|| "no replica leads".into()));
        let waiting = replicas.iter().filter(|replica| !replica.announcement.counts());
        problems.extend(
            waiting.map(|it| format!("replica {} is not ready; see its /readyz?verbose", it.pod)),
        );
        let cut_off = replicas.iter().filter(|replica| replica.announcement.is_cut_off);
        problems.extend(cut_off.map(|it| {
            format!(
                "replica {} has lost the API server but is ready, so changes wait for it",
                it.pod
            )
        }));
        let counted: Vec<_> = replicas.iter().filter(|it| it.announcement.counts()).collect();
        problems.extend(problems_of_unlisted(&counted));
        let summaries = counted.iter().map(|replica| &replica.announcement.summary);
        let unlisted = summaries.map(|it| it.cluster_policies + it.team_policies).max();
        let policies = policies(&counted);
        for PolicyRow { name, state, replicas, .. } in &policies {
            let problem = match state {
                State::Paused => {
                    "enforcement is paused; remove the annotation tollgate.dev/paused".into()
                }
                State::Broken => format!("policy {name} faults on every request"),
                State::Unregistered => {
                    format!("policy {name} has no webhook entry, so it is not called")
                }
                State::Stale => format!("an older version of policy {name} is serving"),
                State::Differs => {
                    format!("one version of policy {name} is only on {}", replicas.join(", "))
                }
                State::Uncalled => format!("policy {name} can never be called"),
                State::Waiting | State::Live => continue,
            };
            let is_a_teams = team_of(name).is_some() && *state != State::Paused;
            if is_a_teams { &mut team_problems } else { &mut problems }.insert(problem);
        }
        let row = |it: &Replica| ReplicaRow {
            name: it.pod.clone(),
            stage: it.announcement.stage,
            leads: leader.as_ref() == Some(&it.pod),
        };
        Self {
            service: format!("{namespace}/{name}"),
            problems,
            team_problems,
            findings: reports().flat_map(|it| it.findings.clone()).collect(),
            awaited: reports().flat_map(|it| it.awaited.clone()).collect(),
            replicas: replicas.iter().map(row).collect(),
            policies,
            is_cut_short: reports().any(|report| report.is_cut_short),
            unlisted: unlisted.unwrap_or_default(),
        }
    }
}

/// What is known to be wrong with those of the cluster's policies that have no row.
fn problems_of_unlisted(replicas: &[&Replica]) -> Vec<String> {
    let mut problems = Vec::new();
    for Replica { pod, announcement, report } in replicas {
        let summary = &announcement.summary;
        let first = replicas[0];
        if !summary.agrees_on_the_cluster(&first.announcement.summary) {
            problems.push(format!("replicas {} and {pod} serve different policies", first.pod));
        }
        if summary.has_cluster_faults() {
            problems.push(format!("policies fault on replica {pod}; see its /policies"));
        }
        let is_unlisted =
            |name: &&String| team_of(name).is_none() && !announcement.policies.contains_key(*name);
        let states = [
            (&report.paused, "is paused"),
            (&report.unregistered, "has no webhook entry"),
            (&report.stale, "is served in an older version"),
            (&(&report.never_called - &report.waiting), "can never be called"),
        ];
        for (names, state) in states {
            let name = names.iter().find(is_unlisted);
            problems
                .extend(name.map(|name| format!("policy {name} {state}, and others may be so")));
        }
        let mut faulting = announcement.faulting.iter().filter(|_| summary.cluster_policies > 0);
        let name = faulting.find(is_unlisted);
        problems.extend(name.map(|name| format!("{name} faults, and others may")));
    }
    problems
}

fn policies(replicas: &[&Replica]) -> Vec<PolicyRow> {
    let mut versions = BTreeMap::<_, Vec<&Replica>>::new();
    for replica in replicas {
        replica
            .announcement
            .policies
            .iter()
            .for_each(|version| versions.entry(version).or_default().push(replica));
    }
    let row = |((name, revision), serving): ((&String, &String), Vec<&Replica>)| {
        let any = |names: fn(&Replica) -> &BTreeSet<String>| {
            serving.iter().any(|it| names(it).contains(name))
        };
        let states = [
            (State::Paused, any(|it| &it.report.paused)),
            (State::Broken, any(|it| &it.announcement.faulting)),
            (State::Unregistered, any(|it| &it.report.unregistered)),
            (State::Stale, any(|it| &it.report.stale)),
            (State::Differs, serving.len() < replicas.len()),
            (State::Waiting, any(|it| &it.report.waiting)),
            (State::Uncalled, any(|it| &it.report.never_called)),
        ];
        PolicyRow {
            name: name.clone(),
            state: states
                .into_iter()
                .find(|(_, holds)| *holds)
                .map_or(State::Live, |(state, _)| state),
            mode: serving[0].report.modes.get(name).copied().unwrap_or_default(),
            revision: revision.clone(),
            replicas: serving.iter().map(|it| it.pod.clone()).collect(),
        }
    };
    let mut rows: Vec<_> = versions.into_iter().map(row).collect();
    rows.sort_by_key(|row| row.state);
    rows
}

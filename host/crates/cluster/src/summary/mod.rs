//! A `Summary` compares the announcements of one installation's replicas, and lists what is wrong.
//! `tollgate status` and the status page both show it, so they agree.

mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use tollgate_api::config::{Mode, team_of};
use tollgate_engine::activity::{Activity, History};
use tollgate_engine::load::followed;
use tollgate_plan::Stage;

pub use self::usage::ExceptionRow;
use crate::installation::{Installation, Replica};
use crate::ledger::Ledger;
use crate::report::Report;

/// More policies than this with the same problem are told in one line.
const MAX_TOLD_APART: usize = 5;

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
    /// The other engines whose resources are served, by name.
    pub engines: BTreeMap<String, EngineRow>,
    /// Their rules that are not admission, and that Tollgate therefore does not run.
    pub left: BTreeSet<String>,
    /// The engines whose policies the cluster holds, and that are not followed. Finding them takes
    /// further reads, so `of` leaves this empty.
    pub unfollowed: Vec<String>,
    pub replicas: Vec<ReplicaRow>,
    /// One for each revision that is served, with those that need attention first.
    pub policies: Vec<PolicyRow>,
    /// What is defined and not served, or served and no longer defined.
    pub inactive: Vec<InactiveRow>,
    pub exceptions: Vec<ExceptionRow>,
    /// What the counts and the Events may lack.
    pub caveats: Vec<String>,
    #[serde(skip)]
    pub silent_replicas: Vec<String>,
    /// How many more policies there are, for whose names a Lease has no room.
    pub unlisted: usize,
    /// Whether a replica had no room to report the mode and state of every policy.
    pub is_cut_short: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaRow {
    pub name: String,
    pub stage: Stage,
    pub leads: bool,
    pub is_cut_off: bool,
    /// The policies of which it serves another revision than some other replica, or none.
    #[serde(skip)]
    pub differs_in: Vec<String>,
}

#[derive(Serialize)]
pub struct PolicyRow {
    pub name: String,
    pub state: State,
    pub mode: Mode,
    /// Its other modes and its overlays, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<String>,
    pub revision: String,
    pub replicas: Vec<String>,
    /// What this revision has done on all replicas. None if it is not counted.
    #[serde(serialize_with = "without_history")]
    pub usage: Option<Activity>,
}

#[derive(Serialize)]
pub struct EngineRow {
    pub stage: followed::Stage,
    pub resources: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct InactiveRow {
    pub state: Inactivity,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Inactivity {
    Unloaded,
    Retiring,
    Off,
}

/// The stored form of a history is no part of the output.
fn without_history<S: Serializer>(usage: &Option<Activity>, out: S) -> Result<S::Ok, S::Error> {
    usage.clone().map(|usage| Activity { history: History::default(), ..usage }).serialize(out)
}

impl fmt::Display for Inactivity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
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
    pub fn of(installation: &Installation, now: Timestamp) -> Self {
        let Installation { namespace, name, leader, replicas, ledger } = installation;
        let reports = || replicas.iter().map(|replica| &replica.report);
        let mut problems: BTreeSet<_> = reports().flat_map(|it| it.problems.clone()).collect();
        let mut team_problems: BTreeSet<_> =
            reports().flat_map(|it| it.team_problems.clone()).collect();
        if replicas.iter().all(|replica| replica.announcement.stage != Stage::Serving) {
            problems.insert("no replica is serving".into());
        }
        problems.extend(troubles(replicas));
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
        let policies = policies(&counted, ledger);
        let is_a_teams =
            |row: &&PolicyRow| team_of(&row.name).is_some() && row.state != State::Paused;
        problems.extend(problems_of(policies.iter().filter(|row| !is_a_teams(row))));
        team_problems.extend(problems_of(policies.iter().filter(is_a_teams)));
        let partial = policies.iter().filter(|row| row.replicas.len() < counted.len());
        let differing: BTreeSet<_> = partial.map(|row| row.name.clone()).collect();
        let usages = policies.iter().filter_map(|row| row.usage.as_ref());
        let dropped = usages.fold(0_u64, |sum, it| sum.saturating_add(it.counts.events_dropped));
        let row = |it: &Replica| ReplicaRow {
            name: it.pod.clone(),
            stage: it.announcement.stage,
            leads: leader.as_ref() == Some(&it.pod),
            is_cut_off: it.announcement.is_cut_off,
            differs_in: differing.iter().cloned().collect(),
        };
        Self {
            service: format!("{namespace}/{name}"),
            problems,
            team_problems,
            findings: reports().flat_map(|it| it.findings.clone()).collect(),
            awaited: reports().flat_map(|it| it.awaited.clone()).collect(),
            engines: reports().flat_map(engines).collect(),
            left: reports().flat_map(|it| it.left.clone()).collect(),
            unfollowed: Vec::new(),
            replicas: replicas.iter().map(row).collect(),
            policies,
            inactive: inactive(&counted),
            exceptions: usage::exceptions(ledger, now),
            caveats: usage::caveats(installation, ledger, dropped),
            silent_replicas: usage::silent_replicas(installation, ledger),
            is_cut_short: reports().any(|report| report.is_cut_short),
            unlisted: unlisted.unwrap_or_default(),
        }
    }

    /// What is worth knowing and does not make the installation unwell, each with its label.
    pub fn notices(&self) -> Vec<(&'static str, String)> {
        let mut notices = Vec::new();
        let mut add = |label, texts: &BTreeSet<String>| {
            notices.extend(texts.iter().map(|text| (label, text.clone())))
        };
        let engine = |(name, EngineRow { stage, resources }): (&String, &EngineRow)| {
            format!("{name}, in the stage {stage}; resources read: {resources}")
        };
        add("following", &self.engines.iter().map(engine).collect());
        add("not followed", &self.unfollowed.iter().cloned().collect());
        add("for its team", &self.team_problems);
        add("finding", &self.findings);
        add("waiting", &self.awaited);
        add("left to its engine", &self.left);
        notices
    }

    /// What the replicas had no room to tell.
    pub fn omissions(&self) -> Vec<String> {
        let cut = "Some states and modes had no room in the report; see /policies";
        let unlisted = format!("{} more are too many to announce; see /policies", self.unlisted);
        let cut = self.is_cut_short.then(|| cut.to_owned());
        cut.into_iter().chain((self.unlisted > 0).then_some(unlisted)).collect()
    }
}

/// `rows` are in order of their states. One mistake in a file makes all its policies stale, and is
/// still one problem.
fn problems_of<'a>(rows: impl Iterator<Item = &'a PolicyRow>) -> Vec<String> {
    let rows = Vec::from_iter(rows);
    let mut problems = Vec::new();
    for alike in rows.chunk_by(|a, b| a.state == b.state) {
        if alike.len() <= MAX_TOLD_APART || alike[0].state == State::Paused {
            problems.extend(alike.iter().filter_map(|row| problem_of(row)));
        } else if let Some(first) = problem_of(alike[0]) {
            problems.push(format!("{first}, and the same goes for {} more", alike.len() - 1));
        }
    }
    problems
}

fn problem_of(PolicyRow { name, state, replicas, .. }: &PolicyRow) -> Option<String> {
    Some(match state {
        State::Paused => "enforcement is paused; remove the annotation tollgate.dev/paused".into(),
        State::Broken => format!("policy {name} faults on every request"),
        State::Unregistered => format!("policy {name} has no webhook entry, so it is not called"),
        State::Stale => format!("an older version of policy {name} is serving"),
        State::Differs => {
            format!("one version of policy {name} is only on {}", replicas.join(", "))
        }
        State::Uncalled => format!("policy {name} can never be called"),
        State::Waiting | State::Live => return None,
    })
}

/// What several replicas have in common is told once.
fn troubles(replicas: &[Replica]) -> impl Iterator<Item = String> {
    let mut pods = BTreeMap::<&str, Vec<&str>>::new();
    for Replica { pod, report, .. } in replicas {
        report.troubles.iter().for_each(|trouble| pods.entry(trouble).or_default().push(pod));
    }
    pods.into_iter().map(|(trouble, pods)| format!("on {}: {trouble}", pods.join(", ")))
}

fn engines(report: &Report) -> impl Iterator<Item = (String, EngineRow)> {
    let stages = report.launch.iter().flat_map(|launch| &launch.follow.stages);
    stages.map(|(name, stage)| {
        let resources = report.followed.get(name).copied().unwrap_or_default();
        (name.clone(), EngineRow { stage: *stage, resources })
    })
}

fn inactive(replicas: &[&Replica]) -> Vec<InactiveRow> {
    let mut rows = BTreeSet::new();
    for Replica { announcement, report, .. } in replicas {
        for (state, names) in [
            (Inactivity::Unloaded, &report.unloaded),
            (Inactivity::Retiring, &announcement.retiring),
            (Inactivity::Off, &report.gated_off),
        ] {
            rows.extend(names.iter().map(|name| InactiveRow { state, name: name.clone() }));
        }
    }
    rows.into_iter().collect()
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

fn policies(replicas: &[&Replica], ledger: &Ledger) -> Vec<PolicyRow> {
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
            notes: serving[0].report.notes.get(name).cloned(),
            revision: revision.clone(),
            usage: ledger.policy(name, revision).cloned(),
            replicas: serving.iter().map(|it| it.pod.clone()).collect(),
        }
    };
    let mut rows: Vec<_> = versions.into_iter().map(row).collect();
    rows.sort_by_key(|row| row.state);
    rows
}

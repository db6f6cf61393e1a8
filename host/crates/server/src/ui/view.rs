//! A `View` is all that the status page shows, whether it comes from a cluster or from one replica.

use std::time::Duration;

use jiff::Timestamp;
use tollgate_api::config::Mode;
use tollgate_cluster::overview::Reported;
use tollgate_cluster::summary::{ExceptionRow, Inactivity, ReplicaRow, State, Summary};
use tollgate_engine::activity::{Activity, Incident};
use tollgate_engine::rollout::TrialReport;

#[derive(Default)]
pub struct View {
    pub time: Timestamp,
    pub scope: Scope,
    pub health: Health,
    /// Short answers for the top of the page, each with its name and its class.
    pub facts: Vec<(&'static str, &'static str, String)>,
    pub problems: Vec<String>,
    /// What is worth knowing, and does not make the installation unwell.
    pub notices: Vec<String>,
    pub replicas: Vec<ReplicaRow>,
    pub policies: Vec<PolicyLine>,
    pub incidents: Vec<Incident>,
    /// What the list of incidents lacks, and why.
    pub unlisted: Vec<String>,
    /// False where anyone can read the page, which then names no object, user or message.
    pub shows_requests: bool,
    /// None if the reports cannot be read from here.
    pub reported: Option<Reported>,
    /// The replicas whose requests are missing from the counts.
    pub silent_replicas: Vec<String>,
    /// When a replica was last found to have lost some counts.
    pub last_gap: Option<Timestamp>,
    pub exceptions: Vec<ExceptionRow>,
    pub shadows: Vec<(String, TrialReport)>,
}

/// Whose requests the page knows of.
#[derive(Default, PartialEq)]
pub enum Scope {
    #[default]
    Cluster,
    Namespace(String),
    /// The name is empty outside a cluster.
    Replica(String),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Health {
    Ready,
    Degraded,
    Paused,
    NotReady,
    #[default]
    Unknown,
}

#[derive(Default)]
pub struct PolicyLine {
    pub name: String,
    pub standing: Standing,
    /// More about its standing.
    pub detail: String,
    /// None for a policy of which no version is known.
    pub mode: Option<Mode>,
    /// Empty if it is not known.
    pub revision: String,
    pub module: String,
    /// None if it is not counted, or the counts cannot be read.
    pub activity: Option<Activity>,
    pub mean_time: Option<Duration>,
}

/// From the most urgent.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Unloaded,
    Served(State),
    Retiring,
    Off,
    /// Only its Events or reports tell of it.
    #[default]
    Unknown,
}

impl Health {
    pub fn of(summary: &Summary, is_ready: bool, has_problems: bool) -> Self {
        match () {
            () if !is_ready => Self::NotReady,
            () if summary.policies.iter().any(|it| it.state == State::Paused) => Self::Paused,
            () if has_problems => Self::Degraded,
            () => Self::Ready,
        }
    }
}

impl PolicyLine {
    /// A line for each version that is served, and for each policy that has none.
    pub fn all_of(summary: &Summary) -> Vec<Self> {
        let served = summary.policies.iter().map(|row| Self {
            name: row.name.clone(),
            standing: Standing::Served(row.state),
            detail: match row.state {
                State::Paused => "no request is sent to it".into(),
                State::Broken => "it faults on every request".into(),
                State::Unregistered => "it has no webhook entry".into(),
                State::Stale => "an older version is serving".into(),
                State::Differs => format!("only on {}", row.replicas.join(", ")),
                State::Uncalled => "no request can reach it".into(),
                State::Waiting => "it waits for a CRD".into(),
                State::Live => row.notes.clone().unwrap_or_default(),
            },
            mode: Some(row.mode),
            revision: row.revision.clone(),
            activity: row.usage.clone(),
            ..Self::default()
        });
        let inactive = summary.inactive.iter().map(|row| {
            let (standing, detail) = match row.state {
                Inactivity::Unloaded => (Standing::Unloaded, "no version of it has loaded"),
                Inactivity::Retiring => (Standing::Retiring, "an earlier version still judges"),
                Inactivity::Off => (Standing::Off, "its feature gate or an overlay turns it off"),
            };
            Self { name: row.name.clone(), standing, detail: detail.into(), ..Self::default() }
        });
        served.chain(inactive).collect()
    }
}

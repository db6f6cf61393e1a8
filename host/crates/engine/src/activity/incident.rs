//! An `Incident` is what one revision of a policy did to one workload, however many times: a
//! refusal, a would-be refusal or change, or a fault.

use jiff::Timestamp;
use tollgate_api::config::{FailurePolicy, Mode};
use tollgate_api::review::Outcome;
use tollgate_plan::Version;

use super::{History, Workload};

#[derive(Clone, Debug, PartialEq)]
pub struct Incident {
    pub policy: String,
    pub revision: String,
    pub effect: Effect,
    pub workload: Workload,
    /// The latest request, such as `CREATE Pod web-5d4f-x7k2p`.
    pub request: String,
    pub user: String,
    /// What that user was told, or would have been, with no secret.
    pub message: String,
    pub count: u64,
    pub first: Timestamp,
    pub last: Timestamp,
    pub history: History,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effect {
    Denied,
    FaultDenied,
    WouldDeny,
    FaultWouldDeny,
    WouldPatch,
    /// The failure policy let the request pass.
    FaultIgnored,
}

/// Each lane has its own room and its own rate of writes, so that neither can crowd out the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Refused,
    Admitted,
}

impl Effect {
    pub const ALL: [Self; 6] = [
        Self::Denied,
        Self::FaultDenied,
        Self::WouldDeny,
        Self::FaultWouldDeny,
        Self::WouldPatch,
        Self::FaultIgnored,
    ];

    /// None for an outcome that is no incident.
    pub(super) fn of(version: &Version, mode: Mode, outcome: &Outcome) -> Option<Self> {
        // A member of a group only informs the policy that decides.
        if version.spec.member.is_some() {
            return None;
        }
        let is_enforced = mode == Mode::Enforce;
        let fails_closed = version.spec.failure_policy.on_a_fault() == FailurePolicy::Fail;
        match outcome {
            Outcome::Denied { .. } if is_enforced => Some(Self::Denied),
            Outcome::Denied { .. } => Some(Self::WouldDeny),
            Outcome::Fault(_) if !fails_closed => Some(Self::FaultIgnored),
            Outcome::Fault(_) if is_enforced => Some(Self::FaultDenied),
            Outcome::Fault(_) => Some(Self::FaultWouldDeny),
            Outcome::Patched(_) if !is_enforced => Some(Self::WouldPatch),
            Outcome::Patched(_) | Outcome::Allowed | Outcome::Excepted(_) => None,
        }
    }

    pub fn lane(self) -> Lane {
        if matches!(self, Self::Denied | Self::FaultDenied) {
            Lane::Refused
        } else {
            Lane::Admitted
        }
    }
}

impl Incident {
    /// Adds the occurrences of `other`, and takes its words if it is the later one.
    pub fn add(&mut self, other: &Self) {
        if other.last >= self.last {
            self.request.clone_from(&other.request);
            self.user.clone_from(&other.user);
            self.message.clone_from(&other.message);
        }
        self.count = self.count.saturating_add(other.count);
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
        self.history.add(&other.history);
    }
}

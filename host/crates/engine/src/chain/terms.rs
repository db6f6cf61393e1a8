//! `Terms` is all that decides how a request is judged, apart from the policies themselves.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use tollgate_api::matcher::TeamExemption;
use tollgate_api::review::Outcome;
use tollgate_sandbox::capability::Call;

use super::{Enforcement, Holds};
use crate::policy::Policy;

#[derive(Clone, Default)]
pub struct Terms {
    pub enforcement: Enforcement,
    /// The PolicyExceptions of the request's namespace.
    pub exemptions: Vec<Arc<TeamExemption>>,
    /// Whether the request stands for an object that is stored already, made by an unknown user.
    pub is_audit: bool,
    /// Whether the object was made from a stored workload, so that its owners need no proof.
    pub is_expanded: bool,
    /// Where to note each policy's turn, for a trace or an explanation.
    pub journal: Option<Arc<Journal>>,
    /// Set where the request is a real write, and a validator has look-ups.
    pub holds: Option<Arc<Holds>>,
}

impl From<Enforcement> for Terms {
    fn from(enforcement: Enforcement) -> Self {
        Self { enforcement, ..Self::default() }
    }
}

#[derive(Default)]
pub struct Journal(Mutex<Vec<Turn>>);

/// One policy's turn at a request. A reinvoked mutator has two.
pub struct Turn {
    pub policy: Arc<Policy>,
    pub started: SystemTime,
    pub elapsed: Duration,
    /// The outcome, or the first condition that the request did not meet.
    pub result: Result<Outcome, String>,
    pub calls: Vec<Call>,
}

impl Journal {
    pub(super) fn note(&self, turn: Turn) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(turn);
    }

    pub fn take(&self) -> Vec<Turn> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

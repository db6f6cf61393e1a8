//! The `Publisher` decides when the ledger's changes are written.
//!
//! etcd keeps every version of a report for some minutes. So the changes of one second make one
//! write, and all writes share a budget.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use tokio::time::Instant;

use crate::audit::Ledger;
use crate::audit::constraints::Constraint;
use crate::audit::reports::Reports;

/// How often to look for new CRDs and for reports that were deleted, and to retry what failed.
const SURVEY_INTERVAL: Duration = Duration::from_secs(10);
/// After writing for this long, it lets the watcher judge again.
const TURN: Duration = Duration::from_millis(500);
const BYTES_EACH_SECOND: f64 = (512 << 10) as f64;
const BURST_BYTES: f64 = (32 << 20) as f64;

pub struct Publisher {
    client: Client,
    reports: Reports,
    /// The namespaces whose reports may be out of date, the longest waiting first.
    queue: VecDeque<Arc<str>>,
    queued: HashSet<Arc<str>>,
    /// Those that are queued again at the next survey, since their write failed.
    failed: Vec<Arc<str>>,
    /// The uids of the Constraints whose status may be out of date.
    constraints: BTreeSet<String>,
    failed_constraints: Vec<String>,
    /// What the reports were last to say of the audit.
    is_complete: bool,
    surveyed_at: Option<Instant>,
    is_surveyed: bool,
    budget: f64,
    budgeted_at: Instant,
    /// The failures since the last survey and before it, so that one that repeats is logged once.
    logged: [HashSet<String>; 2],
}

impl Publisher {
    pub fn new(client: Client) -> Self {
        Self {
            reports: Reports::new(client.clone()),
            client,
            queue: VecDeque::new(),
            queued: HashSet::new(),
            failed: Vec::new(),
            constraints: BTreeSet::new(),
            failed_constraints: Vec::new(),
            is_complete: true,
            surveyed_at: None,
            is_surveyed: false,
            budget: BURST_BYTES,
            budgeted_at: Instant::now(),
            logged: Default::default(),
        }
    }

    /// Whether every report that can be written has been.
    pub fn is_done(&self) -> bool {
        self.is_surveyed && self.queue.is_empty()
    }

    pub fn mark_constraint(&mut self, constraint: &Constraint) {
        self.constraints.insert(constraint.uid.clone());
    }

    /// Takes the ledger's changes, and writes reports for one turn.
    pub async fn write_reports(
        &mut self,
        ledger: &mut Ledger,
        constraints: &[Constraint],
        is_complete: bool,
    ) {
        let changes = std::mem::take(&mut ledger.changes);
        self.enqueue(changes.namespaces);
        let has_flipped = std::mem::replace(&mut self.is_complete, is_complete) != is_complete;
        if has_flipped {
            self.enqueue(ledger.namespaces().cloned());
        }
        for constraint in constraints {
            if has_flipped || constraint.policies.iter().any(|it| changes.policies.contains(it)) {
                self.mark_constraint(constraint);
            }
        }
        if self.surveyed_at.is_none_or(|at| at.elapsed() >= SURVEY_INTERVAL) {
            self.survey(ledger).await;
        }
        let began = Instant::now();
        let earned = (began - self.budgeted_at).as_secs_f64() * BYTES_EACH_SECOND;
        self.budget = BURST_BYTES.min(self.budget + earned);
        self.budgeted_at = began;
        while self.is_surveyed && self.budget > 0.0 && began.elapsed() < TURN {
            let Some(namespace) = self.queue.pop_front() else { break };
            self.queued.remove(&namespace);
            match self.reports.write(ledger, &namespace, is_complete).await {
                Ok(bytes) => self.budget -= bytes as f64,
                Err(error) => {
                    self.log(error.to_string());
                    self.failed.push(namespace);
                }
            }
        }
    }

    /// Writes statuses for one turn. `is_complete` says whether a Constraint's objects are all known.
    pub async fn write_constraints(
        &mut self,
        ledger: &Ledger,
        constraints: &[Constraint],
        is_complete: impl Fn(&Constraint) -> bool,
    ) {
        let began = Instant::now();
        let mut marked = std::mem::take(&mut self.constraints);
        for constraint in constraints.iter().filter(|each| marked.remove(&each.uid)) {
            if began.elapsed() >= TURN {
                self.mark_constraint(constraint);
            } else if let Err(error) =
                constraint.write(&self.client, ledger, is_complete(constraint)).await
            {
                let Constraint { resource, name, uid, .. } = constraint;
                self.log(format!("the status of {} {name}: {error}", resource.kind));
                self.failed_constraints.push(uid.clone());
            }
        }
    }

    async fn survey(&mut self, ledger: &Ledger) {
        self.logged = [HashSet::new(), std::mem::take(&mut self.logged[0])];
        self.constraints.extend(self.failed_constraints.drain(..));
        let failed = std::mem::take(&mut self.failed);
        self.enqueue(failed);
        let survey = self.reports.survey(ledger, None).await;
        self.surveyed_at = Some(Instant::now());
        self.is_surveyed = survey.is_ok();
        match survey {
            Ok(survey) => self.enqueue(survey.missing.into_iter().chain(survey.stale)),
            Err(error) => self.log(error.to_string()),
        }
    }

    fn enqueue(&mut self, namespaces: impl IntoIterator<Item = Arc<str>>) {
        let new = namespaces.into_iter().filter(|namespace| self.queued.insert(namespace.clone()));
        self.queue.extend(new);
    }

    fn log(&mut self, failure: String) {
        if !self.logged.iter().any(|failures| failures.contains(&failure)) {
            tracing::warn!("cannot write, and will try again: {failure}");
        }
        self.logged[0].insert(failure);
    }
}

//! A `Table` holds one lane's incidents, and says which is next to be written as an Event.
//!
//! It has a fixed size. A busy namespace pushes out only its own rows, and a row whose occurrences
//! are all in an Event goes before one that would lose some.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::subject::Subject;
use super::{Effect, History, Incident, Tally, Target, Workload};
use crate::metrics::METRICS;
use crate::policy::Policy;

pub const ROWS_IN_A_LANE: usize = 1000;
const ROWS_IN_A_NAMESPACE: usize = 250;
/// The pauses between one row's writes. The last one repeats.
const PAUSE_SECONDS: [u64; 4] = [2, 8, 30, 60];
/// A row that has had nothing to write for this long starts again with the first pause.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Table {
    namespaces: HashMap<String, Shelf>,
    rows: usize,
    pub pushed_out: u64,
    /// How many rows have been taken to be written.
    turns: u64,
}

/// The rows of one namespace, with the one that occurred last at the end.
#[derive(Default)]
struct Shelf {
    rows: Vec<Row>,
    last_turn: u64,
}

pub struct Row {
    key: u64,
    /// A hash of what `incident` has the words for, so that a repeat is not redacted again.
    pub wording: u64,
    pub incident: Incident,
    target: Target,
    tally: Arc<Tally>,
    unsent: Option<Occurrences>,
    writes: usize,
    due: Instant,
}

struct Occurrences {
    count: u64,
    first: Timestamp,
    history: History,
}

/// The occurrences of an incident that are in no Event yet. Unless it is written or put back, they
/// are counted as dropped.
pub struct Unsent {
    pub incident: Incident,
    pub target: Target,
    key: u64,
    tally: Arc<Tally>,
}

pub enum Due {
    Now(Box<Unsent>),
    At(Instant),
    Nothing,
}

impl Table {
    /// In each namespace, the latest comes first.
    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        let rows = self.namespaces.values().flat_map(|shelf| shelf.rows.iter().rev());
        rows.map(|row| &row.incident)
    }

    pub fn take(&mut self, time: Instant) -> Due {
        let waiting = self.namespaces.values_mut().filter_map(|shelf| {
            let unsent = shelf.rows.iter_mut().filter(|row| row.unsent.is_some());
            let row = unsent.min_by_key(|row| (row.due.max(time), row.writes > 0, row.due))?;
            Some((row, &mut shelf.last_turn))
        });
        let next = waiting.min_by_key(|(row, last_turn)| (row.due.max(time), **last_turn));
        let Some((row, last_turn)) = next else { return Due::Nothing };
        let Some(Occurrences { count, first, history }) = row.unsent.take_if(|_| row.due <= time)
        else {
            return Due::At(row.due);
        };
        self.turns += 1;
        *last_turn = self.turns;
        let pause = PAUSE_SECONDS[row.writes.min(PAUSE_SECONDS.len() - 1)];
        row.due = time + Duration::from_secs(pause);
        row.writes += 1;
        Due::Now(Box::new(Unsent {
            incident: Incident { count, first, history, ..row.incident.clone() },
            target: row.target.clone(),
            key: row.key,
            tally: row.tally.clone(),
        }))
    }

    pub fn put_back(&mut self, mut unsent: Unsent) {
        let incident = &mut unsent.incident;
        if let Some(row) = self.row(&incident.workload.namespace, unsent.key) {
            Occurrences::of(incident).add_to(&mut row.unsent);
            incident.count = 0;
        }
    }

    pub fn abandon(&mut self) {
        self.namespaces.values_mut().flat_map(|shelf| &mut shelf.rows).for_each(Row::abandon);
    }

    pub fn row(&mut self, namespace: &str, key: u64) -> Option<&mut Row> {
        self.namespaces.get_mut(namespace)?.rows.iter_mut().rfind(|row| row.key == key)
    }

    /// Makes the row the latest of its namespace. It is made if there is none.
    pub fn move_last(&mut self, namespace: &str, key: u64, new: impl FnOnce() -> Row) -> &mut Row {
        let rows = &mut self.namespaces.entry(namespace.into()).or_default().rows;
        match rows.iter().rposition(|row| row.key == key) {
            Some(position) => rows[position..].rotate_left(1),
            None => {
                rows.push(new());
                self.rows += 1;
            }
        }
        let last = rows.len() - 1;
        &mut rows[last]
    }

    /// Pushes a row out if the last one, which was of this namespace, was one too many.
    pub fn make_room(&mut self, namespace: &str) {
        if self.namespaces[namespace].rows.len() > ROWS_IN_A_NAMESPACE {
            self.push_out(namespace);
        } else if self.rows > ROWS_IN_A_LANE {
            let age = |shelf: &Shelf| std::cmp::Reverse(shelf.rows.first().map(|row| row.due));
            let fullest = self.namespaces.iter().max_by_key(|(_, it)| (it.rows.len(), age(it)));
            let fullest = fullest.map(|(name, _)| name.clone()).unwrap_or_default();
            self.push_out(&fullest);
        }
    }

    fn push_out(&mut self, namespace: &str) {
        let Some(Shelf { rows, .. }) = self.namespaces.get_mut(namespace) else { return };
        let sent = rows.iter().position(|row| row.unsent.is_none());
        let mut row = rows.remove(sent.unwrap_or_default());
        row.abandon();
        self.rows -= 1;
        self.pushed_out += row.incident.count;
        if rows.is_empty() {
            self.namespaces.remove(namespace);
        }
    }
}

impl Row {
    /// A row with no occurrence yet.
    pub fn new(
        key: u64,
        policy: &Policy,
        effect: Effect,
        workload: &Workload,
        tally: Arc<Tally>,
        time: Timestamp,
    ) -> Self {
        let incident = Incident {
            policy: policy.name.to_string(),
            revision: policy.revision.clone(),
            effect,
            workload: workload.clone(),
            request: String::new(),
            user: String::new(),
            message: String::new(),
            count: 0,
            first: time,
            last: time,
            history: History::default(),
        };
        Self {
            key,
            wording: 0,
            incident,
            target: Target::default(),
            tally,
            unsent: None,
            writes: 0,
            due: Instant::now(),
        }
    }

    pub fn count(&mut self, subject: &Subject, time: Timestamp) {
        let incident = &mut self.incident;
        incident.request.clone_from(&subject.request);
        incident.user.clone_from(&subject.user);
        incident.count += 1;
        incident.last = incident.last.max(time);
        incident.history.count(time);
        if self.target != subject.target {
            self.target = subject.target.clone();
        }
    }

    /// Returns whether the row had nothing to send before.
    pub fn count_unsent(&mut self, time: Timestamp) -> bool {
        let is_news = self.unsent.is_none();
        // After a quiet spell, a user who tries again should not wait a minute for the Event.
        if is_news && self.due.elapsed() > QUIET {
            self.writes = 0;
        }
        let none = Occurrences { count: 0, first: time, history: History::default() };
        let unsent = self.unsent.get_or_insert(none);
        unsent.count += 1;
        unsent.history.count(time);
        is_news
    }

    fn abandon(&mut self) {
        if let Some(unsent) = self.unsent.take() {
            self.tally.count_dropped(unsent.count);
        }
    }
}

impl Occurrences {
    fn of(incident: &Incident) -> Self {
        Self { count: incident.count, first: incident.first, history: incident.history.clone() }
    }

    fn add_to(mut self, others: &mut Option<Self>) {
        if let Some(others) = others {
            self.count += others.count;
            self.first = self.first.min(others.first);
            self.history.add(&others.history);
        }
        *others = Some(self);
    }
}

impl Unsent {
    pub fn written(mut self) {
        METRICS.told_in_events(true, std::mem::take(&mut self.incident.count));
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        if self.incident.count > 0 {
            self.tally.count_dropped(self.incident.count);
        }
    }
}

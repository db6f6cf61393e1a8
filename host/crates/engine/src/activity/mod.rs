//! This module keeps what a server's policies have done, for people to read: counts for each
//! revision, and the incidents behind the counts that matter.
//!
//! All of it is in memory and of a bounded size. `cluster` carries it to the API server.

mod history;
mod incident;
mod incidents;
mod subject;
mod table;
mod tally;
mod workload;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use history::History;
pub use incident::{Effect, Incident, Lane};
pub use incidents::Incidents;
use jiff::Timestamp;
pub use table::{Due, Unsent};
pub use tally::{Activity, ENGINE_EXCEPTION, ExceptionUses, Tally};
pub use workload::{Reference, Target, Workload};

/// The time in whole seconds, as Kubernetes writes its own.
pub fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

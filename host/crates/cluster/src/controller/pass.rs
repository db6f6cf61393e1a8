//! What one pass of the leader's loop collects as it goes, so that one failure stops no other step.

use std::time::Duration;

use super::error::ControllerError;

/// What one pass leaves behind.
#[derive(Default)]
pub struct Pass {
    pub errors: Vec<ControllerError>,
    /// What it waits for, although nothing is wrong.
    pub waiting: Option<String>,
    pub next: Option<Duration>,
}

impl Pass {
    /// Keeps the error, so that one failure does not stop the rest.
    pub fn note<T>(&mut self, result: Result<T, ControllerError>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    pub fn again_in(&mut self, wait: Duration) {
        self.next = Some(self.next.map_or(wait, |next| next.min(wait)));
    }
}

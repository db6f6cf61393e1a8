//! A `Pass` collects the errors of one run of the leader's loop, so that a failed step stops no
//! other.

use std::time::Duration;

use super::error::ControllerError;

#[derive(Default)]
pub struct Pass {
    pub errors: Vec<ControllerError>,
    /// What the pass is waiting for, if that is not an error.
    pub waiting: Option<String>,
    pub next: Option<Duration>,
}

impl Pass {
    /// Records an error, and returns None in its place.
    pub fn note<T>(&mut self, result: Result<T, ControllerError>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    pub fn again_in(&mut self, wait: Duration) {
        self.next = Some(self.next.map_or(wait, |next| next.min(wait)));
    }
}

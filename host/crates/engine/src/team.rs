//! A `Team` is what all the NamespacedPolicies of one namespace share, so that more policies get a
//! team no more of the server.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};
use tollgate_api::config::TeamBounds;
use tollgate_sandbox::Share;

/// Requests that wait for a team's policies keep their place in the server's budget for bodies.
const REQUEST_BYTES: usize = 8 << 20;
const LEAST_REQUEST_BYTES: usize = 32 << 10;

pub struct Team {
    pub namespace: String,
    pub bounds: TeamBounds,
    pub share: Arc<Share>,
    requests: Arc<Semaphore>,
}

impl Team {
    pub fn new(namespace: &str, bounds: TeamBounds) -> Arc<Self> {
        let requests = Semaphore::new(REQUEST_BYTES).into();
        Arc::new(Self { namespace: namespace.into(), bounds, share: Share::of_a_team(), requests })
    }

    /// Waits while the team has too many requests in the server. None if the deadline passes.
    pub async fn enter(&self, bytes: usize, deadline: Instant) -> Option<OwnedSemaphorePermit> {
        let bytes = bytes.clamp(LEAST_REQUEST_BYTES, REQUEST_BYTES);
        let place = self.requests.clone().acquire_many_owned(bytes as u32);
        timeout_at(deadline, place).await.ok()?.ok()
    }
}

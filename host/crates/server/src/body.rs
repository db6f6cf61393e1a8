//! This module reads request bodies within a bound on all the bytes in flight.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};

use crate::reply::{self, Reply};

/// The largest review seen from an API server was 38 MB.
const MAX_BODY_BYTES: usize = 48 << 20;
const SMALL_BODY_BYTES: usize = 128 << 10;
const SMALL_BUDGET_BYTES: usize = 64 << 20;
const LARGE_BUDGET_BYTES: usize = 128 << 20;

/// Two budgets, so that ordinary requests never queue behind huge ones.
pub struct BodyBudget {
    small: Semaphore,
    large: Semaphore,
}

pub enum BodyError {
    TooLarge,
    NoRoom,
    TooSlow,
    Broken(hyper::Error),
}

impl From<BodyError> for Reply {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::TooLarge => {
                reply::text(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 48 MiB")
            }
            BodyError::NoRoom => reply::overloaded(),
            BodyError::TooSlow => {
                reply::text(StatusCode::REQUEST_TIMEOUT, "the body came too slowly")
            }
            BodyError::Broken(error) => reply::text(StatusCode::BAD_REQUEST, error),
        }
    }
}

impl BodyBudget {
    pub fn new() -> Self {
        Self {
            small: Semaphore::new(SMALL_BUDGET_BYTES),
            large: Semaphore::new(LARGE_BUDGET_BYTES),
        }
    }

    /// The body counts against the budget until the permit is dropped.
    pub async fn read(
        &self,
        body: &mut Incoming,
        deadline: Instant,
    ) -> Result<(Bytes, SemaphorePermit<'_>), BodyError> {
        let declared = declared_length(body);
        let mut permit = self.reserve(declared.unwrap_or(SMALL_BODY_BYTES), deadline).await?;
        let mut buffer = Vec::new();
        while let Some(frame) =
            timeout_at(deadline, body.frame()).await.map_err(|_| BodyError::TooSlow)?
        {
            let Ok(data) = frame.map_err(BodyError::Broken)?.into_data() else { continue };
            if declared == Some(data.len()) {
                return Ok((data, permit));
            }
            let length = buffer.len() + data.len();
            if length > permit.num_permits() {
                permit = self.reserve(length.max(MAX_BODY_BYTES), deadline).await?;
            }
            buffer.reserve(declared.unwrap_or(length).saturating_sub(buffer.len()));
            buffer.extend_from_slice(&data);
        }
        Ok((buffer.into(), permit))
    }

    async fn reserve(
        &self,
        bytes: usize,
        deadline: Instant,
    ) -> Result<SemaphorePermit<'_>, BodyError> {
        if bytes > MAX_BODY_BYTES {
            return Err(BodyError::TooLarge);
        }
        let budget = if bytes <= SMALL_BODY_BYTES { &self.small } else { &self.large };
        let permit = timeout_at(deadline, budget.acquire_many(bytes as u32)).await;
        permit.ok().and_then(Result::ok).ok_or(BodyError::NoRoom)
    }
}

pub fn declared_length(body: &Incoming) -> Option<usize> {
    body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX))
}

/// Reads and drops the rest of a body for a moment, so that a client that is still sending gets the
/// refusal instead of a reset.
pub fn discard(mut body: Incoming) {
    const LINGER: Duration = Duration::from_secs(5);
    if !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For the process at rest, a compilation, the shadows' queue and 5,000 idle connections.
    const OTHER_BYTES: usize = 512 << 20;

    #[test]
    fn the_charts_memory_limit_covers_every_bound_at_once() {
        let values = include_str!("../../../../deploy/chart/values.yaml");
        let limit = values.lines().find_map(|line| line.strip_prefix("  limits: {memory: "));
        let gibibytes: usize = limit.unwrap().strip_suffix("Gi}").unwrap().parse().unwrap();
        let bounds = SMALL_BUDGET_BYTES + LARGE_BUDGET_BYTES + tollgate_sandbox::MAX_GUEST_BYTES;
        assert!(bounds + OTHER_BYTES <= gibibytes << 30);
    }
}

//! This module sends a request again when the API server says that it is busy, and for how long.
//!
//! That answer is routine. A kind gives it until the API server has filled its own cache, after
//! each restart and for each new CRD, and so does flow control under load. The request was not
//! acted on, so a write is as safe to repeat as a read.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Request, Response, StatusCode};
use kube::client::Body;
use kube::client::retry::RetryPolicy;
use tokio::time::{Sleep, sleep};
use tower::BoxError;
use tower::retry::Policy;

/// How long one request waits in all. A caller that cannot wait so long has its own timeout.
const PATIENCE: Duration = Duration::from_secs(20);
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

/// kube's own policy also repeats a 503 or a 504, after which a write may have been made.
#[derive(Clone, Default)]
pub struct WhenBusy {
    waited: Duration,
}

impl<B> Policy<Request<Body>, Response<B>, BoxError> for WhenBusy {
    type Future = Sleep;

    fn retry(
        &mut self,
        _: &mut Request<Body>,
        result: &mut Result<Response<B>, BoxError>,
    ) -> Option<Sleep> {
        let wait = asked_wait(result.as_ref().ok()?)?;
        self.waited = self.waited.saturating_add(wait);
        (self.waited <= PATIENCE).then(|| sleep(wait))
    }

    fn clone_request(&mut self, request: &Request<Body>) -> Option<Request<Body>> {
        Policy::<_, Response<B>, _>::clone_request(&mut RetryPolicy::default(), request)
    }
}

fn asked_wait<B>(response: &Response<B>) -> Option<Duration> {
    if response.status() != StatusCode::TOO_MANY_REQUESTS {
        return None;
    }
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).max(SHORTEST_WAIT))
}

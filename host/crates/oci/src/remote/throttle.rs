//! `Throttle` limits the calls in flight to each host, and makes none while a host has asked for a
//! pause with `Retry-After`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use reqwest::Response;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use crate::RegistryError;

const MAX_CALLS: usize = 64;
/// A pause up to this long is waited out. A longer one would outlast the request, so it fails.
const SHORT_PAUSE: Duration = Duration::from_secs(2);
/// One wrong header must not stop deployments for a day.
const MAX_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Throttle(Mutex<HashMap<String, Host>>);

struct Host {
    calls: Arc<Semaphore>,
    resumes: Instant,
}

impl Throttle {
    fn with<T>(&self, host: &str, change: impl FnOnce(&mut Host) -> T) -> T {
        let mut hosts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        hosts.retain(|_, host| Arc::strong_count(&host.calls) > 1 || host.resumes > now);
        let idle = || Host { calls: Arc::new(Semaphore::new(MAX_CALLS)), resumes: now };
        change(hosts.entry(host.to_owned()).or_insert_with(idle))
    }

    /// Returns when one call may be made. Hold the result until it is answered.
    pub async fn turn(&self, host: &str) -> Result<Option<OwnedSemaphorePermit>, RegistryError> {
        let permit = self.with(host, |host| host.calls.clone()).acquire_owned().await.ok();
        loop {
            match self.with(host, |host| host.resumes).saturating_duration_since(Instant::now()) {
                Duration::ZERO => return Ok(permit),
                pause if pause <= SHORT_PAUSE => sleep(pause).await,
                pause => return Err(RegistryError::Throttled(pause.as_secs() + 1)),
            }
        }
    }

    /// Notes any pause that the response asks for, and returns whether it did.
    pub fn heed(&self, host: &str, response: &Response) -> bool {
        let is_busy = matches!(response.status().as_u16(), 429 | 503);
        let header = response.headers().get(RETRY_AFTER).filter(|_| is_busy);
        let Some(pause) = header.and_then(|value| pause(value.to_str().ok()?)) else {
            return false;
        };
        self.with(host, |host| host.resumes = host.resumes.max(Instant::now() + pause));
        true
    }
}

/// `Retry-After` is a number of seconds or a date.
fn pause(value: &str) -> Option<Duration> {
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    let seconds = value.parse().ok().map(Duration::from_secs);
    Some(seconds.or_else(|| httpdate::parse_http_date(value).ok().map(until))?.min(MAX_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_seconds_or_a_date_and_is_bounded() {
        assert_eq!(pause("7"), Some(Duration::from_secs(7)));
        assert_eq!(pause(&u64::MAX.to_string()), Some(MAX_PAUSE));
        assert_eq!(pause("Fri, 31 Dec 9999 23:59:59 GMT"), Some(MAX_PAUSE));
        assert_eq!(pause("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert_eq!(pause("soon"), None);
    }
}

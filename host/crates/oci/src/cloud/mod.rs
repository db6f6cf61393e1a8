//! This module logs in to a cloud's registry with the identity that the cloud gives the pod.
//!
//! Nothing is probed: a cloud is asked only if `--workload-identity` names it, and only once one of
//! its registries has asked for a login.

mod aws;
mod azure;
mod exchange;
mod google;
mod hosts;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use exchange::{Exchange, ExchangeError};
use hosts::Cloud;
pub use hosts::WorkloadIdentity;
use tokio::time::Instant;

use crate::remote::credentials::Login;
use crate::{Access, RegistryError};

/// A token is renewed at half its life, or after this long, so that a revoked one soon goes.
const LONGEST_USE: Duration = Duration::from_secs(900);
/// A cloud that failed is left alone for this long, however many pods ask.
const PAUSE: Duration = Duration::from_secs(5);
/// A pod's author chooses the hosts.
const MAX_HOSTS: usize = 256;

/// A login, and how long it works from now.
struct Token {
    login: Login,
    life: Duration,
}

#[derive(Default)]
pub(crate) struct CloudLogins {
    identities: Vec<WorkloadIdentity>,
    by_host: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Held>>>>,
}

#[derive(Default)]
struct Held {
    /// With the time at which it expires.
    login: Option<(Login, Instant)>,
    renew_at: Option<Instant>,
    /// Why the last exchange failed.
    failure: String,
}

impl CloudLogins {
    pub fn new(identities: Vec<WorkloadIdentity>) -> Self {
        Self { identities, by_host: Mutex::default() }
    }

    /// None if the host is not a registry of a named cloud.
    pub async fn login(&self, access: &Access, host: &str) -> Option<Result<Login, RegistryError>> {
        let cloud = self.identities.iter().find(|identity| identity.covers(host))?.cloud;
        let held = self.held(host);
        // Locked throughout, so that calls side by side make one exchange.
        let mut held = held.lock().await;
        let now = Instant::now();
        if held.renew_at.is_none_or(|at| at <= now) {
            let exchange = Exchange::new(access);
            let token = match cloud {
                Cloud::Aws => aws::token(&exchange, host).await,
                Cloud::Google => google::token(&exchange).await,
                Cloud::Azure => azure::token(&exchange, host).await,
            };
            if let Err(error) = &token {
                tracing::warn!(%cloud, host, %error, "cannot renew the registry's login");
            }
            held.update(token, now);
        }
        let failed =
            || RegistryError::Identity { cloud: cloud.name(), cause: held.failure.clone() };
        Some(held.login_at(now).ok_or_else(failed))
    }

    fn held(&self, host: &str) -> Arc<tokio::sync::Mutex<Held>> {
        let mut by_host = self.by_host.lock().unwrap_or_else(PoisonError::into_inner);
        if by_host.len() >= MAX_HOSTS {
            by_host.clear();
        }
        by_host.entry(host.to_owned()).or_default().clone()
    }
}

impl Held {
    /// A failure leaves the old login, which has half its life left or more.
    fn update(&mut self, token: Result<Token, ExchangeError>, asked_at: Instant) {
        match token {
            Ok(Token { login, life }) => {
                self.login = asked_at.checked_add(life).map(|expiry| (login, expiry));
                self.renew_at = Some(asked_at + LONGEST_USE.min(life / 2));
                self.failure = "its token is no longer valid; check this machine's clock".into();
            }
            Err(error) => {
                self.renew_at = Some(Instant::now() + PAUSE);
                self.failure = error.to_string();
            }
        }
    }

    fn login_at(&self, now: Instant) -> Option<Login> {
        let (login, expiry) = self.login.as_ref()?;
        (now < *expiry).then(|| login.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn token(life: Duration) -> Result<Token, ExchangeError> {
        Ok(Token { login: Login("user".into(), "password".into()), life })
    }

    #[test]
    fn a_token_is_renewed_long_before_it_expires() {
        let now = Instant::now();
        let mut held = Held::default();
        held.update(token(HOUR * 12), now);
        assert_eq!(held.renew_at, Some(now + LONGEST_USE));
        held.update(token(HOUR / 10), now);
        assert_eq!(held.renew_at, Some(now + HOUR / 20));
    }

    #[test]
    fn a_failed_renewal_leaves_the_login_until_it_expires() {
        let now = Instant::now();
        let mut held = Held::default();
        held.update(token(HOUR), now);
        held.update(Err(ExchangeError::Unset("NAME")), now + HOUR / 2);
        assert!(held.login_at(now + HOUR / 2).is_some());
        assert!(held.login_at(now + HOUR).is_none());
        assert!(held.failure.contains("NAME"));
    }
}

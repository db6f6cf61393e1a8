//! What the caller supplies, beyond what CEL's policies need.

use tollgate_sdk::http::{self, Call, Response};
use tollgate_sdk::registry::{self, Check, Evidence};

/// The cluster, the clock, a source of chance, registries and services.
pub trait Host: tollgate_admission::Host {
    /// The seconds since 1970.
    fn now(&self) -> i64;

    /// A number that nobody can foresee, since rules make passwords of it.
    fn random(&self) -> u64;

    /// See [`registry::digests`].
    fn digests(&self, images: &[&str]) -> tollgate_sdk::Result<Vec<Option<String>>> {
        registry::digests(images)
    }

    /// See [`registry::verify`].
    fn verify(&self, checks: &[Check]) -> tollgate_sdk::Result<Vec<Option<Evidence>>> {
        registry::verify(checks)
    }

    /// See [`http::send`].
    fn send(&self, call: &Call) -> tollgate_sdk::Result<Response> {
        http::send(call)
    }
}

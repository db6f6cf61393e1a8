//! `PodLogins` is what a pod's own pull secrets hold.

use std::fmt;

use bytes::Bytes;

/// Files in the form of Docker's config.json.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct PodLogins(pub Vec<Bytes>);

/// It shows no password.
impl fmt::Debug for PodLogins {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "PodLogins({})", self.0.len())
    }
}

//! What the caller supplies, beyond what CEL's policies need.

/// The cluster and the clock.
pub trait Host: tollgate_admission::Host {
    /// The seconds since 1970.
    fn now(&self) -> i64;
}

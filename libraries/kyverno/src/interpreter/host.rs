//! What the caller supplies, beyond what CEL's policies need.

/// The cluster, the clock and a source of chance.
pub trait Host: tollgate_admission::Host {
    /// The seconds since 1970.
    fn now(&self) -> i64;

    /// A number that nobody can foresee, since rules make passwords of it.
    fn random(&self) -> u64;
}

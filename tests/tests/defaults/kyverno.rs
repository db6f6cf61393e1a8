//! Kyverno's policies.

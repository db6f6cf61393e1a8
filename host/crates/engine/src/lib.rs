//! This crate loads policies from their sources, routes each request to them, and turns their
//! verdicts into one decision.
//!
//! Every command evaluates through this crate, so a laptop and a cluster agree. The crate neither
//! serves HTTP nor calls an API server: `server` and `cluster` do that.

pub mod activity;
pub mod chain;
pub mod compare;
pub mod exemptions;
mod expansion;
pub mod findings;
#[cfg(test)]
mod fixtures;
mod guest;
pub mod harness;
pub mod health;
pub mod load;
pub mod metrics;
pub mod policy;
mod registries;
pub mod rollout;
pub mod routes;
pub mod serving;
pub mod source;
mod team;

pub use guest::INTERPRETERS;
pub use tollgate_oci::CurrentRoot;

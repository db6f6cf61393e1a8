//! From sources to answers: loading policies, routing a request to them, and turning what they say
//! into one decision.
//!
//! Every command evaluates through this crate, so a laptop and a cluster agree. It speaks neither
//! HTTP nor to an API server, and leaves both to `server` and `cluster`.

pub mod chain;
pub mod harness;
pub mod health;
pub mod load;
pub mod metrics;
pub mod policy;
pub mod rollout;
pub mod routes;
pub mod serving;
pub mod source;

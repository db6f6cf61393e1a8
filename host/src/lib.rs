//! Tollgate's host. The binary is the product: only [`cli::main`] is public.
//!
//! `docs/architecture.md` gives the order in which these modules may import one another.

pub mod cli;
#[cfg(feature = "fuzz")]
pub mod fuzz;

mod audit;
mod chain;
mod cluster;
mod config;
mod controller;
mod digest;
mod document;
mod guest;
mod harness;
mod health;
mod import;
mod json;
mod kinds;
mod load;
mod lookup;
mod metrics;
mod policy;
mod registry;
mod review;
mod rollout;
mod routes;
mod sandbox;
mod server;
mod source;
mod state_dir;
mod tls;
mod watch;
mod webhooks;

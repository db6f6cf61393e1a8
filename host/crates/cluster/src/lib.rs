//! This crate does everything that talks to an API server. It is the only crate that names kube.
//!
//! Objects are followed by list and watch, so a request waits for the API server only when a policy
//! asks one of `questions`. The price is memory for each watched kind, and answers that may lag
//! by a moment.

pub mod audit;
mod busy;
mod caches;
mod client;
pub mod controller;
pub mod crd;
pub mod discovery;
mod events;
mod follow;
pub mod hooks;
pub mod installation;
pub mod ledger;
mod mirror;
pub mod overview;
mod questions;
mod raw;
pub mod report;
pub mod resources;
pub mod snapshot;
pub mod stored;
pub mod summary;

pub use caches::Caches;
pub use client::ClusterError;

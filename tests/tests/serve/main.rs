//! `tollgate serve`, `check` and `manifests`, driven as a user or an API server drives them.

mod answers;
mod busy;
mod certificates;
mod chains;
mod check;
mod client_ca;
mod cluster;
mod compiling;
mod connections;
mod http;
mod index;
mod lifecycle;
mod manifests;
mod matching;
mod modes;
mod observability;
mod overload;
mod reload;
mod resilience;
mod sandbox;
mod sharing;
mod snapshot;
mod sources;
mod swaps;
mod traces;
mod writers;

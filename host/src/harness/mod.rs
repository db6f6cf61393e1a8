//! Standing in for the API server, so that files meet the policies that requests do.

mod dispatch;
mod kinds;
mod subject;

pub use dispatch::dispatch;
pub use subject::{Circumstances, Cluster, Subject};

//! Standing in for the API server, so that files meet the policies that requests do.

mod case;
mod dispatch;
mod expect;
mod subject;

pub use case::Suite;
pub(crate) use dispatch::call_all;
pub use dispatch::{CALL_TIMEOUT, dispatch};
pub use expect::Failure;
pub use subject::{Circumstances, Cluster, Subject, SubjectError};

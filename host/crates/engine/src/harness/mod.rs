//! The harness plays the API server's part for `check`, `test`, `bench`, `replay` and `audit`: it
//! builds requests and calls the chains in order.
//!
//! Built-in admission is not imitated.

mod bench;
mod case;
mod cluster;
mod dispatch;
mod expect;
mod explain;
mod guess;
mod sub_resource;
mod subject;
mod verdict;

pub use bench::{Bench, Cost};
pub use case::Suite;
pub use cluster::Cluster;
pub(crate) use dispatch::call_all;
pub use dispatch::dispatch;
pub use expect::Failure;
pub use explain::{Explanation, explain};
pub use guess::{Guess, Judged};
pub use subject::{Circumstances, Form, Subject, SubjectError};
pub use verdict::verdict;

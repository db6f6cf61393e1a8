//! A capability lets a guest wait while the host asks a question outside the process.
//!
//! Every capability is a variant of `Question`, so each gets the same cache, shared flights and
//! offline answers. A waiting guest holds no thread, but it does keep its instance.

mod access;
mod flights;

use std::pin::Pin;

pub use access::AccessQuestion;
use bytes::Bytes;
pub use flights::Flights;
use tollgate_api::config::LookupKind;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    /// Answered by the `status` of a SubjectAccessReview.
    Access(AccessQuestion),
    /// Answered by the cluster-scoped object of this kind and name, if there is one.
    Object(LookupKind, String),
}

/// JSON, or None if what was asked for does not exist. An error says why there is no answer.
pub type Answer = Result<Option<Bytes>, String>;

pub type Answering<'a> = Pin<Box<dyn Future<Output = Answer> + Send + 'a>>;

/// The API server in a cluster, or manifests offline.
pub trait Answerer: Send + Sync {
    fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a>;
}

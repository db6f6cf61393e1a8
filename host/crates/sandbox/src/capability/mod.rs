//! A capability lets a guest wait while the host asks a question outside the process.
//!
//! Every capability is a variant of `Question`, so each gets the same cache, shared flights and
//! offline answers. A waiting guest holds no thread, but it does keep its instance.

mod access;
mod answers;
mod fixtures;
mod flights;
mod registries;
mod watched;

use std::pin::Pin;

pub use access::AccessQuestion;
use bytes::Bytes;
pub(crate) use fixtures::answer_from_fixtures;
pub use flights::Flights;
pub(crate) use registries::Registries;
use tollgate_api::config::LookupKind;
use tollgate_api::image::ImageQuestion;
pub(crate) use watched::Watched;
pub use watched::{Call, watch_calls};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    /// Answered by the `status` of a SubjectAccessReview.
    Access(AccessQuestion),
    /// Answered by the cluster-scoped object of this kind and name, if there is one.
    Object(LookupKind, String),
    /// Answered by the workload of this kind, namespace and name, if there is one. Where there is
    /// no cluster and no manifest of it, the answer is `null`.
    Workload(LookupKind, String, String),
    /// Answered by the object of this kind, namespace and name as it is now, if there is one.
    Latest(LookupKind, String, String),
    /// Answered by the list of this host's addresses, if it has any.
    Addresses(String),
    /// Answered by a registry.
    Image(ImageQuestion),
}

/// JSON, or None if what was asked for does not exist. An error says why there is no answer.
pub type Answer = Result<Option<Bytes>, String>;

pub type Answering<'a> = Pin<Box<dyn Future<Output = Answer> + Send + 'a>>;

/// The API server in a cluster, a registry, or manifests offline.
pub trait Answerer: Send + Sync {
    fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a>;

    /// As `answer`, but with nothing that was cached more than a few seconds ago.
    fn answer_afresh<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        self.answer(question)
    }
}

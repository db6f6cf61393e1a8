//! A capability lets a guest wait while the host asks a question outside the process.
//!
//! Each field of `spec.capabilities` has a module of its name here. That module checks the grant,
//! binds the WIT interface, states the terms of its questions and answers them from a test's
//! fixtures. This file lists those modules, and the other files are the same for all of them: the
//! cache, shared flights and traces.
//!
//! A waiting guest holds no thread, but it does keep its instance. A call that fails traps, so that
//! no guest can take the failure for an answer. Only `urls` tells a guest of an outage.

mod authorizer;
mod dns;
mod registries;
mod urls;

mod answers;
mod flights;
mod granted;
mod terms;
mod watched;

use std::pin::Pin;

pub use authorizer::AccessQuestion;
use bytes::Bytes;
pub use flights::Flights;
pub(crate) use granted::{Asker, Granted, Interface};
pub(crate) use registries::{PullSecrets, Registries};
use terms::Terms;
use tollgate_api::config::LookupKind;
use tollgate_api::document::Document;
use tollgate_api::http::HttpCall;
use tollgate_api::image::ImageQuestion;
pub(crate) use urls::Destination;
pub use urls::{KeysQuestion, ProviderCache};
pub(crate) use watched::Watched;
pub use watched::{Call, watch_calls};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    /// Answered by the `status` of a SubjectAccessReview.
    Access(AccessQuestion),
    /// Answered by the list of this host's addresses, if it has any.
    Addresses(String),
    /// Answered by a service, with a reply as `tollgate_api::http::encode` writes it.
    Http(HttpCall),
    /// Answered by a provider of Gatekeeper's external data.
    Keys(KeysQuestion),
    /// Answered by a registry.
    Image(ImageQuestion),
    /// Answered by the cluster-scoped object of this kind and name, if there is one.
    Object(LookupKind, String),
    /// Answered by the workload of this kind, namespace and name, if there is one. Where there is
    /// no cluster and no manifest of it, the answer is `null`.
    Workload(LookupKind, String, String),
    /// Answered by the object of this kind, namespace and name as it is now, if there is one.
    Latest(LookupKind, String, String),
    /// Answered by the Secret of this namespace and name, if there is one. Where the server may not
    /// get it, the answer is `null`, so that a refusal is kept as an answer is.
    Secret(String, String),
}

impl Question {
    fn terms(&self) -> Terms {
        match self {
            Self::Access(_) => authorizer::TERMS,
            Self::Addresses(_) => dns::TERMS,
            Self::Http(_) | Self::Keys(_) => urls::terms(),
            Self::Image(question) => registries::terms(question),
            Self::Object(..) | Self::Secret(..) => Terms::of("lookup"),
            // A rollout changes a Deployment a moment before its new pods are made.
            Self::Workload(..) | Self::Latest(..) => Terms::of("lookup").never_kept(),
        }
    }

    /// The answer that the fixtures among a test's documents give.
    pub(crate) fn answer_from(&self, documents: &[Document]) -> Answer {
        match self {
            Self::Access(question) => authorizer::answer_from(documents, question),
            Self::Addresses(host) => dns::answer_from(documents, host),
            Self::Http(_) => self.stand_in(documents).unwrap_or_else(|| {
                Err("in the test's context, give an HttpFixture with its `url` and `body`".into())
            }),
            Self::Keys(_) => self.stand_in(documents).unwrap_or_else(|| {
                Err("in the test's context, give a ProviderFixture with its `url` and `values`"
                    .into())
            }),
            Self::Image(question) => registries::answer_from(documents, question),
            Self::Object(..) | Self::Workload(..) | Self::Latest(..) | Self::Secret(..) => {
                Err("a look-up is answered by manifests, and not by fixtures".into())
            }
        }
    }

    /// The answer of a fixture that stands in for a service, if the documents have one.
    pub(crate) fn stand_in(&self, documents: &[Document]) -> Option<Answer> {
        let answer = match self {
            Self::Http(call) => urls::reply_from(documents, call),
            Self::Keys(question) => urls::items_from(documents, question),
            _ => return None,
        };
        Some(answer).filter(|answer| *answer != Ok(None))
    }

    pub fn is_for_the_api_server(&self) -> bool {
        self.terms().is_for_the_api_server
    }
}

/// The interfaces that a component may import, each if it has the capability.
pub(crate) fn interfaces<A: Asker>() -> [Interface<A>; 4] {
    [authorizer::interface(), registries::interface(), urls::http(), urls::external_data()]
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

    /// The answer of a fixture that stands in for a service, so that the service is not called.
    fn stand_in(&self, _question: &Question) -> Option<Answer> {
        None
    }
}

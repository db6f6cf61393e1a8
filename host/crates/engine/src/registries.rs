//! `WithRegistries` adds the real registries and DNS to a provider of look-ups.
//!
//! Questions about images have flights of their own, so a registry that hangs cannot use up those
//! to the API server. A PolicyTest replaces the whole provider, and so reaches no registry.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::Notify;
use tollgate_api::config::LookupKind;
use tollgate_objects::Store;
use tollgate_oci::Images;
use tollgate_sandbox::capability::{Answerer, Answering, Flights, Question};
use tollgate_sandbox::lookup::Provider;

pub struct WithRegistries {
    provider: Arc<dyn Provider>,
    answerer: Arc<Switch>,
}

struct Switch {
    images: Flights,
    others: Arc<dyn Answerer>,
}

struct Source(Images);

impl WithRegistries {
    pub fn new(provider: Arc<dyn Provider>, images: Images) -> Self {
        let images = Flights::new(Arc::new(Source(images)));
        let others = provider.answerer();
        Self { provider, answerer: Arc::new(Switch { images, others }) }
    }
}

impl Provider for WithRegistries {
    fn open(&self, kind: &LookupKind) -> Arc<Store> {
        self.provider.open(kind)
    }

    fn answerer(&self) -> Arc<dyn Answerer> {
        self.answerer.clone()
    }

    fn is_absent(&self) -> bool {
        self.provider.is_absent()
    }

    fn filled(&self) -> Option<Arc<Notify>> {
        self.provider.filled()
    }
}

impl Switch {
    fn of(&self, question: &Question) -> &dyn Answerer {
        if question.is_for_the_api_server() { &*self.others } else { &self.images }
    }
}

impl Answerer for Switch {
    fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        self.of(question).answer(question)
    }

    fn answer_afresh<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        self.of(question).answer_afresh(question)
    }
}

impl Answerer for Source {
    fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        Box::pin(async move {
            match question {
                Question::Image(question) => {
                    self.0.answer(question).await.map_err(|error| error.to_string())
                }
                Question::Addresses(host) => {
                    // The resolver does not tell a name that does not exist from a failure.
                    let Ok(found) = tokio::net::lookup_host((host.as_str(), 0)).await else {
                        return Ok(None);
                    };
                    let addresses: BTreeSet<_> = found.map(|address| address.ip()).collect();
                    Ok(Some(tollgate_api::json::bytes(&addresses).into()))
                }
                _ => Err("that is a question for the API server".into()),
            }
        })
    }
}

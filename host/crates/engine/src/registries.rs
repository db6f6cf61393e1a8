//! `WithRegistries` adds the real registries to a provider of look-ups.
//!
//! Questions about images have flights of their own, so a registry that hangs cannot use up those
//! to the API server. A PolicyTest replaces the whole provider, and so reaches no registry.

use std::sync::Arc;

use tokio::sync::Notify;
use tollgate_api::config::LookupKind;
use tollgate_oci::Images;
use tollgate_sandbox::capability::{Answerer, Answering, Flights, Question};
use tollgate_sandbox::lookup::{Provider, Store};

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
        let (images, others) = (Flights::new(Arc::new(Source(images))), provider.answerer());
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

    fn filled(&self) -> Option<Arc<Notify>> {
        self.provider.filled()
    }
}

impl Switch {
    fn of(&self, question: &Question) -> &dyn Answerer {
        match question {
            Question::Image(_) => &self.images,
            _ => &*self.others,
        }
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
            let Question::Image(question) = question else {
                return Err("a registry holds only images".into());
            };
            self.0.answer(question).await.map_err(|error| error.to_string())
        })
    }
}

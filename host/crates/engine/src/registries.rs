//! `WithRegistries` adds the real registries, services and DNS to a provider of look-ups.
//!
//! Registries and services each have flights of their own, so one that hangs cannot use up those to
//! the API server. A PolicyTest replaces the whole provider, and so reaches neither.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::Notify;
use tollgate_api::config::LookupKind;
use tollgate_api::http::{self, NoResponse};
use tollgate_objects::Store;
use tollgate_oci::{Images, Registry, Services};
use tollgate_sandbox::capability::{Answerer, Answering, Flights, ProviderCache, Question};
use tollgate_sandbox::lookup::Provider;

pub struct WithRegistries {
    provider: Arc<dyn Provider>,
    answerer: Arc<Switch>,
}

struct Switch {
    images: Flights,
    services: ProviderCache,
    others: Arc<dyn Answerer>,
}

struct Source(Images);

struct Caller(Services);

impl WithRegistries {
    pub fn new(provider: Arc<dyn Provider>, registry: &Registry) -> Self {
        let images = Flights::new(Arc::new(Source(registry.images())));
        let calls = Flights::new(Arc::new(Caller(registry.services())));
        let services = ProviderCache::new(Arc::new(calls));
        let others = provider.answerer();
        Self { provider, answerer: Arc::new(Switch { images, services, others }) }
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
        match question {
            Question::Http(_) | Question::Keys(_) => &self.services,
            _ if question.is_for_the_api_server() => &*self.others,
            _ => &self.images,
        }
    }
}

impl Answerer for Switch {
    fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        match self.others.stand_in(question) {
            Some(answer) => Box::pin(std::future::ready(answer)),
            None => self.of(question).answer(question),
        }
    }

    fn answer_afresh<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        self.of(question).answer_afresh(question)
    }
}

impl Answerer for Caller {
    fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        Box::pin(async move {
            let Question::Http(call) = question else { return Err("that is no call".into()) };
            let reply = self.0.call(call).await;
            // A policy would take this for an outage, and its verdict would then be a guess.
            if self.0.is_offline && reply == Err(NoResponse::Unreachable) {
                let fixture =
                    if call.is_for_a_provider { "a ProviderFixture" } else { "an HttpFixture" };
                return Err(format!(
                    "it does not answer here; run this where it does, or give {fixture} in --context FILE"
                ));
            }
            Ok(Some(http::encode(&reply)))
        })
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

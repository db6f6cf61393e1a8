//! `Flights` asks each question once for all who wait on it, and keeps the answer for a moment.
//!
//! An answer may thus be a few seconds old. A failure or an absence is never kept, so the next
//! request asks again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::{Answer, Answerer, Answering, Question};

const LIFETIME: Duration = Duration::from_secs(5);
/// A flight outlives the requests that gave up on it, so it needs a limit of its own.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_QUESTIONS: usize = 1024;

/// None until the answer arrives.
type Flight = watch::Receiver<Option<(Answer, Instant)>>;

pub struct Flights {
    source: Arc<dyn Answerer>,
    /// Flights run here, so that a request never waits on the shadows' low-priority thread.
    runtime: Handle,
    flights: Mutex<HashMap<Question, Flight>>,
}

impl Flights {
    pub fn new(source: Arc<dyn Answerer>) -> Self {
        Self { source, runtime: Handle::current(), flights: Mutex::default() }
    }

    fn join(&self, question: &Question) -> Result<Flight, String> {
        let mut flights = self.flights.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(flight) = flights.get(question).filter(|it| is_under_way(it) || is_fresh(it)) {
            return Ok(flight.clone());
        }
        if flights.len() >= MAX_QUESTIONS {
            flights.retain(|_, flight| is_under_way(flight));
        }
        if flights.len() >= MAX_QUESTIONS {
            return Err(format!("{MAX_QUESTIONS} earlier questions are still unanswered"));
        }
        let (landing, flight) = watch::channel(None);
        flights.insert(question.clone(), flight.clone());
        let (source, question) = (self.source.clone(), question.clone());
        self.runtime.spawn(async move {
            let answer = timeout(PATIENCE, source.answer(&question)).await;
            let answer = answer.unwrap_or_else(|_| Err(format!("no answer came in {PATIENCE:?}")));
            landing.send_replace(Some((answer, Instant::now())));
        });
        Ok(flight)
    }
}

fn is_under_way(flight: &Flight) -> bool {
    flight.borrow().is_none() && flight.has_changed().is_ok()
}

fn is_fresh(flight: &Flight) -> bool {
    matches!(&*flight.borrow(), Some((Ok(Some(_)), at)) if at.elapsed() < LIFETIME)
}

impl Answerer for Flights {
    fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        Box::pin(async move {
            let mut flight = self.join(question)?;
            let landed = flight.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
            landed.ok_or("the question was abandoned")?.0
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use tollgate_api::config::LookupKind;

    use super::*;

    #[derive(Default)]
    struct Counting(AtomicUsize);

    impl Answerer for Counting {
        fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a> {
            self.0.fetch_add(1, SeqCst);
            Box::pin(async move {
                tokio::task::yield_now().await;
                match question {
                    Question::Object(_, name) if name == "broken" => Err("broken".into()),
                    Question::Object(_, name) if name == "absent" => Ok(None),
                    _ => Ok(Some("{}".into())),
                }
            })
        }
    }

    fn about(name: &str) -> Question {
        Question::Object(LookupKind::namespaces(), name.into())
    }

    #[tokio::test]
    async fn equal_questions_share_a_flight_and_only_a_find_is_kept() {
        for (name, asked) in [("present", 1), ("absent", 2), ("broken", 2)] {
            let source = Arc::new(Counting::default());
            let (flights, question) = (Flights::new(source.clone()), about(name));
            let (first, second) =
                tokio::join!(flights.answer(&question), flights.answer(&question));
            assert_eq!((&first, source.0.load(SeqCst)), (&second, 1));
            assert_eq!(flights.answer(&question).await, first);
            assert_eq!(source.0.load(SeqCst), asked, "{name}");
        }
    }

    #[tokio::test]
    async fn answers_and_open_questions_are_bounded() {
        let flights = Flights::new(Arc::new(Counting::default()));
        for number in 0..2 * MAX_QUESTIONS {
            flights.answer(&about(&number.to_string())).await.unwrap();
            assert!(flights.flights.lock().unwrap().len() <= MAX_QUESTIONS);
        }
        let joined =
            (0..2 * MAX_QUESTIONS).filter_map(|n| flights.join(&about(&format!("n{n}"))).ok());
        assert_eq!(joined.count(), MAX_QUESTIONS);
    }
}

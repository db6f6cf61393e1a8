//! `Flights` asks each question once for all who wait on it, and keeps the answer for a while.
//!
//! An answer may thus be a few seconds old, or minutes if it is about a digest. A failure or an
//! absence is never kept, so the next request asks again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;

use super::answers::Answers;
use super::{Answer, Answerer, Answering, Question};

const MAX_QUESTIONS: usize = 1024;

/// None until the answer arrives.
type Flight = watch::Receiver<Option<Answer>>;

pub struct Flights {
    source: Arc<dyn Answerer>,
    /// Flights run here, so that a request never waits on the shadows' low-priority thread.
    runtime: Handle,
    board: Arc<Mutex<Board>>,
}

/// Under one lock, so that a question is never between the two.
#[derive(Default)]
struct Board {
    under_way: HashMap<Question, Flight>,
    landed: Answers,
}

enum Joined {
    Kept(Bytes),
    Waiting(Flight),
}

fn lock(board: &Mutex<Board>) -> MutexGuard<'_, Board> {
    board.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Flights {
    pub fn new(source: Arc<dyn Answerer>) -> Self {
        Self { source, runtime: Handle::current(), board: Arc::default() }
    }

    fn join(&self, question: &Question, max_age: Duration) -> Result<Joined, String> {
        let mut board = lock(&self.board);
        if let Some(answer) = board.landed.get(question, max_age) {
            return Ok(Joined::Kept(answer));
        }
        // A flight whose task has died would otherwise stay for good.
        board.under_way.retain(|_, flight| flight.has_changed().is_ok());
        if let Some(flight) = board.under_way.get(question) {
            return Ok(Joined::Waiting(flight.clone()));
        }
        if board.under_way.len() >= MAX_QUESTIONS {
            return Err(format!("{MAX_QUESTIONS} earlier questions are still unanswered"));
        }
        let (landing, flight) = watch::channel(None);
        board.under_way.insert(question.clone(), flight.clone());
        let source = self.source.clone();
        let board = self.board.clone();
        let question = question.clone();
        self.runtime.spawn(async move {
            let limit = question.terms().timeout;
            let answer = timeout(limit, source.answer(&question)).await;
            let answer = answer.unwrap_or_else(|_| Err(format!("no answer came in {limit:?}")));
            let mut board = lock(&board);
            board.under_way.remove(&question);
            if let Ok(Some(found)) = &answer {
                board.landed.keep(question, found.clone());
            }
            landing.send_replace(Some(answer));
        });
        Ok(Joined::Waiting(flight))
    }

    async fn within(&self, question: &Question, max_age: Duration) -> Answer {
        let mut flight = match self.join(question, max_age)? {
            Joined::Kept(answer) => return Ok(Some(answer)),
            Joined::Waiting(flight) => flight,
        };
        let landed = flight.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        landed.ok_or("the question was abandoned")?
    }
}

impl Answerer for Flights {
    fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        Box::pin(self.within(question, question.terms().lifetime))
    }

    fn answer_afresh<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        Box::pin(self.within(question, question.terms().fresh_for))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use tollgate_api::config::LookupKind;

    use super::*;
    use crate::capability::terms::BRIEFLY;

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
            let flights = Flights::new(source.clone());
            let question = about(name);
            let (first, second) =
                tokio::join!(flights.answer(&question), flights.answer(&question));
            assert_eq!((&first, source.0.load(SeqCst)), (&second, 1));
            assert_eq!(flights.answer(&question).await, first);
            assert_eq!(source.0.load(SeqCst), asked, "{name}");
        }
    }

    #[tokio::test]
    async fn open_questions_are_bounded() {
        let flights = Flights::new(Arc::new(Counting::default()));
        let join = |number: usize| flights.join(&about(&number.to_string()), BRIEFLY).ok();
        assert_eq!((0..2 * MAX_QUESTIONS).filter_map(join).count(), MAX_QUESTIONS);
    }
}

//! This module notes each capability call that a future makes, for a trace.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Answerer, Answering, Question};

tokio::task_local! {
    static CALLS: RefCell<Vec<Call>>;
}

pub struct Call {
    /// Such as `registries`.
    pub capability: &'static str,
    /// Whether it asked for a Namespace that no cache or manifest has.
    pub is_for_a_namespace: bool,
    pub started: SystemTime,
    /// None if the guest was stopped while it waited.
    pub ended: Option<SystemTime>,
    pub has_answer: bool,
}

/// Runs `work`, and also returns the calls that it made.
pub async fn watch_calls<T>(work: impl Future<Output = T>) -> (T, Vec<Call>) {
    CALLS.scope(RefCell::default(), async { (work.await, CALLS.with(RefCell::take)) }).await
}

pub struct Watched(pub Arc<dyn Answerer>);

impl Answerer for Watched {
    fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        noted(question, self.0.answer(question))
    }

    fn answer_afresh<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        noted(question, self.0.answer_afresh(question))
    }
}

fn noted<'a>(question: &Question, answering: Answering<'a>) -> Answering<'a> {
    let capability = question.terms().capability;
    let is_for_a_namespace =
        matches!(question, Question::Object(kind, _) if kind.kind == "Namespace");
    let begin = |calls: &RefCell<Vec<Call>>| {
        let mut calls = calls.borrow_mut();
        calls.push(Call {
            capability,
            is_for_a_namespace,
            started: SystemTime::now(),
            ended: None,
            has_answer: false,
        });
        calls.len() - 1
    };
    let Ok(position) = CALLS.try_with(begin) else { return answering };
    Box::pin(async move {
        let answer = answering.await;
        let end = |calls: &RefCell<Vec<Call>>| {
            if let Some(call) = calls.borrow_mut().get_mut(position) {
                call.ended = Some(SystemTime::now());
                call.has_answer = answer.is_ok();
            }
        };
        CALLS.try_with(end).ok();
        answer
    })
}

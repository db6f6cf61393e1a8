//! `Granted` is one policy's way to its capabilities. Each capability's module adds its calls.

use tollgate_api::config::Capabilities;
use wasmtime::component::Linker;

use super::{Answerer, Answering, PullSecrets, Question};
use crate::runtime::State;

#[derive(Clone, Copy)]
pub(crate) struct Granted<'a> {
    pub(super) capabilities: &'a Capabilities,
    answerer: &'a dyn Answerer,
    pub(super) pull_secrets: Option<&'a PullSecrets>,
}

impl<'a> Granted<'a> {
    pub fn new(capabilities: &'a Capabilities, answerer: &'a dyn Answerer) -> Self {
        Self { capabilities, answerer, pull_secrets: None }
    }

    /// The same, while it judges an object that names these.
    pub fn with_pull_secrets(self, pull_secrets: Option<&'a PullSecrets>) -> Self {
        Self { pull_secrets, ..self }
    }

    /// The caller has checked the grant.
    pub(super) fn ask(self, question: &'a Question, is_fresh: bool) -> Answering<'a> {
        if is_fresh {
            self.answerer.answer_afresh(question)
        } else {
            self.answerer.answer(question)
        }
    }
}

/// The state of a component that may import capabilities.
pub(crate) trait Asker: Send + 'static {
    fn granted(&self) -> Granted<'_>;

    /// Notes that the guest has learnt something from outside, so it must not be snapshotted.
    fn note_question(&mut self);
}

/// The WIT interface of a capability.
pub(crate) struct Interface<A: 'static> {
    /// Without its version.
    pub name: &'static str,
    /// The field of `spec.capabilities` that a component which imports it needs.
    pub capability: &'static str,
    pub link: fn(&mut Linker<State<A>>) -> wasmtime::Result<()>,
}

/// Makes a component's call. The guest's time limit stands still until it is answered.
pub(super) fn call<'a, A: Asker, F: Future, C: FnOnce(Granted<'a>) -> F>(
    state: &'a mut State<A>,
    make: C,
) -> impl Future<Output = F::Output> + use<'a, A, F, C> {
    state.abi.note_question();
    let state = &*state;
    state.waiting(make(state.abi.granted()))
}

//! This module lets the cluster's policies on one embedded interpreter take turns in one instance,
//! which reads the request once for them all.
//!
//! An instance serves one request. Each turn is an evaluation of its own, with its policy's time,
//! memory limit, grants and log. A turn that traps ends the instance, and later turns start another.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;

use bytes::Bytes;
use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_api::digest::Digest;
use tollgate_api::review::{Fault, Request, Verdict};
use wasmtime::Store;
use wasmtime::component::{ComponentExportIndex, TypedFunc};

use super::imports::{Host, Imports, types};
use super::{ComponentGuest, RequestRef, typed, verdict_of};
use crate::guest::Context;
use crate::runtime::{Evaluation, Progress, Slot, progress};

/// An interpreter frees no request. So an instance that has grown by more than this is not given
/// another, as each mutator's would be.
const MAX_GROWTH_TO_REOPEN: usize = 1 << 20;

tokio::task_local! {
    /// The request's instances that are between turns.
    static IDLE: RefCell<Vec<Instance>>;
}

/// Runs the judging of one request, within which policies may share instances.
///
/// Whenever `work` waits, its idle instances end. Otherwise requests could fill the pool, or reserve
/// all memory, with idle instances while each waits for one more.
pub async fn sharing<F: Future>(mut work: Pin<&mut F>) -> F::Output {
    let judging = poll_fn(|context| match progress(work.as_mut(), context) {
        Progress::Done(output) => Poll::Ready(output),
        Progress::Yielded => Poll::Pending,
        Progress::Waits => {
            drop(IDLE.with(RefCell::take));
            Poll::Pending
        }
    });
    IDLE.scope(RefCell::default(), judging).await
}

/// The WIT's `interpreter.judge`. Its arguments live for one call, and not as long as this handle.
type Judge<'a> =
    TypedFunc<(&'a [u8], bool, Option<RequestRef<'a>>), (Result<types::Mutation, String>,)>;

struct Instance {
    module: Digest,
    /// Dropped before its slot.
    store: Store<Host>,
    _slot: Slot,
    /// None until the first turn has instantiated the module.
    opened: Option<Box<Opened>>,
}

/// An interpreter that has been given a request.
struct Opened {
    judge: Judge<'static>,
    texts: Texts,
}

/// What an interpreter is sent of a request.
struct Texts {
    envelope: Bytes,
    object: Option<Bytes>,
    old_object: Option<Bytes>,
}

/// One policy's call of an interpreter.
pub struct Turn<'a> {
    pub module: Digest,
    pub context: &'a Context,
    pub deadline: Instant,
    pub phase: Phase,
    pub request: &'a Request,
    /// The new object, or the excerpt of it that the policy would be sent alone.
    pub object: Option<&'a Bytes>,
}

impl Texts {
    /// Whether these are what the turn's policy reads. A validator may be shown more than its
    /// excerpt. A mutator may not, since its patch is checked against that excerpt.
    fn suit(&self, turn: &Turn) -> bool {
        let Turn { request, phase, object, .. } = turn;
        let has = |object| is_same(self.object.as_ref(), object);
        is_same(Some(&self.envelope), Some(&request.envelope))
            && is_same(self.old_object.as_ref(), request.old_object.as_ref())
            && (has(*object) || (*phase == Phase::Validate && has(request.object.as_ref())))
    }
}

/// Compares the texts only if they are not the very same bytes, as they mostly are.
fn is_same(first: Option<&Bytes>, second: Option<&Bytes>) -> bool {
    let is_one = |(first, second): (&Bytes, &Bytes)| std::ptr::eq::<[u8]>(&**first, &**second);
    first.zip(second).is_some_and(is_one) || first == second
}

impl Instance {
    /// The request's idle instance of the module, if the turn can go on in it.
    fn resume(turn: &Turn, evaluation: &Evaluation) -> Option<Self> {
        let take = |idle: &RefCell<Vec<Self>>| {
            let mut idle = idle.borrow_mut();
            let position = idle.iter().position(|instance| instance.module == turn.module)?;
            Some(idle.swap_remove(position))
        };
        let mut instance = IDLE.try_with(take).ok()??;
        let is_usable = instance.store.data().growth() <= MAX_GROWTH_TO_REOPEN
            || instance.opened.as_ref()?.texts.suit(turn);
        (is_usable && evaluation.take_over(&mut instance.store)).then_some(instance)
    }

    /// Keeps the instance for the request's next turn. A chain that has moved to a task of its own
    /// has nowhere to keep it.
    fn rest(self) {
        IDLE.try_with(|idle| idle.borrow_mut().push(self)).ok();
    }

    async fn judge(
        &mut self,
        guest: &ComponentGuest,
        export: &ComponentExportIndex,
        turn: &Turn<'_>,
    ) -> wasmtime::Result<Result<types::Mutation, String>> {
        let Turn { context, phase, request, object, .. } = *turn;
        let judge = match &self.opened {
            Some(opened) => opened.judge,
            None => {
                tracing::trace!(policy = &*context.allowance.policy, "starts a shared instance");
                let instance = Box::pin(guest.pre.instantiate_async(&mut self.store)).await?;
                typed(&mut self.store, instance, export)?
            }
        };
        let mut sent = None;
        if !self.opened.as_ref().is_some_and(|opened| opened.texts.suit(turn)) {
            let texts = Texts {
                envelope: request.envelope.clone(),
                object: object.cloned(),
                old_object: request.old_object.clone(),
            };
            self.opened = Some(Box::new(Opened { judge, texts }));
            sent = Some(RequestRef::of(request, object));
        }
        let judge: Judge = judge;
        let arguments = (&*context.settings, phase == Phase::Mutate, sent);
        Ok(judge.call_async(&mut self.store, arguments).await?.0)
    }
}

impl ComponentGuest {
    /// Judges in the request's shared instance. Returns None if the policy is to run alone: because
    /// the module cannot share, or because it met a fault that earlier turns may have caused.
    pub async fn take_turn(&self, turn: &Turn<'_>) -> Option<Result<Verdict, Fault>> {
        let export = self.judge.as_ref()?;
        let Context { sandbox, allowance, .. } = turn.context;
        let evaluation = match sandbox.begin(allowance, turn.deadline).await {
            Ok(evaluation) => evaluation,
            Err(fault) => return Some(Err(fault)),
        };
        let imports = Imports::judging(turn.context, turn.request);
        let mut instance = match Instance::resume(turn, &evaluation) {
            Some(mut instance) => {
                instance.store.data_mut().abi.replace_with(imports);
                instance
            }
            None => match evaluation.slot().await {
                Ok(slot) => Instance {
                    module: turn.module,
                    store: evaluation.store(imports),
                    _slot: slot,
                    opened: None,
                },
                Err(fault) => return Some(Err(fault)),
            },
        };
        let is_first = instance.opened.is_none();
        let judged = evaluation.drive(pin!(instance.judge(self, export, turn))).await;
        match judged {
            Ok(judged) => {
                let state = instance.store.data_mut();
                let remarks = state.abi.finish();
                state.finish();
                instance.rest();
                let verdict = |mutation| verdict_of(mutation, remarks, turn.phase);
                Some(judged.map(verdict).map_err(Fault::Error))
            }
            // The instance's memory is not the policy's alone. Its time and its look-ups are, so a
            // second run would only repeat those faults, and double its time.
            Err(Fault::Trap(_) | Fault::Memory(_) | Fault::Stack) if !is_first => None,
            Err(fault) => Some(Err(fault)),
        }
    }
}

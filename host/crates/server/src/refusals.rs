//! `Refusals` keeps the latest denials and faults in memory, for the status page.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use tollgate_api::review::{Decision, Outcome, Request, clip};

const KEPT: usize = 500;
/// So that one busy namespace does not push out all the others.
const KEPT_FOR_A_NAMESPACE: usize = 100;
const MAX_NAME_BYTES: usize = 256;
const MAX_CAUSE_BYTES: usize = 2000;

/// The latest first.
#[derive(Default)]
pub struct Refusals(Mutex<VecDeque<Repeated>>);

/// A controller tries again and again, so equal refusals are kept as one.
#[derive(Clone)]
pub struct Repeated {
    pub refusal: Refusal,
    pub last: Timestamp,
    pub count: u64,
}

#[derive(Clone, PartialEq)]
pub struct Refusal {
    pub policy: Arc<str>,
    pub is_fault: bool,
    /// False if the policy's mode or failure policy let the request pass.
    pub denies: bool,
    pub namespace: String,
    /// Such as `CREATE Pod web`.
    pub action: String,
    pub user: String,
    pub cause: String,
}

impl Refusals {
    pub fn note(&self, request: &Request, decision: &Decision) {
        let attributes = &request.attributes;
        let mut secrets = None;
        for each in &decision.outcomes {
            let fault = match &each.outcome {
                Outcome::Denied { .. } => None,
                Outcome::Fault(fault) => Some(fault.cause()),
                _ => continue,
            };
            // A policy's message may quote the object, or what a mutator has added to it.
            let cause = match request.is_confidential() {
                true => {
                    format!("{}; the message is not kept for a Secret", fault.unwrap_or("denied"))
                }
                false => {
                    let secrets = secrets.get_or_insert_with(|| request.secrets_after(decision));
                    let message = each.outcome.message().unwrap_or_default();
                    clip(&secrets.text(&message), MAX_CAUSE_BYTES)
                }
            };
            let action =
                format!("{} {} {}", attributes.operation, attributes.kind.kind, request.name());
            self.add(Refusal {
                policy: each.policy.clone(),
                is_fault: fault.is_some(),
                denies: each.denies,
                namespace: clip(&attributes.namespace, MAX_NAME_BYTES),
                action: clip(&action, MAX_NAME_BYTES),
                user: clip(&attributes.user_info.username, MAX_NAME_BYTES),
                cause,
            });
        }
    }

    pub fn latest(&self) -> VecDeque<Repeated> {
        self.lock().clone()
    }

    fn add(&self, refusal: Refusal) {
        let mut kept = self.lock();
        let same = kept.iter().position(|each| each.refusal == refusal);
        let count = same.and_then(|at| kept.remove(at)).map_or(1, |earlier| earlier.count + 1);
        let mut of_namespace =
            (0..kept.len()).filter(|at| kept[*at].refusal.namespace == refusal.namespace);
        if let Some(oldest) = of_namespace.nth(KEPT_FOR_A_NAMESPACE - 1) {
            kept.remove(oldest);
        }
        kept.push_front(Repeated { refusal, last: Timestamp::now(), count });
        kept.truncate(KEPT);
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Repeated>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

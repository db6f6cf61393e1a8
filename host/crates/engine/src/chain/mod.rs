//! A `Chain` is the policies that have the same own path, in the order in which they run.
//!
//! Every command evaluates policies through a chain, so the server and the offline commands agree.

mod admit;
mod assigns;
mod contrast;
mod convert;
mod defaults;
mod enforce;
mod exempt;
mod fit;
mod holds;
mod members;
mod modes;
mod rounds;
mod terms;

use std::sync::Arc;

pub(crate) use assigns::Assigns;
pub use convert::ConvertError;
pub use enforce::Enforcement;
pub use holds::Holds;
pub(crate) use rounds::Rounds;
pub use terms::{Journal, Terms, Turn};
use tollgate_api::config::Phase;
use tollgate_api::config::Reinvocation;
use tollgate_api::json::Reads;
use tollgate_api::review::Request;

use crate::policy::Policy;

pub struct Chain {
    pub phase: Phase,
    /// In the order in which they run.
    pub members: Vec<Arc<Policy>>,
    reads: Option<Reads>,
}

impl Chain {
    /// Whether it is never reinvoked.
    pub fn runs_once(&self) -> bool {
        self.members.iter().all(|each| each.spec.reinvocation_policy == Reinvocation::Never)
    }

    /// Whether it is one of Gatekeeper's mutators, which run together to a fixed point.
    pub fn converges(&self) -> bool {
        self.members.first().is_some_and(|first| first.spec.runs_to_a_fixed_point())
    }

    /// Whether all its members run in shared instances.
    pub(crate) fn shares(&self) -> bool {
        self.members.iter().all(|policy| policy.shares())
    }

    /// Whether any member's rules, namespaces and selectors match the request.
    pub fn could_apply(&self, request: &Request) -> bool {
        self.members.iter().any(|policy| policy.applies_to(request))
    }

    pub fn new(phase: Phase, members: Vec<Arc<Policy>>) -> Self {
        Self { phase, reads: reads(phase, members.iter()), members }
    }

    pub fn of(policy: Arc<Policy>) -> Self {
        Self::new(policy.spec.phase, vec![policy])
    }

    /// Gives the request the excerpt that the server's scan would, so that a wrong `reads` hint
    /// also shows offline.
    pub fn narrow(&self, request: &Request) -> Request {
        request.narrowed(self.reads.as_ref())
    }
}

/// The union of the policies' `reads` hints. None unless they are validators and one has a hint.
pub(crate) fn reads<'a>(
    phase: Phase,
    policies: impl Iterator<Item = &'a Arc<Policy>>,
) -> Option<Reads> {
    let mut hints: Vec<_> = policies.flat_map(|policy| policy.reads()).collect();
    // A shared entry may hold thousands of policies, and those of one module have equal hints.
    hints.dedup();
    (phase == Phase::Validate && !hints.is_empty())
        .then(|| Reads::new(hints.into_iter().flatten().map(String::as_str)))
}

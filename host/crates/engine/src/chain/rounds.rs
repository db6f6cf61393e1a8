//! `Rounds` orders mutating chains as the API server orders webhooks under
//! `reinvocationPolicy: IfNeeded`.
//!
//! Each chain is called in turn. Unless it says `Never`, it is called once more if another chain
//! changed the object after it. A denial ends both rounds.

use std::sync::Arc;

use tollgate_api::review::{Decision, Request};

use super::Chain;
use super::defaults::{Defaults, labels_have_defaults};
use crate::policy::Policy;

pub struct Rounds<'a> {
    /// Each chain, with how many changes the object had seen when it was last called.
    chains: Vec<(&'a Chain, Option<usize>)>,
    changes: usize,
    /// The number of changes when Gatekeeper's mutators, which all run in one turn, last settled.
    settled_at: Option<usize>,
    /// Counts through both rounds.
    turns_taken: usize,
    original: &'a Request,
    /// The request with the object as it is now.
    pub request: Request,
    decision: Decision,
    defaults: Defaults,
}

impl<'a> Rounds<'a> {
    pub fn new(chains: impl Iterator<Item = &'a Chain>, request: &'a Request) -> Self {
        let chains = chains.map(|chain| (chain, None)).collect();
        Self {
            chains,
            changes: 0,
            settled_at: None,
            turns_taken: 0,
            original: request,
            request: request.clone(),
            decision: Decision::default(),
            defaults: Defaults::default(),
        }
    }

    /// Fills in the defaults for what has changed. Call it before a policy sees the object.
    pub fn fill_defaults(&mut self) {
        if let Some(filled) = self.defaults.fill(&self.request, &self.decision) {
            self.request = filled;
        }
    }

    /// The decision of all the chains, whose patch applies to the original object, and the request
    /// as it is now.
    pub fn finish(mut self) -> (Decision, Request) {
        self.defaults.finish(self.original, &mut self.decision);
        (self.decision, self.request)
    }

    /// The chain to call now, and how many follow it in this round.
    pub fn next_turn(&mut self) -> Option<(&'a Chain, usize)> {
        let count = self.chains.len();
        while self.turns_taken < 2 * count && self.decision.allowed() {
            let is_first_round = self.turns_taken < count;
            let position = self.turns_taken % count;
            self.turns_taken += 1;
            let (chain, seen) = self.chains[position];
            if chain.converges() && self.settled_at == Some(self.changes) {
                self.chains[position].1 = self.settled_at;
            } else if is_first_round
                || (!chain.runs_once() && seen.is_some_and(|seen| seen != self.changes))
            {
                return Some((chain, count - position - 1));
            }
        }
        None
    }

    /// Records the decision of the chain whose turn it was. Returns whether the object changed.
    pub fn record(&mut self, answer: Decision) -> bool {
        let position = (self.turns_taken - 1) % self.chains.len();
        let (chain, seen) = &mut self.chains[position];
        let mutated =
            answer.mutated_object().map(|object| self.request.with_object(object.clone()));
        self.changes += usize::from(mutated.is_some());
        if chain.converges() && !answer.outcomes.is_empty() {
            self.settled_at = Some(self.changes);
        }
        // A chain counts as called unless the API server would have skipped its webhook. An object
        // selector causes that only if all members share it. Match conditions never do, since
        // the API server does not know them.
        let mut pairs = chain.members.windows(2);
        let is_conditional = |policy: &Arc<Policy>| {
            !policy.spec.match_conditions.is_empty() && policy.matcher.check(&self.request).is_ok()
        };
        if !answer.outcomes.is_empty()
            || chain.members.iter().any(is_conditional)
            || pairs.any(|pair| pair[0].spec.object_selector != pair[1].spec.object_selector)
        {
            *seen = Some(self.changes);
        }
        let Some(mutated) = mutated else {
            self.decision.absorb(answer);
            return false;
        };
        let model = || chain.members.iter().find_map(|policy| policy.model());
        self.defaults.note(&self.request, answer.patch(), model);
        self.decision.absorb(answer);
        self.request = mutated;
        // The next chain's selectors must see the labels that the API server would.
        if self.chains.len() > 1 && labels_have_defaults(&self.request.attributes) {
            self.fill_defaults();
        }
        true
    }
}

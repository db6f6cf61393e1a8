//! `Rounds` orders mutating chains as the API server orders webhooks under
//! `reinvocationPolicy: IfNeeded`.
//!
//! Each chain is called in turn. Unless it says `Never`, it is called once more if another chain
//! changed the object after it. A denial ends both rounds.

use std::sync::Arc;

use tollgate_api::review::{Decision, Request};

use super::Chain;
use crate::policy::Policy;

pub struct Rounds<'a> {
    /// Each chain, with how many changes the object had seen when it was last called.
    chains: Vec<(&'a Chain, Option<usize>)>,
    changes: usize,
    /// Counts through both rounds.
    turns_taken: usize,
    /// The request with the object as it is now.
    pub request: Request,
    pub decision: Decision,
}

impl<'a> Rounds<'a> {
    pub fn new(chains: impl Iterator<Item = &'a Chain>, request: Request) -> Self {
        let chains = chains.map(|chain| (chain, None)).collect();
        Self { chains, changes: 0, turns_taken: 0, request, decision: Decision::default() }
    }

    /// The chain to call now, and how many follow it in this round.
    pub fn next_turn(&mut self) -> Option<(&'a Chain, usize)> {
        let count = self.chains.len();
        while self.turns_taken < 2 * count && self.decision.allowed() {
            let (is_first_round, position) = (self.turns_taken < count, self.turns_taken % count);
            self.turns_taken += 1;
            let (chain, seen) = self.chains[position];
            if is_first_round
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
        self.decision.absorb(answer);
        mutated.map(|request| self.request = request).is_some()
    }
}

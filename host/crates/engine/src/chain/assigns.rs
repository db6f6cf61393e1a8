//! `Assigns` runs Gatekeeper's mutators as Gatekeeper does: all in order, again and again, until a
//! pass leaves the object as it found it. Those with external data then run once.
//!
//! The API server calls a webhook at most twice, and these mutators may be in several entries. So
//! the turn of any one of them runs them all, and later turns find nothing left to do.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use tokio::time::Instant;
use tollgate_api::json;
use tollgate_api::review::{Decision, Fault, Labels, Outcome, Request};
use tollgate_mutators::Target;

use super::modes::namespace_labels;
use super::terms::{Terms, Turn};
use super::{Chain, enforce};
use crate::policy::Policy;

#[derive(Clone, Default)]
pub struct Assigns {
    /// In order of path, which is Gatekeeper's order.
    members: Vec<Member>,
    /// Gatekeeper's bound: one more than there are mutators.
    max_passes: usize,
}

#[derive(Clone)]
struct Member {
    chain: Arc<Chain>,
    /// Why it never runs, if it conflicts with another.
    set_aside: Option<Arc<str>>,
    /// Whether it has a namespace selector that the caller has not matched.
    needs_labels: bool,
}

impl Assigns {
    /// Takes those of the chains that run to a fixed point.
    pub fn among<'a>(chains: impl IntoIterator<Item = &'a Arc<Chain>>) -> Self {
        let mut chains: Vec<_> = chains.into_iter().filter(|chain| chain.converges()).collect();
        chains.sort_by_key(|chain| &chain.members[0].path);
        let policies = chains.iter().map(|chain| &*chain.members[0]);
        let targets: Vec<_> = policies.filter_map(|it| Some((it, target(it)?))).collect();
        let member = |chain: &&Arc<Chain>| Member {
            chain: Arc::clone(chain),
            set_aside: conflict(&chain.members[0], &targets).map(Arc::from),
            needs_labels: false,
        };
        Self { members: chains.iter().map(member).collect(), max_passes: chains.len() + 1 }
    }

    /// Those that a route with these chains runs. A shared entry runs them all. A policy's own path
    /// may have been registered by hand for only some requests, so it runs no other policy.
    pub fn of_route(&self, chains: &[Arc<Chain>], is_shared: bool) -> Self {
        let own: Vec<_> = chains.iter().filter(|chain| chain.converges()).collect();
        let Some(first) = own.first() else { return Self::default() };
        let matched = &first.members[0].spec.namespace_selector;
        let of_route = |chain: &&Arc<Chain>| {
            let known = self.members.iter().find(|it| it.policy().path == chain.members[0].path);
            let set_aside = known.and_then(|member| member.set_aside.clone());
            Member { chain: Arc::clone(chain), set_aside, needs_labels: false }
        };
        let mut members: Vec<_> = own.iter().map(of_route).collect();
        for other in self.members.iter().filter(|_| is_shared) {
            if own.iter().all(|chain| chain.members[0].path != other.policy().path) {
                let selector = &other.policy().spec.namespace_selector;
                let needs_labels = !selector.is_empty() && selector != matched;
                members.push(Member { needs_labels, ..other.clone() });
            }
        }
        members.sort_by(|a, b| a.policy().path.cmp(&b.policy().path));
        Self { max_passes: self.max_passes.max(members.len() + 1), members }
    }

    /// Runs the chain, and if it is one of these and matches the request, all the others with it.
    pub async fn admit(
        &self,
        chain: &Chain,
        request: &Request,
        deadline: Instant,
        terms: &Terms,
    ) -> Decision {
        if !chain.converges() || !chain.could_apply(request) {
            return chain.admit(request, deadline, terms).await;
        }
        Box::pin(self.converge(request, deadline, terms)).await
    }

    async fn converge(&self, original: &Request, deadline: Instant, terms: &Terms) -> Decision {
        let mut request = with_own_labels(original.clone());
        let mut decision = Decision::default();
        // Each has the number of changes that the object had seen when it last ran.
        let mut running = Vec::new();
        let mut external = Vec::new();
        for member in self.selected(original).await {
            match &member.set_aside {
                Some(reason) => member.pass_over(reason, &request, terms, &mut decision),
                None if member.policy().spec.module == "std:assign-external" => {
                    external.push(member)
                }
                None => running.push((member, None)),
            }
        }
        let mut changes = 0;
        let mut last_to_change = None;
        for number in 0..self.max_passes {
            let before = request.object.clone();
            let mut pass = Decision::default();
            for (member, seen) in &mut running {
                // No mutator changes its own output.
                if *seen == Some(changes) || !pass.allowed() {
                    continue;
                }
                let answer = member.chain.admit(&request, deadline, terms).await;
                if let Some(object) = answer.mutated_object() {
                    request = with_own_labels(request.with_object(object.clone()));
                    changes += 1;
                    last_to_change = Some(member.policy());
                }
                *seen = Some(changes);
                pass.absorb(answer);
            }
            let is_settled = !has_changed(before.as_ref(), &pass);
            if is_settled {
                // What the mutators undid within the pass is no part of the answer.
                pass.discard_mutation();
                pass.outcomes.retain(|outcome| number == 0 || outcome.object.is_none());
            }
            decision.absorb(pass);
            if is_settled || !decision.allowed() {
                return finish(&external, request, decision, deadline, terms).await;
            }
        }
        decision.discard_mutation();
        if let Some(policy) = last_to_change {
            let fault = Fault::Error(format!(
                "Gatekeeper's mutators still change the object after {} passes; see which undo one another",
                self.max_passes
            ));
            let mut failure = Decision::default();
            let mode = terms.enforcement.mode(policy, original, true).await;
            enforce::apply(
                policy,
                mode,
                terms.enforcement,
                original,
                Outcome::Fault(fault),
                &mut failure,
            );
            decision.absorb(failure);
        }
        decision
    }

    /// Leaves out other entries' members whose selectors do not match the request's namespace. If
    /// its labels cannot be had, those members run only when the API server calls their own entries.
    async fn selected(&self, request: &Request) -> Vec<&Member> {
        let is_in_doubt =
            |member: &Member| member.needs_labels && request.attributes.is_namespaced();
        let labels = match self.members.iter().find(|member| is_in_doubt(member)) {
            Some(member) => namespace_labels(member.policy(), request).await,
            None => None,
        };
        let is_selected = |member: &&Member| {
            let selector = &member.policy().spec.namespace_selector;
            !is_in_doubt(member) || labels.as_ref().is_some_and(|labels| selector.matches(labels))
        };
        self.members.iter().filter(is_selected).collect()
    }
}

/// Runs the mutators with external data on the object that the others have settled on.
async fn finish(
    external: &[&Member],
    mut request: Request,
    mut decision: Decision,
    deadline: Instant,
    terms: &Terms,
) -> Decision {
    for member in external {
        if !decision.allowed() {
            break;
        }
        let answer = member.chain.admit(&request, deadline, terms).await;
        if let Some(object) = answer.mutated_object() {
            request = with_own_labels(request.with_object(object.clone()));
        }
        decision.absorb(answer);
    }
    if !decision.allowed() {
        decision.discard_mutation();
    }
    decision
}

impl Member {
    fn policy(&self) -> &Arc<Policy> {
        &self.chain.members[0]
    }

    fn pass_over(&self, reason: &str, request: &Request, terms: &Terms, decision: &mut Decision) {
        if !self.chain.could_apply(request) {
            return;
        }
        let outcome = Outcome::Excepted(reason.into());
        if let Some(journal) = &terms.journal {
            journal.note(Turn {
                policy: self.policy().clone(),
                started: SystemTime::now(),
                elapsed: Duration::ZERO,
                result: Ok(outcome.clone()),
                calls: Vec::new(),
            });
        }
        let mode = self.policy().spec.mode;
        self.policy().observe(&outcome, mode, Duration::ZERO);
        enforce::apply(self.policy(), mode, terms.enforcement, request, outcome, decision);
    }
}

fn target(policy: &Policy) -> Option<Target> {
    Target::of(policy.spec.settings["kind"].as_str()?, &policy.spec.settings)
}

/// Why Gatekeeper would set the mutator aside. One that only watches sets aside none that enforces.
fn conflict(policy: &Policy, all: &[(&Policy, Target)]) -> Option<String> {
    let own = target(policy)?;
    all.iter().filter(|(other, _)| other.enforces() || !policy.enforces()).find_map(
        |(other, it)| {
            let field = own.conflict(it)?;
            Some(format!(
                "it is set aside, since it and {} disagree on what {field} is",
                other.name
            ))
        },
    )
}

/// A Namespace is selected by its own labels, which a mutator may have changed.
fn with_own_labels(mut request: Request) -> Request {
    if request.attributes.is_core("namespaces")
        && let Some(labels) = request.object.as_deref().and_then(Labels::of)
    {
        request.namespace_labels = Some(labels.into());
    }
    request
}

fn has_changed(before: Option<&Bytes>, pass: &Decision) -> bool {
    before.zip(pass.mutated_object()).is_some_and(|(before, after)| {
        tollgate_sandbox::sized_work(after.len(), || {
            json::patch::changes(before, after, pass.patch())
        })
    })
}

//! Calling every path in the order in which the API server would.

use std::time::Duration;

use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_api::review::{Decision, Request};

use super::{Cluster, Subject};
use crate::chain::{Chain, Enforcement};
use crate::routes::Routes;

/// The longest that the API server waits for one webhook.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Mutators in order of path, again if a later one changed the object, and then validators.
pub async fn dispatch(
    routes: &Routes,
    cluster: &Cluster,
    subject: &Subject,
    enforcement: Enforcement,
) -> Decision {
    let chains =
        |phase| routes.chains().map(|(_, chain)| chain).filter(move |chain| chain.phase == phase);
    let mut run = Run {
        cluster,
        enforcement,
        request: subject.request.clone(),
        decision: Decision::default(),
    };

    // Each mutator with the number of changes that the object had seen when it finished.
    let mut mutators: Vec<_> = chains(Phase::Mutate).map(|chain| (chain, None)).collect();
    let mut changes = 0;
    for _round in 0..2 {
        for (chain, seen) in &mut mutators {
            if *seen != Some(changes) && run.decision.allowed() {
                changes += usize::from(run.call(chain).await);
                *seen = Some(changes);
            }
        }
    }
    if run.decision.allowed() {
        for chain in chains(Phase::Validate) {
            run.call(chain).await;
        }
    }
    run.decision
}

struct Run<'a> {
    cluster: &'a Cluster,
    enforcement: Enforcement,
    request: Request,
    decision: Decision,
}

impl Run<'_> {
    /// Returns whether the chain changed the object.
    async fn call(&mut self, chain: &Chain) -> bool {
        let mut request = chain.narrow(&self.request);
        if chain.members.iter().any(|policy| !policy.spec.namespace_selector.is_empty()) {
            request.namespace_labels = self.cluster.namespace_labels(&request).map(Into::into);
        }
        let answer = chain.admit(&request, Instant::now() + CALL_TIMEOUT, self.enforcement).await;
        let mutated = answer.mutated_object().cloned();
        self.decision.absorb(answer);
        mutated.map(|object| self.request = self.request.with_object(object)).is_some()
    }
}

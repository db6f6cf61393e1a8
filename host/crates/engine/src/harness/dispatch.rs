//! This module calls every chain in the order in which the API server would call their webhooks.

use std::time::Duration;

use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_api::review::{Decision, Request};

use super::{Cluster, Subject};
use crate::chain::{Chain, Enforcement, Rounds};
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
    call_all(routes, Some(cluster), &subject.request, enforcement).await
}

/// Without a `cluster`, namespace selectors are taken to have matched already.
pub(crate) async fn call_all(
    routes: &Routes,
    cluster: Option<&Cluster>,
    request: &Request,
    enforcement: Enforcement,
) -> Decision {
    let chains = |phase| {
        routes.chains().map(|(_, chain)| &**chain).filter(move |chain| chain.phase == phase)
    };
    let prepared = |chain: &Chain, request: &Request| {
        let mut request = chain.narrow(request);
        if request.namespace_object.is_none() {
            request.namespace_object =
                cluster.and_then(|cluster| cluster.namespace_object(&request));
        }
        if chain.members.iter().any(|policy| !policy.spec.namespace_selector.is_empty()) {
            request.namespace_labels =
                cluster.and_then(|cluster| cluster.namespace_labels(&request)).map(Into::into);
        }
        request
    };
    let deadline = || Instant::now() + CALL_TIMEOUT;
    let mut rounds = Rounds::new(chains(Phase::Mutate), request.clone());
    while let Some((chain, _)) = rounds.next_turn() {
        let answer = chain.admit(&prepared(chain, &rounds.request), deadline(), enforcement).await;
        rounds.record(answer);
    }
    let Rounds { request, mut decision, .. } = rounds;
    if decision.allowed() {
        for chain in chains(Phase::Validate) {
            decision.absorb(chain.admit(&prepared(chain, &request), deadline(), enforcement).await);
        }
    }
    decision
}

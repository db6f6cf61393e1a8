//! This module calls every chain in the order in which the API server would call their webhooks.

use std::pin::pin;
use std::time::Duration;

use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_api::review::{Decision, Request};
use tollgate_sandbox::sharing;

use super::cluster::Cluster;
use super::subject::Subject;
use crate::chain::{Chain, Rounds, Terms};
use crate::routes::Routes;

/// The longest that the API server waits for one webhook.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Mutators in order of path with teams' first, again if a later one changed the object, and then
/// validators. Each sees the API's defaults for what was changed before it.
pub async fn dispatch(
    routes: &Routes,
    cluster: &Cluster,
    subject: &Subject,
    terms: Terms,
) -> Decision {
    let between = |request| subject.for_validators(request);
    sharing(pin!(call_phases(routes, Some(cluster), &subject.request, terms, between))).await
}

/// Without a `cluster`, namespace selectors are taken to have matched already.
pub(crate) async fn call_all(
    routes: &Routes,
    cluster: Option<&Cluster>,
    request: &Request,
    terms: Terms,
) -> Decision {
    sharing(pin!(call_phases(routes, cluster, request, terms, |request| request))).await
}

/// `between` makes the validators' request of the one that the mutators left.
async fn call_phases(
    routes: &Routes,
    cluster: Option<&Cluster>,
    request: &Request,
    mut terms: Terms,
    between: impl FnOnce(Request) -> Request,
) -> Decision {
    let known = cluster.map(|cluster| &cluster.exemptions).into_iter().chain([&*routes.exemptions]);
    terms.exemptions.extend(known.flat_map(|exemptions| exemptions.of(request)).cloned());
    let chains = |phase| {
        routes.chains().map(|(_, chain)| &**chain).filter(move |chain| chain.phase == phase)
    };
    let deadline = || Instant::now() + CALL_TIMEOUT;
    let mut mutators: Vec<_> = chains(Phase::Mutate).collect();
    mutators.sort_by_key(|chain| chain.members[0].team().is_none());
    let mut rounds = Rounds::new(mutators.into_iter(), request);
    while let Some((chain, _)) = rounds.next_turn() {
        rounds.fill_defaults();
        let request = prepared(chain, cluster, &rounds.request);
        let answer = routes.assigns.admit(chain, &request, deadline(), &terms).await;
        rounds.record(answer);
    }
    let has_validators = chains(Phase::Validate).next().is_some();
    if has_validators {
        rounds.fill_defaults();
    }
    let (mut decision, request) = rounds.finish();
    if has_validators && decision.allowed() {
        let request = between(request);
        // As on a shared entry, the policies of an interpreter read one excerpt between them.
        let common = request.narrowed(routes.shared_reads());
        for chain in chains(Phase::Validate) {
            let narrowed = if chain.shares() { common.clone() } else { chain.narrow(&request) };
            let request = with_namespace(chain, cluster, narrowed);
            decision.absorb(chain.admit(&request, deadline(), &terms).await);
        }
    }
    decision
}

/// The request as the server would have it on the chain's path.
pub(super) fn prepared(chain: &Chain, cluster: Option<&Cluster>, request: &Request) -> Request {
    with_namespace(chain, cluster, chain.narrow(request))
}

fn with_namespace(chain: &Chain, cluster: Option<&Cluster>, mut request: Request) -> Request {
    if request.namespace_object.is_none() {
        request.namespace_object = cluster.and_then(|cluster| cluster.namespace_object(&request));
    }
    // One of Gatekeeper's mutators runs the others too, whatever their selectors.
    if chain.converges() || chain.members.iter().any(|it| it.spec.selects_namespaces()) {
        request.namespace_labels =
            cluster.and_then(|cluster| cluster.namespace_labels(&request)).map(Into::into);
    }
    request
}

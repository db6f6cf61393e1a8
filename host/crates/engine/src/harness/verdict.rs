//! This module asks one policy for its own verdict, as other engines' test tools do.

use tokio::time::Instant;
use tollgate_api::document::Document;
use tollgate_api::review::{Fault, Request, Verdict};
use tollgate_sandbox::lookup::OfflineLookups;

use super::cluster::Cluster;
use super::dispatch::{CALL_TIMEOUT, prepared};
use crate::chain::Chain;
use crate::policy::Policy;

/// None if the policy does not match the request. Its mode does not apply, and its look-ups find
/// the objects of `context` as they are written.
pub async fn verdict(
    policy: &Policy,
    request: &Request,
    context: &[Document],
) -> Result<Option<Verdict>, Fault> {
    let chain = Chain::of(policy.rehearsal(&OfflineLookups::verbatim(context.to_vec())).into());
    let policy = &chain.members[0];
    let request = prepared(&chain, Some(&Cluster::verbatim(context)), request);
    let deadline = Instant::now() + CALL_TIMEOUT;
    if !policy.applies_to(&request) || policy.unmet_condition(&request, deadline).await?.is_some() {
        return Ok(None);
    }
    policy.admit(&request, deadline).await.map(Some)
}

//! This module asks `std:kyverno` for the result of each rule, as Kyverno's tests expect them.

use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::review::{Fault, Request};
use tollgate_sandbox::lookup::OfflineLookups;

use super::Cluster;
use super::dispatch::{CALL_TIMEOUT, prepared};
use crate::chain::Chain;
use crate::policy::Policy;

#[derive(Default, Deserialize)]
pub struct Report {
    pub results: Vec<RuleResult>,
    /// As the rules left it. Null if the policy did not run.
    pub object: Value,
}

#[derive(Deserialize)]
pub struct RuleResult {
    pub rule: String,
    pub result: String,
    pub message: String,
}

/// `policy` must have been translated for a test. `given` is what the test has in place of look-ups.
pub async fn report(
    policy: &Policy,
    request: &Request,
    given: &Value,
    context: &[Document],
) -> Result<Report, Fault> {
    let mut cluster = Cluster::verbatim();
    context.iter().for_each(|each| cluster.learn(each));
    let chain = Chain::of(policy.rehearsal(&OfflineLookups::verbatim(context.to_vec())).into());
    let (policy, deadline) = (&chain.members[0], Instant::now() + CALL_TIMEOUT);
    let mut request = prepared(&chain, Some(&cluster), request);
    request.extend_envelope("kyvernoTest", &json::bytes(given));
    if !policy.applies_to(&request) || policy.unmet_condition(&request, deadline).await?.is_some() {
        return Ok(Report::default());
    }
    let message = policy.admit(&request, deadline).await?.message.unwrap_or_default();
    serde_json::from_str(&message).map_err(|_| Fault::Output("it is no Kyverno policy".into()))
}

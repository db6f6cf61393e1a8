//! This module judges one object as gator does: with no namespace implied, and counting each
//! violation apart.

use serde_json::Value;
use tokio::time::Instant;
use tollgate_api::document::{self, Document};
use tollgate_api::json;
use tollgate_api::review::{Request, assemble};
use tollgate_sandbox::lookup::OfflineLookups;

use super::case::CaseError;
use super::dispatch::{CALL_TIMEOUT, prepared};
use super::{Circumstances, Cluster, Form, Subject, SubjectError};
use crate::chain::Chain;
use crate::policy::Policy;

/// The message of each violation, or None if the policy does not match. `document` is a manifest or
/// an AdmissionReview.
pub async fn violations(
    policy: &Policy,
    document: &Document,
    inventory: Vec<Document>,
) -> Result<Option<Vec<String>>, CaseError> {
    let mut cluster = Cluster::verbatim();
    inventory.iter().for_each(|each| cluster.learn(each));
    let chain = Chain::of(policy.rehearsal(&OfflineLookups::verbatim(inventory)).into());
    let (policy, deadline) = (&chain.members[0], Instant::now() + CALL_TIMEOUT);
    let request = prepared(&chain, Some(&cluster), &request(document, &cluster)?);
    if !policy.applies_to(&request) || policy.unmet_condition(&request, deadline).await?.is_some() {
        return Ok(None);
    }
    let verdict = policy.admit(&request, deadline).await?;
    Ok(Some(match verdict.violations.is_empty() {
        // `std:cel` gives a line for each.
        true => verdict.message.iter().flat_map(|text| text.lines()).map(str::to_owned).collect(),
        false => verdict.violations,
    }))
}

/// gator takes a review that lacks most fields, so the rest are made from its object.
fn request(document: &Document, cluster: &Cluster) -> Result<Request, CaseError> {
    let circumstances = Circumstances {
        namespace: String::new(),
        form: Form::Verbatim,
        ..Circumstances::default()
    };
    if document.kind != "AdmissionReview" {
        return Ok(Subject::new(document, &circumstances, cluster)?.request);
    }
    let given = json::member(&document.json, "request").unwrap_or_default();
    let objects = ["object", "oldObject"].map(|field| json::member(given, field));
    let mut fields: serde_json::Map<String, Value> = json::tree(given)?;
    let object = document::parse(objects[0].or(objects[1]).ok_or(CaseError::Count(0))?)
        .map_err(CaseError::Inline)?;
    let made =
        Subject::new(object.first().ok_or(CaseError::Count(0))?, &circumstances, cluster)?.request;
    let mut envelope: serde_json::Map<String, Value> = json::tree(&made.envelope)?;
    fields.retain(|key, value| !value.is_null() && key != "object" && key != "oldObject");
    envelope.extend(fields);
    Ok(Request::scan(&assemble(&json::bytes(&envelope), objects), None)
        .map_err(SubjectError::from)?)
}

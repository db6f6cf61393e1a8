//! This module encodes a decision as the response to an AdmissionReview.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::{Decision, Request};
use crate::json;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Status<'a> {
    code: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    message: &'a str,
}

pub fn encode(request: &Request, decision: &Decision) -> Vec<u8> {
    let patch = Some(decision.patch())
        .filter(|patch| !patch.is_empty())
        .map(|patch| BASE64_STANDARD.encode(json::bytes(&patch)));
    json::bytes(&Review {
        api_version: request.version,
        kind: "AdmissionReview",
        response: Response {
            uid: &request.attributes.uid,
            allowed: decision.allowed(),
            status: decision.denial().map(|(code, message)| Status {
                code,
                reason: decision.reason(),
                message,
            }),
            patch_type: patch.is_some().then_some("JSONPatch"),
            patch,
            warnings: decision.warnings(),
            audit_annotations: decision.audit_annotations(),
        },
    })
}

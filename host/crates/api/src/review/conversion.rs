//! This module parses a ConversionReview and writes its response.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::ReviewError;
use crate::json;

const VERSIONS: [&str; 2] = ["apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1"];
const KIND: &str = "ConversionReview";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConversionReview<'a> {
    api_version: String,
    kind: String,
    #[serde(borrow)]
    pub request: ConversionRequest<'a>,
}

#[derive(Deserialize)]
pub struct ConversionRequest<'a> {
    pub uid: String,
    #[serde(rename = "desiredAPIVersion")]
    pub desired_api_version: String,
    #[serde(borrow)]
    pub objects: Vec<&'a RawValue>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    converted_objects: &'a [Box<RawValue>],
    result: serde_json::Value,
}

impl<'a> ConversionReview<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, ReviewError> {
        let review: Self = serde_json::from_slice(body)?;
        if review.kind != KIND || !VERSIONS.contains(&review.api_version.as_str()) {
            return Err(ReviewError::Type("a ConversionReview of apiextensions.k8s.io"));
        }
        Ok(review)
    }

    pub fn answer(&self, converted: Result<Vec<Box<RawValue>>, impl ToString>) -> Vec<u8> {
        let result = match &converted {
            Ok(_) => serde_json::json!({"status": "Success"}),
            Err(error) => serde_json::json!({"status": "Failure", "message": error.to_string()}),
        };
        let converted_objects = converted.as_deref().unwrap_or_default();
        json::bytes(&Answer {
            api_version: &self.api_version,
            kind: KIND,
            response: Response { uid: &self.request.uid, converted_objects, result },
        })
    }
}

/// The fields that identify an object. Of these, a conversion may change only `api_version`.
#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectIdentity {
    pub api_version: String,
    pub kind: String,
    #[serde(default)]
    pub metadata: Names,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Names {
    pub name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
}

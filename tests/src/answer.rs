//! A webhook's answer, held to the rules that kube-apiserver holds it to.

use std::collections::BTreeMap;

use base64::prelude::*;
use serde_json::{Value, from_value};

use crate::{assert_contains, review::Review};

#[derive(Debug)]
pub struct Answer {
    pub allowed: bool,
    pub code: Option<u64>,
    /// Empty if there is none.
    pub message: String,
    pub warnings: Vec<String>,
    pub annotations: BTreeMap<String, String>,
    /// Decoded.
    pub patch: Option<Value>,
}

impl Answer {
    /// Refuses whatever the API server would refuse, or drop without a word.
    pub fn parse(review: &Review, body: &[u8]) -> Result<Self, String> {
        Self::checked(review, body)
            .map_err(|fault| format!("{fault}: {:.1000}", String::from_utf8_lossy(body)))
    }

    fn checked(review: &Review, body: &[u8]) -> Result<Self, Box<dyn std::error::Error>> {
        let body: Value = serde_json::from_slice(body)?;
        let response = &body["response"];
        let patch = match (response.get("patch"), response.get("patchType")) {
            (None, None) => None,
            (Some(Value::String(patch)), Some(kind)) if kind == "JSONPatch" => {
                Some(serde_json::from_slice(&BASE64_STANDARD.decode(patch)?)?)
            }
            _ => return Err("patch and patchType disagree".into()),
        };
        let answer = Self {
            allowed: response["allowed"].as_bool().ok_or("no verdict")?,
            code: response["status"]["code"].as_u64(),
            message: response["status"]["message"].as_str().unwrap_or_default().to_owned(),
            warnings: from_value::<Option<_>>(response["warnings"].clone())?.unwrap_or_default(),
            annotations: from_value::<Option<_>>(response["auditAnnotations"].clone())?
                .unwrap_or_default(),
            patch,
        };
        let rules = [
            (body["apiVersion"] == review.0["apiVersion"], "wrong apiVersion"),
            (body["kind"] == "AdmissionReview", "wrong kind"),
            (response["uid"] == review.request()["uid"], "wrong uid"),
            (answer.allowed || matches!(answer.code, Some(400..600)), "bad status code"),
            (answer.patch.as_ref().is_none_or(Value::is_array), "the patch is no array"),
            (answer.patch.is_none() || !review.request()["object"].is_null(), "nothing to patch"),
            (answer.warnings.iter().all(|text| is_warning(text)), "bad warning"),
            (answer.annotations.keys().all(|key| is_annotation_key(key)), "bad annotation key"),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, fault)) => Err(fault.into()),
            None => Ok(answer),
        }
    }

    /// The review's object with the patch applied.
    #[track_caller]
    pub fn patched(&self, review: &Review) -> Value {
        assert!(self.allowed, "{self:?}");
        let mut object = review.request()["object"].clone();
        if let Some(patch) = &self.patch {
            let patch: json_patch::Patch = from_value(patch.clone()).unwrap();
            json_patch::patch(&mut object, &patch).unwrap();
        }
        object
    }

    /// Allowed, with no patch and no warning.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.allowed && self.patch.is_none() && self.warnings.is_empty(), "{self:?}");
    }

    /// Allowed, with no patch and one warning that holds each fragment.
    #[track_caller]
    pub fn assert_warned(&self, fragments: &[&str]) {
        assert!(self.allowed && self.patch.is_none() && self.warnings.len() == 1, "{self:?}");
        for fragment in fragments {
            assert_contains!(self.warnings[0], fragment);
        }
    }

    #[track_caller]
    pub fn assert_denied(&self, fragment: &str) {
        assert!(!self.allowed && self.code == Some(403) && self.patch.is_none(), "{self:?}");
        assert_contains!(self.message, fragment);
    }

    #[track_caller]
    pub fn assert_fault(&self, policy: &str, cause: &str) {
        assert!(!self.allowed && self.code == Some(500) && self.patch.is_none(), "{self:?}");
        let prefix = format!("policy {policy} failed: ");
        let stated = self.message.split_once(&prefix).map(|(_, stated)| stated);
        assert!(stated.is_some_and(|stated| stated.contains(cause)), "no {cause:?} in {self:?}");
    }
}

fn is_warning(text: &str) -> bool {
    !text.is_empty() && !text.contains(char::is_control)
}

fn is_annotation_key(key: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    key.len() <= 63
        && key.starts_with(alphanumeric)
        && key.ends_with(alphanumeric)
        && key.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

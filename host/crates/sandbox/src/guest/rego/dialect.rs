//! A dialect says where a Rego policy finds its request, and how the policy states its verdict.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tollgate_api::config::Phase;
use tollgate_api::json::Cursor;
use tollgate_api::review::{Fault, Request, Verdict};

use crate::guest::linear::{self, Nulls};
use crate::lookup::Grants;
use crate::lookup::inventory::{Inventory, Layout};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// `input.request`, settings as `data`, and an AdmissionReview as the result.
    Opa,
    /// `input.review`, `input.parameters`, and violations as the result.
    Gatekeeper,
}

/// Rego's `data`. With an inventory, `head` ends at the key whose value that is.
pub struct Data {
    head: Vec<u8>,
    inventory: Option<Arc<Inventory>>,
}

impl Data {
    /// The document's text, in order.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let rest = self.inventory.iter().flat_map(|it| it.pieces().chain([&b"}"[..]]));
        std::iter::once(&self.head[..]).chain(rest)
    }
}

#[derive(Deserialize)]
struct ResultSet<T> {
    result: T,
}

#[derive(Deserialize)]
struct Violation {
    msg: Option<String>,
}

#[derive(Deserialize)]
struct Review {
    response: Response,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    allowed: bool,
    status: Option<Status>,
    patch: Option<String>,
    warnings: Option<Vec<String>>,
    audit_annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
struct Status {
    message: Option<String>,
    reason: Option<String>,
    code: Option<u16>,
}

impl Dialect {
    pub(super) fn of_entrypoint(name: &str) -> Self {
        if name.ends_with("/violation") { Self::Gatekeeper } else { Self::Opa }
    }

    pub(super) fn input(self, request: &Request, nulls: Nulls, settings: &[u8]) -> Vec<u8> {
        match self {
            Self::Opa => linear::input(("request", request), nulls, None),
            Self::Gatekeeper => {
                linear::input(("review", request), nulls, Some(("parameters", settings)))
            }
        }
    }

    pub(super) fn data(self, settings: &[u8], grants: &Grants) -> Result<Data, Fault> {
        let (head, layout) = match self {
            Self::Opa if grants.stores().is_empty() => {
                return Ok(Data { head: settings.to_vec(), inventory: None });
            }
            Self::Opa => {
                let mut head = b"{".to_vec();
                let copied = Cursor::new(settings).members(|key, cursor| {
                    let value = cursor.value()?;
                    if !key.is("kubernetes") {
                        head.extend([key.raw, b":", value, b","].concat());
                    }
                    Ok(())
                });
                copied.map_err(|error| Fault::Settings(error.to_string()))?;
                head.extend(br#""kubernetes":"#);
                (head, Layout::ByPlural)
            }
            Self::Gatekeeper => (br#"{"inventory":"#.into(), Layout::ByScope),
        };
        Ok(Data { head, inventory: Some(grants.inventory(layout)?) })
    }

    pub(super) fn verdict(self, results: &[u8], phase: Phase) -> Result<Verdict, Fault> {
        match self {
            Self::Opa => {
                let expected = "an AdmissionReview with response.allowed";
                result::<Review>(results, expected)?.response.verdict(phase)
            }
            Self::Gatekeeper => {
                let violations: Vec<Violation> = result(results, r#"a set of {"msg": …}"#)?;
                let allowed = violations.is_empty();
                let mut messages: Vec<_> =
                    violations.into_iter().map(|v| v.msg.unwrap_or_default()).collect();
                messages.sort();
                let message = (!messages.is_empty()).then(|| messages.join(", "));
                Ok(Verdict { allowed, message, violations: messages, ..Verdict::default() })
            }
        }
    }
}

fn result<T: DeserializeOwned>(results: &[u8], expected: &str) -> Result<T, Fault> {
    let wrong = |cause: &str| Fault::Output(format!("expected {expected}, but {cause}"));
    let sets: Vec<ResultSet<T>> =
        serde_json::from_slice(results).map_err(|error| wrong(&format!("found {error}")))?;
    let first_set = sets.into_iter().next();
    first_set.map(|each| each.result).ok_or_else(|| wrong("the entrypoint is undefined"))
}

impl Response {
    fn verdict(self, phase: Phase) -> Result<Verdict, Fault> {
        let decoded = self.patch.filter(|_| self.allowed).map(|text| BASE64_STANDARD.decode(text));
        let patch = decoded
            .transpose()
            .map_err(|error| Fault::Output(format!("the patch is not base64: {error}")))?
            .filter(|patch| !matches!(patch.trim_ascii(), b"" | b"[]"));
        if patch.is_some() && phase != Phase::Mutate {
            return Ok(linear::unpermitted_change());
        }
        let status = self.status.unwrap_or_default();
        Ok(Verdict {
            reason: None,
            violations: Vec::new(),
            allowed: self.allowed,
            message: status.message.or(status.reason),
            code: status.code,
            warnings: self.warnings.unwrap_or_default(),
            audit_annotations: self.audit_annotations.into_iter().flatten().collect(),
            patch,
        })
    }
}

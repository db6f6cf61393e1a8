//! A PolicyException is a team's own exemption from cluster policies, in its own namespace.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ConfigError, Exception, resource};
use crate::json;

/// Every request in its namespace is matched against its globs.
const MAX_SPEC_BYTES: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct PolicyException {
    pub namespace: String,
    pub name: String,
    /// None for a document that no cluster has stored.
    pub created: Option<Timestamp>,
    pub spec: ExceptionSpec,
}

/// Requests in this namespace that some policies pass over, if they allow that.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct ExceptionSpec {
    /// The names of the policies.
    pub policies: Vec<String>,
    #[serde(flatten)]
    pub exception: Exception,
}

/// Why a policy does not honour a PolicyException that names it.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Disallowed {
    #[error("its allowExceptions does not include this namespace")]
    Namespace,
    #[error("it needs `expires` to be at most {} after the exception is made", humantime::format_duration(*.0))]
    TooLong(Duration),
}

impl PolicyException {
    pub fn parse(document: &Value) -> Result<Self, ConfigError> {
        #[derive(Deserialize)]
        struct Spec<T> {
            spec: T,
        }
        let (name, mut fields): (_, Map<String, Value>) = resource::parse(document)?;
        let namespace = resource::namespace(document)?.to_owned();
        if json::bytes(&fields).len() > MAX_SPEC_BYTES {
            return Err(ConfigError::field("spec", "it is over 16 KiB; use globs, or split it"));
        }
        // `flatten` would let a misspelt field pass, and the exception would then cover more.
        let policies = fields.shift_remove("policies").unwrap_or_default();
        let Spec::<Exception> { spec: mut exception } =
            json::typed(&serde_json::json!({"spec": fields}))?;
        let policies = json::typed(&policies).ok().filter(|it: &Vec<String>| !it.is_empty());
        let policies = policies
            .ok_or_else(|| ConfigError::field("spec.policies", "list the names of the policies"))?;
        if exception.namespaces.iter().any(|other| *other != namespace) {
            let cause = "a PolicyException covers only its own namespace; remove this";
            return Err(ConfigError::field("spec.namespaces", cause));
        }
        exception.namespaces = vec![namespace.clone()];
        exception.validate().map_err(|error| ConfigError::field("spec", error))?;
        let created = json::typed(&document["metadata"]["creationTimestamp"]).ok();
        Ok(Self { namespace, name, created, spec: ExceptionSpec { policies, exception } })
    }
}

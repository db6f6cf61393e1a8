//! `spec.limits` bounds the time and memory of one evaluation of a policy.

use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use tollgate_kubernetes::quantity;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
/// The API server waits at most this long for any webhook.
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_MEMORY: usize = 128 << 20;
const MEMORY_RANGE: std::ops::RangeInclusive<u64> = 64 << 10..=4 << 30;

/// What one evaluation may use.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// The policy's CPU time for one request, such as `250ms`. Default `1s`, at most `30s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<String>,
    /// Its memory, such as `64Mi`. Default `128Mi`, at most `4Gi`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "int_or_string")]
    #[serde(default)]
    memory: Option<Quantity>,
}

/// A number of bytes, or a Kubernetes quantity such as `64Mi`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a whole number of bytes, or a quantity such as 128Mi")]
enum Quantity {
    Bytes(i64),
    Text(String),
}

fn int_or_string(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true})
}

#[derive(Debug, thiserror::Error)]
pub enum LimitError {
    #[error("timeout {0:?} is not a duration above 0 and up to 30s, such as 500ms")]
    Timeout(String),
    #[error("memory {0:?} is not a quantity from 64Ki to 4Gi, such as 128Mi")]
    Memory(String),
}

impl Limits {
    /// Whether a limit that is written out is above these.
    pub fn asks_for_more_than(&self, timeout: Duration, memory: usize) -> bool {
        (self.timeout.is_some() && self.timeout().is_ok_and(|own| own > timeout))
            || (self.memory.is_some() && self.memory().is_ok_and(|own| own > memory))
    }

    pub fn timeout(&self) -> Result<Duration, LimitError> {
        let Some(text) = &self.timeout else { return Ok(DEFAULT_TIMEOUT) };
        humantime::parse_duration(text)
            .ok()
            .filter(|timeout| !timeout.is_zero() && *timeout <= MAX_TIMEOUT)
            .ok_or_else(|| LimitError::Timeout(text.clone()))
    }

    pub fn memory(&self) -> Result<usize, LimitError> {
        let text = match &self.memory {
            None => return Ok(DEFAULT_MEMORY),
            Some(Quantity::Bytes(bytes)) => bytes.to_string(),
            Some(Quantity::Text(text)) => text.clone(),
        };
        let bytes = parse_bytes(&text).filter(|bytes| MEMORY_RANGE.contains(bytes));
        bytes.map(|bytes| bytes as usize).ok_or(LimitError::Memory(text))
    }
}

/// A Kubernetes quantity of bytes, such as `1.5Gi`.
pub fn parse_bytes(text: &str) -> Option<u64> {
    u64::try_from(quantity::billionths(text)? / quantity::ONE).ok()
}

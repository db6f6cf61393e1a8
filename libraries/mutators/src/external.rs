//! A value that comes from a provider of external data, and what happens if it does not come.

use serde::Deserialize;
use serde_json::Value;

use crate::Result;

/// Where a provider is.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Provider {
    pub url: String,
    /// In PEM.
    pub ca_bundle: Option<String>,
    pub timeout_seconds: Option<u32>,
}

/// A mutator's `parameters.assign.externalData`.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExternalData {
    provider: String,
    #[serde(default)]
    data_source: DataSource,
    #[serde(default)]
    failure_policy: FailurePolicy,
    #[serde(default)]
    default: String,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum DataSource {
    #[default]
    ValueAtLocation,
    Username,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
    UseDefault,
}

/// What the WIT's `external-data.ask` returns.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Response {
    idempotent: bool,
    system_error: String,
    items: Vec<Item>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    key: String,
    value: Value,
    error: String,
}

impl Provider {
    pub fn timeout_ms(&self) -> Option<u32> {
        self.timeout_seconds.map(|seconds| seconds.saturating_mul(1000))
    }
}

impl ExternalData {
    pub fn check(&self) -> Result<()> {
        if self.failure_policy == FailurePolicy::UseDefault && self.default.is_empty() {
            return Err("externalData.failurePolicy: UseDefault needs a default".into());
        }
        Ok(())
    }

    pub fn is_by_username(&self) -> bool {
        self.data_source == DataSource::Username
    }

    /// What the provider is asked for, where the location holds `old`.
    pub fn key<'a>(&self, old: Option<&'a Value>, username: &'a str) -> Result<&'a str> {
        match old {
            _ if self.is_by_username() => Ok(username),
            None => Ok(""),
            Some(Value::String(text)) => Ok(text),
            Some(_) => Err("external data can replace only a string".into()),
        }
    }

    pub fn value(&self, key: &str, response: &Response) -> Result<String> {
        match (response.value(key), self.failure_policy) {
            (Ok(value), _) => Ok(value.into()),
            (Err(_), FailurePolicy::Ignore) => Ok(key.into()),
            (Err(_), FailurePolicy::UseDefault) => Ok(self.default.clone()),
            (Err(why), FailurePolicy::Fail) => {
                Err(format!("the provider {} gave no value: {why}", self.provider))
            }
        }
    }
}

impl Response {
    fn value(&self, key: &str) -> Result<&str, &str> {
        if !self.system_error.trim().is_empty() {
            return Err(self.system_error.trim());
        } else if !self.idempotent {
            return Err("its response is not idempotent");
        }
        match self.items.iter().rfind(|item| item.key == key) {
            None => Err("its response lacks a key"),
            Some(item) if !item.error.is_empty() => Err(&item.error),
            Some(item) => item.value.as_str().ok_or("a value in its response is no string"),
        }
    }
}

//! An entry of `spec.exceptions` exempts some requests from a policy, for a stated reason.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Requests that the policy passes over. Every list that is given must match.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    /// Globs of namespaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Globs of object names, each `NAME` or `KIND/NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<String>,
    /// Whether `objects` also covers what Kubernetes' controllers make from those workloads.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub descendants: bool,
    /// Globs of user names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
    /// Globs of the user's groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Why, for the log and the audit annotation.
    pub reason: String,
    /// When it ends: an RFC 3339 time, or a date, which means its start in UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<String>,
}

/// Where a PolicyException is honoured.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AllowExceptions {
    /// Globs of the namespaces that may make one.
    pub namespaces: Vec<String>,
    /// The longest that one may last, such as `720h`. Default for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_duration: Option<String>,
}

impl AllowExceptions {
    pub fn max_duration(&self) -> Result<Option<Duration>, ExceptionError> {
        let parse = |text: &String| {
            humantime::parse_duration(text).map_err(|_| ExceptionError::Duration(text.clone()))
        };
        self.max_duration.as_ref().map(parse).transpose()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ExceptionError {
    #[error("maxDuration: {0:?} is not a duration such as 720h")]
    Duration(String),
    #[error("descendants needs objects, such as Deployment/web")]
    Ancestors,
    #[error("it would cover every request; name namespaces, objects, users or groups")]
    Everything,
    #[error("its reason is empty")]
    Reason,
    #[error(
        "expires: {0:?} is neither a date such as 2027-01-31 nor a time such as 2027-01-31T18:00:00Z"
    )]
    Expiry(String),
}

impl Exception {
    pub fn validate(&self) -> Result<(), ExceptionError> {
        if [&self.namespaces, &self.objects, &self.users, &self.groups]
            .iter()
            .all(|list| list.is_empty())
        {
            return Err(ExceptionError::Everything);
        }
        if self.descendants && self.objects.is_empty() {
            return Err(ExceptionError::Ancestors);
        }
        if self.reason.trim().is_empty() {
            return Err(ExceptionError::Reason);
        }
        self.expiry().map(drop)
    }

    pub fn expiry(&self) -> Result<Timestamp, ExceptionError> {
        let Some(text) = &self.expires else { return Ok(Timestamp::MAX) };
        // A time with no offset is ambiguous, and would parse as its date.
        let date = || {
            Date::strptime("%Y-%m-%d", text)?.to_zoned(TimeZone::UTC).map(|start| start.timestamp())
        };
        text.parse().or_else(|_| date()).map_err(|_| ExceptionError::Expiry(text.clone()))
    }
}

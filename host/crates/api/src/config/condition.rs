//! `spec.matchConditions` are CEL expressions that narrow the requests that a policy judges.
//!
//! To the host they are only text: `std:cel` checks and evaluates them in the sandbox.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MatchCondition {
    /// Unique in the list.
    pub name: String,
    /// CEL that gives a bool, from `object`, `oldObject`, `request`, `pod` or `authorizer`.
    pub expression: String,
}

//! The status of a Policy resource says which version is served, and why a newer one is not.
//! It also says how much that version has been used.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What is being served for this Policy.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready is true once every replica enforces that generation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Value>")]
    pub conditions: Vec<Condition>,
    /// The digest of the module that is serving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Why that generation does not load.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The last spec that loaded, its module pinned by digest, for replicas that start later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good: Option<Value>,
    /// What the revision that is serving has done, on all replicas. Absent until it matches a request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<PolicyUsage>,
}

/// What one revision of a policy has done.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyUsage {
    /// The revision that the counts are about.
    pub revision: String,
    /// When counting began.
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// About when it last matched a request.
    #[schemars(with = "String")]
    pub last_matched: Timestamp,
    #[serde(flatten)]
    pub counts: Counts,
}

/// Requests by what a policy did with them. A dry run is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Counts {
    /// All the requests that it matched.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub matched: u64,
    /// Those that it denied, by its verdict or by a fault.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub denied: u64,
    /// Those that it changed.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub patched: u64,
    /// Those that it would have denied in mode enforce, by its verdict or by a fault.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub would_deny: u64,
    /// Those that it would have changed in mode enforce.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub would_patch: u64,
    /// Those that an exception covered.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub excepted: u64,
    /// Those on which it failed to decide.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub faults: u64,
    /// Those that should be in an Event, and are in none.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub events_dropped: u64,
}

impl Counts {
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub fn minus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            matched: operation(self.matched, other.matched),
            denied: operation(self.denied, other.denied),
            patched: operation(self.patched, other.patched),
            would_deny: operation(self.would_deny, other.would_deny),
            would_patch: operation(self.would_patch, other.would_patch),
            excepted: operation(self.excepted, other.excepted),
            faults: operation(self.faults, other.faults),
            events_dropped: operation(self.events_dropped, other.events_dropped),
        }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// Kubernetes' standard condition.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// In whole seconds, as Kubernetes writes its own.
    pub last_transition_time: Timestamp,
}

/// Whether this PolicyException counts.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExceptionStatus {
    /// The generation that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready is true while every policy that it names honours it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Value>")]
    pub conditions: Vec<Condition>,
    /// How much it has been used, on all replicas. Absent until it covers a request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<ExceptionUsage>,
}

/// How much an exception has been used.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExceptionUsage {
    /// When counting began.
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// About when it last covered a request.
    #[schemars(with = "String")]
    pub last_used: Timestamp,
    /// How many times a policy has passed over a request because of it.
    #[schemars(with = "i64")]
    pub uses: u64,
}

//! What the leader knows of one resource, which each engine's status puts in its own words.

use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    /// The generation that this is about.
    pub generation: i64,
    pub outcome: Outcome,
    /// What a reader should know whatever the outcome, such as rules that are left to the engine.
    pub notes: Vec<String>,
    /// For a ConstraintTemplate, whether its Constraints can be created.
    pub is_defined: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Every replica serves this generation, and the API server calls it.
    Enforced,
    /// It is on its way, and needs nobody's help.
    Pending(String),
    Failed(String),
}

/// Who writes a status, and when.
pub struct Writer<'a> {
    /// It stands for all replicas where the engine would name a pod.
    pub name: &'a str,
    /// In RFC 3339.
    pub now: &'a str,
}

impl Standing {
    pub fn is_enforced(&self) -> bool {
        self.outcome == Outcome::Enforced
    }

    /// Why it is not enforced.
    pub fn obstacle(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Enforced => None,
            Outcome::Pending(reason) | Outcome::Failed(reason) => Some(reason),
        }
    }
}

/// One of Kubernetes' standard conditions.
pub struct Condition<'a> {
    pub kind: &'a str,
    pub holds: bool,
    pub reason: &'a str,
    pub message: &'a str,
}

impl Condition<'_> {
    /// It keeps the time of its namesake among the `stored` conditions, unless it has turned.
    pub fn document(&self, stored: &Value, standing: &Standing, writer: &Writer) -> Value {
        let status = if self.holds { "True" } else { "False" };
        let mut stored = stored.as_array().into_iter().flatten();
        let unturned = stored.find(|old| old["type"] == self.kind && old["status"] == status);
        let since = unturned.and_then(|old| old["lastTransitionTime"].as_str());
        json!({
            "type": self.kind,
            "status": status,
            "reason": self.reason,
            "message": self.message,
            "observedGeneration": standing.generation,
            "lastTransitionTime": since.unwrap_or(writer.now),
        })
    }
}

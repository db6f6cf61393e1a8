//! `Expected` is one entry of a Kyverno test's `results`.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::json::or_default;
use tollgate_engine::harness::{Failure, RuleResult};

/// Its flags for the policy's kind are passed over, since the policy itself tells that.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Expected {
    pub policy: String,
    #[serde(default)]
    pub rule: String,
    pub result: String,
    /// With none, it is about every resource.
    #[serde(default, deserialize_with = "or_default")]
    pub resources: Vec<String>,
    #[serde(alias = "patchedResource")]
    pub patched_resources: Option<PathBuf>,
    #[serde(default)]
    pub kind: String,
}

pub fn names(object: &Value) -> [&str; 3] {
    let metadata = &object["metadata"];
    [
        object["kind"].as_str().unwrap_or_default(),
        metadata["namespace"].as_str().unwrap_or("default"),
        metadata["name"].as_str().unwrap_or_default(),
    ]
}

impl Expected {
    pub fn policy_name(&self) -> &str {
        self.policy.rsplit('/').next().unwrap_or_default()
    }

    /// Whether it is about a rule of this name. A policy in CEL has one rule, with no name.
    pub fn is_about(&self, rule: &str) -> bool {
        let bare = rule.trim_start_matches("autogen-cronjob-").trim_start_matches("autogen-");
        bare.is_empty() || self.rule.is_empty() || rule == self.rule || bare == self.rule
    }

    /// With patched resources, `fail` means that the object is none of them.
    pub fn failure(
        &self,
        found: &RuleResult,
        patched: &[Value],
        object: &Value,
    ) -> Option<Failure> {
        let expected = patched.iter().find(|it| names(it) == names(object)).map(tidied);
        let actual = tidied(object);
        if self.result == "fail" && !patched.is_empty() && expected.as_ref() != Some(&actual) {
            return None;
        }
        match expected.filter(|it| *it != actual) {
            _ if found.result != self.result
                && (&*found.result, &*self.result) != ("fail", "warn") =>
            {
                Some(Failure::Fault(format!(
                    "expected {}, but got {}\n{}",
                    self.result, found.result, found.message
                )))
            }
            differing => differing.map(|expected| Failure::Object { expected, actual }),
        }
    }
}

/// The object as Kyverno compares it, with no null and nothing empty, and in some namespace.
fn tidied(object: &Value) -> Value {
    let mut object = object.clone();
    let namespace = json!({"metadata": {"namespace": names(&object)[1]}});
    json_patch::merge(&mut object, &namespace);
    tidy(object).unwrap_or_default()
}

fn tidy(value: Value) -> Option<Value> {
    let tidied: Value = match value {
        Value::Object(members) => {
            members.into_iter().filter_map(|(key, it)| Some((key, tidy(it)?))).collect()
        }
        Value::Array(items) => items.into_iter().filter_map(tidy).collect(),
        scalar => scalar,
    };
    (![json!(null), json!({}), json!([])].contains(&tidied)).then_some(tidied)
}

//! `Expected` is one entry of a Kyverno test's `results`.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tollgate_api::json::or_default;
use tollgate_kyverno::document::autogen::original_name;

use super::given::items;
use crate::suite::{Failure, SuiteError, invalid};

const MAX_RULE_NAME: usize = 63;
/// From the mildest to the gravest.
const RESULTS: [&str; 5] = ["skip", "pass", "warn", "fail", "error"];
const OPERATIONS: [&str; 3] = ["CREATE", "UPDATE", "DELETE"];
/// These are about rules that generate objects, which are refused.
const OF_GENERATION: [&str; 3] = ["generatedResource", "generatedResources", "cloneSourceResource"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Expected {
    pub policy: String,
    #[serde(default)]
    pub rule: String,
    pub result: String,
    /// With none, and no `resourceSpecs`, it is about every resource.
    #[serde(default, deserialize_with = "or_default")]
    resources: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    resource_specs: Vec<ResourceSpec>,
    #[serde(alias = "patchedResource")]
    pub patched_resources: Option<PathBuf>,
    #[serde(default)]
    kind: String,
    #[serde(default)]
    operation: String,
    #[serde(default)]
    fail_on_missing_resources: bool,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
struct ResourceSpec {
    name: String,
    namespace: Option<String>,
    kind: Option<String>,
}

/// What one rule made of one object.
#[derive(Deserialize)]
pub struct RuleResult {
    pub rule: String,
    pub result: String,
    pub message: String,
}

/// What one Policy made of one object. It is also the message of `std:kyverno` under a test.
#[derive(Default, Deserialize)]
pub struct Report {
    pub results: Vec<RuleResult>,
    /// As the rules left it. Null if the policy did not run.
    pub object: Value,
}

impl RuleResult {
    /// That of a policy which has no rules, or which failed as a whole.
    pub fn unnamed(result: &str, message: String) -> Self {
        Self { rule: String::new(), result: result.into(), message }
    }

    pub fn gravity(&self) -> Option<usize> {
        RESULTS.iter().position(|it| *it == self.result)
    }
}

/// The kind, the namespace and the name.
pub fn names(object: &Value) -> [&str; 3] {
    let metadata = &object["metadata"];
    [
        object["kind"].as_str().unwrap_or_default(),
        metadata["namespace"].as_str().unwrap_or("default"),
        metadata["name"].as_str().unwrap_or_default(),
    ]
}

impl Expected {
    /// Refuses a misspelt field or result, which would otherwise check less than it seems to.
    pub fn validate(&self) -> Result<(), SuiteError> {
        for field in self.others.keys() {
            // The policy itself tells its kind, so flags such as `isMutatingPolicy` are passed over.
            let is_flag = field.starts_with("is") && field.ends_with("Policy");
            if !is_flag && !OF_GENERATION.contains(&field.as_str()) {
                return invalid(format!("unknown field `{field}`"));
            }
        }
        if !RESULTS.contains(&&*self.result) {
            let all = RESULTS.join(", ");
            return invalid(format!("the result {:?} is none of {all}", self.result));
        }
        if let Some(other) = self.operation().filter(|it| !OPERATIONS.contains(it)) {
            let all = OPERATIONS.join(", ");
            return invalid(format!("the operation {other:?} is none of {all}"));
        }
        Ok(())
    }

    /// None leaves it to the test's values.
    pub fn operation(&self) -> Option<&str> {
        Some(self.operation.as_str()).filter(|it| !it.is_empty())
    }

    pub fn case_name(&self, resource: &str) -> String {
        let words = [self.policy_name(), &self.rule, &self.operation, resource];
        Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join(" ")
    }

    /// Why the test's policies have no such policy or rule, if they do not.
    pub fn misnaming(&self, written: &[Value]) -> Option<String> {
        let name = self.policy_name();
        let own: Vec<_> = written.iter().filter(|it| names(it)[2] == name).collect();
        if own.is_empty() {
            let known: Vec<_> = written.iter().map(|it| names(it)[2]).collect();
            return Some(format!("the test has no policy {name}; it has {}", known.join(", ")));
        }
        let rules = own.iter().flat_map(|policy| items(&policy["spec"]["rules"]));
        let rules: Vec<_> = rules.filter_map(|rule| rule["name"].as_str()).collect();
        // The name of a rule that autogen makes is cut short.
        let is_meant = |rule: &&str| {
            let is_cut =
                self.rule.len() == MAX_RULE_NAME && rule.starts_with(original_name(&self.rule));
            self.is_about(rule) || *rule == original_name(&self.rule) || is_cut
        };
        (!rules.is_empty() && !rules.iter().any(is_meant)).then(|| {
            format!("policy {name} has no rule {}; it has {}", self.rule, rules.join(", "))
        })
    }

    /// The resources that it names, each as `[[[API_VERSION/]KIND/]NAMESPACE/]NAME`.
    pub fn resources(&self) -> Vec<String> {
        let of_spec =
            |ResourceSpec { name, namespace, kind }: &ResourceSpec| match (kind, namespace) {
                (None, None) => name.clone(),
                (None, Some(namespace)) => format!("{namespace}/{name}"),
                (Some(kind), _) => {
                    format!("{kind}/{}/{name}", namespace.as_deref().unwrap_or("default"))
                }
            };
        self.resources.iter().cloned().chain(self.resource_specs.iter().map(of_spec)).collect()
    }

    /// The places in `objects` of those with this name. The entry's kind decides among namesakes.
    pub fn find(&self, resource: &str, objects: &[Value]) -> Vec<usize> {
        let is_named = |object: &Value| {
            let api_version = object["apiVersion"].as_str().unwrap_or_default();
            format!("/{api_version}/{}", names(object).join("/")).ends_with(&format!("/{resource}"))
        };
        let mut found: Vec<_> = (0..objects.len()).filter(|at| is_named(&objects[*at])).collect();
        let is_of_the_kind = |at: &usize| objects[*at]["kind"] == *self.kind;
        if found.iter().any(is_of_the_kind) {
            found.retain(is_of_the_kind);
        }
        found
    }

    pub fn policy_name(&self) -> &str {
        self.policy.rsplit('/').next().unwrap_or_default()
    }

    /// Whether it is about a rule of this name. A policy in CEL has one rule, with no name.
    pub fn is_about(&self, rule: &str) -> bool {
        let bare = original_name(rule);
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
        // Kyverno's CLI compares a MutatingPolicy's result only if the file has the object.
        let needs_the_object = !found.rule.is_empty() || self.fail_on_missing_resources;
        let is_compared = self.patched_resources.is_some() && needs_the_object;
        if is_compared && self.result == "pass" && expected.is_none() {
            let why = "the file of patchedResources has no object of this kind, namespace and name";
            return Some(Failure::Message(why.into()));
        }
        let warns_as_expected = found.result == "fail" && self.result == "warn";
        if found.result != self.result && !warns_as_expected {
            return Some(Failure::Message(format!(
                "expected {}, but got {}\n{}",
                self.result, found.result, found.message
            )));
        }
        expected.filter(|it| *it != actual).map(|expected| Failure::Object { expected, actual })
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

//! This module joins a policy's `matchConstraints` with its binding's `matchResources`.
//!
//! Rules and selectors say what a webhook entry can. The rest becomes match conditions, which cost
//! one more evaluation for each request.

use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::config::{MatchCondition, Rule, RuleOperation, Scope, Selector};
use tollgate_api::json;

use super::versions::{Effect, Versions};
use crate::resources::Resources;
use crate::{Reason, unsupported};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Match {
    #[serde(deserialize_with = "json::or_default")]
    namespace_selector: Selector,
    #[serde(deserialize_with = "json::or_default")]
    object_selector: Selector,
    #[serde(deserialize_with = "json::or_default")]
    resource_rules: Vec<NamedRule>,
    #[serde(deserialize_with = "json::or_default")]
    exclude_resource_rules: Vec<NamedRule>,
    match_policy: MatchPolicy,
}

#[derive(Default, Deserialize, PartialEq)]
enum MatchPolicy {
    #[default]
    Equivalent,
    Exact,
}

/// A rule with the `resourceNames` that only admission policies have.
#[derive(Deserialize)]
#[serde(try_from = "serde_json::Map<String, Value>")]
struct NamedRule {
    rule: Rule,
    names: Vec<String>,
}

pub struct Matching {
    pub rules: Vec<Rule>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub conditions: Vec<MatchCondition>,
}

impl TryFrom<serde_json::Map<String, Value>> for NamedRule {
    type Error = String;

    fn try_from(mut fields: serde_json::Map<String, Value>) -> Result<Self, String> {
        let names = fields.remove("resourceNames").unwrap_or_default();
        let names: Option<_> = json::typed(&names).map_err(|error| error.to_string())?;
        let rule: Rule = json::typed(&fields.into()).map_err(|error| error.to_string())?;
        rule.validate().map_err(|error| error.to_string())?;
        Ok(Self { rule, names: names.unwrap_or_default() })
    }
}

impl Matching {
    pub fn of(
        policy: Match,
        binding: Option<Match>,
        mutates: bool,
        resources: &Resources,
    ) -> Result<Self, Reason> {
        let binding = binding.unwrap_or_default();
        let mut rules: Vec<_> = policy.resource_rules.iter().map(|it| it.rule.clone()).collect();
        for operations in rules.iter_mut().map(|rule| &mut rule.operations).filter(|_| mutates) {
            if operations.contains(&RuleOperation::Any) {
                *operations =
                    vec![RuleOperation::Create, RuleOperation::Update, RuleOperation::Connect];
            }
            if operations.contains(&RuleOperation::Delete) {
                return unsupported(
                    "a mutating policy cannot match DELETE; remove it from the rules",
                );
            }
        }
        if rules.is_empty() {
            return unsupported("its policy needs matchConstraints.resourceRules");
        }
        // Tollgate's own rules take no notice of versions.
        let is_plain = |it: &NamedRule| {
            it.names.is_empty() && !Versions::of(&it.rule, resources).leave_some_out()
        };
        let are_rules_enough = policy.match_policy == MatchPolicy::Equivalent
            && policy.resource_rules.iter().all(is_plain);
        // Each selector may match another of the two objects, so they cannot be joined into one.
        let (object_selector, second) = match policy.object_selector.is_empty() {
            true => (binding.object_selector.clone(), None),
            false => (policy.object_selector.clone(), selecting(&binding.object_selector)),
        };
        let conditions = [
            ("policy-rules", (!are_rules_enough).then(|| policy.inclusions(resources)).flatten()),
            ("policy-exclusions", policy.exclusions(resources)),
            ("binding-rules", binding.inclusions(resources)),
            ("binding-exclusions", binding.exclusions(resources)),
            ("binding-selector", second),
        ];
        let condition = |(name, expression): (&str, Option<String>)| {
            Some(MatchCondition { name: name.into(), expression: expression? })
        };
        Ok(Self {
            rules,
            namespace_selector: policy.namespace_selector.and(binding.namespace_selector),
            object_selector,
            conditions: conditions.into_iter().filter_map(condition).collect(),
        })
    }
}

impl Match {
    fn inclusions(&self, known: &Resources) -> Option<String> {
        self.any_of(&self.resource_rules, Effect::Includes, known)
    }

    fn exclusions(&self, known: &Resources) -> Option<String> {
        let any = self.any_of(&self.exclude_resource_rules, Effect::Excludes, known);
        any.map(|any| format!("!({any})"))
    }

    /// An expression that holds if any of the rules matches. None if there are no rules.
    fn any_of(&self, rules: &[NamedRule], effect: Effect, known: &Resources) -> Option<String> {
        let each: Vec<_> = rules
            .iter()
            .map(|rule| format!("({})", self.expression(rule, effect, known)))
            .collect();
        (!each.is_empty()).then(|| each.join(" || "))
    }

    fn expression(
        &self,
        NamedRule { rule, names }: &NamedRule,
        effect: Effect,
        known: &Resources,
    ) -> String {
        let is_exact = self.match_policy == MatchPolicy::Exact;
        let (target, sub_resource) = match is_exact {
            true => ("request.requestResource", "request.?requestSubResource.orValue('')"),
            false => ("request.resource", "request.?subResource.orValue('')"),
        };
        let resource = |pattern: &String| {
            let (resource, sub) = pattern.split_once('/').unwrap_or((pattern, ""));
            all([
                among(&format!("{target}.resource"), json!([resource])),
                among(sub_resource, json!([sub])),
            ])
        };
        let resources: Vec<_> = rule.resources.iter().map(resource).collect();
        let group = format!("{target}.?group.orValue('')");
        let is_namespaced = format!(
            "(request.?namespace.orValue('') != '' && ({group} != '' || {target}.resource != 'namespaces'))"
        );
        all([
            among("request.operation", json!(rule.operations)),
            match is_exact {
                true => among(&group, json!(rule.api_groups)),
                false => Versions::of(rule, known).test(rule, effect),
            },
            among(&format!("{target}.version"), json!(rule.api_versions)).filter(|_| is_exact),
            Some(format!("({})", resources.join(" || "))),
            (!names.is_empty()).then(|| format!("request.?name.orValue('') in {}", json!(names))),
            match rule.scope {
                Scope::Any => None,
                Scope::Namespaced => Some(is_namespaced),
                Scope::Cluster => Some(format!("!{is_namespaced}")),
            },
        ])
    }
}

/// None if the list holds `*`. A JSON list of strings is a CEL list too, which keeps them text.
fn among(value: &str, list: Value) -> Option<String> {
    (list != json!(["*"])).then(|| format!("{value} in {list}"))
}

fn all(terms: impl IntoIterator<Item = Option<String>>) -> String {
    terms
        .into_iter()
        .flatten()
        .reduce(|all, term| format!("{all} && {term}"))
        .unwrap_or("true".into())
}

/// An expression that holds if the selector matches either object. None for an empty selector.
fn selecting(selector: &Selector) -> Option<String> {
    let written = json!(selector);
    let labels = written["matchLabels"].as_object().into_iter().flatten();
    let labels =
        labels.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    let requirements =
        labels.chain(written["matchExpressions"].as_array().cloned().unwrap_or_default());
    let term = |requirement: Value| {
        let label = format!("it.?metadata.?labels[?{}]", requirement["key"]);
        let is_listed =
            format!("{label}.optMap(value, value in {}).orValue(false)", requirement["values"]);
        Some(match requirement["operator"].as_str() {
            Some("In") => is_listed,
            Some("NotIn") => format!("!{is_listed}"),
            Some("Exists") => format!("{label}.hasValue()"),
            _ => format!("!{label}.hasValue()"),
        })
    };
    let holds = all(requirements.map(term));
    (!selector.is_empty()).then(|| format!("[object, oldObject].exists(it, it != null && {holds})"))
}

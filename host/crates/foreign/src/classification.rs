//! Kyverno and Kubewarden keep a policy's severity and category in annotations, for their reports.
//! This module carries those into the Policies that it becomes.

use tollgate_api::config::Severity;
use tollgate_api::json;

use crate::{Input, Part};

/// The two annotations are `prefix` followed by `severity` and by `category`.
pub fn classified(mut part: Part, input: &Input, prefix: &str) -> Part {
    let annotation =
        |name: &str| &input.value["metadata"]["annotations"][format!("{prefix}{name}")];
    // An annotation is free text, so a word that is no severity is left out and not refused.
    let severity = Some(annotation("severity"))
        .filter(|word| word.is_string() && json::typed::<Severity>(word).is_ok());
    let category = annotation("category").as_str().filter(|text| !text.is_empty());
    if let Part::Policies(policies) | Part::Partly(policies, _) = &mut part {
        for policy in policies {
            if let Some(severity) = severity {
                policy.spec["severity"] = severity.clone();
            }
            if let Some(category) = category {
                policy.spec["category"] = category.into();
            }
        }
    }
    part
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Translated;

    fn spec_with(annotations: Value) -> Value {
        let input = Input::new(1, json!({"metadata": {"annotations": annotations}}));
        match classified(Translated::new("p", json!({})).into(), &input, "a/") {
            Part::Policies(mut policies) => policies[0].spec.take(),
            _ => unreachable!("the part keeps its variant"),
        }
    }

    #[test]
    fn only_a_known_severity_and_a_category_with_text_are_kept() {
        let both = json!({"a/severity": "high", "a/category": "Pod Security"});
        assert_eq!(spec_with(both), json!({"severity": "high", "category": "Pod Security"}));
        assert_eq!(spec_with(json!({"a/severity": "High", "a/category": ""})), json!({}));
        assert_eq!(spec_with(json!({"a/severity": 3, "b/category": "Other"})), json!({}));
        assert_eq!(spec_with(json!(null)), json!({}));
    }
}

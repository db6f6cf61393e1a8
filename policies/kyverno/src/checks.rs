//! Lists a policy's rules for coverage. A rule in CEL counts as each of its validations.

use serde_json::Value;
use tollgate_sdk::interpreter::Checks;

/// Autogen's copies are left out, since they fail under the name of their original.
pub fn of(settings: &Value) -> Checks {
    let mut checks = Checks::of(&[&settings["rules"]]);
    for rule in settings["rules"].as_array().into_iter().flatten() {
        let name = rule["name"].as_str().unwrap_or_default();
        let id = format!("rule {name}");
        let classic = rule["validate"]["cel"]["expressions"].as_array();
        let validations = classic.or(rule["cel"]["validations"].as_array());
        // The one rule of a ValidatingPolicy or a MutatingPolicy has no name.
        match validations.filter(|all| !all.is_empty()) {
            Some(all) if name.is_empty() => checks.add_validations(&format!("{id}: "), "", all),
            Some(all) => checks.add_validations(&format!("{id}: "), &format!("{id}, "), all),
            None if name.is_empty() => checks.add(&id, "its rule", ""),
            None => checks.add(&id, &id, rule["validate"]["message"].as_str().unwrap_or_default()),
        }
    }
    checks
}

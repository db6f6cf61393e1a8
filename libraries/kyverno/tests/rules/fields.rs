//! Every field of a rule is either honoured or refused by name, at any depth.

use serde_json::{Value, json};

use crate::{judge, prepare, request, yaml};

/// These hold the user's own keys.
const FREE_FORM: [&str; 10] = [
    "pattern",
    "anyPattern",
    "patchStrategicMerge",
    "key",
    "value",
    "default",
    "matchLabels",
    "annotations",
    "additionalExtensions",
    "reportProperties",
];

/// These cannot change a verdict. docs/switch/kyverno.md lists them.
const INERT: [&str; 11] = [
    "/skipBackgroundRequests",
    "/reportProperties",
    "/apiGroup",
    "/reason",
    "/cel/generate",
    "/mutateExistingOnPolicyUpdate",
    "/imageRegistryCredentials",
    "/cosignOCI11",
    "/verifyImages/0/type",
    "/rekor/url",
    "/ctlog",
];

/// The pointer of each map that has fields, and of each field.
fn walk(value: &Value, at: &str, maps: &mut Vec<String>, fields: &mut Vec<String>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        walk(item, &format!("{at}/{index}"), maps, fields);
    }
    let Some(members) = value.as_object() else { return };
    maps.extend((!at.ends_with("/imageExtractors")).then(|| at.to_owned()));
    for (key, member) in members {
        fields.push(format!("{at}/{key}"));
        if !FREE_FORM.contains(&key.as_str()) {
            walk(member, &format!("{at}/{key}"), maps, fields);
        }
    }
}

fn changed(value: &Value) -> Value {
    match value {
        Value::Bool(value) => json!(!value),
        Value::Number(number) => json!(number.as_i64().unwrap() + 1),
        Value::String(text) => json!(format!("x{text}")),
        Value::Array(items) => items.iter().map(changed).collect(),
        Value::Object(members) => members.iter().map(|(key, it)| (key, changed(it))).collect(),
        Value::Null => Value::Null,
    }
}

/// What the rule does: its verdict on each of the sample's requests, or why it is refused. A rule
/// that needs a registry or an authorizer has no requests, and its prepared form stands in.
fn behaviour(sample: &Value, rule: &Value) -> String {
    let settings =
        json!({"rules": [rule], "kinds": {"configmaps": "ConfigMap"}, "action": sample["action"]});
    let prepared = match prepare(&settings, rule.get("mutate").is_some()) {
        Ok(prepared) => prepared,
        Err(refusal) => return refusal,
    };
    let Some(requests) = sample["requests"].as_array() else {
        return format!("{:?}", prepared.bytes);
    };
    format!("{:?}", Vec::from_iter(requests.iter().map(|it| judge(&prepared, &request(it)))))
}

fn each_sample(mut check: impl FnMut(&Value, &[String], &[String])) {
    for sample in yaml(include_str!("samples.yaml")).as_array().unwrap() {
        let rule = &sample["rule"];
        let settings = json!({"rules": [rule], "kinds": {"configmaps": "ConfigMap"}});
        assert_eq!(prepare(&settings, rule.get("mutate").is_some()).err(), None);
        let mut maps = Vec::new();
        let mut fields = Vec::new();
        walk(rule, "", &mut maps, &mut fields);
        check(sample, &maps, &fields);
    }
}

#[test]
fn an_invented_key_is_refused_by_name_at_every_level() {
    let mut count = 0;
    each_sample(|sample, maps, _| {
        for pointer in maps {
            let mut rule = sample["rule"].clone();
            rule.pointer_mut(pointer).unwrap()["invented"] = true.into();
            let refusal = behaviour(sample, &rule);
            assert!(refusal.contains("invented is not a field"), "{pointer}: {refusal}");
            count += 1;
        }
    });
    assert!(count > 100, "{count}");
}

#[test]
fn dropping_or_changing_a_field_changes_what_the_rule_does() {
    let mut ignored = Vec::new();
    let mut count = 0;
    each_sample(|sample, _, fields| {
        let rule = &sample["rule"];
        let original = behaviour(sample, rule);
        let has_effect = |pointer: &&String| !INERT.iter().any(|inert| pointer.contains(inert));
        for pointer in fields.iter().filter(has_effect) {
            for edit in [Value::Null, changed(rule.pointer(pointer).unwrap())] {
                let mut edited = rule.clone();
                *edited.pointer_mut(pointer).unwrap() = edit.clone();
                if edited != *rule && behaviour(sample, &edited) == original {
                    ignored.push(format!("rule {}: {pointer} as {edit}", rule["name"]));
                }
                count += 1;
            }
        }
    });
    assert!(ignored.is_empty(), "these edits made no difference:\n{}", ignored.join("\n"));
    assert!(count > 500, "{count}");
}

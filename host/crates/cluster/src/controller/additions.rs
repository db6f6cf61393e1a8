//! This module keeps the selector requirements that other controllers add to Tollgate's entries.
//!
//! AKS and others put theirs back whenever they are removed. So the leader records a digest of each
//! requirement that it writes, and leaves the rest in place. The price is that a requirement added
//! by hand also stays, which is why each one is named in the status of the policies that it narrows.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use tollgate_api::digest::Digest;
use tollgate_plan::split_token;

pub const ANNOTATION: &str = "tollgate.dev/own-selectors";
const SELECTORS: [&str; 2] = ["namespaceSelector", "objectSelector"];
const DIGEST_LENGTH: usize = 8;
/// Recorded for an entry that the leader wrote with no requirement.
const NONE: &str = "none";

/// By path, each entry that has additions.
#[derive(Default)]
pub struct Additions(BTreeMap<String, Added>);

struct Added {
    stored: Value,
    requirements: Vec<Requirement>,
}

#[derive(PartialEq)]
enum Requirement {
    Label { selector: &'static str, key: String, value: Value },
    Expression { selector: &'static str, expression: Value },
}

impl Additions {
    /// The configuration's content as the leader wrote it, and what others have added.
    pub fn split(stored: &DynamicObject) -> (Value, Self) {
        let record = stored.annotations().get(ANNOTATION).map_or("", String::as_str);
        let recorded: BTreeSet<_> = record.split(' ').collect();
        let mut content = stored.data.clone();
        let mut additions = Self::default();
        let entries = content.get_mut("webhooks").and_then(Value::as_array_mut);
        for entry in entries.into_iter().flatten() {
            let (own, requirements): (Vec<_>, Vec<_>) = requirements_of(entry)
                .into_iter()
                .partition(|each| recorded.contains(each.digest(entry).as_str()));
            // Of an entry that was never recorded, nothing says which requirements are the leader's.
            let is_recorded = !own.is_empty() || recorded.contains(digest(entry, NONE).as_str());
            if is_recorded && !requirements.is_empty() {
                let added = Added { stored: entry.clone(), requirements };
                additions.0.insert(path_of(entry).to_owned(), added);
                set_requirements(entry, &own);
            }
        }
        (content, additions)
    }

    /// The annotation that marks all requirements of these entries as the leader's.
    pub fn record<'a>(entries: impl Iterator<Item = &'a Value>) -> String {
        let digests = entries.flat_map(|entry| {
            let own: Vec<_> =
                requirements_of(entry).iter().map(|each| each.digest(entry)).collect();
            if own.is_empty() { vec![digest(entry, NONE)] } else { own }
        });
        digests.collect::<Vec<_>>().join(" ")
    }

    /// The entry with what others have added to it. While that changes nothing, their order stays.
    pub fn restore(&self, entry: &Value) -> Value {
        let mut restored = entry.clone();
        let mut all = requirements_of(entry);
        let Some(Added { stored, requirements }) = self.0.get(path_of(entry)) else {
            return restored;
        };
        all.retain(|own| !requirements.contains(own));
        let in_stored_order = requirements_of(stored);
        let all = all.iter().chain(requirements);
        if all.clone().count() == in_stored_order.len()
            && all.clone().all(|each| in_stored_order.contains(each))
        {
            set_requirements(&mut restored, &in_stored_order);
        } else {
            set_requirements(&mut restored, all);
        }
        restored
    }

    /// For each path, its added requirements in words.
    pub fn describe(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().map(|(path, added)| {
            let words: Vec<_> = added.requirements.iter().map(Requirement::describe).collect();
            (path.clone(), words.join(", "))
        })
    }
}

impl Requirement {
    fn digest(&self, entry: &Value) -> String {
        digest(entry, &self.describe())
    }

    /// It is part of a stored digest, so it must stay the same from one release to the next.
    fn describe(&self) -> String {
        match self {
            Self::Label { selector, key, value } => format!("{selector} {key}={}", text(value)),
            Self::Expression { selector, expression } => {
                let values = expression["values"].as_array().into_iter().flatten().map(text);
                let words = [*selector, text(&expression["key"]), text(&expression["operator"])];
                words.into_iter().chain(values).collect::<Vec<_>>().join(" ")
            }
        }
    }
}

fn digest(entry: &Value, requirement: &str) -> String {
    let mut digest = Digest::of(format!("{} {requirement}", path_of(entry))).short();
    digest.truncate(DIGEST_LENGTH);
    digest
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Without the token, so that additions outlast a change of it.
fn path_of(entry: &Value) -> &str {
    split_token(text(&entry["clientConfig"]["service"]["path"])).1
}

fn requirements_of(entry: &Value) -> Vec<Requirement> {
    let mut all = Vec::new();
    for selector in SELECTORS {
        for (key, value) in entry[selector]["matchLabels"].as_object().into_iter().flatten() {
            all.push(Requirement::Label { selector, key: key.clone(), value: value.clone() });
        }
        for expression in entry[selector]["matchExpressions"].as_array().into_iter().flatten() {
            all.push(Requirement::Expression { selector, expression: expression.clone() });
        }
    }
    all
}

fn set_requirements<'a>(entry: &mut Value, all: impl IntoIterator<Item = &'a Requirement>) {
    SELECTORS.into_iter().for_each(|selector| entry[selector] = json!({}));
    for requirement in all {
        match requirement {
            Requirement::Label { selector, key, value } => {
                entry[selector]["matchLabels"][key] = value.clone();
            }
            Requirement::Expression { selector, expression } => {
                match &mut entry[selector]["matchExpressions"] {
                    Value::Array(list) => list.push(expression.clone()),
                    absent => *absent = json!([expression]),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::api::ObjectMeta;

    use super::*;

    fn entry(path: &str, labels: &Value) -> Value {
        let selector = if labels.is_null() { json!({}) } else { json!({"matchLabels": labels}) };
        let client = json!({"service": {"path": path}});
        json!({"clientConfig": client, "namespaceSelector": selector, "objectSelector": {}})
    }

    /// A configuration in which the leader wrote one entry, and that now holds another.
    fn stored(written: Option<&Value>, now: &Value) -> DynamicObject {
        let record = [(ANNOTATION.into(), Additions::record(written.into_iter()))];
        let metadata = ObjectMeta { annotations: Some(record.into()), ..ObjectMeta::default() };
        DynamicObject { types: None, metadata, data: json!({"webhooks": [now]}) }
    }

    #[test]
    fn what_another_controller_adds_outlasts_an_edit_and_a_new_token() {
        let path = |token: &str| format!("/token/{}/a", token.repeat(32));
        for (own, with_addition) in [
            (json!({"own": "1"}), json!({"own": "1", "added": "2"})),
            (Value::Null, json!({"added": "2"})),
        ] {
            let written = entry(&path("a"), &own);
            let now = entry(&path("a"), &with_addition);
            let (content, additions) = Additions::split(&stored(Some(&written), &now));
            assert_eq!(content["webhooks"][0], written);
            let described: Vec<_> = additions.describe().collect();
            assert_eq!(described, [("/a".into(), "namespaceSelector added=2".into())]);
            let edited = additions.restore(&entry(&path("b"), &json!({"new": "3"})));
            assert_eq!(edited, entry(&path("b"), &json!({"new": "3", "added": "2"})));
        }
    }

    #[test]
    fn an_entry_that_was_never_recorded_is_all_the_leaders() {
        let now = entry("/a", &json!({"old": "1"}));
        let (content, additions) = Additions::split(&stored(None, &now));
        assert_eq!(content["webhooks"][0], now);
        assert_eq!(additions.describe().count(), 0);
    }
}

//! This module parses label and field selectors in their text form, as in `kubectl get -l`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use tollgate_api::config::Selector;
use tollgate_api::json;
use tollgate_api::review::Labels;

const MAX_BYTES: usize = 16 << 10;
/// Each key in a field selector is one more pass over an object.
const MAX_FIELD_KEYS: usize = 64;

/// One requirement and the comma after it.
static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u) ^ \s* (?:
        ! \s* (?<absent> [\w./-]+ )
        | (?<key> [\w./-]+ ) (?:
            \s* (?<sign> ==? | != ) \s* (?<value> [\w.-]* )
            | \s+ (?<set> in | notin ) \s* \( (?<values> [\w.,\s-]* ) \)
        )?
    ) \s* (?: , | $ )";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Debug, thiserror::Error)]
#[error("invalid selector at {0:?}")]
pub struct SelectorError(String);

pub struct Selectors {
    labels: Selector,
    fields: Vec<Field>,
}

struct Field {
    path: String,
    value: String,
    is_equal: bool,
}

impl Selectors {
    pub fn parse(labels: &str, fields: &str) -> Result<Self, SelectorError> {
        if labels.len() + fields.len() > MAX_BYTES {
            return Err(SelectorError("its first 16 KiB".into()));
        }
        let fields = fields.split(',').filter(|text| !text.trim().is_empty()).map(Field::parse);
        let fields: Vec<_> = fields.collect::<Result<_, _>>()?;
        if fields.iter().flat_map(|field| field.path.split('.')).count() > MAX_FIELD_KEYS {
            return Err(SelectorError(format!("its first {MAX_FIELD_KEYS} keys of fields")));
        }
        Ok(Self { labels: label_selector(labels)?, fields })
    }

    pub fn holds(&self, object: &[u8]) -> bool {
        (self.labels.is_empty() || self.labels.matches(&Labels::of(object).unwrap_or_default()))
            && self.fields.iter().all(|field| field.holds(object))
    }
}

fn label_selector(text: &str) -> Result<Selector, SelectorError> {
    let mut rest = text.trim();
    let mut requirements = Vec::new();
    while !rest.is_empty() {
        let found = REQUIREMENT.captures(rest).ok_or_else(|| SelectorError(rest.into()))?;
        let part = |name| found.name(name).map(|part| part.as_str());
        let operator = match (part("absent"), part("sign").or(part("set"))) {
            (Some(_), _) => "DoesNotExist",
            (None, None) => "Exists",
            (None, Some("!=" | "notin")) => "NotIn",
            (None, Some(_)) => "In",
        };
        let list = part("value").or(part("values"));
        let values: Vec<_> = list.iter().flat_map(|list| list.split(',')).map(str::trim).collect();
        let key = part("absent").or(part("key"));
        requirements.push(json!({"key": key, "operator": operator, "values": values}));
        rest = &rest[found[0].len()..];
    }
    serde_json::from_value(json!({"matchExpressions": requirements}))
        .map_err(|_| SelectorError(text.into()))
}

impl Field {
    fn parse(text: &str) -> Result<Self, SelectorError> {
        let (path, value) = text.split_once('=').ok_or_else(|| SelectorError(text.into()))?;
        Ok(Self {
            path: path.trim_end_matches('!').trim().to_owned(),
            value: value.strip_prefix('=').unwrap_or(value).trim().to_owned(),
            is_equal: !path.ends_with('!'),
        })
    }

    fn holds(&self, object: &[u8]) -> bool {
        let found = self.path.split('.').try_fold(object, json::member);
        let is_equal = match found.and_then(|json| serde_json::from_slice(json).ok()) {
            Some(Value::String(text)) => text == self.value,
            Some(other) => serde_json::from_str::<Value>(&self.value).is_ok_and(|v| v == other),
            // The API server leaves out a field that has its type's zero value.
            None => ["", "false", "0"].contains(&self.value.as_str()),
        };
        is_equal == self.is_equal
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &[u8] = br#"{"metadata": {"name": "web", "labels": {"app": "shop", "a.io/b": ""}},
        "spec": {"hostPID": true}}"#;

    #[test]
    fn selects_as_kubectl_does() {
        for (labels, fields, expected) in [
            ("", "", true),
            ("app=shop, a.io/b", "", true),
            ("app == shop,!tier,tier!=x,a.io/b=", "", true),
            ("app in (a, shop),tier notin (x)", "", true),
            ("app notin (a,shop)", "", false),
            ("app,tier", "", false),
            ("!app", "", false),
            ("", "metadata.name=web,spec.hostPID==true,spec.nodeName=", true),
            ("", "spec.hostNetwork=false", true),
            ("app", "metadata.name!=web", false),
        ] {
            let selection = Selectors::parse(labels, fields).unwrap();
            assert_eq!(selection.holds(POD), expected, "{labels} {fields}");
        }
    }

    #[test]
    fn refuses_what_it_cannot_read() {
        for (labels, fields) in [("app>1", ""), ("app in shop", ""), ("=x", ""), ("", "name")] {
            assert!(Selectors::parse(labels, fields).is_err(), "{labels} {fields}");
        }
        assert!(Selectors::parse("", &"a.b=c,".repeat(32)).is_ok());
        assert!(Selectors::parse("", &"a.b=c,".repeat(33)).is_err());
    }
}

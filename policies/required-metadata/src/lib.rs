//! Requires labels and annotations, with values that match patterns.

use std::collections::BTreeMap;

use regex_lite::Regex;
use serde::de::IgnoredAny;
use tollgate_sdk::prelude::*;

/// Each key's pattern. Null, like empty text, accepts any value.
type Required = BTreeMap<String, Option<Pattern>>;
type Entries = Option<BTreeMap<String, Option<String>>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    labels: Required,
    annotations: Required,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern {
    source: String,
    whole: Option<Regex>,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|e| format!("{source:?} is not a regular expression: {e}"))
        };
        // `a)|(b` is no expression, but would become one between the anchors, and escape them.
        if source.split_once(')').is_some_and(|(_, rest)| rest.contains('(')) {
            compile(&source)?;
        }
        let whole =
            (!source.is_empty()).then(|| compile(&format!(r"\A(?:{source})\z"))).transpose()?;
        Ok(Self { source, whole })
    }
}

#[derive(Deserialize)]
struct Object {
    metadata: Option<Metadata>,
}

#[derive(Default, Deserialize)]
struct Metadata {
    labels: Entries,
    annotations: Entries,
}

#[policy(
    validate,
    check = check,
    settings_schema = "settings.schema.json",
    reads = ["/metadata/labels", "/metadata/annotations"],
)]
fn required_metadata(request: &Request, settings: &Settings) -> Result<Verdict> {
    let Some(object) = request.object::<Object>()? else { return Ok(allow()) };
    let new = object.metadata.unwrap_or_default();
    let mut violations = missing("labels", &settings.labels, &new.labels);
    violations.extend(missing("annotations", &settings.annotations, &new.annotations));
    if violations.is_empty() {
        return Ok(allow());
    }

    let Some(old) = request.old_object::<Object>()? else {
        // An Eviction, a Binding or the options of a CONNECT is a command, and is never stored.
        let stored = request.envelope()?.sub_resource.is_empty();
        return Ok(if stored { Verdict::from_violations(violations) } else { allow() });
    };
    let old = old.metadata.unwrap_or_default();
    if differs(&settings.labels, &old.labels, &new.labels)
        || differs(&settings.annotations, &old.annotations, &new.annotations)
    {
        Ok(Verdict::from_violations(violations))
    } else if request.pod::<IgnoredAny>()?.is_some() {
        request.judge_pod(violations)
    } else {
        Ok(allow())
    }
}

/// The messages leave values out, because denials are logged and an annotation may hold a secret.
fn missing(field: &str, required: &Required, entries: &Entries) -> Vec<String> {
    let violation = |(key, pattern): (&String, &Option<Pattern>)| {
        let pattern = pattern.as_ref().and_then(|p| Some((&p.source, p.whole.as_ref()?)));
        let problem = match (value(entries, key), pattern) {
            (None, None) => "is required".into(),
            (None, Some((source, _))) => format!("is required and must match `{source}`"),
            (Some(value), Some((source, whole))) if !whole.is_match(value) => {
                format!("must match `{source}`")
            }
            (Some(_), _) => return None,
        };
        Some(format!("metadata.{field}[{key:?}] {problem}"))
    };
    required.iter().filter_map(violation).collect()
}

fn differs(required: &Required, old: &Entries, new: &Entries) -> bool {
    required.keys().any(|key| value(old, key) != value(new, key))
}

/// The API server stores a null value as empty text.
fn value<'a>(entries: &'a Entries, key: &str) -> Option<&'a str> {
    Some(entries.as_ref()?.get(key)?.as_deref().unwrap_or_default())
}

fn check(settings: &Settings) -> Result<()> {
    if settings.labels.is_empty() && settings.annotations.is_empty() {
        return Err("nothing to check: set labels or annotations".into());
    }
    Ok(())
}

#[cfg(test)]
mod tests;

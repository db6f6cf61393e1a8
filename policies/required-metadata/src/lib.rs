//! Requires labels and annotations, with values that match patterns.

mod pattern;

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use tollgate_sdk::prelude::*;

use self::pattern::Pattern;

/// With this many the host snapshots the configured policy anyway, so more work at load is free.
const MANY_PATTERNS: usize = 8;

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
        let pattern = pattern.as_ref().filter(|pattern| !pattern.source.is_empty());
        let problem = match (value(entries, key), pattern) {
            (None, None) => "is required".into(),
            (None, Some(Pattern { source, .. })) => {
                format!("is required and must match `{source}`")
            }
            (Some(value), Some(pattern)) if !pattern.matches(value) => {
                format!("must match `{}`", pattern.source)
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
    let patterns = settings.labels.values().chain(settings.annotations.values()).flatten();
    if patterns.clone().filter(|pattern| !pattern.source.is_empty()).count() >= MANY_PATTERNS {
        patterns.for_each(Pattern::speed_up);
    }
    Ok(())
}

#[cfg(test)]
mod tests;

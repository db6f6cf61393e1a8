//! The operators of conditions.

use std::borrow::Cow;
use std::cmp::Ordering;

use tollgate_cel::Value::{self, List, Null};
use tollgate_kubernetes::wildcard;

use super::json::{self, Json};
use super::pattern::scalar;
use super::units;
use crate::document::Operator;

pub fn compare(operator: Operator, key: Value, value: Value) -> bool {
    match operator {
        Operator::Equals => equal(key, value) == Some(true),
        Operator::NotEquals => equal(key, value) == Some(false),
        Operator::AnyIn => among(key, value).is_some_and(|found| found.some_are_in),
        Operator::AllIn => all_among(key, value).is_some_and(|found| !found.some_are_out),
        Operator::AnyNotIn => any_not_among(key, value),
        Operator::AllNotIn => all_among(key, value).is_some_and(|found| !found.some_are_in),
        Operator::In => is_in(key, value) == Some(true),
        Operator::NotIn => is_in(key, value) == Some(false),
        Operator::GreaterThan => order(key, value).is_some_and(Ordering::is_gt),
        Operator::GreaterThanOrEquals => order(key, value).is_some_and(Ordering::is_ge),
        Operator::LessThan => order(key, value).is_some_and(Ordering::is_lt),
        Operator::LessThanOrEquals => order(key, value).is_some_and(Ordering::is_le),
        Operator::DurationGreaterThan => as_durations(key, value).is_some_and(Ordering::is_gt),
        Operator::DurationGreaterThanOrEquals => {
            as_durations(key, value).is_some_and(Ordering::is_ge)
        }
        Operator::DurationLessThan => as_durations(key, value).is_some_and(Ordering::is_lt),
        Operator::DurationLessThanOrEquals => as_durations(key, value).is_some_and(Ordering::is_le),
    }
}

/// A number is so many seconds.
fn as_durations(key: Value, value: Value) -> Option<Ordering> {
    let length = |it: Value| {
        it.as_number()
            .map(|seconds| (seconds as i64).saturating_mul(1_000_000_000))
            .or_else(|| units::duration(it.text()))
    };
    Some(length(key)?.cmp(&length(value)?))
}

/// The same, if one of them is written as a duration and neither is `"0"`.
fn if_durations(key: Value, value: Value) -> Option<Ordering> {
    let texts = [key.as_text(), value.as_text()];
    as_durations(key, value).filter(|_| texts != [None; 2] && !texts.contains(&Some("0")))
}

fn as_number(value: Value) -> Option<f64> {
    value.as_number().or_else(|| value.as_text()?.parse().ok())
}

/// None where neither `Equals` nor `NotEquals` holds.
fn equal(key: Value, value: Value) -> Option<bool> {
    match (key, value) {
        (Null, _) => None,
        (Value::String(_), _) if let Some(order) = if_durations(key, value) => Some(order.is_eq()),
        (Value::String(key), Value::String(value)) => {
            match units::quantity(key).filter(|_| !value.is_empty()) {
                Some(amount) => Some(amount == units::quantity(value)?),
                None => Some(wildcard::matches(value, key)),
            }
        }
        _ if let Some(number) = key.as_number() => Some(as_number(value) == Some(number)),
        _ => Some(key.same(value)),
    }
}

fn order(key: Value, value: Value) -> Option<Ordering> {
    let version = |it: Value| it.text().parse::<semver::Version>().ok();
    if_durations(key, value)
        .or_else(|| Some(units::quantity(key.text())?.cmp(&units::quantity(value.text())?)))
        .or_else(|| if_durations(Value::Double(as_number(key)?), value))
        .or_else(|| as_number(key)?.partial_cmp(&as_number(value)?))
        .or_else(|| Some(version(key)?.cmp_precedence(&version(value)?)))
}

fn as_text(value: Value<'_>) -> Cow<'_, str> {
    json::scalar_text(value).unwrap_or_else(|| {
        if value.is_null() { "<nil>".into() } else { json::printed(value).unwrap_or_default() }
    })
}

/// Where some keys are, with regard to some values.
#[derive(Default)]
struct Found {
    some_are_in: bool,
    some_are_out: bool,
}

/// None if the keys and the values cannot be compared.
fn among(key: Value, value: Value) -> Option<Found> {
    let is_list = matches!(key, List(_));
    let keys = match &key {
        List(keys) => keys,
        Null | Value::Map(_) => return None,
        scalar => std::slice::from_ref(scalar),
    };
    let each = |is_in: &dyn Fn(&str) -> bool| {
        let mut found = Found::default();
        for key in keys {
            match is_in(&as_text(*key)) {
                true => found.some_are_in = true,
                false => found.some_are_out = true,
            }
        }
        Some(found)
    };
    let is_the_only_key = |text: &str| match keys {
        [only] if is_list => as_text(*only) == text,
        [only] => wildcard::matches(text, &as_text(*only)),
        _ => false,
    };
    let values: Vec<Cow<str>> = match value {
        List(_) if keys.is_empty() => Vec::new(),
        List(items) => items.iter().copied().map(as_text).collect(),
        Value::String(text) if is_the_only_key(text) => return each(&|_| true),
        Value::String(text) if scalar::range(text, "-").is_some() => {
            return each(&|key| scalar::fits(Value::String(key), value));
        }
        Value::String(text) => {
            let values = listed_in(text)?;
            if !is_list {
                return each(&|key| values.iter().any(|value| value == key));
            }
            values
        }
        _ => vec![json::scalar_text(value).filter(|_| is_list)?],
    };
    // As in Kyverno, either side may hold the wildcards.
    each(&|key| {
        values.iter().any(|value| wildcard::matches(value, key) || wildcard::matches(key, value))
    })
}

/// The strings of a list that is written as JSON. Text that is no JSON is one string itself.
fn listed_in(text: &str) -> Option<Vec<Cow<'_, str>>> {
    let Ok(tree) = serde_json::from_slice::<serde_json::Value>(text.as_bytes()) else {
        return Some(vec![text.into()]);
    };
    tree.as_array()?.iter().map(|item| Some(item.as_str()?.to_owned().into())).collect()
}

/// A list of keys cannot be compared with a bare number or boolean here.
fn all_among(key: Value, value: Value) -> Option<Found> {
    let can_compare = !matches!(key, List(_)) || matches!(value, List(_) | Value::String(_));
    can_compare.then(|| among(key, value))?
}

/// In a list of keys, one that is no amount is neither in a range nor outside it.
fn any_not_among(key: Value, value: Value) -> bool {
    match (key, scalar::range(value.text(), "-")) {
        (List(keys), Some((low, high))) => {
            let outside = format!("{low}!-{high}");
            keys.iter()
                .any(|key| scalar::fits(Value::String(&as_text(*key)), Value::String(&outside)))
        }
        _ => among(key, value).is_some_and(|found| found.some_are_out),
    }
}

/// The older `In` takes no ranges, and no wildcards for a list of keys.
fn is_in(key: Value, value: Value) -> Option<bool> {
    let listed = || match value {
        List(items) => items.iter().map(|item| item.as_text().map(String::from)).collect(),
        _ => serde_json::from_slice::<Vec<String>>(value.as_text()?.as_bytes()).ok(),
    };
    match (key, value) {
        (List([only]), Value::String(_)) if only.same(value) => Some(true),
        (List(_), _) => {
            listed().map(|values| key.texts().all(|key| values.iter().any(|value| value == key)))
        }
        (_, List(_)) => among(key, value).map(|found| found.some_are_in),
        _ if wildcard::matches(value.as_text()?, &json::scalar_text(key)?) => Some(true),
        _ => Some(listed()?.contains(&json::scalar_text(key)?.into())),
    }
}

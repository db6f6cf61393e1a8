//! The conditions of `preconditions` and `deny`, and their operators.

use std::cmp::Ordering;

use tollgate_cel::Value::{self, List, Null};
use tollgate_kubernetes::wildcard;

use super::error::Result;
use super::json::{self, Json};
use super::pattern::scalar;
use super::scope::Scope;
use super::units;
use super::variables::fill;
use crate::document::{Condition, Conditions, Operator};

/// The messages of the conditions that hold, or None if the whole does not.
pub fn check<'a>(scope: Scope<'a>, conditions: &'a Conditions) -> Result<Option<Vec<&'a str>>> {
    let message_if_held = |condition: &'a Condition| -> Result<Option<&'a str>> {
        let key = fill(scope, condition.key.as_ref())?;
        let value = fill(scope, condition.value.as_ref())?;
        Ok(compare(condition.operator, key, value).then_some(condition.message.as_str()))
    };
    let mut any = conditions.any.iter().flatten();
    let first = any.find_map(|it| message_if_held(it).transpose()).transpose()?;
    let mut messages = Vec::from_iter(first);
    for condition in &conditions.all {
        let Some(message) = message_if_held(condition)? else { return Ok(None) };
        messages.push(message);
    }
    messages.retain(|message| !message.is_empty());
    Ok((first.is_some() || conditions.any.is_none()).then_some(messages))
}

pub fn hold<'a>(scope: Scope<'a>, conditions: &'a Conditions) -> Result<bool> {
    Ok(check(scope, conditions)?.is_some())
}

fn compare(operator: Operator, key: Value, value: Value) -> bool {
    match operator {
        Operator::Equals => equal(key, value) == Some(true),
        Operator::NotEquals => equal(key, value) == Some(false),
        Operator::AnyIn => among(key, value).is_some_and(|each| each.contains(&true)),
        Operator::AllIn => all_among(key, value, true),
        Operator::AnyNotIn => any_not_among(key, value),
        Operator::AllNotIn => all_among(key, value, false),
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

fn as_text(value: Value) -> String {
    json::scalar_text(value).unwrap_or_else(|| {
        if value.is_null() { "<nil>".into() } else { json::printed(value).unwrap_or_default() }
    })
}

/// For each of the keys, whether it is among the values. None if they cannot be compared.
fn among(key: Value, value: Value) -> Option<Vec<bool>> {
    let is_list = matches!(key, List(_));
    let keys = if is_list {
        key.items().iter().copied().map(as_text).collect()
    } else {
        vec![json::scalar_text(key)?]
    };
    let each = |test: &dyn Fn(&str) -> bool| Some(keys.iter().map(|key| test(key)).collect());
    let values = match value {
        List(items) => items.iter().copied().map(as_text).collect(),
        Value::String(text)
            if keys == [text] || (!is_list && wildcard::matches(text, &keys[0])) =>
        {
            return Some(vec![true]);
        }
        Value::String(text) if scalar::range(text, "-").is_some() => {
            return each(&|key| scalar::fits(Value::String(key), value));
        }
        Value::String(text) => {
            let values: Vec<String> = match serde_json::from_str(text) {
                Ok(tree) => serde_json::from_value(tree).ok()?,
                Err(_) => vec![text.into()],
            };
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

/// A list of keys cannot be compared with a bare number or boolean here.
fn all_among(key: Value, value: Value, wanted: bool) -> bool {
    let can_compare = !matches!(key, List(_)) || matches!(value, List(_) | Value::String(_));
    can_compare && among(key, value).is_some_and(|each| !each.contains(&!wanted))
}

/// In a list of keys, one that is no amount is neither in a range nor outside it.
fn any_not_among(key: Value, value: Value) -> bool {
    match (key, scalar::range(value.text(), "-")) {
        (List(keys), Some((low, high))) => {
            let outside = format!("{low}!-{high}");
            keys.iter()
                .any(|key| scalar::fits(Value::String(&as_text(*key)), Value::String(&outside)))
        }
        _ => among(key, value).is_some_and(|each| each.contains(&false)),
    }
}

/// The older `In` takes no ranges, and no wildcards for a list of keys.
fn is_in(key: Value, value: Value) -> Option<bool> {
    let listed = || match value {
        List(items) => items.iter().map(|item| item.as_text().map(String::from)).collect(),
        _ => serde_json::from_str::<Vec<String>>(value.as_text()?).ok(),
    };
    match (key, value) {
        (List([only]), Value::String(_)) if only.same(value) => Some(true),
        (List(_), _) => {
            listed().map(|values| key.texts().all(|key| values.iter().any(|value| value == key)))
        }
        (_, List(_)) => among(key, value).map(|each| each[0]),
        _ if wildcard::matches(value.as_text()?, &json::scalar_text(key)?) => Some(true),
        _ => Some(listed()?.contains(&json::scalar_text(key)?)),
    }
}

//! Whether one value fits a pattern's leaf, such as `>=2 & <8Gi | ?*`.

use std::cmp::Ordering;

use tollgate_cel::Value::{self, Bool, Null};
use tollgate_kubernetes::wildcard;

use crate::interpreter::json::{self, Json};
use crate::interpreter::units;

pub fn fits(value: Value, pattern: Value) -> bool {
    match (pattern, value) {
        (Value::String(pattern), _) => {
            value.as_text() == Some(pattern)
                || pattern.split('|').any(|choice| {
                    choice.split('&').all(|term| fits_term(value, term.trim_matches(' ')))
                })
        }
        (Null, _) => {
            matches!(value, Null | Bool(false) | Value::String(""))
                || value.as_number() == Some(0.0)
        }
        (Bool(_), _) => value.same(pattern),
        (_, Value::String(text)) => {
            pattern.as_number().is_some_and(|number| text.parse() == Ok(number))
        }
        _ => pattern.as_number().is_some() && value.same(pattern),
    }
}

/// The ends of `1-5`, or with `!-` between them those of its opposite.
pub fn range<'a>(term: &'a str, between: &str) -> Option<(&'a str, &'a str)> {
    let is_end = |text: &str| {
        let number = text
            .strip_prefix(['-', '+'])
            .unwrap_or(text)
            .trim_end_matches(|it: char| it.is_ascii_alphabetic());
        number
            .splitn(2, '.')
            .all(|digits| !digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit()))
    };
    let mut splits =
        term.match_indices(between).map(|(at, _)| (&term[..at], &term[at + between.len()..]));
    splits.find(|(low, high)| is_end(low) && is_end(high))
}

fn fits_term(value: Value, term: &str) -> bool {
    let sign = [">=", "<=", ">", "<", "!"]
        .into_iter()
        .find(|sign| term.len() > 1 && term.starts_with(sign));
    match sign {
        Some(sign) => compares(value, sign, term[sign.len()..].trim()),
        None if let Some((low, high)) = range(term, "!-") => {
            compares(value, "<", low) || compares(value, ">", high)
        }
        None if let Some((low, high)) = range(term, "-") => {
            compares(value, ">=", low) && compares(value, "<=", high)
        }
        None => compares(value, "", term.trim()),
    }
}

fn compares(value: Value, sign: &str, operand: &str) -> bool {
    let text = json::scalar_text(value);
    // A missing value counts as zero beside a duration or a quantity.
    let amount = text.as_deref().or(value.is_null().then_some("0"));
    let order = |read: fn(&str) -> Option<i128>| {
        read(operand).and_then(|operand| Some(read(amount?)?.cmp(&operand)))
    };
    match (order(|it| units::duration(it).map(i128::from)).or_else(|| order(units::quantity)), sign)
    {
        (Some(order), "") => order.is_eq(),
        (Some(order), "!") => order.is_ne(),
        (Some(order), _) => satisfies(order, sign),
        (None, "" | "!") => {
            text.is_some_and(|text| wildcard::matches(operand, &text) == sign.is_empty())
        }
        (None, _) => false,
    }
}

pub fn satisfies(order: Ordering, sign: &str) -> bool {
    sign.contains(match order {
        Ordering::Less => '<',
        Ordering::Equal => '=',
        Ordering::Greater => '>',
    })
}

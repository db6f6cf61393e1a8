//! Whether one value fits a pattern's leaf, such as `>=2 & <8Gi | ?*`.

use std::cmp::Ordering;

use tollgate_cel::Value::{self, Bool, Null};
use tollgate_json::same_text;
use tollgate_kubernetes::wildcard;

use crate::interpreter::json::{self, Json};
use crate::interpreter::units;

pub fn fits(value: Value, pattern: Value) -> bool {
    match (pattern, value) {
        (Value::String(pattern), _) => {
            value.as_text().is_some_and(|text| same_text(text, pattern))
                || fits_choices(value, pattern)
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

fn fits_choices(value: Value, pattern: &str) -> bool {
    if !pattern.bytes().any(|byte| matches!(byte, b'|' | b'&' | b' ')) {
        return fits_term(value, pattern);
    }
    pattern
        .split('|')
        .any(|choice| choice.split('&').all(|term| fits_term(value, term.trim_matches(' '))))
}

/// The ends of `1-5`, or with `!-` between them those of its opposite.
pub fn range<'a>(term: &'a str, between: &str) -> Option<(&'a str, &'a str)> {
    if !units::may_be_amount(term) || !term.bytes().any(|byte| byte == b'-') {
        return None;
    }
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
    let sign = match term.as_bytes() {
        [b'>' | b'<', b'=', ..] => Some(&term[..2]),
        [b'>' | b'<' | b'!', _, ..] => Some(&term[..1]),
        _ => None,
    };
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
    let order = amount.filter(|_| units::may_be_amount(operand)).and_then(|it| order(it, operand));
    match (order, sign) {
        (Some(order), "") => order.is_eq(),
        (Some(order), "!") => order.is_ne(),
        (Some(order), _) => satisfies(order, sign),
        (None, "" | "!") => {
            text.is_some_and(|text| wildcard::matches(operand, &text) == sign.is_empty())
        }
        (None, _) => false,
    }
}

/// As durations, or else as quantities.
fn order(amount: &str, operand: &str) -> Option<Ordering> {
    let as_durations = || Some(units::duration(operand)?.cmp(&units::duration(amount)?));
    let as_quantities = || Some(units::quantity(operand)?.cmp(&units::quantity(amount)?));
    as_durations().or_else(as_quantities).map(Ordering::reverse)
}

pub fn satisfies(order: Ordering, sign: &str) -> bool {
    sign.contains(match order {
        Ordering::Less => '<',
        Ordering::Equal => '=',
        Ordering::Greater => '>',
    })
}

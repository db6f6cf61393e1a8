//! The builtins on strings. As in OPA, offsets and lengths count code points.

use std::borrow::Cow;

use tollgate_go::printf::{self, Operand};

use super::{Call, Outcome};
use crate::value::Value;

/// The part of the first argument that `pick` chooses, given the second.
pub fn trimmed<'a>(call: &Call<'_, 'a>, pick: for<'t> fn(&'t str, &str) -> &'t str) -> Outcome<'a> {
    let other = call.str(1)?;
    Some(Value::String(call.text(0)?.part(|text| pick(text, other))))
}

pub fn trim_left<'t>(text: &'t str, cutset: &str) -> &'t str {
    text.trim_start_matches(|character| cutset.contains(character))
}

pub fn trim_right<'t>(text: &'t str, cutset: &str) -> &'t str {
    text.trim_end_matches(|character| cutset.contains(character))
}

pub fn concat<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    Some(strings(call[1].items()?)?.join(call.str(0)?).into())
}

fn strings<'v>(items: &'v [Value]) -> Option<Vec<&'v str>> {
    items.iter().map(Value::as_str).collect()
}

pub fn index_of<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let text = call.str(0)?;
    let found = text.find(call.str(1).filter(|it| !it.is_empty())?);
    Some(found.map_or(Value::Int(-1), |at| text[..at].chars().count().into()))
}

/// Matches may overlap.
pub fn indexes_of<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let text = call.str(0)?;
    let wanted = call.str(1).filter(|it| !it.is_empty())?;
    let starts = text.char_indices().enumerate();
    let found = starts.filter(|(_, (at, _))| text[*at..].starts_with(wanted));
    Some(Value::array(found.map(|(index, _)| index.into())))
}

pub fn substring<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let start = u64::try_from(call[1].as_i64()?).ok()?;
    let length = u64::try_from(call[2].as_i64()?).unwrap_or(u64::MAX);
    let offset = |text: &str, count: u64| {
        // A character has at least one byte.
        if count >= text.len() as u64 {
            return text.len();
        }
        let count = count as usize;
        text.char_indices().nth(count).map_or(text.len(), |(at, _)| at)
    };
    Some(Value::String(call.text(0)?.part(|text| {
        let rest = &text[offset(text, start)..];
        &rest[..offset(rest, length)]
    })))
}

/// Go maps each character to one character, whatever its neighbours are.
pub fn lower<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let text = call.str(0)?;
    if text.is_ascii() {
        return Some(text.to_ascii_lowercase().into());
    }
    Some(text.chars().filter_map(|it| it.to_lowercase().next()).collect::<String>().into())
}

pub fn upper<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let single = |character: char| {
        let mut upper = character.to_uppercase();
        if upper.len() == 1 { upper.next().unwrap_or(character) } else { character }
    };
    Some(call.str(0)?.chars().map(single).collect::<String>().into())
}

pub fn split<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let text = call.text(0)?;
    let separator = call.str(1)?;
    let value = |piece| Value::String(text.piece(piece));
    Some(match single_character(separator) {
        Some(separator) => Value::array(text.split(separator).map(value)),
        None => {
            let pieces = text.split(separator);
            Value::array(pieces.filter(|it| !(separator.is_empty() && it.is_empty())).map(value))
        }
    })
}

/// A search for one character needs none of the tables that a search for a string builds first.
fn single_character(text: &str) -> Option<char> {
    if let [byte] = text.as_bytes() { Some(char::from(*byte)) } else { None }
}

pub fn replace<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let text = call.text(0)?;
    let old = call.str(1)?;
    let new = call.str(2)?;
    // Templates take the unit off a quantity in this way, and that needs no search and no copy.
    if let (Some(first), Some(number), "") = (old.as_bytes().first(), text.strip_suffix(old), new)
        && !number.as_bytes().contains(first)
    {
        return Some(Value::String(text.piece(number)));
    }
    Some(text.replace(old, new).into())
}

/// Makes one pass. Where several keys match, the first in order wins, as in Go's `Replacer`.
pub fn replace_many<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let entries = call[0].as_object()?.entries().iter();
    let pairs: Vec<_> =
        entries.map(|(old, new)| old.as_str().zip(new.as_str())).collect::<Option<_>>()?;
    let mut rest = call.str(1)?;
    let mut out = String::new();
    let mut matched_empty = false;
    loop {
        let fits = |old: &str| rest.starts_with(old) && !(matched_empty && old.is_empty());
        if let Some((old, new)) = pairs.iter().find(|(old, _)| fits(old)) {
            out.push_str(new);
            rest = &rest[old.len()..];
            matched_empty = old.is_empty();
            continue;
        }
        let Some(character) = rest.chars().next() else { return Some(out.into()) };
        out.push(character);
        rest = &rest[character.len_utf8()..];
        matched_empty = false;
    }
}

fn one_or_many<'v>(value: &'v Value) -> Option<Vec<&'v str>> {
    strings(value.items().unwrap_or(std::slice::from_ref(value)))
}

/// Whether the test holds of one text and any of the strings.
fn holds_of_any<'a>(text: &str, strings: &Value, test: fn(&str, &str) -> bool) -> Outcome<'a> {
    let mut strings = strings.items().unwrap_or(std::slice::from_ref(strings)).iter();
    strings.try_fold(false, |found, it| Some(test(text, it.as_str()?) || found)).map(Value::Bool)
}

pub fn any_prefix_match<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    if let Some(text) = call.str(0) {
        return holds_of_any(text, &call[1], |text, prefix| text.starts_with(prefix));
    }
    Some(any_starts_with(one_or_many(&call[0])?, &one_or_many(&call[1])?).into())
}

pub fn any_suffix_match<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    if let Some(text) = call.str(0) {
        return holds_of_any(text, &call[1], |text, suffix| text.ends_with(suffix));
    }
    let reversed = |value| {
        let texts = one_or_many(value)?.into_iter();
        Some(texts.map(|text| text.chars().rev().collect()).collect::<Vec<String>>())
    };
    let texts = reversed(&call[0])?;
    Some(any_starts_with(texts.iter().map(String::as_str).collect(), &reversed(&call[1])?).into())
}

/// Sorts the texts, so that the time is not the product of the two counts.
fn any_starts_with(mut texts: Vec<&str>, prefixes: &[impl AsRef<str>]) -> bool {
    texts.sort_unstable();
    prefixes.iter().map(AsRef::as_ref).any(|prefix| {
        let first_not_below = texts.partition_point(|text| *text < prefix);
        texts.get(first_not_below).is_some_and(|text| text.starts_with(prefix))
    })
}

pub fn sprintf<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let operands: Vec<_> = call[1].as_array()?.iter().map(operand).collect();
    Some(printf::sprintf(call.str(0)?, &operands).into())
}

fn operand<'v>(value: &'v Value) -> Operand<'v> {
    if let Some(number) = value.as_i64() {
        return Operand::Int(number.into());
    }
    match value {
        Value::String(text) => Operand::Text(Cow::Borrowed(text)),
        Value::Decimal(text) if !text.contains(['.', 'e', 'E']) => Operand::BigInt(text),
        Value::Decimal(text) => match text.parse() {
            Ok(number) if f64::is_finite(number) => Operand::Float(number),
            _ => Operand::Text(Cow::Borrowed(text)),
        },
        _ => Operand::Text(value.to_printed().into()),
    }
}

/// The operands of `print` or a template string. Each is a set, which is empty for undefined.
pub fn printed(operands: &[&Value], separator: &str) -> String {
    let text = |operand: &Value| match operand.items().unwrap_or_default() {
        [] => "<undefined>".into(),
        [value, ..] => value.as_str().map_or_else(|| value.to_string(), String::from),
    };
    operands.iter().copied().map(text).collect::<Vec<_>>().join(separator)
}

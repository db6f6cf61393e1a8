//! Equality and order. Numbers compare across their types; other types are simply unequal.

use std::cmp::Ordering;

use super::map::{self, Entry};
use super::{Map, Value, deeper};
use crate::error::{Error, Result, invalid};

impl Value<'_> {
    /// CEL's `==`. It fails only on values that nest too deeply.
    pub fn equals(self, other: Value) -> Result<bool> {
        equal(self, other, 0)
    }

    /// CEL's `<` and its kin.
    pub fn compare(self, other: Value) -> Result<Ordering> {
        use Value::*;
        Ok(match (self, other) {
            (Bool(a), Bool(b)) => a.cmp(&b),
            (String(a), String(b)) => a.cmp(b),
            (Bytes(a), Bytes(b)) => a.cmp(b),
            (Duration(a), Duration(b)) => a.cmp(&b),
            (Timestamp(a), Timestamp(b)) => a.unix_nanos().cmp(&b.unix_nanos()),
            (Int(_) | Uint(_) | Double(_), Int(_) | Uint(_) | Double(_)) => {
                number_order(self, other).ok_or_else(|| invalid!("NaN values cannot be ordered"))?
            }
            _ => return Err(Error::overload()),
        })
    }
}

/// Sorts by keys, which must all have one type that has an order.
pub fn sort_by_key(entries: &mut [Entry]) -> Result<()> {
    let Some(&(first, _)) = entries.first() else { return Ok(()) };
    for (key, _) in entries.iter() {
        if key.type_name() != first.type_name() {
            return Err(invalid!("list elements must have the same type"));
        }
        key.compare(*key).map_err(|_| invalid!("list elements must be comparable"))?;
    }
    map::sort(entries, &|a, b| a.compare(*b).unwrap_or(Ordering::Equal));
    Ok(())
}

fn number_order(a: Value, b: Value) -> Option<Ordering> {
    let whole = |value| match value {
        Value::Int(number) => Some(i128::from(number)),
        Value::Uint(number) => Some(i128::from(number)),
        _ => None,
    };
    // Against a double, an integer is rounded to the nearest double, as the specification says.
    let rounded = |value| match value {
        Value::Int(number) => Some(number as f64),
        Value::Uint(number) => Some(number as f64),
        Value::Double(number) => Some(number),
        _ => None,
    };
    match (whole(a), whole(b)) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => rounded(a)?.partial_cmp(&rounded(b)?),
    }
}

fn equal(a: Value, b: Value, depth: usize) -> Result<bool> {
    use Value::*;
    Ok(match (a, b) {
        (Null, Null) | (Optional(None), Optional(None)) => true,
        (Bool(a), Bool(b)) => a == b,
        (String(a), String(b)) | (Type(a), Type(b)) => tollgate_json::same_text(a, b),
        (Bytes(a), Bytes(b)) => a == b,
        (List(a), List(b)) if a.len() == b.len() => {
            for (a, b) in a.iter().zip(b) {
                if !equal(*a, *b, deeper(depth)?)? {
                    return Ok(false);
                }
            }
            true
        }
        (Map(a), Map(b)) => equal_maps(a, b, depth)?,
        (Object(a), Object(b)) => {
            a.type_name == b.type_name && equal_maps(a.fields, b.fields, depth)?
        }
        (Optional(Some(a)), Optional(Some(b))) => equal(*a, *b, deeper(depth)?)?,
        (Duration(a), Duration(b)) => a == b,
        (Timestamp(a), Timestamp(b)) => a.unix_nanos() == b.unix_nanos(),
        (Quantity(a), Quantity(b)) => a.compare(b).is_eq(),
        (Semver(a), Semver(b)) => a.compare(b).is_eq(),
        (Ip(a), Ip(b)) => a == b,
        (Cidr(a), Cidr(b)) => a == b,
        (Url(a), Url(b)) => a == b,
        (Format(a), Format(b)) => a == b,
        (Check(a), Check(b)) => a == b,
        (Decision(a), Decision(b)) => a == b,
        _ => number_order(a, b) == Some(Ordering::Equal),
    })
}

fn equal_maps(a: Map, b: Map, depth: usize) -> Result<bool> {
    if a.entries().len() != b.entries().len() {
        return Ok(false);
    }
    for &(key, value) in a.entries() {
        match b.get(key) {
            Some(other) if equal(value, other, deeper(depth)?)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

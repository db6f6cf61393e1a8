//! The library `math` of cel-go, with Kyverno's rounding to some places.

use std::cmp::Ordering;

use tollgate_cel::Value::{self, Bool, Double, Int, List, Uint};

use crate::interpreter::error::{Result, invalid, no_overload};
use crate::interpreter::json::Json;

pub fn call<'v>(name: &str, arguments: &[Value<'v>]) -> Result<Value<'v>> {
    Ok(match (name.trim_start_matches("math."), arguments) {
        ("abs", &[Int(it)]) => Int(it.checked_abs().ok_or_else(|| invalid("integer overflow"))?),
        ("abs", &[Uint(it)]) => Uint(it),
        ("abs", &[Double(it)]) => Double(it.abs()),
        ("sign", &[Int(it)]) => Int(it.signum()),
        ("sign", &[Uint(it)]) => Uint(it.min(1)),
        ("sign", &[Double(it)]) => Double(if it == 0.0 { 0.0 } else { it.signum() }),
        ("ceil", &[Double(it)]) => Double(it.ceil()),
        ("floor", &[Double(it)]) => Double(it.floor()),
        ("trunc", &[Double(it)]) => Double(it.trunc()),
        ("round", &[Double(it)]) => Double(it.round()),
        ("round", &[Double(it), Int(places)]) => {
            let shift = 10f64.powi(places.clamp(-400, 400) as i32);
            Double((it * shift).round() / shift)
        }
        ("sqrt", [it]) if let Some(number) = it.as_number() => Double(number.sqrt()),
        ("isInf", &[Double(it)]) => Bool(it.is_infinite()),
        ("isNaN", &[Double(it)]) => Bool(it.is_nan()),
        ("isFinite", &[Double(it)]) => Bool(it.is_finite()),
        ("greatest", [List([List(numbers)]) | List(numbers)]) => {
            extreme(numbers, Ordering::Greater)?
        }
        ("least", [List([List(numbers)]) | List(numbers)]) => extreme(numbers, Ordering::Less)?,
        // Each of the rest works on the 64 bits, whatever their sign.
        (_, &[Int(bits), ref rest @ ..]) => Int(on_bits(name, bits as u64, rest, true)? as i64),
        (_, &[Uint(bits), ref rest @ ..]) => Uint(on_bits(name, bits, rest, false)?),
        _ => return Err(no_overload(name)),
    })
}

fn on_bits(name: &str, bits: u64, rest: &[Value], is_signed: bool) -> Result<u64> {
    let other = match *rest {
        [Int(other)] if is_signed => Some(other as u64),
        [Uint(other)] if !is_signed => Some(other),
        _ => None,
    };
    let shifted = |shift: fn(u64, u32) -> Option<u64>, by: i64| match by {
        ..0 => Err(invalid(format!("{name}() negative offset: {by}"))),
        _ => Ok(shift(bits, by.min(64) as u32).unwrap_or(0)),
    };
    match (name, rest, other) {
        ("math.bitNot", [], _) => Ok(!bits),
        ("math.bitAnd", _, Some(other)) => Ok(bits & other),
        ("math.bitOr", _, Some(other)) => Ok(bits | other),
        ("math.bitXor", _, Some(other)) => Ok(bits ^ other),
        ("math.bitShiftLeft", &[Int(by)], _) => shifted(u64::checked_shl, by),
        ("math.bitShiftRight", &[Int(by)], _) => shifted(u64::checked_shr, by),
        _ => Err(no_overload(name)),
    }
}

/// The first of the numbers that no other is `beyond`.
fn extreme<'v>(numbers: &[Value<'v>], beyond: Ordering) -> Result<Value<'v>> {
    if numbers.iter().any(|number| number.as_number().is_none()) {
        return Err(no_overload("math.greatest and math.least take numbers"));
    }
    let mut best = *numbers.first().ok_or_else(|| invalid("the list must not be empty"))?;
    for number in &numbers[1..] {
        if number.compare(best).map_err(invalid)? == beyond {
            best = *number;
        }
    }
    Ok(best)
}

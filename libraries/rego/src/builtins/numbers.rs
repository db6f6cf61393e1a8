//! Arithmetic, rounding, bits and ranges. Whole numbers that fit take a short way.

use num_bigint::BigInt;

use super::float::Float;
use super::{Call, Outcome};
use crate::value::{Text, Value};

fn big_integer(value: &Value) -> Option<BigInt> {
    match value {
        Value::Int(number) => Some((*number).into()),
        _ => Float::of(value).filter(Float::is_whole).map(|number| number.truncated()),
    }
}

fn from_big<'a>(number: &BigInt) -> Value<'a> {
    Value::number(number.to_string().into())
}

pub fn add<'a>(a: &Value, b: &Value) -> Outcome<'a> {
    if let (Value::Int(a), Value::Int(b)) = (a, b)
        && let Some(sum) = a.checked_add(*b)
    {
        return Some(sum.into());
    }
    Some(Float::of(a)?.plus(&Float::of(b)?).value())
}

pub fn subtract<'a>(a: &Value, b: &Value) -> Outcome<'a> {
    if let (Value::Int(a), Value::Int(b)) = (a, b)
        && let Some(difference) = a.checked_sub(*b)
    {
        return Some(difference.into());
    }
    Some(Float::of(a)?.plus(&Float::of(b)?.negated()).value())
}

/// OPA multiplies floats, whose zero has a sign that shows when it is printed.
fn with_sign_of_zero<'v, 'a: 'v>(
    result: Value<'a>,
    factors: impl IntoIterator<Item = &'v Value<'a>>,
) -> Value<'a> {
    let has_minus = |value: &Value| match value {
        Value::Decimal(text) => text.starts_with('-'),
        _ => *value < Value::Int(0),
    };
    match result {
        Value::Int(0) if factors.into_iter().filter(|it| has_minus(it)).count() % 2 == 1 => {
            Value::Decimal("-0".into())
        }
        _ => result,
    }
}

/// OPA multiplies integers below 1,000 as integers, whose zero has no sign.
pub fn multiply<'a>(a: &Value<'a>, b: &Value<'a>) -> Outcome<'a> {
    if let (Some(a), Some(b)) = (a.as_i64(), b.as_i64())
        && let Some(product) = a.checked_mul(b)
        && (product != 0 || (a + b).unsigned_abs() < 1000)
    {
        return Some(product.into());
    }
    Some(with_sign_of_zero(Float::of(a)?.times(&Float::of(b)?).value(), [a, b]))
}

pub fn divide<'a>(a: &Value<'a>, b: &Value<'a>) -> Outcome<'a> {
    if let (Value::Int(a), Value::Int(b)) = (a, b)
        && *a != 0
        && a.checked_rem(*b) == Some(0)
    {
        return Some((a / b).into());
    }
    Some(with_sign_of_zero(Float::of(a)?.over(&Float::of(b)?)?.value(), [a, b]))
}

pub fn remainder<'a>(a: &Value, b: &Value) -> Outcome<'a> {
    if let (Value::Int(a), Value::Int(b)) = (a, b) {
        return (*b != 0).then(|| a.wrapping_rem(*b).into());
    }
    // OPA tests only the low 64 bits of the divisor for zero.
    let divisor =
        big_integer(b).filter(|it| it.trailing_zeros().is_some_and(|zeros| zeros < 64))?;
    Some(from_big(&(big_integer(a)? % divisor)))
}

pub fn sum<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let items = call[0].items()?;
    if let Some(sum) = items.iter().try_fold(0i64, |sum, item| sum.checked_add(item.as_i64()?)) {
        return Some(sum.into());
    }
    Some(
        items
            .iter()
            .try_fold(Float::whole(0), |sum, item| Some(sum.plus(&Float::of(item)?)))?
            .value(),
    )
}

pub fn product<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let items = call[0].items()?;
    let product = items
        .iter()
        .try_fold(Float::whole(1), |product, item| Some(product.times(&Float::of(item)?)))?;
    Some(with_sign_of_zero(product.value(), items))
}

pub fn abs<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let zero = Value::Int(0);
    if call[0] < zero { subtract(&zero, &call[0]) } else { add(&zero, &call[0]) }
}

fn to_whole<'a>(value: &Value<'a>, round: fn(Float) -> BigInt) -> Outcome<'a> {
    match value {
        Value::Int(_) => Some(value.clone()),
        _ => Some(from_big(&round(Float::of(value)?))),
    }
}

pub fn round<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    to_whole(&call[0], |number| {
        let half = if number.is_negative() { Float::half().negated() } else { Float::half() };
        number.plus(&half).truncated()
    })
}

pub fn ceil<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    to_whole(&call[0], |it| it.truncated() + u8::from(!it.is_whole() && !it.is_negative()))
}

pub fn floor<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    to_whole(&call[0], |it| it.truncated() - u8::from(!it.is_whole() && it.is_negative()))
}

pub fn bitwise<'a>(call: &Call<'_, 'a>, combine: fn(BigInt, BigInt) -> BigInt) -> Outcome<'a> {
    Some(from_big(&combine(big_integer(&call[0])?, big_integer(&call[1])?)))
}

pub fn negate_bits<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    Some(from_big(&!big_integer(&call[0])?))
}

pub fn shift<'a>(call: &Call<'_, 'a>, shift: fn(BigInt, u64) -> BigInt) -> Outcome<'a> {
    Some(from_big(&shift(big_integer(&call[0])?, big_integer(&call[1])?.try_into().ok()?)))
}

/// `numbers.range`, and `numbers.range_step` with its third argument.
pub fn range<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let mut next = big_integer(&call[0])?;
    let last = big_integer(&call[1])?;
    let step = call.arguments.get(2).copied().map_or(Some(1.into()), big_integer);
    let step = step.filter(|it| *it > BigInt::ZERO)?;
    let ascends = next <= last;
    let step = if ascends { step } else { -step };
    let mut items = Vec::new();
    while next == last || (next < last) == ascends {
        items.push(i64::try_from(&next).map_or_else(|_| from_big(&next), Value::Int));
        next += &step;
    }
    Some(Value::array(items))
}

pub fn format_int<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let Value::Int(radix @ (2 | 8 | 10 | 16)) = call[1] else { return None };
    Some(match call[0] {
        Value::Int(number) if radix == 10 => number.to_string().into(),
        _ => Float::of(&call[0])?.truncated().to_str_radix(radix as u32).into(),
    })
}

pub fn to_number<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    match &call[0] {
        Value::Null => Some(Value::Int(0)),
        Value::Bool(value) => Some(Value::Int((*value).into())),
        Value::String(text) => parse(text),
        other => other.is_number().then(|| other.clone()),
    }
}

fn parse<'a>(text: &Text<'a>) -> Outcome<'a> {
    let number = Value::number(text.clone());
    (matches!(number, Value::Int(_)) || text.parse().is_ok_and(f64::is_finite)).then_some(number)
}

//! Arithmetic, comparison and membership. Integers never wrap, and types never mix in arithmetic.

use std::cmp::Ordering;

use super::{Function, function, length, overloads, priced_size};
use crate::context::Context;
use crate::error::{Error, Result, invalid};
use crate::value::Value::{self, *};

pub const FUNCTIONS: &[Function] = &[
    function("==", 2..=2, overloads!(cx; [a, b] => Bool(equal(cx, a, b)?))),
    function("!=", 2..=2, overloads!(cx; [a, b] => Bool(!equal(cx, a, b)?))),
    function("<", 2..=2, overloads!(cx; [a, b] => Bool(order(cx, a, b)?.is_lt()))),
    function("<=", 2..=2, overloads!(cx; [a, b] => Bool(order(cx, a, b)?.is_le()))),
    function(">", 2..=2, overloads!(cx; [a, b] => Bool(order(cx, a, b)?.is_gt()))),
    function(">=", 2..=2, overloads!(cx; [a, b] => Bool(order(cx, a, b)?.is_ge()))),
    function("!", 1..=1, overloads!(cx costs 1; [Bool(a)] => Bool(!a))),
    function(
        "in",
        2..=2,
        overloads!(cx;
            [item, List(items)] => Bool(cx.charge(items.len() as u64).and_then(|()| holds(items, item))?),
            [key, Map(map)] => Bool(cx.charge(1).map(|()| map.get(key).is_some())?),
        ),
    ),
    // Where its checker cannot tell a list from a map, Kubernetes charges as for a map.
    function(
        "@inUntyped",
        2..=2,
        overloads!(cx costs 1;
            [item, List(items)] => Bool(holds(items, item)?),
            [key, Map(map)] => Bool(map.get(key).is_some()),
        ),
    ),
    // Kubernetes turns a literal list into a set, and charges nothing for looking in it.
    function(
        "@inLiteral",
        2..=2,
        overloads!(_cx; [item, List(items)] => Bool(holds(items, item)?)),
    ),
    function("+", 2..=2, overloads!(cx; [a, b] => add(cx, a, b)?)),
    function(
        "-",
        2..=2,
        overloads!(cx costs 1;
            [Int(a), Int(b)] => Int(fits(a.checked_sub(b))?),
            [Uint(a), Uint(b)] => unsigned(a.checked_sub(b))?,
            [Double(a), Double(b)] => Double(a - b),
            [Duration(a), Duration(b)] => Duration(fits(a.checked_sub(b))?),
            [Timestamp(a), Duration(b)] => Timestamp(cx.arena.alloc(a.shifted(-1, b)?)),
            [Timestamp(a), Timestamp(b)] => Duration(fits((a.unix_nanos() - b.unix_nanos()).try_into().ok())?),
        ),
    ),
    function(
        "*",
        2..=2,
        overloads!(cx costs 1;
            [Int(a), Int(b)] => Int(fits(a.checked_mul(b))?),
            [Uint(a), Uint(b)] => unsigned(a.checked_mul(b))?,
            [Double(a), Double(b)] => Double(a * b),
        ),
    ),
    function(
        "/",
        2..=2,
        overloads!(cx costs 1;
            [Int(a), Int(b)] => Int(fits(a.checked_div(divisor(b, "division")?))?),
            [Uint(a), Uint(b)] => Uint(a / divisor(b, "division")?),
            [Double(a), Double(b)] => Double(a / b),
        ),
    ),
    function(
        "%",
        2..=2,
        overloads!(cx costs 1;
            [Int(a), Int(b)] => Int(fits(a.checked_rem(divisor(b, "modulus")?))?),
            [Uint(a), Uint(b)] => Uint(a % divisor(b, "modulus")?),
        ),
    ),
    function(
        "@negate",
        1..=1,
        overloads!(cx costs 1;
            [Int(a)] => Int(fits(a.checked_neg())?),
            [Double(a)] => Double(-a),
            [Duration(a)] => Duration(fits(a.checked_neg())?),
        ),
    ),
    function("size", 1..=1, size),
    function(".size", 1..=1, size),
];

fn size<'a>(cx: &Context<'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let [sized @ (String(_) | Bytes(_) | List(_) | Map(_))] = *arguments else {
        return Err(Error::overload());
    };
    cx.charge(1).map(|()| Int(priced_size(sized) as i64))
}

fn charge_shorter(cx: &Context, a: Value, b: Value) -> Result<()> {
    match (a, b) {
        (String(a), String(b)) => cx.charge_scan(length(if a.len() < b.len() { a } else { b })),
        _ => cx.charge_scan(priced_size(a).min(priced_size(b))),
    }
}

fn equal(cx: &Context, a: Value, b: Value) -> Result<bool> {
    charge_shorter(cx, a, b)?;
    a.equals(b)
}

fn order(cx: &Context, a: Value, b: Value) -> Result<Ordering> {
    charge_shorter(cx, a, b)?;
    a.compare(b)
}

pub fn holds(items: &[Value], wanted: Value) -> Result<bool> {
    for item in items {
        if item.equals(wanted)? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn add<'a>(cx: &Context<'a>, a: Value<'a>, b: Value<'a>) -> Result<Value<'a>> {
    match a {
        String(_) | Bytes(_) => cx.charge_scan(priced_size(a) + priced_size(b))?,
        _ => cx.charge(1)?,
    }
    Ok(match (a, b) {
        (List(_), List([])) => a,
        (List([]), List(_)) => b,
        (List(a), List(b)) => cx.list(&[a, b].concat())?,
        (String(a), String(b)) => cx.string(&[a, b].concat())?,
        (Bytes(a), Bytes(b)) => {
            cx.reserve(a.len() + b.len())?;
            Bytes(cx.arena.alloc_slice_copy(&[a, b].concat()))
        }
        (Timestamp(time), Duration(nanos)) | (Duration(nanos), Timestamp(time)) => {
            Timestamp(cx.arena.alloc(time.shifted(1, nanos)?))
        }
        _ => add_numbers(a, b)?,
    })
}

pub fn add_numbers<'a>(a: Value, b: Value) -> Result<Value<'a>> {
    match (a, b) {
        (Int(a), Int(b)) => fits(a.checked_add(b)).map(Int),
        (Uint(a), Uint(b)) => unsigned(a.checked_add(b)),
        (Double(a), Double(b)) => Ok(Double(a + b)),
        (Duration(a), Duration(b)) => fits(a.checked_add(b)).map(Duration),
        _ => Err(Error::overload()),
    }
}

pub fn fits(number: Option<i64>) -> Result<i64> {
    number.ok_or_else(|| invalid!("integer overflow"))
}

pub fn unsigned<'a>(number: Option<u64>) -> Result<Value<'a>> {
    number.map(Uint).ok_or_else(|| invalid!("unsigned integer overflow"))
}

fn divisor<T: Default + PartialEq>(number: T, operation: &str) -> Result<T> {
    if number == T::default() { Err(invalid!("{operation} by zero")) } else { Ok(number) }
}

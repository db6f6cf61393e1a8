//! Quantities and semantic versions, which share the names of their comparisons.

use std::cmp::Ordering;

use super::{Function, function, overloads, scanned};
use crate::context::Context;
use crate::error::{Error, Result, invalid};
use crate::scalar;
use crate::value::Value::{self, *};

pub const FUNCTIONS: &[Function] = &[
    function(
        "quantity",
        1..=1,
        overloads!(cx;
            [String(text)] => Quantity(cx.arena.alloc(quantity(cx, text)??)),
        ),
    ),
    function(
        "isQuantity",
        1..=1,
        overloads!(cx; [String(text)] => Bool(quantity(cx, text)?.is_ok())),
    ),
    function("sign", 1..=1, overloads!(cx costs 1; [Quantity(it)] => Int(it.sign()))),
    function(
        ".isInteger",
        1..=1,
        overloads!(cx costs 1; [Quantity(it)] => Bool(it.as_integer().is_some())),
    ),
    function(
        ".asInteger",
        1..=1,
        overloads!(cx costs 1;
            [Quantity(it)] => Int(it.as_integer().ok_or_else(|| invalid!("cannot convert value to integer"))?),
        ),
    ),
    function(
        ".asApproximateFloat",
        1..=1,
        overloads!(cx costs 1; [Quantity(it)] => Double(it.as_float())),
    ),
    function(
        ".add",
        2..=2,
        overloads!(cx costs 1; [Quantity(a), b] => sum(cx, a, &operand(cx, b)?)?),
    ),
    function(
        ".sub",
        2..=2,
        overloads!(cx costs 1;
            [Quantity(a), b] => sum(cx, a, &operand(cx, b)?.negated())?,
        ),
    ),
    function("semver", 1..=2, |cx, arguments| Ok(Semver(cx.arena.alloc(semver(cx, arguments)??)))),
    function("isSemver", 1..=2, |cx, arguments| Ok(Bool(semver(cx, arguments)?.is_ok()))),
    function(".major", 1..=1, overloads!(cx costs 1; [Semver(it)] => Int(it.numbers[0] as i64))),
    function(".minor", 1..=1, overloads!(cx costs 1; [Semver(it)] => Int(it.numbers[1] as i64))),
    function(".patch", 1..=1, overloads!(cx costs 1; [Semver(it)] => Int(it.numbers[2] as i64))),
    function(".isLessThan", 2..=2, |cx, pair| Ok(Bool(order(cx, pair)?.is_lt()))),
    function(".isGreaterThan", 2..=2, |cx, pair| Ok(Bool(order(cx, pair)?.is_gt()))),
    function(".compareTo", 2..=2, |cx, pair| Ok(Int(order(cx, pair)? as i64))),
];

/// The inner result says whether the text parsed.
fn quantity<'a>(cx: &Context<'a>, text: &str) -> Result<Result<scalar::Quantity<'a>>> {
    Ok(scalar::Quantity::parse(scanned(cx, text)?, cx.arena))
}

/// The inner result says whether the text parsed.
fn semver<'a>(cx: &Context<'a>, arguments: &[Value]) -> Result<Result<scalar::Semver<'a>>> {
    let (text, normalize) = match *arguments {
        [String(text)] => (text, false),
        [String(text), Bool(normalize)] => (text, normalize),
        _ => return Err(Error::overload()),
    };
    Ok(scalar::Semver::parse(scanned(cx, text)?, normalize, cx.arena))
}

fn operand<'a>(cx: &Context<'a>, value: Value<'a>) -> Result<scalar::Quantity<'a>> {
    match value {
        Quantity(quantity) => Ok(*quantity),
        Int(number) => Ok(scalar::Quantity::from_int(number, cx.arena)),
        _ => Err(Error::overload()),
    }
}

fn sum<'a>(
    cx: &Context<'a>,
    a: &scalar::Quantity<'a>,
    b: &scalar::Quantity<'a>,
) -> Result<Value<'a>> {
    let sum = a.plus(b, cx.arena)?;
    cx.reserve(sum.digit_count())?;
    Ok(Quantity(cx.arena.alloc(sum)))
}

fn order(cx: &Context, pair: &[Value]) -> Result<Ordering> {
    cx.charge(1)?;
    match *pair {
        [Quantity(a), Quantity(b)] => Ok(a.compare(b)),
        [Semver(a), Semver(b)] => Ok(a.compare(b)),
        _ => Err(Error::overload()),
    }
}

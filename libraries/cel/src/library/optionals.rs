//! Optional values. `or`, `orValue` and the macros are lazy, so the evaluator runs those itself.

use super::{Function, function, overloads};
use crate::context::Context;
use crate::error::{Error, Result, invalid};
use crate::value::Value::{self, *};

/// The start of the year 1, which is Go's zero time.
const ZERO_TIME: i64 = -62_135_596_800;

pub const FUNCTIONS: &[Function] = &[
    function("optional.of", 1..=1, overloads!(cx costs 1; [value] => cx.optional(Some(value)))),
    function("optional.none", 0..=0, overloads!(cx costs 1; [] => Optional(None))),
    function(
        "optional.ofNonZeroValue",
        1..=1,
        overloads!(cx costs 1;
            [value] => cx.optional(Some(value).filter(|value| !is_zero(*value))),
        ),
    ),
    function(
        ".hasValue",
        1..=1,
        overloads!(cx costs 1; [Optional(value)] => Bool(value.is_some())),
    ),
    function(
        ".value",
        1..=1,
        overloads!(cx costs 1;
            [Optional(value)] => *value.ok_or_else(|| invalid!("optional.none() dereference"))?,
        ),
    ),
    function(".first", 1..=1, overloads!(cx costs 1; [List(items)] => Optional(items.first()))),
    function(".last", 1..=1, overloads!(cx costs 1; [List(items)] => Optional(items.last()))),
    function(
        "optional.unwrap",
        1..=1,
        overloads!(cx costs 1; [List(items)] => present(cx, items)?),
    ),
    function(".unwrapOpt", 1..=1, overloads!(cx costs 1; [List(items)] => present(cx, items)?)),
];

fn is_zero(value: Value) -> bool {
    match value {
        Null | Bool(false) | Int(0) | Uint(0) | Duration(0) => true,
        String("") | Bytes([]) | List([]) => true,
        Double(number) => number == 0.0,
        Timestamp(time) => (time.seconds, time.nanos) == (ZERO_TIME, 0),
        _ => value.as_map().is_some_and(|map| map.entries().is_empty()),
    }
}

fn present<'a>(cx: &Context<'a>, items: &[Value<'a>]) -> Result<Value<'a>> {
    let mut values = Vec::new();
    for item in items {
        let Optional(value) = *item else { return Err(Error::overload()) };
        values.extend(value);
    }
    cx.list(&values)
}

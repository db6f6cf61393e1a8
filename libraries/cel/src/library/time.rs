//! The parts of timestamps and durations. A timestamp is read in UTC unless a zone is given.

use tollgate_go::duration::SECOND;

use super::{Function, function};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::scalar::Civil;
use crate::value::Value::{self, *};

pub const FUNCTIONS: &[Function] = &[
    function(".getFullYear", 1..=2, |cx, of| Ok(Int(civil(cx, of)?.year))),
    function(".getMonth", 1..=2, |cx, of| Ok(Int(civil(cx, of)?.month - 1))),
    function(".getDate", 1..=2, |cx, of| Ok(Int(civil(cx, of)?.day))),
    function(".getDayOfMonth", 1..=2, |cx, of| Ok(Int(civil(cx, of)?.day - 1))),
    function(".getDayOfYear", 1..=2, |cx, of| Ok(Int(civil(cx, of)?.day_of_year - 1))),
    function(".getDayOfWeek", 1..=2, |cx, of| Ok(Int(civil(cx, of)?.days_since_sunday))),
    function(".getHours", 1..=2, |cx, of| clock(cx, of, 3600, 24)),
    function(".getMinutes", 1..=2, |cx, of| clock(cx, of, 60, 60)),
    function(".getSeconds", 1..=2, |cx, of| clock(cx, of, 1, 60)),
    function(".getMilliseconds", 1..=2, |cx, of| match *of {
        [Duration(nanos)] => cx.charge(1).map(|()| Int(nanos / 1_000_000)),
        [Timestamp(time), ..] => civil(cx, of).map(|_| Int(i64::from(time.nanos) / 1_000_000)),
        _ => Err(Error::overload()),
    }),
];

fn civil(cx: &Context, arguments: &[Value]) -> Result<Civil> {
    cx.charge(1)?;
    match *arguments {
        [Timestamp(time)] => time.in_zone("UTC"),
        [Timestamp(time), String(zone)] => time.in_zone(zone),
        _ => Err(Error::overload()),
    }
}

/// A duration in whole units, or the hand of the clock that counts them.
fn clock<'a>(cx: &Context, arguments: &[Value], seconds: i64, per_turn: i64) -> Result<Value<'a>> {
    match *arguments {
        [Duration(nanos)] => cx.charge(1).map(|()| Int(nanos / SECOND / seconds)),
        _ => Ok(Int(civil(cx, arguments)?.second_of_day / seconds % per_turn)),
    }
}

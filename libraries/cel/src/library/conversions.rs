//! The functions named after types. A value that does not fit its new type is an error.

use tollgate_go::duration;

use super::operators::{fits, unsigned};
use super::{Function, function, overloads, scanned};
use crate::context::Context;
use crate::error::{Error, Result, invalid};
use crate::scalar::{self, double};
use crate::value::Value::{self, *};

const TWO_TO_THE_63: f64 = (1_u64 << 63) as f64;

pub const FUNCTIONS: &[Function] = &[
    function("dyn", 1..=1, overloads!(cx costs 1; [value] => value)),
    function("type", 1..=1, overloads!(cx costs 1; [value] => Type(value.type_name()))),
    function("string", 1..=1, overloads!(cx costs 1; [value] => String(text(cx, value)?))),
    function(
        "bytes",
        1..=1,
        overloads!(cx;
            [same @ Bytes(_)] => same,
            [String(text)] => Bytes(scanned(cx, text)?.as_bytes()),
        ),
    ),
    function(
        "bool",
        1..=1,
        overloads!(cx costs 1;
            [same @ Bool(_)] => same,
            [String("1" | "t" | "T" | "true" | "TRUE" | "True")] => Bool(true),
            [String("0" | "f" | "F" | "false" | "FALSE" | "False")] => Bool(false),
            [String(_)] => parsed(None, "bool")?,
        ),
    ),
    function(
        "int",
        1..=1,
        overloads!(cx costs 1;
            [same @ Int(_)] => same,
            [Uint(number)] => Int(fits(number.try_into().ok())?),
            [Double(number)] => Int(fits((number.abs() < TWO_TO_THE_63).then_some(number as i64))?),
            [String(text)] => Int(parsed(text.parse().ok(), "int")?),
            [Timestamp(time)] => Int(time.seconds),
            [Duration(nanos)] => Int(nanos),
        ),
    ),
    function(
        "uint",
        1..=1,
        overloads!(cx costs 1;
            [same @ Uint(_)] => same,
            [Int(number)] => unsigned(number.try_into().ok())?,
            [Double(number)] => unsigned((0.0..2.0 * TWO_TO_THE_63).contains(&number).then_some(number as u64))?,
            [String(text)] => Uint(parsed(text.parse().ok().filter(|_| !text.starts_with('+')), "uint")?),
        ),
    ),
    function(
        "double",
        1..=1,
        overloads!(cx costs 1;
            [same @ Double(_)] => same,
            [Int(number)] => Double(number as f64),
            [Uint(number)] => Double(number as f64),
            [String(text)] => Double(parsed(double::parse(text), "double")?),
        ),
    ),
    function(
        "duration",
        1..=1,
        overloads!(cx costs 1;
            [same @ Duration(_)] => same,
            [String(text)] => Duration(parsed(duration::parse(text), "google.protobuf.Duration")?),
        ),
    ),
    function(
        "timestamp",
        1..=1,
        overloads!(cx costs 1;
            [same @ Timestamp(_)] => same,
            [Int(seconds)] => Timestamp(cx.arena.alloc(scalar::Timestamp::from_seconds(seconds)?)),
            [String(text)] => {
                let time = parsed(scalar::Timestamp::parse(text), "google.protobuf.Timestamp")?;
                Timestamp(cx.arena.alloc(time))
            },
        ),
    ),
];

fn parsed<T>(value: Option<T>, type_name: &str) -> Result<T> {
    value.ok_or_else(|| invalid!("type conversion error from 'string' to '{type_name}'"))
}

/// What `string()` gives.
pub fn text<'a>(cx: &Context<'a>, value: Value<'a>) -> Result<&'a str> {
    let text = match value {
        String(text) => return Ok(text),
        Bytes(bytes) => {
            let unfit = |_| invalid!("invalid UTF-8 in bytes, cannot convert to string");
            return str::from_utf8(bytes).map_err(unfit);
        }
        Bool(value) => value.to_string(),
        Int(number) => number.to_string(),
        Uint(number) => number.to_string(),
        Double(number) => double::print(number),
        Duration(nanos) => scalar::print_duration(nanos),
        Timestamp(time) => time.to_string(),
        Ip(ip) => ip.to_string(),
        Cidr(cidr) => cidr.to_string(),
        _ => return Err(Error::overload()),
    };
    cx.reserve(text.len()).map(|()| &*cx.arena.alloc_str(&text))
}

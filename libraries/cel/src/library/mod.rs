//! The functions and operators that Kubernetes offers, as static tables.
//!
//! A program names a function by its place in these tables, so a request looks nothing up by name.
//! Each function picks its overload from the values that it is given, and charges its own price
//! before it works.

mod authorizer;
mod conversions;
mod lists;
mod lookup;
mod network;
mod operators;
mod optionals;
mod ordered;
mod patterns;
mod printf;
mod refusal;
mod strings;
mod time;

use std::ops::RangeInclusive;

pub use lists::sorted;
pub use printf::{check as check_format, clauses};

use crate::context::Context;
use crate::error::Result;
use crate::value::Value;

type Run = for<'a> fn(&Context<'a>, &[Value<'a>]) -> Result<Value<'a>>;

/// The most arguments that any function takes, its receiver included.
pub const MAX_ARGUMENTS: usize = 5;

pub struct Function {
    /// Starts with a dot if the function is called on a receiver.
    name: &'static str,
    /// How many arguments it takes, its receiver included.
    pub arity: RangeInclusive<usize>,
    pub run: Run,
}

const fn function(name: &'static str, arity: RangeInclusive<usize>, run: Run) -> Function {
    Function { name, arity, run }
}

static LIBRARIES: [&[Function]; 11] = [
    operators::FUNCTIONS,
    conversions::FUNCTIONS,
    optionals::FUNCTIONS,
    strings::FUNCTIONS,
    patterns::FUNCTIONS,
    lists::FUNCTIONS,
    time::FUNCTIONS,
    ordered::FUNCTIONS,
    network::FUNCTIONS,
    authorizer::FUNCTIONS,
    lookup::FUNCTIONS,
];

/// A function and the number by which a program calls it.
pub fn named(name: &str) -> Option<(u32, &'static Function)> {
    LIBRARIES.iter().enumerate().find_map(|(library, functions)| {
        let index = functions.iter().position(|function| function.name == name)?;
        Some(((library << 8 | index) as u32, &functions[index]))
    })
}

#[inline]
pub fn numbered(number: usize) -> Option<&'static Function> {
    LIBRARIES.get(number >> 8)?.get(number & 0xff)
}

pub fn signatures() -> impl Iterator<Item = (&'static str, RangeInclusive<usize>)> {
    LIBRARIES.iter().copied().flatten().map(|function| (function.name, function.arity.clone()))
}

/// A function that picks an overload by the pattern of its arguments. A price before the
/// overloads is charged whichever is picked.
macro_rules! overloads {
    ($cx:ident $(costs $price:literal)?; $($arguments:pat $(if $guard:expr)? => $result:expr),+ $(,)?) => {
        |$cx, arguments| {
            $($cx.charge($price)?;)?
            match *arguments {
                $($arguments $(if $guard)? => Ok($result),)+
                _ => Err($crate::error::Error::overload()),
            }
        }
    };
}
use overloads;

/// Charges for one pass over a text, and hands it back.
fn scanned<'t>(cx: &Context, text: &'t str) -> Result<&'t str> {
    cx.charge_scan(length(text)).map(|()| text)
}

/// In code points, as CEL counts.
fn length(text: &str) -> usize {
    text.chars().count()
}

/// The size by which Kubernetes prices a value.
fn priced_size(value: Value) -> usize {
    match value {
        Value::String(text) => length(text),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.len(),
        Value::Map(map) => map.entries().len(),
        _ => 1,
    }
}

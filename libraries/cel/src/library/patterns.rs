//! The functions that test text against a regular expression or a named format.

use tollgate_go::regex::Pattern;

use super::strings::at_most;
use super::{Function, function, length, overloads};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::scalar;
use crate::value::Value::{self, *};

pub const FUNCTIONS: &[Function] = &[
    function("matches", 2..=2, matches),
    function(".matches", 2..=2, matches),
    function(
        ".find",
        2..=2,
        overloads!(cx; [String(text), String(source)] => {
            let found = pattern(cx, text, source)?.find(text, 0).map_err(Error::invalid)?;
            String(found.and_then(|range| text.get(range)).unwrap_or_default())
        }),
    ),
    function(
        ".findAll",
        2..=3,
        overloads!(cx;
            [String(text), String(source)] => find_all(cx, text, source, -1)?,
            [String(text), String(source), Int(limit)] => find_all(cx, text, source, limit)?,
        ),
    ),
    function(
        "format.named",
        1..=1,
        overloads!(cx costs 1;
            [String(name)] => cx.optional(scalar::Format::named(name).map(Format)),
        ),
    ),
    // What `format.dns1123Label()` and its kin compile to.
    function(
        "@format",
        1..=1,
        overloads!(cx costs 1;
            [String(name)] => Format(scalar::Format::named(name).ok_or_else(Error::corrupt)?),
        ),
    ),
    function(
        ".validate",
        2..=2,
        overloads!(cx; [Format(format), String(text)] => {
            charge(cx, text, format.pattern_length())?;
            let faults = format.faults(text);
            let faults = faults.iter().map(|fault| cx.string(fault)).collect::<Result<Vec<_>>>()?;
            cx.optional(if faults.is_empty() { None } else { Some(cx.list(&faults)?) })
        }),
    ),
];

fn charge(cx: &Context, text: &str, pattern_length: usize) -> Result<()> {
    cx.charge((1 + length(text)).div_ceil(10) as u64 * pattern_length.div_ceil(4) as u64)
}

fn pattern<'c>(cx: &'c Context, text: &str, source: &'c str) -> Result<Pattern<'c>> {
    charge(cx, text, length(source))?;
    Ok(Pattern { source, tables: cx.tables.get(), cache: &cx.patterns })
}

fn matches<'a>(cx: &Context<'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let [String(text), String(source)] = *arguments else { return Err(Error::overload()) };
    pattern(cx, text, source)?.is_match(text).map(Bool).map_err(Error::invalid)
}

/// As in Go, an empty match just after another match does not count.
fn find_all<'a>(cx: &Context<'a>, text: &'a str, source: &str, limit: i64) -> Result<Value<'a>> {
    let pattern = pattern(cx, text, source)?;
    let mut found = Vec::new();
    let mut from = 0;
    let mut last_end = None;
    while found.len() < at_most(limit)
        && from <= text.len()
        && let Some(range) = pattern.find(text, from).map_err(Error::invalid)?
    {
        if !range.is_empty() || last_end != Some(range.end) {
            found.extend(text.get(range.clone()).map(String));
            cx.check_room(size_of_val(&*found))?;
        }
        last_end = Some(range.end);
        let next_letter = text.get(range.end..).and_then(|rest| rest.chars().next());
        from = range.end + if range.is_empty() { next_letter.map_or(1, char::len_utf8) } else { 0 };
    }
    cx.list(&found)
}

//! The strings library, at the version that Kubernetes pins. Indexes count code points.

use tollgate_kubernetes::pointer;

use super::{Function, function, length, overloads, printf, scanned};
use crate::context::Context;
use crate::error::{Result, invalid};
use crate::value::Value::{self, Bool, Int, List, String as Text};

pub const FUNCTIONS: &[Function] = &[
    function(
        ".startsWith",
        2..=2,
        overloads!(cx;
            [Text(text), Text(start)] => Bool(text.starts_with(scanned(cx, start)?)),
        ),
    ),
    function(
        ".endsWith",
        2..=2,
        overloads!(cx;
            [Text(text), Text(end)] => Bool(text.ends_with(scanned(cx, end)?)),
        ),
    ),
    function(
        ".contains",
        2..=2,
        overloads!(cx; [Text(text), Text(part)] => {
            cx.charge(length(text).div_ceil(10) as u64 * length(part).div_ceil(10) as u64)?;
            Bool(text.contains(part))
        }),
    ),
    function(
        ".charAt",
        2..=2,
        overloads!(cx costs 1; [Text(text), Int(index)] => {
            let rest = &text[offset(text, index)?..];
            Text(&rest[..rest.chars().next().map_or(0, char::len_utf8)])
        }),
    ),
    function(
        ".lowerAscii",
        1..=1,
        overloads!(cx;
            [Text(text)] => cx.string(&scanned(cx, text)?.to_ascii_lowercase())?,
        ),
    ),
    function(
        ".upperAscii",
        1..=1,
        overloads!(cx;
            [Text(text)] => cx.string(&scanned(cx, text)?.to_ascii_uppercase())?,
        ),
    ),
    function(".trim", 1..=1, overloads!(cx; [Text(text)] => Text(scanned(cx, text)?.trim()))),
    function(
        ".substring",
        2..=3,
        overloads!(cx;
            [Text(text), Int(start)] => Text(&scanned(cx, text)?[offset(text, start)?..]),
            [Text(text), Int(start), Int(end)] => {
                if start > end {
                    return Err(invalid!("invalid substring range. start: {start}, end: {end}"));
                }
                Text(&scanned(cx, text)?[offset(text, start)?..offset(text, end)?])
            },
        ),
    ),
    function(
        ".replace",
        3..=4,
        overloads!(cx;
            [Text(text), Text(old), Text(new)] => replace(cx, text, old, new, -1)?,
            [Text(text), Text(old), Text(new), Int(limit)] => replace(cx, text, old, new, limit)?,
        ),
    ),
    function(
        ".split",
        2..=3,
        overloads!(cx;
            [Text(text), Text(separator)] => split(cx, text, separator, -1)?,
            [Text(text), Text(separator), Int(limit)] => split(cx, text, separator, limit)?,
        ),
    ),
    function(
        ".join",
        1..=2,
        overloads!(cx;
            [List(items)] => join(cx, items, "")?,
            [List(items), Text(separator)] => join(cx, items, separator)?,
        ),
    ),
    function(
        ".format",
        2..=2,
        overloads!(cx;
            [Text(text), List(values)] => cx.string(&printf::format(cx, scanned(cx, text)?, values)?)?,
        ),
    ),
    function(
        "strings.quote",
        1..=1,
        overloads!(cx;
            [Text(text)] => cx.string(&printf::quoted(scanned(cx, text)?, false))?,
        ),
    ),
    function(
        "jsonpatch.escapeKey",
        1..=1,
        overloads!(cx;
            [Text(key)] => cx.string(&pointer::escape(scanned(cx, key)?))?,
        ),
    ),
];

/// A negative limit is none.
pub fn at_most(limit: i64) -> usize {
    usize::try_from(limit).unwrap_or(usize::MAX)
}

/// The byte at which a code point starts. The index just past the last is allowed.
fn offset(text: &str, index: i64) -> Result<usize> {
    let mut starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    starts.nth(at_most(index)).ok_or_else(|| invalid!("index out of range: {index}"))
}

/// The first or last place of `part`, searching onwards or backwards from `from`.
pub fn index_of(text: &str, part: &str, from: Option<i64>, last: bool) -> Result<i64> {
    let size = length(text) as i64;
    let start = match from {
        None => {
            if last {
                text.len()
            } else {
                0
            }
        }
        Some(from) if part.is_empty() => return Ok(from),
        Some(from) if from >= size => return Ok(-1),
        Some(from) => offset(text, from)?,
    };
    let found = match last {
        true => text[..text.floor_char_boundary(start + part.len())].rfind(part),
        false => text[start..].find(part).map(|at| start + at),
    };
    Ok(found.map_or(-1, |at| length(&text[..at]) as i64))
}

fn replace<'a>(
    cx: &Context<'a>,
    text: &str,
    old: &str,
    new: &str,
    limit: i64,
) -> Result<Value<'a>> {
    cx.charge_scan(2 * length(text))?;
    cx.check_room(text.matches(old).take(at_most(limit)).count().saturating_mul(new.len()))?;
    cx.string(&text.replacen(old, new, at_most(limit)))
}

fn split<'a>(cx: &Context<'a>, text: &'a str, separator: &str, limit: i64) -> Result<Value<'a>> {
    cx.charge_scan(2 * length(text))?;
    if !separator.is_empty() {
        return cx.collect(&mut text.splitn(at_most(limit), separator).map(Text));
    }
    let letters = text.char_indices().take(at_most(limit)).enumerate();
    cx.collect(&mut letters.map(|(index, (at, letter))| {
        let is_last = index + 1 == at_most(limit);
        Text(if is_last { &text[at..] } else { &text[at..at + letter.len_utf8()] })
    }))
}

fn join<'a>(cx: &Context<'a>, items: &[Value], separator: &str) -> Result<Value<'a>> {
    let mut out = String::new();
    for (index, item) in items.iter().enumerate() {
        let Text(text) = item else {
            return Err(invalid!("join: invalid input: {}", item.type_name()));
        };
        out.extend([if index > 0 { separator } else { "" }, text]);
        cx.check_room(out.len())?;
    }
    cx.charge_scan(2 * length(&out))?;
    cx.string(&out)
}

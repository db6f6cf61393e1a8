//! `format`, at the version that Kubernetes pins.
//!
//! That version is older than the specification's. It quotes the strings within lists and maps,
//! and writes `%f` and `%e` for American readers, as `1,234.500000` and `1.234500×10⁰³`.

use std::fmt::Write;

use super::conversions::text;
use crate::context::Context;
use crate::error::{Error, Result, invalid};
use crate::scalar::double;
use crate::value::Value::{self, Bool, Bytes, Double, Int, List, Map, String as Text, Uint};
use crate::value::deeper;

const MAX_PRECISION: usize = 1000;

enum Piece<'t> {
    Text(&'t str),
    /// Its letter and its precision.
    Clause(char, usize),
}

fn pieces(mut rest: &str) -> Result<Vec<Piece<'_>>> {
    let unfit = |why: &str| invalid!("could not parse formatting clause: {why}");
    let mut pieces = Vec::new();
    while let Some((before, after)) = rest.split_once('%') {
        pieces.push(Piece::Text(before));
        let mut precision = 6;
        rest = after;
        if let Some(digits) = after.strip_prefix('.') {
            rest = digits.trim_start_matches(|letter: char| letter.is_ascii_digit());
            let number = digits[..digits.len() - rest.len()].parse().ok();
            precision =
                number.filter(|it| *it <= MAX_PRECISION).ok_or_else(|| unfit("bad precision"))?;
        }
        pieces.push(match rest.chars().next() {
            Some('%') if rest.len() == after.len() => Piece::Text("%"),
            Some(letter) if "sdfebxXo".contains(letter) => Piece::Clause(letter, precision),
            Some(other) => {
                return Err(unfit(&format!("unrecognized formatting clause \"{other}\"")));
            }
            None => return Err(invalid!("unexpected end of string")),
        });
        rest = &rest[1..];
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

/// Checks a literal format, and its number of values if that is known.
pub fn check(format: &str, values: Option<usize>) -> Result<()> {
    let clauses = pieces(format)?.iter().filter(|piece| matches!(piece, Piece::Clause(..))).count();
    match values {
        Some(values) if values < clauses => Err(invalid!("index {values} out of range")),
        _ => Ok(()),
    }
}

/// The letter of each clause, or none if the format is bad.
pub fn clauses(format: &str) -> Vec<char> {
    let letter = |piece| if let Piece::Clause(letter, _) = piece { Some(letter) } else { None };
    pieces(format).unwrap_or_default().into_iter().filter_map(letter).collect()
}

pub fn format<'a>(cx: &Context<'a>, format: &str, values: &[Value<'a>]) -> Result<String> {
    let mut out = String::new();
    let mut remaining = values.iter();
    for piece in pieces(format)? {
        match piece {
            Piece::Text(text) => out.push_str(text),
            Piece::Clause(letter, precision) => {
                let value = remaining.next();
                let value = value.ok_or_else(|| invalid!("index {} out of range", values.len()))?;
                out += &clause(cx, letter, precision, *value)?;
            }
        }
        cx.check_room(out.len())?;
    }
    Ok(out)
}

fn clause<'a>(
    cx: &Context<'a>,
    letter: char,
    precision: usize,
    value: Value<'a>,
) -> Result<String> {
    let whole = |sign, size: u64| match letter {
        'b' => format!("{sign}{size:b}"),
        'o' => format!("{sign}{size:o}"),
        'x' => format!("{sign}{size:x}"),
        'X' => format!("{sign}{size:X}"),
        _ => format!("{sign}{size}"),
    };
    let hex = |bytes: &[u8]| -> String {
        bytes.iter().map(|&byte| whole(if byte < 16 { "0" } else { "" }, byte.into())).collect()
    };
    Ok(match (letter, value) {
        ('s', List(_) | Map(_)) => member(cx, value, 0)?,
        ('s', _) => plain(cx, value)?.into(),
        ('f' | 'e', Double(number)) => localized(number, letter, precision),
        ('f' | 'e', Text(name @ ("NaN" | "Infinity" | "-Infinity"))) => {
            localized(double::parse(name).unwrap_or(f64::NAN), letter, precision)
        }
        ('f' | 'e', _) => return Err(refusal(letter, value)),
        (_, Int(number)) => whole(if number < 0 { "-" } else { "" }, number.unsigned_abs()),
        (_, Uint(number)) => whole("", number),
        ('b', Bool(value)) => whole("", value.into()),
        ('x' | 'X', Text(text)) => hex(text.as_bytes()),
        ('x' | 'X', Bytes(bytes)) => hex(bytes),
        _ => return Err(refusal(letter, value)),
    })
}

fn refusal(letter: char, value: Value) -> Error {
    let rule = match letter {
        'd' => "decimal clause can only be used on integers",
        'f' => "fixed-point clause can only be used on doubles",
        'e' => "scientific clause can only be used on doubles",
        'b' => "only integers and bools can be formatted as binary",
        'o' => "octal clause can only be used on integers",
        'x' | 'X' => "only integers, byte buffers, and strings can be formatted as hex",
        _ => {
            "string clause can only be used on strings, bools, bytes, ints, doubles, maps, lists, \
              types, durations, and timestamps"
        }
    };
    invalid!("error during formatting: {rule}, was given {}", value.type_name())
}

fn plain<'a>(cx: &Context<'a>, value: Value<'a>) -> Result<&'a str> {
    match value {
        Value::Null => Ok("null"),
        Value::Type(name) => Ok(name),
        Value::Ip(_) | Value::Cidr(_) => Err(refusal('s', value)),
        _ => text(cx, value)
            .map_err(|error| if error.is_fatal() { error } else { refusal('s', value) }),
    }
}

/// A value as it shows within a list or a map.
fn member<'a>(cx: &Context<'a>, value: Value<'a>, depth: usize) -> Result<String> {
    let depth = deeper(depth)?;
    let out = match value {
        Text(text) => quoted(text, true),
        Bytes(_) => format!("b{}", quoted(plain(cx, value)?, true)),
        Double(number) if number.is_finite() => format!("{number:.6}"),
        Double(number) => quoted(&double::print(number), true),
        Value::Timestamp(_) => format!("timestamp(\"{}\")", plain(cx, value)?),
        Value::Duration(_) => format!("duration(\"{}\")", plain(cx, value)?),
        List(items) => {
            let items = items.iter().map(|item| member(cx, *item, depth));
            format!("[{}]", items.collect::<Result<Vec<_>>>()?.join(", "))
        }
        Map(map) => {
            let mut entries = std::collections::BTreeMap::new();
            for &(key, value) in map.entries() {
                entries.insert(member(cx, key, depth)?, member(cx, value, depth)?);
            }
            let entries: Vec<_> = entries.iter().map(|(key, it)| format!("{key}:{it}")).collect();
            format!("{{{}}}", entries.join(", "))
        }
        _ => plain(cx, value)?.into(),
    };
    // Values can share their parts, so each part counts as it is written.
    cx.reserve(out.len() + size_of::<String>()).map(|()| out)
}

/// In double quotes. With `all_controls`, those that have no letter are escaped too.
pub fn quoted(text: &str, all_controls: bool) -> String {
    let mut out = String::from('"');
    for letter in text.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".find(letter) {
            Some(index) => out.extend(['\\', b"abfnrtv\\\""[index].into()]),
            None if all_controls && letter.is_ascii_control() => {
                _ = write!(out, "\\x{:02x}", u32::from(letter));
            }
            None => out.push(letter),
        }
    }
    out + "\""
}

/// For `%e`, this version takes the precision for a width.
fn localized(number: f64, letter: char, precision: usize) -> String {
    let mut out = String::from(if number < 0.0 { "-" } else { "" });
    if !number.is_finite() {
        out += if number.is_nan() { "NaN" } else { "∞" };
        return if letter == 'e' { format!("{out:>precision$}") } else { out };
    }
    if letter == 'e' {
        let scientific = format!("{:.6e}", number.abs());
        let (digits, exponent) = double::split_exponent(&scientific).unwrap_or_default();
        out.extend([digits, "×10", if exponent < 0 { "⁻" } else { "" }]);
        let raised = |digit: u8| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(usize::from(digit - b'0'));
        out.extend(format!("{:02}", exponent.abs()).bytes().filter_map(raised));
        return format!("{out:>precision$}");
    }
    let digits = format!("{:.precision$}", number.abs());
    let whole = digits.find('.').unwrap_or(digits.len());
    for (index, digit) in digits.char_indices() {
        if (1..whole).contains(&index) && (whole - index).is_multiple_of(3) {
            out.push(',');
        }
        out.push(digit);
    }
    out
}

//! Kyverno's functions on text.

use semver::Version;
use tollgate_cel::Value::{self, Bool, Int};
use tollgate_go::regex::{Cache, Pattern, Regex};
use tollgate_kubernetes::wildcard;

use super::{Call, Run};
use crate::interpreter::error::{Result, invalid};
use crate::interpreter::image::Image;

pub fn named(name: &str) -> Option<(usize, Run)> {
    Some(match name {
        "compare" => (2, |call| Ok(Int(call.text(0)?.cmp(call.text(1)?) as i64))),
        "equal_fold" => {
            (2, |call| Ok(Bool(call.text(0)?.to_lowercase() == call.text(1)?.to_lowercase())))
        }
        "replace" => (4, |call| {
            let limit = usize::try_from(call.number(3)? as i64).unwrap_or(usize::MAX);
            call.string(call.text(0)?.replacen(call.text(1)?, call.text(2)?, limit))
        }),
        "replace_all" => {
            (3, |call| call.string(call.text(0)?.replace(call.text(1)?, call.text(2)?)))
        }
        "to_upper" => (1, |call| call.string(call.text(0)?.to_uppercase())),
        "to_lower" => (1, |call| call.string(call.text(0)?.to_lowercase())),
        "trim" => (2, |call| {
            let unwanted = call.text(1)?;
            Ok(Value::String(call.text(0)?.trim_matches(|it| unwanted.contains(it))))
        }),
        "trim_prefix" => (2, |call| {
            Ok(Value::String(call.text(0)?.strip_prefix(call.text(1)?).unwrap_or(call.text(0)?)))
        }),
        "split" => (2, |call| {
            let separator = call.text(1)?;
            call.list(
                call.text(0)?
                    .split(separator)
                    .filter(|it| !it.is_empty() || !separator.is_empty())
                    .map(Value::String),
            )
        }),
        "truncate" => (2, |call| {
            call.string(call.text(0)?.chars().take(call.number(1)? as usize).collect::<String>())
        }),
        "regex_match" => (2, regex_match),
        "regex_replace_all" => (3, |call| replace(call, false)),
        "regex_replace_all_literal" => (3, |call| replace(call, true)),
        "pattern_match" => {
            (2, |call| Ok(Bool(wildcard::matches(call.text(0)?, &call.text_or_number(1)?))))
        }
        "random" => (1, super::random::run),
        "to_boolean" => (1, |call| call.text(0)?.to_lowercase().parse().map(Bool).map_err(invalid)),
        "path_canonicalize" => (1, |call| call.string(canonical(call.text(0)?))),
        "image_normalize" => (1, |call| call.string(Image::parse(call.text(0)?)?.reference())),
        "semver_compare" => (2, |call| {
            // Kyverno takes what is no version for 0.0.0.
            let version = call.text(0)?.parse().unwrap_or(Version::new(0, 0, 0));
            let range = call.text(1)?;
            is_in_range(&version, range)
                .map(Bool)
                .ok_or_else(|| invalid(format!("{range:?} is no range of versions")))
        }),
        _ => return None,
    })
}

fn regex(call: Call) -> Result<Regex> {
    Regex::new(call.text(0)?).map_err(invalid)
}

fn regex_match<'a>(call: Call<'a, '_>) -> Result<Value<'a>> {
    let source = call.text(0)?;
    let Some(tables) = call.ambient.tables.of(source) else {
        return Ok(Bool(regex(call)?.is_match(&call.text_or_number(1)?)));
    };
    let pattern = Pattern { source, tables: Some(tables), cache: &Cache::default() };
    pattern.is_match(&call.text_or_number(1)?).map(Bool).map_err(invalid)
}

fn replace<'a>(call: Call<'a, '_>, is_literal: bool) -> Result<Value<'a>> {
    call.string(regex(call)?.replace_all(
        &call.text_or_number(1)?,
        &call.text_or_number(2)?,
        is_literal,
    ))
}

fn canonical(path: &str) -> String {
    let is_rooted = path.starts_with('/');
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        match (part, parts.last()) {
            ("..", Some(&last)) if last != ".." => _ = parts.pop(),
            ("..", None) if is_rooted => {}
            _ => parts.push(part),
        }
    }
    match is_rooted {
        true => format!("/{}", parts.join("/")),
        false if parts.is_empty() && !path.is_empty() => ".".into(),
        false => parts.join("/"),
    }
}

/// Alternatives are joined by `||`, and the bounds of each by spaces.
fn is_in_range(version: &Version, range: &str) -> Option<bool> {
    let mut is_in_any = false;
    for alternative in range.split("||") {
        let mut words = alternative.split_whitespace();
        let mut is_in_all = None;
        while let Some(word) = words.next() {
            let bound = word.trim_start_matches(['<', '>', '=', '!']);
            let sign = &word[..word.len() - bound.len()];
            let is_met =
                meets(version, sign, if bound.is_empty() { words.next()? } else { bound })?;
            is_in_all = Some(is_in_all.unwrap_or(true) && is_met);
        }
        is_in_any |= is_in_all?;
    }
    Some(is_in_any)
}

fn meets(version: &Version, sign: &str, bound: &str) -> Option<bool> {
    let (is_below, is_above) = match bound.split('.').collect::<Vec<_>>()[..] {
        [major, "x"] | [major, "x", "x"] => {
            let major = major.parse().ok()?;
            (
                *version < Version::new(major, 0, 0),
                *version >= Version::new(major.checked_add(1)?, 0, 0),
            )
        }
        [major, minor, "x"] => {
            let major = major.parse().ok()?;
            let minor = minor.parse().ok()?;
            (
                *version < Version::new(major, minor, 0),
                *version >= Version::new(major, minor.checked_add(1)?, 0),
            )
        }
        _ => {
            let order = version.cmp_precedence(&bound.parse().ok()?);
            (order.is_lt(), order.is_gt())
        }
    };
    Some(match sign {
        "" | "=" | "==" => !is_below && !is_above,
        "!" | "!=" => is_below || is_above,
        "<" => is_below,
        "<=" => !is_above,
        ">" => is_above,
        ">=" => !is_below,
        _ => return None,
    })
}

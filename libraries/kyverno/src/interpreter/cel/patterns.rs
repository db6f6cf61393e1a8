//! The library `regex` of cel-go.

use std::ops::Range;

use tollgate_cel::Arena;
use tollgate_cel::Value::{self, Int, Optional, String};
use tollgate_go::regex::Regex;

use crate::interpreter::error::{Result, invalid, no_overload};
use crate::interpreter::json;

/// Each match can add the whole replacement, so a short text can grow vast.
const MAX_REPLACED_BYTES: usize = 16 << 20;

/// The place of a match, and then that of each group.
type Places = [Option<Range<usize>>];

pub fn call<'v>(name: &str, arguments: &[Value<'v>], arena: &'v Arena) -> Result<Value<'v>> {
    let &[String(text), String(pattern), ref rest @ ..] = arguments else {
        return Err(no_overload(name));
    };
    let matches = |limit| -> Result<_> {
        Ok(Regex::new(pattern).map_err(invalid)?.captures_all(text, limit))
    };
    match (name, rest) {
        ("regex.extract", []) => {
            let found = extracted(text, &matches(1)?)?.pop();
            Ok(Optional(found.map(|found| &*arena.alloc(found))))
        }
        ("regex.extractAll", []) => Ok(json::list(extracted(text, &matches(usize::MAX)?)?, arena)),
        ("regex.replace", &[String(replacement)]) => {
            replaced(text, &matches(usize::MAX)?, replacement, arena)
        }
        // A count below zero means all.
        ("regex.replace", &[String(replacement), Int(count)]) => {
            replaced(text, &matches(count.try_into().unwrap_or(usize::MAX))?, replacement, arena)
        }
        _ => Err(no_overload(name)),
    }
}

/// Each match, or its one group unless that is empty.
fn extracted<'v>(text: &'v str, matches: &[impl AsRef<Places>]) -> Result<Vec<Value<'v>>> {
    let mut found = Vec::new();
    for places in matches {
        let place = match places.as_ref() {
            [whole] => whole.clone(),
            [_, group] => group.clone().filter(|place| !place.is_empty()),
            _ => return Err(invalid("regular expression has more than one capturing group")),
        };
        found.extend(place.and_then(|place| text.get(place)).map(String));
    }
    Ok(found)
}

/// In the replacement, `\1` stands for a group and `\\` for a backslash.
fn replaced<'v>(
    text: &str,
    matches: &[impl AsRef<Places>],
    replacement: &str,
    arena: &'v Arena,
) -> Result<Value<'v>> {
    let mut result = std::string::String::new();
    let mut end = 0;
    for places in matches.iter().map(AsRef::as_ref) {
        let Some(Some(whole)) = places.first() else { continue };
        result += text.get(end..whole.start).unwrap_or_default();
        end = whole.end;
        let mut letters = replacement.chars();
        while let Some(letter) = letters.next() {
            match (letter == '\\').then(|| letters.next()) {
                None | Some(Some('\\')) => result.push(letter),
                Some(escaped) => {
                    let group = escaped.and_then(|it| places.get(it.to_digit(10)? as usize));
                    let unfit =
                        || invalid(r"in a replacement, \ must precede \ or a group's digit");
                    let place = group.ok_or_else(unfit)?.clone();
                    result += place.and_then(|place| text.get(place)).unwrap_or_default();
                }
            }
            if result.len() > MAX_REPLACED_BYTES {
                return Err(invalid("the replaced text is over 16 MiB"));
            }
        }
    }
    result += text.get(end..).unwrap_or_default();
    Ok(json::string(&result, arena))
}

//! `regex.globs_match` says whether some text fits both of two patterns.
//!
//! Like OPA, it misses some such texts: a repeated part is never dropped from the end of a pattern,
//! nor from the second pattern where both have one.

use std::ops::RangeInclusive;

use crate::Builtin;
use crate::error::{Stop, or_undefined, require};
use crate::nesting::Nesting;

pub(super) fn named(name: &str) -> Option<Builtin> {
    (name == "regex.globs_match")
        .then_some(fallible!(|call| or_undefined(overlap(call.text(0)?, call.text(1)?))))
}

struct Part {
    /// None is the dot, which fits anything.
    letters: Option<Vec<RangeInclusive<char>>>,
    /// `+` or `*`.
    repeat: Option<char>,
}

fn parse(text: &str) -> Result<Vec<Part>, Stop> {
    let mut parts = Vec::<Part>::new();
    let mut rest = text.chars().peekable();
    while let Some(first) = rest.next() {
        let letters = match first {
            '+' | '*' | ']' => return Err(Stop::Invalid),
            '.' => None,
            '[' => {
                let mut ranges = Vec::new();
                while rest.next_if_eq(&']').is_none() {
                    let low = letter(&mut rest)?;
                    let high =
                        if rest.next_if_eq(&'-').is_some() { letter(&mut rest)? } else { low };
                    require(low <= high)?;
                    ranges.push(low..=high);
                }
                Some(ranges)
            }
            '\\' => Some(vec![rest.next().map(|it| it..=it).ok_or(Stop::Invalid)?]),
            plain => Some(vec![plain..=plain]),
        };
        let repeat = rest.next_if(|it| "+*".contains(*it));
        match parts
            .last_mut()
            .filter(|last| last.letters == letters && last.repeat.and(repeat).is_some())
        {
            Some(last) => last.repeat = last.repeat.max(repeat),
            None => parts.push(Part { letters, repeat }),
        }
    }
    Ok(parts)
}

fn letter(rest: &mut impl Iterator<Item = char>) -> Result<char, Stop> {
    match rest.next() {
        Some('\\') => rest.next(),
        other => other.filter(|it| !"-]".contains(*it)),
    }
    .ok_or(Stop::Invalid)
}

fn overlap(first: &str, second: &str) -> Result<bool, Stop> {
    Comparison(Nesting::new("regex.globs_match")).in_step(&parse(first)?, &parse(second)?)
}

/// Whether some letter fits both parts.
fn share(first: &Part, second: &Part) -> bool {
    let (Some(first), Some(second)) = (&first.letters, &second.letters) else { return true };
    first.iter().any(|a| second.iter().any(|b| a.start() <= b.end() && b.start() <= a.end()))
}

struct Comparison(Nesting);

impl Comparison {
    /// Walks both patterns a part at a time, until one of them repeats.
    fn in_step(&self, first: &[Part], second: &[Part]) -> Result<bool, Stop> {
        let _level = self.0.descend()?;
        for (at, (a, b)) in first.iter().zip(second).enumerate() {
            match (a.repeat, b.repeat) {
                (Some(_), _) => return self.repeating(&first[at..], &second[at..]),
                (_, Some(_)) => return self.repeating(&second[at..], &first[at..]),
                _ if share(a, b) => {}
                _ => return Ok(false),
            }
        }
        Ok(first.len() == second.len())
    }

    /// The first part of `own` repeats, and takes up ever more of `other`.
    fn repeating(&self, own: &[Part], other: &[Part]) -> Result<bool, Stop> {
        let repeated = &own[0];
        let rest = &own[1..];
        for (at, part) in other.iter().enumerate() {
            let may_end = at > 0 || repeated.repeat == Some('*');
            if let Some(next) = rest.first().filter(|_| may_end)
                && share(next, part)
                && self.in_step(rest, &other[at..])?
            {
                return Ok(true);
            } else if !share(repeated, part) {
                return Ok(false);
            }
        }
        Ok(rest.is_empty())
    }
}

//! Whether an object fits a pattern.

pub mod anchor;
pub mod scalar;

use std::cmp::Reverse;
use std::fmt::Display;

use tollgate_cel::Value::{self, List, Null};
use tollgate_kubernetes::wildcard;

use self::anchor::Anchor;
use super::json::Json;

#[derive(Debug)]
pub enum Miss {
    /// A condition does not hold. One that is `own` outweighs the other anchors of its map.
    Skip { own: bool },
    /// The path at which the object differs, with no slash before it.
    Fail(String),
}

impl Miss {
    fn below(self, step: impl Display) -> Self {
        if let Self::Fail(path) = self { Self::Fail(format!("{step}/{path}")) } else { self }
    }
}

type Outcome = Result<(), Miss>;

fn require(holds: bool) -> Outcome {
    if holds { Ok(()) } else { Err(Miss::Fail(String::new())) }
}

pub fn check(value: Value, pattern: Value) -> Outcome {
    within(["", ""], value, pattern)
}

/// `place` is the last two keys on the way here.
fn within(place: [&str; 2], value: Value, pattern: Value) -> Outcome {
    match (pattern, value) {
        (Value::Map(_), Value::Map(_)) => map(place, value, pattern),
        (List([each @ Value::Map(_), ..]), List(items)) => {
            list(items.iter().map(|item| (*item, *each)))
        }
        (List(patterns @ [List(_), ..]), List(items)) => {
            require(items.len() >= patterns.len())?;
            list(items.iter().copied().zip(patterns.iter().copied()))
        }
        (List([each, ..]), List(_)) => check(value, *each),
        (Value::Map(_) | List(_), _) => require(false),
        (_, List(items)) => require(items.iter().all(|item| scalar::fits(*item, pattern))),
        _ => require(scalar::fits(value, pattern)),
    }
}

fn list<'a, 'b>(pairs: impl Iterator<Item = (Value<'a>, Value<'b>)>) -> Outcome {
    let mut applied = false;
    let mut skipped = false;
    for (index, (item, pattern)) in pairs.enumerate() {
        match check(item, pattern) {
            Ok(()) => applied = true,
            Err(Miss::Skip { .. }) => skipped = true,
            Err(failure) => return Err(failure.below(index)),
        }
    }
    if skipped && !applied { Err(Miss::Skip { own: false }) } else { Ok(()) }
}

/// Of several misses, the one counts that Kyverno would meet first.
fn map(place: [&str; 2], object: Value, pattern: Value) -> Outcome {
    let mut anchored = Vec::new();
    let mut plain = Vec::new();
    let mut applied = false;
    for (key, inner) in pattern.members() {
        let (anchor, name) = anchor::split(key);
        match (member(place, object, anchor, name, inner), anchor < Anchor::Global) {
            (Ok(()), is_anchored) => applied |= is_anchored,
            (Err(miss), true) => anchored.push((key, miss)),
            (Err(miss), false) => {
                plain.push((key, anchor == Anchor::Global || has_anchors(inner), miss))
            }
        }
    }
    anchored.sort_by_key(|(key, _)| *key);
    let is_skipped = !anchored.is_empty() && !applied;
    let decisive = anchored
        .into_iter()
        .map(|(_, miss)| miss)
        .find(|miss| !matches!(miss, Miss::Skip { own: false }));
    match decisive {
        Some(failure @ Miss::Fail(_)) => return Err(failure),
        _ if decisive.is_some() || is_skipped => return Err(Miss::Skip { own: false }),
        _ => {}
    }
    let first = plain
        .into_iter()
        .min_by_key(|(key, is_early, _)| if *is_early { Ok(Reverse(*key)) } else { Err(*key) });
    first.map_or(Ok(()), |(.., miss)| Err(miss))
}

fn member(place: [&str; 2], object: Value, anchor: Anchor, name: &str, pattern: Value) -> Outcome {
    // Kyverno checks one of the keys that a wildcard fits, at random. Here all must fit.
    if matches!(place, ["metadata", "labels" | "annotations"]) && wildcard::has_any(name) {
        let mut fitting =
            object.members().filter(|(key, _)| wildcard::matches(name, key)).peekable();
        if fitting.peek().is_some() {
            return fitting
                .try_for_each(|(key, value)| field([place[1], key], Some(value), anchor, pattern));
        }
    }
    field([place[1], name], object.field(name), anchor, pattern)
}

fn field(place: [&str; 2], value: Option<Value>, anchor: Anchor, pattern: Value) -> Outcome {
    let outcome = match (anchor, value) {
        (Anchor::Condition, None) => Err(Miss::Skip { own: true }),
        (Anchor::IfPresent | Anchor::Forbidden | Anchor::Some | Anchor::Global, None) => Ok(()),
        (Anchor::Condition | Anchor::Global, Some(value)) => {
            within(place, value, pattern).or(Err(Miss::Skip { own: true }))
        }
        (Anchor::Forbidden, Some(_)) => require(false),
        (Anchor::Some, Some(value)) => {
            let has_item =
                |each: &Value| value.items().iter().any(|item| check(*item, *each).is_ok());
            require(
                matches!((value, pattern), (List(_), List(_)))
                    && pattern.items().iter().all(has_item),
            )
        }
        (Anchor::None, _) if pattern.text() == "*" => {
            require(value.is_some_and(|it| !it.is_null()))
        }
        _ => within(place, value.unwrap_or(Null), pattern),
    };
    outcome.map_err(|miss| miss.below(place[1]))
}

fn has_anchors(pattern: Value) -> bool {
    pattern
        .members()
        .any(|(key, inner)| anchor::split(key).0 <= Anchor::Global || has_anchors(inner))
        || pattern.items().iter().any(|item| has_anchors(*item))
}

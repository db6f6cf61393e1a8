//! This module settles a patch's anchors against the object, which leaves a plain overlay.

use tollgate_cel::Arena;
use tollgate_cel::Value::{self, List, Null};

use crate::interpreter::error::Result;
use crate::interpreter::json::{self, Json};
use crate::interpreter::pattern::anchor::{self, Anchor};
use crate::interpreter::pattern::{self, Checker, Outcome, scalar};

enum Settled<'a> {
    Overlay(Value<'a>),
    /// Nothing is left to merge.
    Empty,
    /// This kind of condition does not hold.
    Unmet(Anchor),
}

/// None if the patch does not apply.
pub fn resolve<'a>(
    patch: Value<'a>,
    object: Value<'a>,
    arena: &'a Arena,
) -> Result<Option<Value<'a>>> {
    Ok(match settle(patch, Some(object), arena)? {
        Settled::Overlay(overlay) => Some(overlay),
        Settled::Empty | Settled::Unmet(_) => None,
    })
}

fn settle<'a>(patch: Value<'a>, own: Option<Value<'a>>, arena: &'a Arena) -> Result<Settled<'a>> {
    match patch {
        Value::Map(_) => map(patch, own.unwrap_or(Null), arena),
        List(items @ [Value::Map(_), ..]) => list(items, own, arena),
        _ => Ok(Settled::Overlay(patch)),
    }
}

fn adds(patch: Value) -> bool {
    patch.members().any(|(key, _)| anchor::split(key).0 == Anchor::IfAbsent)
}

fn holds(condition: Value, own: Value, arena: &Arena) -> Result<bool> {
    // Kyverno compares two scalars as text.
    if let Some((condition, own)) = json::scalar_text(condition).zip(json::scalar_text(own)) {
        return Ok(scalar::fits(Value::String(&own), Value::String(&condition)));
    }
    Ok(adds(condition)
        || Checker::default().check(own, pattern::compiled(condition, arena)?) == Outcome::Fit)
}

fn map<'a>(patch: Value<'a>, own: Value<'a>, arena: &'a Arena) -> Result<Settled<'a>> {
    let members = Vec::from_iter(patch.members().map(|(key, inner)| (anchor::split(key), inner)));
    for wanted in [Anchor::Global, Anchor::Condition] {
        for ((_, name), inner) in members.iter().filter(|((anchor, _), _)| *anchor == wanted) {
            if !own.field(name).map_or(Ok(false), |own| holds(*inner, own, arena))? {
                return Ok(Settled::Unmet(wanted));
            }
        }
    }
    let mut overlay = Vec::new();
    for ((anchor, name), inner) in members {
        match anchor {
            Anchor::Global | Anchor::Condition if !adds(inner) => continue,
            Anchor::IfAbsent if own.field(name).is_some() => continue,
            _ => {}
        }
        match settle(inner, own.field(name), arena)? {
            Settled::Overlay(value) => overlay.push((name, value)),
            Settled::Empty => {}
            unmet => return Ok(unmet),
        }
    }
    if overlay.is_empty() {
        return Ok(Settled::Empty);
    }
    Ok(Settled::Overlay(json::sorted_map(&overlay, arena)))
}

fn has(patch: Value, anchors: &[Anchor]) -> bool {
    patch
        .members()
        .any(|(key, inner)| anchors.contains(&anchor::split(key).0) || has(inner, anchors))
        || patch.items().iter().any(|item| has(*item, anchors))
}

/// An item with anchors stands for each of the object's own items that meets them.
fn list<'a>(
    patches: &[Value<'a>],
    own: Option<Value<'a>>,
    arena: &'a Arena,
) -> Result<Settled<'a>> {
    let mut plain = Vec::new();
    let mut derived = Vec::new();
    for &patch in patches {
        if !has(patch, &[Anchor::Condition, Anchor::Global, Anchor::IfAbsent]) {
            if let Settled::Overlay(item) = settle(patch, None, arena)? {
                plain.push(item);
            }
            continue;
        }
        let is_global = has(patch, &[Anchor::Global]);
        let mut is_met = false;
        let mut is_unmet = false;
        for &item in own.map_or(&[Null][..], Json::items) {
            match (settle(patch, Some(item), arena)?, item.at("name")) {
                (Settled::Unmet(anchor), _) => is_unmet |= anchor == Anchor::Global,
                (Settled::Overlay(overlay @ Value::Map(_)), name @ Value::String(_))
                    if !is_global =>
                {
                    derived.push(json::map(overlay.members().chain([("name", name)]), arena));
                }
                _ => is_met = true,
            }
        }
        if is_unmet && !is_met {
            return Ok(Settled::Unmet(Anchor::Global));
        }
    }
    plain.append(&mut derived);
    Ok(if plain.is_empty() { Settled::Empty } else { Settled::Overlay(json::list(plain, arena)) })
}

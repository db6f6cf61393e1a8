//! This module settles a patch's anchors against the object, which leaves a plain overlay.

use serde_json::Value as Tree;
use tollgate_cel::Value::{self, List, Null};

use crate::interpreter::error::Result;
use crate::interpreter::json::{self, Json};
use crate::interpreter::pattern::anchor::{self, Anchor};
use crate::interpreter::pattern::{self, scalar};

enum Settled {
    Overlay(Tree),
    /// Nothing is left to merge.
    Empty,
    /// This kind of condition does not hold.
    Unmet(Anchor),
}

/// None if the patch does not apply.
pub fn resolve(patch: Value, object: Value) -> Result<Option<Tree>> {
    Ok(if let Settled::Overlay(overlay) = settle(patch, Some(object))? {
        Some(overlay)
    } else {
        None
    })
}

fn settle(patch: Value, own: Option<Value>) -> Result<Settled> {
    match patch {
        Value::Map(_) => map(patch, own.unwrap_or(Null)),
        List(items @ [Value::Map(_), ..]) => list(items, own),
        _ => json::to_tree(patch).map(Settled::Overlay),
    }
}

fn adds(patch: Value) -> bool {
    patch.members().any(|(key, _)| anchor::split(key).0 == Anchor::IfAbsent)
}

fn holds(condition: Value, own: Value) -> bool {
    // Kyverno compares two scalars as text.
    match json::scalar_text(condition).zip(json::scalar_text(own)) {
        Some((condition, own)) => scalar::fits(Value::String(&own), Value::String(&condition)),
        None => adds(condition) || pattern::check(own, condition).is_ok(),
    }
}

fn map(patch: Value, own: Value) -> Result<Settled> {
    let members = patch.members().map(|(key, inner)| (anchor::split(key), inner));
    for wanted in [Anchor::Global, Anchor::Condition] {
        let mut conditions = members.clone().filter(|((anchor, _), _)| *anchor == wanted);
        if !conditions
            .all(|((_, name), inner)| own.field(name).is_some_and(|own| holds(inner, own)))
        {
            return Ok(Settled::Unmet(wanted));
        }
    }
    let mut overlay = serde_json::Map::new();
    for ((anchor, name), inner) in members {
        match anchor {
            Anchor::Global | Anchor::Condition if !adds(inner) => continue,
            Anchor::IfAbsent if own.field(name).is_some() => continue,
            _ => {}
        }
        match settle(inner, own.field(name))? {
            Settled::Overlay(value) => drop(overlay.insert(name.into(), value)),
            Settled::Empty => {}
            unmet => return Ok(unmet),
        }
    }
    Ok(if overlay.is_empty() { Settled::Empty } else { Settled::Overlay(overlay.into()) })
}

fn has(patch: Value, anchors: &[Anchor]) -> bool {
    patch
        .members()
        .any(|(key, inner)| anchors.contains(&anchor::split(key).0) || has(inner, anchors))
        || patch.items().iter().any(|item| has(*item, anchors))
}

/// An item with anchors stands for each of the object's own items that meets them.
fn list(patches: &[Value], own: Option<Value>) -> Result<Settled> {
    let mut plain = Vec::new();
    let mut derived = Vec::new();
    for &patch in patches {
        if !has(patch, &[Anchor::Condition, Anchor::Global, Anchor::IfAbsent]) {
            if let Settled::Overlay(item) = settle(patch, None)? {
                plain.push(item);
            }
            continue;
        }
        let is_global = has(patch, &[Anchor::Global]);
        let mut is_met = false;
        let mut is_unmet = false;
        for &item in own.map_or(&[Null][..], Json::items) {
            match (settle(patch, Some(item))?, item.at("name").as_text()) {
                (Settled::Unmet(anchor), _) => is_unmet |= anchor == Anchor::Global,
                (Settled::Overlay(mut overlay @ Tree::Object(_)), Some(name)) if !is_global => {
                    overlay["name"] = name.into();
                    derived.push(overlay);
                }
                _ => is_met = true,
            }
        }
        if is_unmet && !is_met {
            return Ok(Settled::Unmet(Anchor::Global));
        }
    }
    plain.append(&mut derived);
    Ok(if plain.is_empty() { Settled::Empty } else { Settled::Overlay(plain.into()) })
}

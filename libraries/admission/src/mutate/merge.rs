//! Merges an apply configuration as server-side apply does, with no owners and no deletion.
//!
//! Unless it is told to, it replaces nothing atomic, since that would silently drop what the object had.
//! The object is visited only where the configuration leads, and so are the schemas.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use tollgate_kubernetes::Place;

const BAD_PATCH: &str = "failed to convert patch object to typed object";

pub fn apply(
    object: Json,
    patch: Json,
    root: &Place,
    replaces_atomic: bool,
) -> Result<Json, String> {
    check(&patch, root, "").map_err(|why| format!("{BAD_PATCH}: {why}"))?;
    let mut atomic = Vec::new();
    find_atomic(&patch, root, "", &mut atomic);
    if !atomic.is_empty() && !replaces_atomic {
        let paths = atomic.join(", ");
        return Err(format!(
            "invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: {paths}"
        ));
    }
    Ok(merge(object, patch, root))
}

/// What tells an item from the others, as Kubernetes prints it: `[name="app"]`.
fn identity(item: &Json, keys: &[String], place: &Place) -> Option<String> {
    if keys.is_empty() {
        return Some(format!("[={item}]"));
    }
    let field = |key: &String| match item.get(key) {
        Some(value) => Some(format!("{key}={value}")),
        None => Some(format!("{key}={}", place.field(key).default_value()?)),
    };
    let fields: BTreeSet<_> = keys.iter().filter_map(field).collect();
    (!fields.is_empty()).then(|| format!("[{}]", Vec::from_iter(fields).join(",")))
}

/// Every field must be declared and of its type, and every item of a keyed list must have an
/// identity of its own.
fn check(value: &Json, place: &Place, path: &str) -> Result<(), String> {
    if value.is_null() {
        return Err(format!("{path}: null would delete the field, which only a JSON Patch can do"));
    }
    if let Some(misfit) = place.own_misfit(value) {
        return Err(format!("{path}: expected {}, got {}", misfit.wanted, misfit.found));
    }
    match value {
        Json::Object(fields) => fields.iter().try_for_each(|(name, value)| {
            let path = format!("{path}.{name}");
            if place.lacks(name) {
                return Err(format!("{path}: field not declared in schema"));
            }
            check(value, &place.field(name), &path)
        }),
        Json::Array(items) => {
            let item_place = place.item();
            let Some(keys) = place.list_keys() else {
                let misfit = place.misfit(value, None);
                return misfit.map_or(Ok(()), |misfit| Err(format!("{path}{misfit}")));
            };
            let mut seen = BTreeSet::new();
            for (index, item) in items.iter().enumerate() {
                let identity = identity(item, keys, &item_place).ok_or_else(|| {
                    format!(
                        "{path}: element {index}: associative list with keys has an element that omits \
                         all key fields {keys:?} (and doesn't have default values for any key fields)"
                    )
                })?;
                check(item, &item_place, &format!("{path}{identity}"))?;
                if let Some(repeated) = seen.replace(identity) {
                    return Err(format!("{path}: duplicate entries for key {repeated}"));
                }
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Kubernetes looks for atomic values only below the fields that a schema names.
fn find_atomic(value: &Json, place: &Place, path: &str, found: &mut Vec<String>) {
    match value {
        Json::Object(fields) => {
            found.extend(place.is_atomic().then(|| path.into()));
            for (name, value) in fields.iter().filter(|(name, _)| place.declares(name)) {
                find_atomic(value, &place.field(name), &format!("{path}.{name}"), found);
            }
        }
        Json::Array(items) => {
            found.extend(place.list_keys().is_none().then(|| path.into()));
            let item_place = place.item();
            for (index, item) in items.iter().enumerate() {
                find_atomic(item, &item_place, &format!("{path}[{index}]"), found);
            }
        }
        _ => {}
    }
}

/// What the object lacks is null.
fn merge(object: Json, patch: Json, place: &Place) -> Json {
    match (object, patch) {
        (Json::Object(mut fields), Json::Object(changes)) if !place.is_atomic() => {
            for (name, change) in changes {
                let field = fields.entry(&name).or_insert(Json::Null);
                *field = merge(field.take(), change, &place.field(&name));
            }
            fields.into()
        }
        (Json::Array(items), Json::Array(changes)) => match place.list_keys() {
            Some(keys) => merge_items(items, changes, keys, &place.item()).into(),
            None => changes.into(),
        },
        (_, patch) => patch,
    }
}

/// Items that only the object has keep their place, and the patch's items keep the patch's order.
///
/// The object may repeat a key, as a container may name a variable twice. Such items all stay if
/// the patch does not name them. If it does, its item takes the place of all, and inherits nothing.
fn merge_items(items: Vec<Json>, changes: Vec<Json>, keys: &[String], place: &Place) -> Vec<Json> {
    let identities = |of: &[Json]| -> Vec<_> {
        of.iter().map(|item| identity(item, keys, place).unwrap_or_default()).collect()
    };
    let own = identities(&items);
    let changed = identities(&changes);
    let is_changed: BTreeSet<_> = changed.iter().collect();

    // The items that the patch names are set aside, and leave a gap that keeps their place.
    let mut named = BTreeMap::new();
    let mut places = Vec::new();
    for (identity, item) in own.iter().zip(items) {
        if is_changed.contains(identity) {
            named.entry(identity).and_modify(|repeated| *repeated = Json::Null).or_insert(item);
            places.push((identity, None));
        } else {
            places.push((identity, Some(item)));
        }
    }
    let shared: Vec<_> = changed.iter().filter(|it| named.contains_key(it)).collect();

    let mut merged = Vec::new();
    let mut shared = shared.into_iter().peekable();
    let mut ahead = places.into_iter().peekable();
    for (identity, change) in changed.iter().zip(changes) {
        // First comes all that precedes the next item that both have. If there is none, that is
        // all up to the repeat of an item that was merged already, or else all.
        let mut is_next = |(own, item): &(&String, Option<Json>)| match shared.peek() {
            Some(next) => own == next,
            None => item.is_none(),
        };
        while let Some((_, passed)) = ahead.next_if(|it| !is_next(it)) {
            merged.extend(passed);
        }
        if shared.next_if_eq(&identity).is_some() || shared.peek().is_none() {
            ahead.next();
        }
        merged.push(merge(named.remove(identity).unwrap_or_default(), change, place));
    }
    merged.extend(ahead.filter_map(|(_, item)| item));
    merged
}

//! Seeded edits of random objects, checked against an independent implementation of JSON Patch.

use fastrand::Rng;

use super::nulls::drop_nulls;
use crate::prelude::*;

const KEYS: [&str; 8] = ["name", "key", "a", "b", "x/y", "~0", "", "-"];

fn without_nulls(value: &Value) -> Value {
    let mut copy = value.clone();
    drop_nulls(&mut copy);
    copy
}

fn any_value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 9 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.u8(..3).into(),
        3 => {
            [json!(9007199254740993_u64), json!(i64::MIN), json!(rng.f64())][rng.usize(..3)].clone()
        }
        4 => any_key(rng).into(),
        5 | 6 => (0..rng.u8(..6)).map(|_| any_value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..5)).map(|_| (any_key(rng), any_value(rng, depth - 1))).collect(),
    }
}

fn any_key(rng: &mut Rng) -> &'static str {
    KEYS[rng.usize(..KEYS.len())]
}

fn any_edit(rng: &mut Rng, value: &mut Value) {
    match (value, rng.u8(..8)) {
        (Value::Array(items), 0) => rng.shuffle(items),
        (Value::Array(items), 1) => items.retain(|_| rng.bool()),
        (Value::Array(items), 2) => items.insert(rng.usize(..=items.len()), any_value(rng, 2)),
        (Value::Array(items), _) => items.iter_mut().for_each(|item| sometimes_edit(rng, item)),
        (Value::Object(members), 0) => members.retain(|_, _| rng.bool()),
        (Value::Object(members), 1) => _ = members.insert(any_key(rng).into(), any_value(rng, 2)),
        (Value::Object(members), _) => members.values_mut().for_each(|v| sometimes_edit(rng, v)),
        (scalar, _) => *scalar = any_value(rng, 1),
    }
}

fn sometimes_edit(rng: &mut Rng, value: &mut Value) {
    if rng.bool() {
        any_edit(rng, value);
    }
}

fn patched(mut object: Value, request: &mut Request) -> Value {
    let patch = json_patch::Patch::deserialize(Value::from(request.patch())).unwrap();
    json_patch::patch(&mut object, &patch).unwrap();
    object
}

#[test]
fn the_patch_applied_to_the_object_gives_the_edited_object() -> Result<()> {
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let object = json!({"a": any_value(rng, 4), "b": any_value(rng, 3)});
        let mut wanted = object.clone();
        (0..4).for_each(|_| any_edit(rng, &mut wanted));

        let mut as_json = Request::create(&object);
        as_json.object_mut()?.unwrap().clone_from(&wanted);
        let mut typed = Request::create(&object);
        typed.edit(|view: &mut Value| Ok(std::mem::replace(view, wanted.clone())))?;

        for request in [&mut as_json, &mut typed] {
            let result = patched(object.clone(), request);
            assert_eq!(result, request.mutated(), "seed {seed}");
            assert_eq!(without_nulls(&result), without_nulls(&wanted), "seed {seed}");
            if object == without_nulls(&object) {
                assert_eq!(result, without_nulls(&wanted), "seed {seed} added a null");
            }
        }
    }
    Ok(())
}

#[derive(Deserialize, Serialize)]
struct List {
    items: Vec<Item>,
}

#[derive(Deserialize, Serialize)]
struct Item {
    name: String,
    size: Option<u32>,
}

#[test]
fn unknown_fields_follow_their_item_through_any_rearrangement() -> Result<()> {
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let items: Vec<_> = (0..rng.u32(..8))
            .map(|i| json!({"name": format!("old{i}"), "size": rng.u32(..2), "unknown": format!("old{i}")}))
            .collect();
        let object = json!({"items": items});
        let mut request = Request::create(&object);
        let wanted = request.edit(|List { items }| {
            items.retain(|_| rng.u8(..4) > 0);
            items.extend((0..rng.u32(..3)).map(|i| Item { name: format!("new{i}"), size: None }));
            rng.shuffle(items);
            items.iter_mut().filter(|_| rng.bool()).for_each(|item| item.size = Some(7));
            let whole = |item: &Item| {
                let unknown = item.name.starts_with("old").then_some(&item.name);
                without_nulls(&json!({"name": item.name, "size": item.size, "unknown": unknown}))
            };
            Ok(items.iter().map(whole).collect::<Vec<_>>())
        })?;
        assert_eq!(patched(object, &mut request), json!({"items": wanted}), "seed {seed}");
        assert!(!json!(request.patch()).to_string().contains("unknown"), "seed {seed}");
    }
    Ok(())
}

/// A view that knows some members, fills in a default, and refuses null for it.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Partial {
    a: Value,
    name: std::collections::BTreeMap<String, Value>,
}

#[test]
fn an_edit_that_parses_only_what_it_changes_gives_what_a_whole_one_does() -> Result<()> {
    let mut edited = 0;
    for seed in 0..5000 {
        let rng = &mut Rng::with_seed(seed);
        let object =
            json!({"a": any_value(rng, 4), "b": any_value(rng, 2), "name": any_value(rng, 1)});
        let text = if rng.bool() { format!("{object:#}") } else { object.to_string() };
        assert_eq!(
            crate::json::tree(&crate::json::without_nulls(text.as_bytes()))?,
            without_nulls(&object)
        );

        let [lazy, whole] = [false, true].map(|is_whole| {
            let rng = &mut Rng::with_seed(seed);
            let mut request = Request::new(b"{}".into(), Some(text.clone().into()), None);
            if is_whole {
                request.object_mut().unwrap();
            }
            let mut edit = |rng: &mut Rng| {
                let change = |view: &mut Partial| {
                    any_edit(rng, &mut view.a);
                    view.name.extend(rng.bool().then(|| (any_key(rng).into(), any_value(rng, 1))));
                    Ok(())
                };
                request.edit(change).map_err(|error| error.to_string())
            };
            let results: Vec<_> = (0..rng.u8(1..3)).map(|_| edit(rng)).collect();
            (
                results,
                patched(object.clone(), &mut request),
                request.patch().len(),
                request.mutated(),
            )
        });
        assert_eq!(lazy, whole, "seed {seed}");
        edited += usize::from(lazy.1 != object);
    }
    assert!(edited > 500, "{edited}");
    Ok(())
}

//! The splice is compared with an independent implementation of JSON Patch that works on trees.

use fastrand::Rng;
use serde_json::json;

use super::*;

const KEYS: [&str; 7] = ["a", "b", "x/y", "~0", "", "0", "é\"\n"];

fn parsed(operations: impl Into<Value>) -> Vec<PatchOperation> {
    serde_json::from_value(operations.into()).unwrap()
}

fn applied(operations: Vec<Value>) -> Result<Bytes, PatchError> {
    apply(&r#"{"kind": "Pod", "a": [1]}"#.into(), &parsed(operations), None)
}

fn any_value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u8(..if depth == 0 { 3 } else { 8 }) {
        0 => Value::Null,
        1 => rng.u8(..2).into(),
        2 => KEYS[rng.usize(..KEYS.len())].into(),
        3 | 4 => (0..rng.u8(..4)).map(|_| any_value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..5))
            .map(|_| (KEYS[rng.usize(..KEYS.len())], any_value(rng, depth - 1)))
            .collect(),
    }
}

/// Mostly a place that exists, or one just beside it.
fn any_pointer(rng: &mut Rng, mut value: &Value) -> String {
    let mut pointer = String::new();
    while rng.u8(..8) > 0 {
        let token = match value {
            Value::Array(_) if rng.u8(..8) == 0 => ["-", "01", "a"][rng.usize(..3)].to_owned(),
            Value::Array(items) => rng.usize(..=items.len()).to_string(),
            Value::Object(members) if !members.is_empty() && rng.u8(..4) > 0 => {
                members.keys().nth(rng.usize(..members.len())).unwrap().clone()
            }
            Value::Object(_) => KEYS[rng.usize(..KEYS.len())].to_owned(),
            _ => break,
        };
        let step = format!("/{}", token.replace('~', "~0").replace('/', "~1"));
        value = value.pointer(&step).unwrap_or(&Value::Null);
        pointer += &step;
    }
    pointer
}

#[test]
fn a_splice_gives_what_patching_a_tree_gives() {
    let mut changed = 0;
    let mut unchanged = 0;
    let mut refused = 0;
    for seed in 0..10_000 {
        let rng = &mut Rng::with_seed(seed);
        let original = json!({"a": any_value(rng, 3), "b": any_value(rng, 3)});
        let mut plain = original.clone();
        let mut patch = Vec::new();
        let mut is_valid = true;
        while is_valid && patch.len() < rng.usize(1..6) {
            let op = ["add", "replace", "remove", "move", "copy", "test"][rng.usize(..6)];
            let [path, from] = [(); 2].map(|()| any_pointer(rng, &plain));
            let same = plain.pointer(&path).filter(|_| rng.bool()).cloned();
            let value = same.unwrap_or_else(|| any_value(rng, 2));
            let next = parsed(json!([{"op": op, "path": path, "from": from, "value": value}]));
            is_valid = json_patch::patch(&mut plain, &next).is_ok();
            patch.extend(next);
        }
        let before = Bytes::from(serde_json::to_vec_pretty(&original).unwrap());
        let Ok(after) = apply(&before, &patch, None) else {
            assert!(!is_valid || !plain.is_object(), "seed {seed}: {}", json!(patch));
            refused += 1;
            continue;
        };
        assert!(is_valid, "seed {seed}: {}", json!(patch));
        assert_eq!(json::tree::<Value>(&after).unwrap(), plain, "seed {seed}");
        assert_eq!(changes(&before, &after, &patch), plain != original, "seed {seed}");
        *(if plain == original { &mut unchanged } else { &mut changed }) += 1;
    }
    assert!([changed, unchanged, refused].iter().all(|count| *count > 200));
}

#[test]
fn a_long_list_keeps_its_order_through_many_edits() {
    let mut rng = Rng::with_seed(1);
    let mut expected = vec![1];
    let mut patch = Vec::new();
    for value in 0..20_000 {
        let at = rng.usize(..expected.len());
        if value % 4 == 3 {
            expected.remove(at);
            patch.push(json!({"op": "remove", "path": format!("/a/{at}")}));
        } else {
            expected.insert(at, value);
            patch.push(json!({"op": "add", "path": format!("/a/{at}"), "value": value}));
        }
    }
    assert_eq!(json::tree::<Value>(&applied(patch).unwrap()).unwrap()["a"], json!(expected));
}

#[test]
fn a_patch_made_from_an_excerpt_overwrites_only_what_was_read() {
    let object = json!({"labels": {"a": "1", "b": "2"}, "list": [{"name": "x", "image": "y"}]});
    let seen = Reads::new(["/labels/a", "/labels/c", "/list/name", "/notes/a"]);
    for (op, path, is_safe) in [
        ("replace", "/labels/a", true),
        ("add", "/labels/c", true),
        ("add", "/notes", true),
        ("add", "/list/0", true),
        ("remove", "/list/0", true),
        ("replace", "/list/0/name", true),
        ("add", "/labels/b", false),
        ("add", "/labels/d", false),
        ("add", "/labels", false),
        ("remove", "/labels", false),
        ("replace", "/list/0", false),
        ("add", "/list/0/image", false),
    ] {
        let patch = parsed(json!([{"op": op, "path": path, "value": {}}]));
        match apply(&json::bytes(&object).into(), &patch, Some(&seen)) {
            Ok(_) => assert!(is_safe, "{op} {path}"),
            Err(error) => assert!(!is_safe && matches!(error, PatchError::Unread(_)), "{error}"),
        }
    }
}

#[test]
fn refuses_a_patch_that_doubles_the_object_again_and_again() {
    let double = json!({"op": "copy", "from": "/a", "path": "/a/-"});
    assert!(applied(vec![double.clone(); 3]).is_ok());
    assert!(matches!(applied(vec![double; 60]), Err(PatchError::TooLarge)));
}

#[test]
fn refuses_a_patch_that_deepens_the_object_step_by_step() {
    let wrap = [
        json!({"op": "add", "path": "/b", "value": []}),
        json!({"op": "move", "from": "/a", "path": "/b/0"}),
        json!({"op": "move", "from": "/b", "path": "/a"}),
    ];
    let steps = |count: usize| wrap.iter().cycle().take(3 * count).cloned().collect();
    assert!(applied(steps(100)).is_ok());
    assert!(matches!(applied(steps(600)), Err(PatchError::TooDeep | PatchError::TooLarge)));
}

#[test]
fn refuses_another_kind() {
    let patch = json!({"op": "replace", "path": "/kind", "value": "Secret"});
    assert!(matches!(applied(vec![patch]), Err(PatchError::ChangesType)));
}

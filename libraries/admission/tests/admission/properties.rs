//! Seeded properties of merging, patching and the prepared bytes.

use fastrand::Rng;
use serde_json::{Value, json};
use tollgate_admission::{Request, evaluate};

use crate::{Cluster, bytes, create, envelope, patched, prepared};

fn pod(volumes: &[String]) -> Value {
    let volumes: Value = volumes.iter().map(|name| json!({"name": name})).collect();
    json!({"apiVersion": "v1", "kind": "Pod", "spec": {"volumes": volumes}})
}

fn names(random: &mut Rng) -> Vec<String> {
    let mut names: Vec<_> = ('a'..='f').map(String::from).collect();
    random.shuffle(&mut names);
    names.split_off(random.usize(..=6))
}

#[test]
fn a_merge_keeps_both_orders_and_changes_nothing_the_second_time() {
    let random = &mut Rng::with_seed(16);
    for _ in 0..500 {
        let own = names(random);
        let added = names(random);
        let expression =
            "Object{spec: Object.spec{volumes: params.map(n, Object.spec.volumes{name: n})}}";
        let settings = json!({"params": added, "mutations": [{"applyConfiguration": {"expression": expression}}]});
        let merged = patched(&pod(&own), &create(&settings, &pod(&own), &[]).unwrap());
        let all = merged["spec"]["volumes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap().to_owned());
        let (from_patch, others): (Vec<_>, Vec<_>) = all.partition(|name| added.contains(name));
        assert_eq!(from_patch, added);
        assert_eq!(
            others,
            own.into_iter().filter(|name| !added.contains(name)).collect::<Vec<_>>()
        );
        assert_eq!(create(&settings, &merged, &[]).unwrap().patch, None);
    }
}

#[test]
fn a_patch_that_the_rfc_accepts_has_the_rfcs_result() {
    let random = &mut Rng::with_seed(16);
    let mut accepted = 0;
    let object = json!({"a": [1, {"b": 2}], "c/d": {"b": []}});
    let paths = [
        "/a",
        "/a/0",
        "/a/1/b",
        "/a/2",
        "/a/-",
        "/a/-1",
        "/a/x",
        "/c~1d/b",
        "/c~1d/b/0",
        "/e",
        "/e/f",
        "x",
        "/",
    ];
    let expression =
        "params.map(o, JSONPatch{op: o.op, path: o.path, from: o.from, value: o.value})";
    for _ in 0..2000 {
        let operation = |_| {
            let op = random.choice(["add", "remove", "replace", "move", "copy", "test"]);
            json!({"op": op, "path": random.choice(paths), "from": random.choice(paths), "value": 1})
        };
        let operations: Value = (0..2).map(operation).collect();
        let settings =
            json!({"params": operations, "mutations": [{"jsonPatch": {"expression": expression}}]});
        let verdict = create(&settings, &object, &[]).unwrap();
        let mut wanted = object.clone();
        let patch = serde_json::from_value::<json_patch::Patch>(operations.clone());
        if patch.is_ok_and(|patch| json_patch::patch(&mut wanted, &patch).is_ok()) {
            assert_eq!(
                (&verdict.denial, patched(&object, &verdict)),
                (&None, wanted),
                "{operations}"
            );
            accepted += 1;
        }
    }
    assert!(accepted > 100, "{accepted}");
}

#[test]
fn bytes_that_are_cut_short_never_allow() {
    let object = pod(&[]);
    let sound = prepared(&json!({"validations": [{"expression": "has(pod.x)"}]})).bytes;
    let request =
        Request { envelope: &envelope(&object), object: Some(&bytes(&object)), old_object: None };
    for length in 0..sound.len() {
        let outcome = evaluate(&sound[..length], request, &Cluster::of(&[]));
        assert!(outcome.map_or(true, |verdict| verdict.denial.is_some()), "{length}");
    }
}

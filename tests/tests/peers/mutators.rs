//! Gatekeeper's mutators, which run on `std:assign`.

use serde_json::{Value, json};
use tollgate_tests::{assert_contains, cli::Tollgate, review::Review};

use crate::import::{file_of, serve_as_they_are};

pub fn mutator(kind: &str, name: &str, location: &str, parameters: Value) -> Value {
    let mut spec = json!({"location": location, "parameters": parameters});
    if kind != "AssignMetadata" {
        spec["applyTo"] = json!([{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}]);
    }
    json!({"apiVersion": "mutations.gatekeeper.sh/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[test]
fn each_kind_changes_its_location_once() {
    let containers = json!([{"name": "a", "image": "a.example/app:1", "args": ["x", "y"]}, {"name": "b", "image": "app"}]);
    let pod = Review::pod()
        .with("object/spec/containers", containers)
        .with("object/metadata/labels", json!({"own": "1"}));
    let value = |value: Value| json!({"assign": {"value": value}});
    let list = json!({"fromList": ["y", "z"]});
    let mut guarded = value(json!("Always"));
    guarded["pathTests"] =
        json!([{"subPath": "spec.containers[name: c]", "condition": "MustExist"}]);
    let cases = [
        (
            "Assign",
            "spec.containers[name: *].tty",
            value(json!(true)),
            "/spec/containers/1/tty",
            json!(true),
        ),
        (
            "Assign",
            "spec.containers[name: c].image",
            value(json!("c")),
            "/spec/containers/2",
            json!({"name": "c", "image": "c"}),
        ),
        (
            "Assign",
            "spec.containers[name: c].imagePullPolicy",
            guarded,
            "/spec/containers/2",
            json!(null),
        ),
        (
            "AssignMetadata",
            "metadata.labels.own",
            value(json!("2")),
            "/metadata/labels/own",
            json!("1"),
        ),
        (
            "AssignMetadata",
            r#"metadata.labels."a.b/c""#,
            json!({"assign": {"fromMetadata": {"field": "namespace"}}}),
            "/metadata/labels/a.b~1c",
            json!("demo"),
        ),
        (
            "AssignImage",
            "spec.containers[name: *].image",
            json!({"assignDomain": "b.example", "assignTag": ":2"}),
            "/spec/containers/0/image",
            json!("b.example/app:2"),
        ),
        (
            "ModifySet",
            "spec.containers[name: a].args",
            json!({"values": list}),
            "/spec/containers/0/args",
            json!(["x", "y", "z"]),
        ),
        (
            "ModifySet",
            "spec.containers[name: a].args",
            json!({"values": list, "operation": "prune"}),
            "/spec/containers/0/args",
            json!(["x"]),
        ),
    ];
    let documents = cases.iter().enumerate().map(|(at, (kind, location, parameters, ..))| {
        mutator(kind, &format!("m{at}"), location, parameters.clone())
    });
    let server = serve_as_they_are(&documents.collect::<Vec<_>>());
    for (at, (kind, location, _, pointer, expected)) in cases.iter().enumerate() {
        let path = format!("/mutate/{}-m{at}", kind.to_lowercase());
        let answer = server.admit(&path, &pod);
        assert!(answer.allowed, "{location}: {}", answer.message);
        let object = if answer.patch.is_some() {
            answer.patched(&pod)
        } else {
            pod.request()["object"].clone()
        };
        assert_eq!(object.pointer(pointer).unwrap_or(&Value::Null), expected, "{location}");
        server.admit(&path, &pod.clone().with("object", object)).assert_passed();
    }
    server.admit("/mutate/assign-m0", &Review::captured("deployment-create")).assert_passed();
}

#[test]
fn a_mutator_that_gatekeeper_would_refuse_does_not_load() {
    for (kind, location, parameters, cause) in [
        ("Assign", "metadata.name", json!({"assign": {"value": "a"}}), "only AssignMetadata"),
        (
            "Assign",
            "spec.containers[name: *].name",
            json!({"assign": {"value": "a"}}),
            "key of a list",
        ),
        (
            "Assign",
            "spec.a",
            json!({"assign": {"externalData": {"provider": "p"}}}),
            "its Provider p is not among the files",
        ),
        (
            "AssignMetadata",
            "metadata.labels.a",
            json!({"assign": {"value": 1}}),
            "must be a string",
        ),
        ("AssignImage", "spec.image", json!({"assignTag": "v1"}), "assignTag"),
    ] {
        let check = Tollgate::new("check")
            .arg("-p")
            .file("in.yaml", file_of(&[mutator(kind, "m", location, parameters)]));
        assert_contains!(
            check.file("pod.json", Review::pod().0.to_string()).run().exits(2).stderr,
            cause
        );
    }
}

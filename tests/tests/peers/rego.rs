use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains, cli, documents::Policy, folder::Folder, process, rego, review::Review, tools,
};

use crate::{annotated, check, denial, lookups, policy, refusal, serve, with_context};

const REVIEWING: &str = r#"package p
main := {"response": {"allowed": false, "status": {"message": data.message, "code": 422}}} if {
    input.request.name == data.forbid
} else := {"response": {"allowed": true, "patchType": "JSONPatch", "patch": base64.encode(json.marshal(data.patch))}} if {
    data.patch
} else := {"response": data.response}
"#;

const VIOLATING: &str = r#"package p
violation contains {"msg": sprintf("%v lacks %v", [input.review.name, missing])} if {
    missing := {label | some label in input.parameters.labels; not input.review.object.metadata.labels[label]}
    count(missing) > 0
}
violation contains {"msg": "a second one"} if input.parameters.twice
violation contains "a bare string" if input.parameters.bare
violation contains {"msg": "never"} if {
    some a in numbers.range(1, input.parameters.spin)
    some b in numbers.range(1, input.parameters.spin)
    a == 0 - b
}
violation contains {"msg": "never"} if count(numbers.range(1, input.parameters.allocate)) == 0
"#;

#[test]
fn opa_mode_answers_with_a_review() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let plain = rego::compile(REVIEWING, "p/main");
    for wasm in [plain.clone(), annotated(plain, json!({"executionMode": "opa"}))] {
        let patch =
            json!({"patch": [{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}]});
        let policies = [
            policy("forbid", json!({"forbid": "hello", "message": "not this one"})),
            policy("allow", json!({"response": {"allowed": true}})),
            policy("shapeless", json!({"response": {"allowed": "true"}})),
            policy("patch", patch.clone()).with("phase", "mutate"),
            policy("unpermitted", patch),
        ];
        let server = serve(&wasm, &policies);
        let pod = Review::pod();
        let denied = server.admit("/validate/forbid", &pod);
        assert_eq!(denied.code, Some(422));
        assert_contains!(denied.message, "not this one");
        server.admit("/validate/allow", &pod).assert_passed();
        server.admit("/validate/shapeless", &pod).assert_fault("shapeless", "response.allowed");
        server
            .admit("/validate/forbid", &pod.clone().named("b"))
            .assert_fault("forbid", "undefined");
        assert_eq!(
            server.admit("/mutate/patch", &pod).patched(&pod)["metadata"]["labels"]["a"],
            "b"
        );
        server.admit("/validate/unpermitted", &pod).assert_denied("phase: mutate");
    }
}

#[test]
fn gatekeeper_mode_answers_with_violations_within_its_limits() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let plain = rego::compile(VIOLATING, "p/violation");
    for wasm in [plain.clone(), annotated(plain, json!({"executionMode": "gatekeeper"}))] {
        let parameters = json!({"labels": ["team", "owner"], "twice": true});
        let policies = [
            policy("labels", parameters.clone()),
            policy("none", json!(null)),
            policy("bare", json!({"bare": true})),
            policy("spin", json!({"spin": 100_000}))
                .with("limits", json!({"timeout": "20ms", "memory": "1Gi"})),
            policy("allocate", json!({"allocate": 100_000_000}))
                .with("limits", json!({"memory": "8Mi", "timeout": "9s"})),
        ];
        let server = serve(&wasm, &policies);
        let pod = Review::pod();
        let input = json!({"review": pod.request(), "parameters": parameters});
        let expected =
            rego::evaluate(VIOLATING, "concat(\", \", {v.msg | v := data.p.violation[_]})", &input);
        assert_contains!(
            expected.as_str().unwrap(),
            r#"a second one, hello lacks {"owner", "team"}"#
        );
        server.admit("/validate/labels", &pod).assert_denied(expected.as_str().unwrap());
        for (name, cause) in [("bare", "a set of"), ("spin", "deadline"), ("allocate", "memory")] {
            server.admit(&format!("/validate/{name}"), &pod).assert_fault(name, cause);
            server.admit("/validate/none", &pod).assert_passed();
        }
    }
}

#[test]
fn nothing_is_remembered_from_one_request_to_the_next() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    // OPA memoises `name` in the module's memory.
    let source = "package p\nname := input.review.name\nviolation contains {\"msg\": name}";
    let server = serve(&rego::compile(source, "p/violation"), &[policy("p", json!({}))]);
    for name in ["first", "second"] {
        server.admit("/validate/p", &Review::pod().named(name)).assert_denied(name);
    }
}

#[test]
fn a_missing_builtin_is_refused_at_load_by_name() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let source = "package p\nviolation contains {\"msg\": http.send(input.a)} if rand.intn(input.b, input.c)";
    let wasm = rego::compile(source, "p/violation");
    assert_contains!(
        refusal(&wasm, policy("p", json!({}))),
        "http.send (a policy has no network), rand.intn"
    );
}

#[test]
fn the_inventory_holds_what_is_granted() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let source = r#"package p
violation contains {"msg": json.marshal(data.inventory)}
main := {"response": {"allowed": false, "status": {"message": json.marshal([data.kubernetes, data.own])}}}
"#;
    let seen = |wasm: &[u8], kinds: &[&str]| {
        let policy =
            policy("p", json!({"own": 7})).for_everything().with("lookups", lookups(kinds));
        let message = denial(with_context(check(wasm, policy, &Review::pod())));
        serde_json::from_str::<Value>(&message[message.find(['{', '[']).unwrap()..]).unwrap()
    };
    let gatekeeper = rego::compile(source, "p/violation");
    let opa = rego::compile(source, "p/main");
    let inventory = seen(&gatekeeper, &["Service", "Namespace"]);
    assert_eq!(inventory["cluster"]["v1"]["Namespace"]["shop"]["kind"], "Namespace");
    assert_eq!(inventory["namespace"]["shop"]["v1"]["Service"]["db"]["kind"], "Service");
    assert_eq!(seen(&gatekeeper, &["Service"])["cluster"], Value::Null);
    let data = seen(&opa, &["Service", "Namespace"]);
    assert_eq!(data[0]["namespaces"]["shop"]["kind"], "Namespace");
    assert_eq!(data[0]["services"]["other"]["web"]["kind"], "Service");
    assert_eq!(data[1], 7);

    let granted = policy("p", json!({})).for_everything().with("lookups", lookups(&["Service"]));
    assert_contains!(denial(check(&gatekeeper, granted, &Review::pod())), "failed", "--context");
    let metadata =
        json!({"executionMode": "gatekeeper", "contextAwareResources": lookups(&["Service"])});
    assert_contains!(
        refusal(&annotated(gatekeeper, metadata), policy("p", json!({}))),
        "spec.lookups"
    );
}

#[test]
fn many_that_wait_after_calling_a_builtin_do_not_run_out_of_stacks() {
    const SLOW: &str = r#"package p
violation contains {"msg": "never"} if {
    size := to_number(sprintf("%d", [input.parameters.size]))
    some a in numbers.range(1, size)
    some b in numbers.range(1, size)
    a == 0 - b
}
"#;
    if tools::skip_without(&["opa"]) {
        return;
    }
    let slow = |n| {
        policy(&format!("p{n}"), json!({"size": 150})).with("limits", json!({"timeout": "25s"}))
    };
    let wasm =
        annotated(rego::compile(SLOW, "p/violation"), json!({"executionMode": "gatekeeper"}));
    let server = serve(&wasm, &(0..150).map(slow).collect::<Vec<_>>());
    std::thread::scope(|scope| {
        for n in 0..150 {
            let client = &server.client;
            let path = format!("/validate/p{n}?timeout=30s");
            scope.spawn(move || {
                (0..3).for_each(|_| client.admit(&path, &Review::pod()).assert_passed())
            });
        }
    });
}

#[test]
fn the_bundle_that_opa_builds_is_a_module_unless_it_holds_data() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let bundle = |data: &str| {
        let folder = Folder::default();
        let mut opa = tools::command("opa");
        folder.write("p.rego", "package p\nviolation contains {\"msg\": \"from the bundle\"}");
        folder.write("data.json", data);
        opa.current_dir(folder.path()).args(["build", "-t", "wasm", "-e", "p/violation", "."]);
        process::run(opa).exits(0);
        let policy = Policy::new("p", folder.join("bundle.tar.gz").to_str().unwrap());
        cli::check(&[policy.for_everything()])
            .file("review.json", Review::pod().0.to_string())
            .run()
    };
    assert_contains!(bundle("{}").exits(1).stdout, "from the bundle");
    assert_contains!(bundle(r#"{"a": 1}"#).exits(2).stderr, "holds data", "spec.settings");
}

/// The host withholds them until a rule turns out to read them.
#[test]
fn every_way_of_reading_managed_fields_sees_them() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let fields = |manager: &str| json!([{"manager": manager}]);
    let review = Review::pod().with("object/metadata/managedFields", fields("new"));
    let review = review.with("oldObject", json!({"metadata": {"managedFields": fields("old")}}));
    let reads = [
        r#"own.managedFields[0].manager == "new""#,
        r#"own.managedFields != old.managedFields"#,
        r#"is_array(object.get(old, "managedFields", 0))"#,
        r#"object.filter(own, ["managedFields"]) != old"#,
        r#"contains(sprintf("%v", [input.review]), "manager")"#,
        r#"walk(input, [_, "old"])"#,
        r#"count({it | some it in [own.managedFields, old.managedFields]}) == 2"#,
        r#"object.keys(old) == {"managedFields"}"#,
    ];
    let start =
        "package p\nown := input.review.object.metadata\nold := input.review.oldObject.metadata";
    for read in reads {
        let wasm = rego::compile(
            &format!("{start}\nviolation contains {{\"msg\": \"seen\"}} if {read}"),
            "p/violation",
        );
        let server = serve(&wasm, &[policy("p", json!({}))]);
        (0..2).for_each(|_| server.admit("/validate/p", &review).assert_denied("seen"));
        assert_eq!(server.metrics().sum("tollgate_faults_total", &[]), 0.0);
    }
}

//! Policies in Rego.

use serde_json::{Value, json};
use tollgate_tests::documents::Policy;
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli};

/// A policy with one violation, whose body sets `msg`.
fn violation(name: &str, body: &str) -> Policy {
    let source = format!("package t\nviolation contains {{\"msg\": msg}} if {{\n  {body}\n}}");
    Policy::new(name, "std:rego").with("settings", json!({"source": source})).for_everything()
}

/// `tollgate check` on one object, with no other program in reach.
fn check(policy: Policy, object: &Value) -> cli::Tollgate {
    cli::check(&[policy]).env("PATH", "").flag("-o", "json").file("object.json", object.to_string())
}

fn verdict(output: &Value) -> String {
    output["results"][0]["verdicts"][0].to_string()
}

#[test]
fn a_server_judges_prints_and_faults_on_a_conflict() {
    let source = include_str!("../../benches/bench/no_privileged.rego");
    let mut conflicted = violation("conflicted", "msg := name");
    let text = &mut conflicted.0["spec"]["settings"]["source"];
    *text = format!("{}\nname := \"a\"\nname := \"b\"", text.as_str().unwrap()).into();
    let mut server = Server::with(&[
        Policy::new("plain", "std:rego")
            .with("settings", json!({"source": source}))
            .for_everything(),
        violation("printing", r#"print("seen", input.review.operation); msg := input.missing"#),
        conflicted,
    ]);
    server.admit("/validate/plain", &Review::pod()).assert_passed();
    server.admit("/validate/plain", &Review::privileged_pod()).assert_denied("is privileged");
    server.admit("/validate/printing", &Review::pod()).assert_passed();
    let answer = server.admit("/validate/conflicted", &Review::pod());
    answer.assert_fault("conflicted", "source:6:1: data.t.name has more than one value");
    assert_contains!(server.stop(), "seen CREATE");
}

#[test]
fn a_mistake_is_refused_at_load_with_its_line_and_a_caret() {
    let refused = check(violation("p", "msg := nome"), &pod_manifest("web", false)).run().exits(2);
    assert_contains!(
        refused.stderr,
        "source:3:10: the variable nome is unsafe",
        "| msg := nome",
        "|        ^"
    );
}

#[test]
fn a_rare_builtin_runs_with_no_other_program() {
    let body =
        r#"msg := sprintf("%v %v", [units.parse_bytes("2Ki"), net.cidr_expand("10.0.0.0/31")])"#;
    let output = check(violation("p", body), &pod_manifest("web", false)).run().exits(1).json();
    assert_contains!(verdict(&output), r#"2048 {\"10.0.0.0\", \"10.0.0.1\"}"#);
}

#[test]
fn a_loop_sees_all_of_a_map_that_could_have_been_a_list() {
    let object = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"first": "1"},
    });
    let body = "some msg, value in input.review.object.data; not value.name";
    let output = check(violation("p", body), &object).run().exits(1).json();
    assert_contains!(verdict(&output), "first");
}

#[test]
fn a_walk_fits_in_less_memory_than_the_objects_that_it_passes() {
    const COUNT: usize = 1500;
    let object = |number: usize| {
        let metadata =
            json!({"name": format!("c{number}"), "namespace": format!("n{}", number % 3)});
        let data = json!({"number": number.to_string(), "filler": "x".repeat(8 << 10)});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    };
    let context = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((0..COUNT).map(object))});
    let body = r#"numbers := {n | n := data.inventory.namespace[_].v1.ConfigMap[_].data.number}
        named := data.inventory.namespace.n1.v1.ConfigMap.c7.data.number
        msg := sprintf("%d objects, and number %s", [count(numbers), named])"#;
    let policy = violation("p", body).with("limits", json!({"memory": "8Mi", "timeout": "5s"}));
    let check = check(policy, &pod_manifest("web", false)).arg("--context");
    let output = check.file("context.json", context.to_string()).run().exits(1).json();
    assert_contains!(verdict(&output), "1500 objects, and number 7");
}

#[test]
fn a_teams_inventory_has_only_its_own_namespace_and_the_kinds_that_teams_may_read() {
    let map = |namespace: &str| {
        let metadata = json!({"name": "m", "namespace": namespace});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    };
    let mut pod = pod_manifest("web", false);
    pod["metadata"]["namespace"] = "a".into();
    let judge = |body: &str| {
        let check = check(violation("p", body).of_team("a"), &pod).arg("--context");
        check.file("context.json", format!("{}{}", map("a"), map("b"))).run()
    };
    let body = r#"not data.inventory.namespace.b.v1.ConfigMap.m
        not data.inventory.namespace.b.v1.ConfigMap
        msg := concat(" ", ["sees", concat(",", {n | data.inventory.namespace[n].v1.ConfigMap[_]}), "only"])"#;
    assert_contains!(verdict(&judge(body).exits(1).json()), "sees a only");
    let secret = judge("msg := data.inventory.namespace.a.v1.Secret.s.type");
    assert_contains!(secret.exits(2).stderr, "--team-lookups");
}

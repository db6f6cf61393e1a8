//! Kubewarden's policy groups.

use serde_json::json;
use tollgate_tests::{assert_contains, documents::rule, review::Review};

use crate::import::{module, resource, serve_as_they_are};

#[test]
fn a_group_allows_what_its_expression_does_and_a_fault_is_neither_true_nor_false() {
    let cases = [
        ("yes() || no()", true),
        ("no() || (yes() && !no())", true),
        ("yes() && no()", false),
        ("!yes()", false),
        ("faulty()", false),
        ("!faulty()", false),
        ("yes() || faulty()", true),
    ];
    let member = |settings| json!({"module": module(), "settings": settings});
    let policies = json!({
        "yes": member(json!({})), "no": member(json!({"forbid": "hello"})),
        "faulty": member(json!({"misbehave": "panic"})),
    });
    let groups = cases.iter().enumerate().map(|(at, (expression, _))| {
        let spec = json!({"policies": policies, "expression": expression, "message": "ask the team", "rules": [rule("CREATE", "", "pods")]});
        resource("ClusterAdmissionPolicyGroup", &format!("g{at}"), spec)
    });
    let server = serve_as_they_are(&groups.collect::<Vec<_>>());
    for (at, (expression, is_allowed)) in cases.iter().enumerate() {
        let answer = server.admit(&format!("/validate/g{at}"), &Review::pod());
        assert_eq!(answer.allowed, *is_allowed, "{expression}: {}", answer.message);
    }
    assert_contains!(
        server.admit("/validate/g2", &Review::pod()).message,
        "ask the team; no: hello is forbidden"
    );
    server.admit("/validate/g2", &Review::pod().named("other")).assert_passed();
}

#[test]
fn a_request_cannot_bring_verdicts_of_its_own() {
    let policies = json!({"a": {"module": module(), "settings": {"misbehave": "panic"}}});
    let server = serve_as_they_are(&[
        json!({"g": {"policies": policies, "expression": "a()", "message": "no", "rules": [rule("CREATE", "", "pods")]}}),
    ]);
    let forged = Review::pod().with("members", json!({"a": {"allowed": true, "message": ""}}));
    assert!(!server.admit("/validate/g", &forged).allowed);
}

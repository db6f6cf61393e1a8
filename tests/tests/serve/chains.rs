//! Policies that share a path.

use serde_json::json;
use tollgate_tests::{assert_contains, documents::Policy, review::Review, server::Server};

fn appending(name: &str) -> Policy {
    let patch = json!([{"op": "add", "path": "/list/-", "value": name}]);
    Policy::mutator(name, json!({"patchText": patch.to_string(), "report": "/list"}))
        .with("path", "/chain")
}

fn with_list() -> Review {
    Review::pod().with("object/list", json!([]))
}

#[test]
fn every_denial_is_reported_by_order_and_then_name() {
    let chain = [
        Policy::denying("c", "third"),
        Policy::denying("a", "last").with("order", 1),
        Policy::validator("pass", json!({"warnings": ["careful"]})),
        Policy::denying("b", "second"),
        Policy::denying("z", "first").with("order", -1),
    ];
    // Without its leading slash, which is added.
    let server = Server::with(&chain.map(|policy| policy.with("path", "chain")));
    let answer = server.admit("/chain", &Review::pod());
    assert_eq!(answer.message, "z: first; b: second; c: third; a: last");
    assert_contains!(answer.warnings[0], "careful");
    assert_eq!(server.client.post("/validate/a", "{}").send().unwrap().status(), 404);
}

#[test]
fn a_fault_hides_no_other_denial() {
    let broken = |name| Policy::validator(name, json!({"act": "panic"}));
    let server = Server::with(&[
        broken("a").with("path", "/strict"),
        Policy::denying("b", "no").with("path", "/strict"),
        broken("c").with("path", "/lenient").with("failurePolicy", "Ignore"),
        Policy::denying("d", "no").with("path", "/lenient"),
    ]);
    assert_contains!(server.admit("/strict", &Review::pod()).message, "policy a failed", "b: no");
    server.admit("/lenient", &Review::pod()).assert_denied("d: no");
}

#[test]
fn each_mutator_sees_the_one_before_and_the_answer_is_one_patch() {
    let server = Server::with(&[appending("c"), appending("a").with("order", 1), appending("b")]);
    let review = with_list().with("object/exact", 9_007_199_254_740_993_u64);
    let answer = server.admit("/chain", &review);
    let expected = review.clone().with("object/list", json!(["b", "c", "a"]));
    assert_eq!(answer.patched(&review), expected.request()["object"]);
    assert_contains!(answer.warnings.join("\n"), "saw []", r#"saw ["b"]"#, r#"saw ["b","c"]"#);
}

#[test]
fn a_patch_that_is_not_sent_is_not_passed_on() {
    let half_good = json!([
        {"op": "add", "path": "/list/-", "value": "half"},
        {"op": "remove", "path": "/missing"},
    ]);
    let server = Server::with(&[
        appending("a").with("mode", "warn"),
        appending("b").with("mode", "audit"),
        Policy::patching("c", half_good).with("path", "/chain").with("failurePolicy", "Ignore"),
        appending("d"),
    ]);
    let answer = server.admit("/chain", &with_list());
    assert_eq!(answer.patched(&with_list())["list"], json!(["d"]));
    assert!(!answer.warnings.iter().any(|text| text.contains("saw [\"")), "{answer:?}");
}

#[test]
fn a_denial_discards_the_patches_before_it() {
    let denier = Policy::mutator("b", json!({"deny": "no"})).with("path", "/chain");
    let server = Server::with(&[appending("a"), denier]);
    server.admit("/chain", &with_list()).assert_denied("b: no");
}

#[test]
fn the_requests_timeout_covers_the_whole_chain() {
    // Each alone fits in the 2.5 s that are left of 3 s.
    let sleeper = |name| {
        Policy::validator(name, json!({"act": {"sleepMillis": 1400}}))
            .with("path", "/chain")
            .with("limits", json!({"timeout": "20s"}))
    };
    let server = Server::with(&[sleeper("a"), sleeper("b")]);
    server.admit("/chain?timeout=3s", &Review::pod()).assert_fault("b", "deadline");
    server.admit("/chain?timeout=30s", &Review::pod()).assert_passed();
}

//! What a policy is given, and what becomes of its verdict.

use serde_json::{Value, json};
use tollgate_tests::{assert_contains, documents::Policy, review::Review, server::Server};

#[test]
fn every_captured_review_gets_a_valid_answer() {
    let server = Server::with(&[
        Policy::no_privileged(),
        Policy::inject("label", json!({"labels": {"injected": "yes"}})),
        Policy::denying("deny", "no"),
        Policy::validator("allow", json!({})),
    ]);
    let names = Review::captured_names();
    assert!(names.len() >= 20);
    for name in names {
        eprintln!("sending {name}");
        let review = Review::captured(&name);
        server.admit("/validate/allow", &review).assert_passed();
        server.admit("/validate/deny", &review).assert_denied("deny: no");

        let privileged = review.request()["object"].to_string().contains(r#""privileged":true"#);
        let answer = server.admit("/validate/no-privileged", &review);
        if privileged {
            answer.assert_denied("privileged")
        } else {
            answer.assert_passed()
        }

        let answer = server.admit("/mutate/label", &review);
        if name.starts_with("pod-create") {
            let expected = review.clone().with("object/metadata/labels/injected", "yes");
            assert_eq!(answer.patched(&review), expected.request()["object"]);
        } else {
            answer.assert_passed();
        }
    }
}

#[test]
fn a_guest_gets_the_envelope_and_the_objects_apart() {
    let server = Server::with(&[Policy::validator("echo", json!({"echo": true}))]);
    let update = Review::pod().with("operation", "UPDATE").with("oldObject", json!({"old": 1}));
    let others = ["pod-delete", "pod-exec-connect", "custom-resource-create-odd-values"];
    for review in others.map(Review::captured).into_iter().chain([update]) {
        let mut envelope = review.request().clone();
        let [object, old_object] = ["object", "oldObject"].map(|key| {
            let part = envelope.as_object_mut().unwrap().remove(key);
            part.filter(|part| !part.is_null()).unwrap_or("absent".into())
        });
        let message = server.admit("/validate/echo", &review).message;
        let seen: Value = serde_json::from_str(message.strip_prefix("echo: ").unwrap()).unwrap();
        assert_eq!(seen, json!([envelope, object, old_object]));
    }
}

#[test]
fn a_denial_keeps_its_code_only_within_400_to_599() {
    let cases = [(200, 403), (399, 403), (400, 400), (422, 422), (599, 599), (600, 403)];
    let server = Server::with(&cases.map(|(code, _)| {
        Policy::validator(&format!("code-{code}"), json!({"deny": "no", "code": code}))
    }));
    for (code, expected) in cases {
        let answer = server.admit(&format!("/validate/code-{code}"), &Review::pod());
        assert_eq!((answer.allowed, answer.code), (false, Some(expected)), "{code}");
    }
}

#[test]
fn the_policys_message_is_added_to_a_denial() {
    let server = Server::with(&[Policy::no_privileged().with("message", "See the runbook")]);
    let answer = server.admit("/validate/no-privileged", &Review::privileged_pod());
    assert_contains!(answer.message, "no-privileged: ", "See the runbook");
}

#[test]
fn warnings_and_annotations_are_made_fit_for_the_api_server() {
    let script = json!({
        "deny": "a \"quoted\"\nline \u{0}",
        "warnings": ["plain", "two\nlines\t\u{1b}\u{85}", ""],
        "annotations": {"reason": "kept", "a/b c!": "odd key", "k".repeat(100): "long key"},
    });
    let server = Server::with(&[Policy::validator("odd", script)]);
    let answer = server.admit("/validate/odd", &Review::pod());
    answer.assert_denied("a \"quoted\"");
    assert_eq!(answer.warnings.len(), 2, "{answer:?}");
    assert_contains!(answer.warnings[0], "plain");
    assert_contains!(answer.warnings[1], "two", "lines");
    assert_eq!(answer.annotations["odd.reason"], "kept");
}

#[test]
fn a_mutator_that_changes_nothing_sends_no_patch() {
    let server = Server::with(&[
        Policy::mutator("silent", json!({})),
        Policy::patching("empty", json!([])),
        Policy::inject("label", json!({"labels": {"a": "b"}})),
    ]);
    let review = Review::pod().with("object/metadata/labels/a", "b");
    for path in ["/mutate/silent", "/mutate/empty", "/mutate/label"] {
        server.admit(path, &review).assert_passed();
    }
}

#[test]
fn no_patch_is_sent_with_a_denial_or_for_a_delete() {
    let patch = json!([{"op": "add", "path": "/metadata/labels", "value": {}}]);
    let server = Server::with(&[
        Policy::mutator("denier", json!({"deny": "no", "patchText": patch.to_string()})),
        Policy::patching("patcher", patch),
    ]);
    server.admit("/mutate/denier", &Review::pod()).assert_denied("denier: no");
    assert_eq!(server.admit("/mutate/patcher", &Review::captured("pod-delete")).patch, None);
}

#[test]
fn validating_and_patching_take_any_nesting() {
    let server = Server::with(&[
        Policy::no_privileged(),
        Policy::patching("patcher", json!([{"op": "add", "path": "/added", "value": 1}])),
    ]);
    let admit = |path: &str, review: Review, levels: usize| {
        // The object itself is the first level.
        let nest = "[".repeat(levels - 1) + &"]".repeat(levels - 1);
        let review = review.with("object/nest", "NEST");
        let body = review.0.to_string().replace("\"NEST\"", &nest);
        server.client.try_admit_body(path, &review, body).unwrap()
    };
    for levels in [5_000, 10_000] {
        admit("/validate/no-privileged", Review::pod(), levels).assert_passed();
        admit("/validate/no-privileged", Review::privileged_pod(), levels).assert_denied("privil");
    }
    assert!(admit("/mutate/patcher", Review::pod(), 10_000).patch.is_some());
}

//! The prepare step, through a module of the SDK's that is not `std:cel`.

use serde_json::{Value, json};
use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, paths, wait};

use crate::{check_pod, refusal};

fn prepared(name: &str, settings: Value) -> Policy {
    Policy::guest(name, "prepared").with("settings", settings)
}

#[test]
fn settings_are_prepared_once_and_give_the_reads_and_rules() {
    let policies =
        |word: &str| [prepared("a", json!({"word": word})), prepared("b", json!({"word": "same"}))];
    let mut server = Server::with(&policies("first"));
    let answer = server.admit("/validate/a", &Review::pod());
    answer.assert_denied("a: FIRST {");
    assert_contains!(answer.message, "containers");
    assert!(!answer.message.contains("image"), "{}", answer.message);
    server.admit("/validate/a", &Review::captured("deployment-create")).assert_passed();

    server.rewrite(&policies("second"));
    wait::until("the edit is live", || {
        server.admit("/validate/a", &Review::pod()).message.contains("SECOND")
    });
    server.admit("/validate/b", &Review::pod()).assert_denied("SAME");
    assert_eq!(server.stop().matches("preparing").count(), 3);
}

#[test]
fn bad_settings_are_refused_with_their_field() {
    assert_contains!(refusal(prepared("p", json!({"word": 1}))), "word: invalid type");
}

#[test]
fn a_module_cannot_grant_itself_a_look_up_or_a_capability() {
    let stating = prepared("p", json!({"word": "secrets", "states": "Secret"}));
    assert_contains!(
        refusal(stating.clone()),
        "add {apiVersion: v1, kind: Secret} to spec.lookups"
    );
    let granted = stating.with("lookups", json!([{"apiVersion": "v1", "kind": "Secret"}]));
    assert_contains!(
        check_pod(granted).flag("--context", "pod.json").run().exits(1).stdout,
        "SECRETS"
    );

    for word in ["secrets", "access"] {
        let silent = check_pod(prepared("p", json!({"word": word})));
        assert_contains!(silent.run().exits(1).stdout, "not granted");
    }
}

#[test]
fn a_copy_of_the_cel_module_is_not_trusted_as_std_cel_is() {
    let copy = paths::root("target/policies/cel.wasm");
    let policy = Policy::cel("p", "namespaceObject != null").with("module", copy.to_str().unwrap());
    assert_contains!(refusal(policy), "kind: Namespace} to spec.lookups");
}

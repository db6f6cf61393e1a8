//! What `mode` and `failurePolicy` make of a denial, a patch and a fault.

use serde_json::json;
use tollgate_tests::{assert_contains, documents::Policy, review::Review, server::Server};

/// Serves a policy in each mode, named after it.
fn in_each_mode(policy: impl Fn(&str) -> Policy) -> Server {
    Server::with(&["enforce", "warn", "audit"].map(|mode| policy(mode).with("mode", mode)))
}

#[test]
fn a_denial_is_enforced_warned_of_or_audited() {
    let server = in_each_mode(|name| Policy::denying(name, "not this"));
    server.admit("/validate/enforce", &Review::pod()).assert_denied("enforce: not this");
    server.admit("/validate/warn", &Review::pod()).assert_warned(&["warn", "not this"]);
    let audited = server.admit("/validate/audit", &Review::pod());
    audited.assert_passed();
    assert_contains!(audited.annotations["audit"], "not this");

    for mode in ["enforce", "warn", "audit"] {
        assert_eq!(server.wait_for_log("denied", mode)["mode"], mode);
        assert_eq!(server.metrics().decisions(mode, "denied"), 1.0);
    }
}

#[test]
fn a_patch_is_sent_only_when_enforced() {
    let patch = json!([{"op": "add", "path": "/added", "value": 1}]);
    let server = in_each_mode(|name| Policy::patching(name, patch.clone()));
    let review = Review::pod();
    assert_eq!(server.admit("/mutate/enforce", &review).patched(&review)["added"], 1);
    server.admit("/mutate/warn", &review).assert_warned(&["warn"]);
    server.admit("/mutate/audit", &review).assert_passed();

    for mode in ["enforce", "warn", "audit"] {
        assert_eq!(server.wait_for_log("patched", mode)["mode"], mode);
        assert_eq!(server.metrics().decisions(mode, "patched"), 1.0);
    }
}

#[test]
fn a_fault_denies_only_when_enforced() {
    let server = in_each_mode(|name| Policy::validator(name, json!({"act": {"fail": "broke"}})));
    server.admit("/validate/enforce", &Review::pod()).assert_fault("enforce", "broke");
    server.admit("/validate/warn", &Review::pod()).assert_warned(&["warn", "broke"]);
    server.admit("/validate/audit", &Review::pod()).assert_passed();

    for mode in ["enforce", "warn", "audit"] {
        assert_eq!(server.wait_for_log("fault", mode)["mode"], mode);
        assert_eq!(server.metrics().decisions(mode, "fault"), 1.0);
    }
}

#[test]
fn ignore_forgives_a_fault_but_not_a_denial() {
    let policies = [
        Policy::validator("broken", json!({"act": "panic"})),
        Policy::validator("denier", json!({"deny": "no", "code": 500})),
    ];
    let server = Server::with(&policies.map(|policy| policy.with("failurePolicy", "Ignore")));
    server.admit("/validate/broken", &Review::pod()).assert_warned(&["policy broken failed"]);
    assert!(!server.admit("/validate/denier", &Review::pod()).allowed);
}

//! `spec.matchConditions`, on modules that know nothing of CEL.

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

use crate::{check_pod, refusal};

fn when(policy: Policy, expressions: &[&str]) -> Policy {
    let condition = |(index, it)| json!({"name": format!("c{index}"), "expression": it});
    policy.with("matchConditions", expressions.iter().enumerate().map(condition).collect::<Value>())
}

#[test]
fn one_false_skips_and_an_error_follows_the_failure_policy() {
    let denying = |name| Policy::denying(name, "no");
    let broken = "object.none == 1";
    let exceptions = json!([{"namespaces": ["demo"], "reason": "known"}]);
    let server = Server::with(&[
        when(denying("met"), &["true", "request.name == 'hello'"]),
        when(denying("unmet"), &[broken, "false"]),
        when(denying("closed"), &[broken]),
        when(denying("open"), &[broken]).with("failurePolicy", "Ignore"),
        when(denying("excepted"), &[broken]).with("exceptions", exceptions),
    ]);
    let admit = |name: &str| server.admit(&format!("/validate/{name}"), &Review::pod());
    admit("met").assert_denied("no");
    admit("unmet").assert_passed();
    admit("closed").assert_fault("closed", "no such key: none");
    admit("open").assert_warned(&["matchConditions", broken]);
    admit("excepted").assert_passed();
    assert_eq!(server.metrics().decisions("unmet", "allowed"), 0.0);
}

#[test]
fn conditions_see_what_their_module_does_not_read() {
    let server =
        Server::with(&[when(Policy::no_privileged(), &["has(object.metadata.labels.gpu)"])]);
    let admit = |review| server.admit("/validate/no-privileged", &review);
    admit(Review::privileged_pod()).assert_passed();
    admit(Review::privileged_pod().with("object/metadata/labels/gpu", "1"))
        .assert_denied("privileged");
}

#[test]
fn a_mutators_conditions_see_the_mutation_before_it() {
    let label =
        |name: &str| Policy::inject(name, json!({"labels": {name: "yes"}})).with("path", "/m");
    let has = |name: &str| format!("object.metadata.?labels.{name}.hasValue()");
    let server =
        Server::with(&[label("a"), when(label("b"), &[&has("a")]), when(label("c"), &[&has("z")])]);
    let labels = &server.admit("/m", &Review::pod()).patched(&Review::pod())["metadata"]["labels"];
    assert_eq!([&labels["b"], &labels["c"]], [&json!("yes"), &Value::Null]);
}

#[test]
fn conditions_work_offline_and_are_checked_at_load() {
    let policy = |expression| when(Policy::denying("p", "no"), &[expression]);
    check_pod(policy("object.metadata.name == 'web'")).run().exits(1);
    check_pod(policy("object.metadata.name != 'web'")).run().exits(0);
    assert_contains!(
        refusal(policy("1 +")),
        "policies.yaml",
        "spec.matchConditions[0].expression",
        "^"
    );
    let asking = policy("authorizer.path('/').check('get').allowed()");
    assert_contains!(refusal(asking), "capabilities: {authorizer: true}");
    assert_contains!(refusal(policy("true").with("phase", "convert")), "cannot be skipped");
}

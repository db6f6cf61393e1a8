//! `std:cel` itself: what it refuses at load, and how it answers.

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

use crate::{applying, cel, check_pod, refusal};

#[test]
fn a_load_error_shows_the_file_the_field_and_a_caret() {
    assert_contains!(
        refusal(Policy::cel("p", "object.spec.replicas >= minimum")),
        "policies.yaml",
        "validations[0].expression",
        " | object.spec.replicas >= minimum\n",
        " |                         ^"
    );
}

#[test]
fn settings_for_the_wrong_phase_are_refused_with_the_fix() {
    assert_contains!(refusal(Policy::cel("p", "true").with("phase", "mutate")), "remove the phase");
    let mutation = applying("p", "Object{}").with("phase", "validate");
    assert_contains!(refusal(mutation), "only under `phase: mutate`");
    let idle = cel("p", json!({"matchConditions": [{"name": "c", "expression": "true"}]}));
    assert_contains!(refusal(idle), "add `validations`");
    assert_contains!(refusal(cel("p", json!(["true"]))), "its settings are refused");
}

#[test]
fn a_translated_policy_answers_in_the_api_servers_words() {
    let validations = json!([{"expression": "false", "message": "no", "reason": "Forbidden"}]);
    let named = |action: &str| json!({"validations": validations, "policyName": "P", "bindingName": "B", "validationActions": [action]});
    let server = Server::with(&[
        Policy::cel("own", "false"),
        cel("deny", named("Deny")),
        cel("warn", named("Warn")),
    ]);
    let status = |name: &str| {
        let sent = server.client.post(&format!("/validate/{name}"), Review::pod().0.to_string());
        sent.send().unwrap().json::<Value>().unwrap()["response"]["status"].take()
    };
    let title = "ValidatingAdmissionPolicy 'P' with binding 'B'";
    assert_eq!(
        status("own"),
        json!({"code": 422, "reason": "Invalid", "message": "own: failed expression: false"})
    );
    let message = format!("{title} denied request: no");
    assert_eq!(status("deny"), json!({"code": 403, "reason": "Forbidden", "message": message}));
    let warned = server.admit("/validate/warn", &Review::pod());
    assert_eq!(warned.warnings, [format!("Validation failed for {title}: no")]);
}

#[test]
fn an_expression_that_errs_follows_the_policys_failure_policy() {
    let broken = Policy::cel("p", "object.spec.none == 1");
    let output = check_pod(broken.clone()).run().exits(1).stdout;
    assert_contains!(output, "object.spec.none == 1", "no such key: none");
    check_pod(broken.with("failurePolicy", "Ignore")).run().exits(0);
}

#[test]
fn conditions_in_the_settings_narrow_validations_and_mutations() {
    let conditions = json!([{"name": "named", "expression": "request.name == 'wanted'"}]);
    let mut policies = [
        Policy::cel("v", "false"),
        applying("m", "Object{metadata: Object.metadata{labels: {'seen': 'yes'}}}"),
    ];
    policies
        .iter_mut()
        .for_each(|it| it.0["spec"]["settings"]["matchConditions"] = conditions.clone());
    let server = Server::with(&policies);
    let wanted = Review::pod().named("wanted");
    server.admit("/validate/v", &Review::pod()).assert_passed();
    server.admit("/mutate/m", &Review::pod()).assert_passed();
    assert!(!server.admit("/validate/v", &wanted).allowed);
    assert_eq!(
        server.admit("/mutate/m", &wanted).patched(&wanted)["metadata"]["labels"]["seen"],
        "yes"
    );
    // Merging into a built-in kind has opened no cache, and there is no cluster.
    server.wait_for_health(200);
}

#[test]
fn a_validator_of_pod_judges_workloads_by_default() {
    let server = Server::with(&[Policy::cel("p", "pod.spec.containers.size() == 0")]);
    for (review, allowed) in
        [("deployment-create", false), ("cronjob-create", false), ("clusterrole-create", true)]
    {
        let answer = server.admit("/validate/p", &Review::captured(review));
        assert_eq!(
            (answer.allowed, answer.message.contains("failed expression")),
            (allowed, !allowed)
        );
    }
}

#[test]
fn the_deepest_expressions_and_objects_fit_the_guests_stack() {
    let nested = |open: &str, core: &str, close: &str, depth| {
        format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
    };
    let expressions = [
        nested("(", "true", ")", 240),
        nested("[", "1", "]", 240) + ".size() == 1",
        nested("[1].all(x, ", "true", ")", 120),
        nested("", "1", " + 1", 240) + " == 241",
        format!("'a'.matches('{}')", nested("(", "a", ")", 240)),
        format!("'a'.matches(request.name.substring(0, 0) + '{}')", nested("(", "a", ")", 240)),
    ];
    let validations: Vec<_> = expressions.iter().map(|it| json!({"expression": it})).collect();
    let server = Server::with(&[
        cel("expressions", json!({"validations": validations})),
        Policy::cel("objects", "object.deep == object.deep"),
        applying("merge", "Object{metadata: Object.metadata{labels: {'a': 'b'}}}"),
    ]);
    server.admit("/validate/expressions", &Review::pod()).assert_passed();

    let send = |path: &str, depth| {
        let review = Review::pod().with("object/deep", "HERE");
        let body = review.0.to_string().replace("\"HERE\"", &nested("{\"a\":", "1", "}", depth));
        let answer: Value = server.client.post(path, body).send().unwrap().json().unwrap();
        answer["response"].clone()
    };
    assert_eq!(send("/validate/objects", 500)["allowed"], true);
    assert!(send("/mutate/merge", 120)["patch"].is_string());
    for path in ["/validate/objects", "/mutate/merge"] {
        assert_eq!(send(path, 9000)["status"]["code"], 500);
    }
    let faults = |cause| server.metrics().sum("tollgate_faults_total", &[("cause", cause)]);
    assert_eq!([faults("error"), faults("stack"), faults("trap")], [2.0, 0.0, 0.0]);
    assert_contains!(
        refusal(Policy::cel("p", &nested("(", "true", ")", 9000))),
        "nests too deeply"
    );
}

//! What a policy is granted follows from its parsed rules, and from no word in them.

use serde_json::{Value, json};

use crate::{merged, one_rule, prepare, refusal};

fn needs(fields: Value) -> Value {
    prepare(&one_rule(fields), false).unwrap().needs
}

fn in_cel(expression: &str) -> Value {
    json!({"validate": {"cel": {"expressions": [{"expression": expression}]}}})
}

fn with_entry(source: Value) -> Value {
    json!({"context": [merged(json!({"name": "found"}), &source)], "validate": {"deny": {}}})
}

#[test]
fn words_in_messages_strings_and_comments_grant_nothing() {
    let words = "authorizer resource.Post( image.GetMetadata( resource.Get('v1', 'secrets'";
    let mut fields = in_cel(&format!("[1].all(authorizer, \"{words}\" != '') // {words}"));
    fields["validate"]["message"] = words.into();
    let needs = needs(fields);
    assert_eq!(needs["grants"], json!({"authorizer": false, "registries": []}));
    assert_eq!(needs["lookups"], json!([]));
}

#[test]
fn calls_grant_what_they_use_however_they_are_spaced() {
    let secrets = json!([{"apiVersion": "v1", "kind": "Secret"}]);
    let listing = "resource . List ( // all\n r'v1', \"secrets\", 'a') != null";
    assert_eq!(needs(in_cel(listing))["lookups"], secrets);
    let url = "/api/v1/namespaces/{{ a || 'b/c?' }}/secrets?limit=1";
    assert_eq!(needs(with_entry(json!({"apiCall": {"urlPath": url}})))["lookups"], secrets);
    for expression in [
        "authorizer.path('/').check('get').allowed()",
        "resource.Post('authorization.k8s.io/v1', 'subjectaccessreviews', {}) != null",
    ] {
        assert_eq!(needs(in_cel(expression))["grants"]["authorizer"], true);
    }
}

#[test]
fn registries_are_the_hosts_of_the_patterns() {
    let registries =
        |entry: Value| needs(json!({"verifyImages": [entry]}))["grants"]["registries"].take();
    let signed = json!([{"entries": [{"keys": {"publicKeys": "KEY"}}]}]);
    let patterns = json!(["*.corp.example.com/*", "a.example:5000/{{ request.namespace }}/*"]);
    assert_eq!(
        registries(json!({"imageReferences": patterns, "attestors": signed})),
        json!(["**.corp.example.com", "a.example:5000"])
    );
    assert_eq!(registries(json!({"image": "{{ a }}/b", "attestors": signed})), json!(["*"]));
    assert_eq!(registries(json!({"image": "*", "required": false})), json!([]));
}

#[test]
fn what_cannot_be_granted_is_refused_at_load() {
    let call = |call: Value| with_entry(json!({"apiCall": call}));
    let nested = "{{ is_external_url('{{ request.name }}') }}";
    for (fields, cause) in [
        (in_cel("resource.List('v1', request.name, '') != null"), "literally"),
        (in_cel("resource.Post('v1', 'pods', {}) != null"), "SubjectAccessReview"),
        (call(json!({"urlPath": "/api/v1/pods", "method": "POST"})), "SubjectAccessReview"),
        (call(json!({"urlPath": "/apis/a.example/v1/geese"})), "CRD"),
        (call(json!({"urlPath": "/api/v1/{{ request.name }}"})), "literally"),
        (call(json!({"urlPath": "/api/v1/secrets?watch=true"})), "has watch"),
        (call(json!({"urlPath": "/healthz"})), "neither an object nor a list"),
        (json!({"validate": {"pattern": {"a": nested}}}), "no function is_external_url"),
    ] {
        let refusal = refusal(&one_rule(fields));
        assert!(refusal.starts_with("rule r: ") && refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_namespaced_policy_that_names_another_namespace_is_refused() {
    for fields in [
        with_entry(json!({"apiCall": {"urlPath": "/api/v1/namespaces/bank/secrets/a"}})),
        with_entry(json!({"configMap": {"name": "a", "namespace": "bank"}})),
        in_cel("resource.Get('v1', 'secrets', 'bank', 'a') != null"),
    ] {
        let in_namespace = |name| merged(one_rule(fields.clone()), &json!({"namespace": name}));
        assert!(refusal(&in_namespace("shop")).contains("can read only its own"));
        assert!(prepare(&in_namespace("bank"), false).is_ok());
    }
}

#[test]
fn only_a_trusted_exception_may_look_anything_up() {
    let conditions =
        json!([{"name": "a", "expression": "resource.List('v1', 'secrets', '') != null"}]);
    let mut settings = one_rule(in_cel("false"));
    settings["exceptions"] = json!([{"ruleNames": ["*"], "matchConditions": conditions}]);
    assert_eq!(prepare(&settings, false).unwrap().needs["lookups"][0]["kind"], "Secret");
    settings["exceptions"][0]["namespace"] = "shop".into();
    assert!(refusal(&settings).contains("--trusted-exceptions shop"));
}

//! What frees a request from a policy: exceptions, and Kyverno's own configuration.

use serde_json::{Value, json};
use tollgate_kyverno::EXCEPTED;

use crate::{denial, judge, merged, prepare, refusal, request, validating};

/// The exception is for every request, unless `fields` say otherwise.
fn excepting(expression: &str, fields: Value) -> Value {
    let exception = merged(json!({"name": "shop/e", "ruleNames": ["*"], "isCel": true}), &fields);
    merged(validating(expression), &json!({"exceptions": [exception]}))
}

#[test]
fn an_exception_counts_until_it_expires() {
    let until = |time: &str| excepting("false", json!({"expiresAt": time}));
    assert_eq!(denial(&until("1970-01-01T00:00:01Z"), json!({})), None);
    assert!(denial(&until("1970-01-01T00:00:00Z"), json!({})).is_some());
    assert!(denial(&until("1970-01-01T00:30:00+01:00"), json!({})).is_some());
    assert!(refusal(&until("tomorrow")).contains("expiresAt"));
}

#[test]
fn images_and_values_are_told_to_the_policy_and_free_nothing_by_themselves() {
    let listed = "object.spec.containers.all(c, c.image in exceptions.allowedImages)";
    let elsewhere = json!([{"name": "a", "expression": "request.namespace == 'bank'"}]);
    let both = ["app:1", "app:2"];
    for (expression, fields, is_allowed) in [
        (listed, json!({"images": both}), true),
        (listed, json!({"images": ["app:1"]}), false),
        (listed, json!({"images": both, "matchConditions": elsewhere}), false),
        (listed, json!({"images": both, "namespace": "bank"}), false),
        (listed, json!({"images": both, "expiresAt": "1969-01-01T00:00:00Z"}), false),
        ("'a' in exceptions.allowedValues", json!({"allowedValues": ["a"]}), true),
        ("false", json!({"allowedValues": ["a"]}), false),
    ] {
        let settings = excepting(expression, fields);
        assert_eq!(denial(&settings, json!({})).is_none(), is_allowed, "{settings}");
    }
}

#[test]
fn a_verdict_names_the_exception_that_freed_it() {
    let annotations = |fields| {
        let prepared = prepare(&excepting("true", fields), false).unwrap();
        judge(&prepared, &request(&json!({}))).unwrap().audit_annotations
    };
    assert_eq!(annotations(json!({})), [(EXCEPTED.into(), "shop/e".into())]);
    assert_eq!(annotations(json!({"namespace": "bank"})), []);
}

#[test]
fn a_tenants_exception_that_is_refused_is_left_out_and_grants_nothing() {
    for expression in [
        "1 +",
        "resource.List('v1', 'secrets', '') != null",
        "http.Get('https://a.example/') != null",
        "http.Client('').Get('https://a.example/') != null",
        "{'caBundle': ''}.Get('https://a.example/') != null",
        "globalContext.Get('all', '') != null",
        "image.GetMetadata('a.example/b') != null",
        "authorizer.path('/').check('get').allowed()",
    ] {
        let conditions = json!([{"name": "a", "expression": expression}]);
        let fields = json!({"namespace": "shop", "optional": true, "matchConditions": conditions});
        let mut settings = excepting("false", fields);
        let entry = json!({"kubernetesResource": {"version": "v1", "resource": "secrets"}});
        settings["globalContext"] = json!({"all": entry});
        let mut needs = prepare(&settings, false).unwrap().needs;
        let findings = std::mem::replace(&mut needs["findings"], json!([]));
        assert!(findings.to_string().contains("shop/e is left out"), "{expression}: {findings}");
        assert_eq!(needs, prepare(&validating("false"), false).unwrap().needs, "{expression}");
        assert!(denial(&settings, json!({})).is_some());
    }
}

#[test]
fn kyvernos_filters_and_excluded_callers_skip_every_rule() {
    let filter =
        |kind, namespace, name| json!([{"kind": kind, "namespace": namespace, "name": name}]);
    for (skip, is_skipped) in [
        (json!({"resources": filter("Pod", "sh*", "*")}), true),
        (json!({"resources": filter("Pod", "shop", "other")}), false),
        (json!({"resources": filter("Pod/exec", "*", "*")}), false),
        (json!({"resources": filter("*/*", "shop", "web")}), true),
        (json!({"resources": filter("Service", "*", "*")}), false),
        (json!({"users": ["system:serviceaccount:shop:*"]}), true),
        (json!({"users": ["*"], "groups": ["!robots"]}), false),
        (json!({"groups": ["people"]}), false),
        (json!({"roles": ["shop:editor"]}), true),
        (json!({"clusterRoles": ["view"]}), true),
        (json!({"clusterRoles": ["admin"]}), false),
    ] {
        let settings = merged(validating("false"), &json!({"skip": skip}));
        assert_eq!(denial(&settings, json!({"name": "web"})).is_none(), is_skipped, "{skip}");
    }
}

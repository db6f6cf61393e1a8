//! What `prepare` refuses, and what it says that a policy needs.

use serde_json::json;
use tollgate_admission::prepare;

use crate::{bytes, prepared};

#[test]
fn a_refusal_names_the_field() {
    let valid = json!([{"expression": "true"}]);
    let variable = json!({"name": "a", "expression": "true"});
    let reference = json!({"parameterNotFoundAction": "Deny"});
    for (settings, start) in [
        (json!({}), "needs `validations`"),
        (json!({"validation": []}), "validation: unknown field"),
        (
            json!({"validations": [{"expression": "true", "reason": "Gone"}]}),
            "validations[0].reason: unknown variant",
        ),
        (
            json!({"validations": [{"expression": "params.a"}]}),
            "validations[0].expression: line 1, column 1: unknown variable `params`\n | params.a\n | ^",
        ),
        (
            json!({"validations": [{"expression": "true", "messageExpression": "authorizer"}]}),
            "validations[0].messageExpression: ",
        ),
        (
            json!({"validations": [{"expression": "Object{} == null"}]}),
            "validations[0].expression: ",
        ),
        (
            json!({"variables": [variable], "matchConditions": [{"name": "c", "expression": "variables.a"}]}),
            "matchConditions[0].expression: ",
        ),
        (
            json!({"validations": valid, "variables": [{"name": "a", "expression": "variables.a"}]}),
            "variables[0].expression: ",
        ),
        (
            json!({"validations": valid, "variables": [variable, variable]}),
            "variables[1].name: is used twice",
        ),
        (
            json!({"validations": valid, "validationActions": ["Deny", "Warn"]}),
            "validationActions: ",
        ),
        (json!({"validations": valid, "mutations": [{}]}), "mutations: cannot go with"),
        (
            json!({"mutations": [{"patchType": "JSONPatch", "applyConfiguration": valid[0]}]}),
            "mutations[0]: needs either",
        ),
        (json!({"validations": valid, "paramRef": reference}), "paramRef: needs `paramKind`"),
        (
            json!({"auditAnnotations": [{"key": "a/b", "valueExpression": "''"}]}),
            "auditAnnotations[0].key: ",
        ),
    ] {
        let error = prepare(&bytes(&settings)).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn reads_cover_both_objects_and_every_template() {
    let reads = |expression| {
        prepared(&json!({"validations": [{"expression": expression}]})).reads.map(|it| it.join(" "))
    };
    assert_eq!(reads("object.a == oldObject.b").unwrap(), "/a /b");
    assert_eq!(reads("pod.x").unwrap(), "/spec/jobTemplate/spec/template/x /spec/template/x /x");
    assert!(reads("pod != null").unwrap().contains("/spec/template/"));
    assert_eq!(reads("object == oldObject"), None);
}

#[test]
fn needs_follow_from_the_expressions() {
    let conditions = json!([{"name": "c", "expression": "namespaceObject == null"}]);
    let plain = prepared(&json!({"matchConditions": conditions}));
    assert!(
        !(plain.uses_namespace_object
            || plain.uses_authorizer
            || plain.uses_lookup
            || plain.validates)
    );

    let expression =
        "Object{a: [namespaceObject, authorizer.requestResource, lookup.list('v1', 'Pod')]}";
    let needy =
        prepared(&json!({"mutations": [{"applyConfiguration": {"expression": expression}}]}));
    assert!(needy.uses_namespace_object && needy.uses_authorizer && needy.uses_lookup);
    assert_eq!((needy.mutates, needy.reads), (true, None));
}

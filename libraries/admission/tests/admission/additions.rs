//! What the API server's answers cannot show: our additions, audit annotations and faults.

use serde_json::{Value, json};
use tollgate_admission::{Fault, Match, Request, evaluate, matches};

use crate::{Cluster, bytes, create, envelope, prepared};

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "namespace": "n"}, "spec": spec})
}

fn pod() -> Value {
    object("v1", "Pod", json!({"hostPID": true}))
}

fn holds(expression: &str, object: &Value, cluster: &[Value]) -> bool {
    let settings = json!({"params": {"max": 2}, "validations": [{"expression": expression}]});
    create(&settings, object, cluster).unwrap().denial.is_none()
}

#[test]
fn pod_is_the_template_of_any_workload() {
    let template = json!({"template": {"spec": {"hostPID": true}}});
    let cron_job = object("batch/v1", "CronJob", json!({"jobTemplate": {"spec": template}}));
    for workload in [pod(), object("apps/v1", "DaemonSet", template.clone()), cron_job] {
        assert!(holds("pod.spec.hostPID", &workload, &[]), "{workload}");
    }
    assert!(holds("pod == null", &object("example.com/v1", "Job", template), &[]));
}

#[test]
fn expressions_read_params_look_ups_and_the_authorizer() {
    let cluster = [pod()];
    assert!(holds("size(lookup.list('v1', 'Pod', 'n')) + 1 == params.max", &pod(), &cluster));
    assert!(holds("object in lookup.find('v1', 'Pod', '/metadata/name', 'a')", &pod(), &cluster));
    assert!(holds("lookup.get('v1', 'Pod', 'n', 'a') == object", &pod(), &cluster));
    assert!(holds("authorizer.requestResource.check('get').reason() == 'pods n/a'", &pod(), &[]));
    assert!(!holds("authorizer.path('/').check('delete').allowed()", &pod(), &[]));
}

#[test]
fn an_unnamed_policy_gives_the_bare_message() {
    let settings = json!({"validations": [{"expression": "false", "message": "no"}]});
    assert_eq!(create(&settings, &pod(), &[]).unwrap().denial.unwrap().message, "no");
}

#[test]
fn annotations_are_joined_across_parameters_and_the_first_failure_is_audited() {
    let settings = json!({
        "policyName": "p", "bindingName": "b", "validationActions": ["Audit"],
        "paramKind": {"apiVersion": "v1", "kind": "Pod"},
        "paramRef": {"selector": {}, "parameterNotFoundAction": "Deny"},
        "validations": [{"expression": "true"}, {"expression": "false", "message": "no"}],
        "auditAnnotations": [{"key": "k", "valueExpression": "params.spec"}, {"key": "none", "valueExpression": "null"}],
    });
    let cluster = [" x ", "y", "x", ""].map(|text| object("v1", "Pod", text.into()));
    let verdict = create(&settings, &pod(), &cluster).unwrap();
    let failure = r#"[{"message":"no","policy":"p","binding":"b","expressionIndex":1,"validationActions":["Audit"]}]"#;
    let wanted = [("validation_failure", failure), ("k", "x, y")]
        .map(|(key, value)| (key.into(), value.into()));
    assert_eq!((verdict.denial, verdict.audit_annotations), (None, wanted.into()));
}

#[test]
fn what_the_host_lacks_is_a_fault_even_under_ignore() {
    let settings = json!({"failurePolicy": "Ignore", "validations": [{"expression": "namespaceObject != null"}]});
    assert_eq!(
        create(&settings, &pod(), &[]).unwrap_err().to_string(),
        r#"namespaces "n" not found"#
    );
    let settings = json!({"failurePolicy": "Ignore", "mutations": [{"applyConfiguration": {"expression": "Object{}"}}]});
    let fault = create(&settings, &object("example.com/v1", "Widget", json!({})), &[]).unwrap_err();
    assert!(fault.to_string().contains("widgets.example.com"), "{fault}");
}

#[test]
fn conditions_can_be_evaluated_alone() {
    let request =
        Request { envelope: &envelope(&pod()), object: None, old_object: Some(&bytes(&pod())) };
    let check = |first: &str, second: &str| {
        let conditions =
            json!([{"name": "one", "expression": first}, {"name": "two", "expression": second}]);
        matches(
            &prepared(&json!({"matchConditions": conditions})).bytes,
            request,
            &Cluster::of(&[]),
        )
        .unwrap()
    };
    assert_eq!(check("oldObject.spec.hostPID", "object == null && !has(request.uid)"), Match::Yes);
    assert_eq!(check("object.spec.hostPID", "false"), Match::No("two".into()));
    assert_eq!(
        check("true", "1"),
        Match::Error("expression '1' resulted in error: got int, expected bool".into())
    );
    assert_eq!(evaluate(b"{}", request, &Cluster::of(&[])), Err(Fault::Corrupt));
}

#[test]
fn a_patch_cannot_grow_the_object_without_limit() {
    for (path, why) in [("'/spec/' + string(i)", "3 MiB"), ("'/spec/a'", "nest too deeply")] {
        let expression = format!(
            "lists.range(200).map(i, JSONPatch{{op: 'copy', from: '/spec', path: {path}}})"
        );
        let settings = json!({"mutations": [{"jsonPatch": {"expression": expression}}]});
        let denial = create(&settings, &pod(), &[]).unwrap().denial.unwrap();
        assert!(denial.message.contains(why), "{denial:?}");
    }
}

#[test]
fn a_message_reads_the_variables_of_its_validation_unless_they_check_access() {
    let message = |variable: &str| {
        let settings = json!({
            "variables": [{"name": "is_bad", "expression": variable}],
            "validations": [{
                "expression": "!variables.is_bad",
                "messageExpression": "'computed ' + string(variables.is_bad)",
                "message": "fixed",
            }],
        });
        create(&settings, &pod(), &[]).unwrap().denial.unwrap().message
    };
    assert_eq!(message("object.spec.hostPID"), "computed true");
    assert_eq!(message("authorizer.path('/').check('get').allowed()"), "fixed");
}

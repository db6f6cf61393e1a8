use serde_json::{Value, json};

use super::*;

const WRITER: Writer = Writer { name: "tollgate", now: "2030-01-02T00:00:00Z" };

fn standing(outcome: Outcome) -> Standing {
    Standing { generation: 2, outcome, notes: Vec::new(), is_defined: true }
}

fn resource(api_version: &str, kind: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "uid": "1"}})
}

fn engine_of(resource: &Value) -> &'static Replaceable {
    let api_version = resource["apiVersion"].as_str().unwrap();
    REPLACEABLE.into_iter().find(|engine| engine.owns(api_version)).unwrap()
}

/// Applies the patch as the API server would, and says whether there was one.
fn write(resource: &mut Value, standing: &Standing, writer: &Writer) -> bool {
    let patch = engine_of(resource).status_patch(resource, standing, writer);
    patch.map(|patch| json_patch::merge(&mut resource["status"], &patch)).is_some()
}

#[test]
fn each_form_is_ready_only_when_enforced_and_is_written_once() {
    let later = Writer { now: "2031-01-01T00:00:00Z", ..WRITER };
    for (api_version, kind, pointer, ready) in [
        ("kyverno.io/v1", "ClusterPolicy", "/conditions/0/status", json!("True")),
        ("kyverno.io/v1", "Policy", "/conditions/0/message", json!("Ready")),
        ("policies.kyverno.io/v1", "MutatingPolicy", "/conditionStatus/ready", json!(true)),
        ("constraints.gatekeeper.sh/v1beta1", "Labels", "/byPod/0/enforced", json!(true)),
        ("mutations.gatekeeper.sh/v1", "Assign", "/byPod/0/enforced", json!(true)),
        ("templates.gatekeeper.sh/v1", "ConstraintTemplate", "/byPod/0/errors", Value::Null),
        ("expansion.gatekeeper.sh/v1beta1", "ExpansionTemplate", "/byPod/0/errors", Value::Null),
        ("policies.kubewarden.io/v1", "AdmissionPolicyGroup", "/policyStatus", json!("active")),
    ] {
        let mut resource = resource(api_version, kind);
        for outcome in
            [Outcome::Pending("soon".into()), Outcome::Enforced, Outcome::Failed("typo".into())]
        {
            let standing = standing(outcome);
            assert!(write(&mut resource, &standing, &WRITER), "{kind}");
            let status = &resource["status"];
            let is_ready = *status.pointer(pointer).unwrap_or(&Value::Null) == ready;
            assert_eq!(is_ready, standing.is_enforced(), "{kind}: {status}");
            assert!(status.to_string().contains(standing.obstacle().unwrap_or_default()));
            assert!(!write(&mut resource, &standing, &later), "{kind}");
        }
    }
}

#[test]
fn a_kind_with_no_status_gets_none() {
    for (api_version, kind) in [
        ("kyverno.io/v2", "PolicyException"),
        ("policies.kyverno.io/v1", "PolicyException"),
        ("syncset.gatekeeper.sh/v1alpha1", "SyncSet"),
        ("policies.kubewarden.io/v1", "PolicyServer"),
    ] {
        assert!(!write(&mut resource(api_version, kind), &standing(Outcome::Enforced), &WRITER));
    }
}

#[test]
fn kyvernos_ready_keeps_its_words_and_its_time_beside_a_rule_that_is_left() {
    let mut policy = resource("kyverno.io/v1", "Policy");
    policy["spec"] = json!({"rules": [
        {"validate": {"deny": {}, "message": "no"}, "mutate": {}, "generate": {"clone": {}}},
        {"generate": {"kind": "Secret"}},
    ]});
    policy["status"] = json!({
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "long ago"}],
        "autogen": {"rules": [{"name": "autogen-old"}]},
    });
    let notes = vec!["rule copy is left to Kyverno".to_owned()];
    write(&mut policy, &Standing { notes, ..standing(Outcome::Enforced) }, &WRITER);
    let status = &policy["status"];
    let ready = json!({
        "type": "Ready",
        "status": "True",
        "reason": "Succeeded",
        "message": "Ready",
        "observedGeneration": 2,
        "lastTransitionTime": "long ago",
    });
    assert_eq!(status["conditions"][0], ready);
    assert_eq!(status["conditions"][1]["message"], "rule copy is left to Kyverno");
    let counts = json!({"validate": 1, "mutate": 0, "generate": 1, "verifyimages": 0});
    assert_eq!(status["rulecount"], counts);
    assert_eq!(status["autogen"], json!({}));
}

#[test]
fn gatekeepers_pods_leave_a_constraints_status_and_the_audits_results_stay() {
    let mut constraint = resource("constraints.gatekeeper.sh/v1beta1", "Labels");
    constraint["status"] = json!({"totalViolations": 3, "byPod": [{"id": "a"}, {"id": "b"}]});
    write(&mut constraint, &standing(Outcome::Enforced), &WRITER);
    let entry = json!({
        "id": "tollgate",
        "constraintUID": "1",
        "observedGeneration": 2,
        "operations": ["webhook"],
        "enforced": true,
    });
    assert_eq!(constraint["status"], json!({"totalViolations": 3, "byPod": [entry]}));
}

#[test]
fn an_engine_owns_only_its_own_groups() {
    let kyverno = Replaceable::named("kyverno").unwrap();
    assert!(kyverno.owns("kyverno.io/v1") && kyverno.owns("policies.kyverno.io/v1"));
    assert!(!kyverno.owns("notkyverno.io/v1") && !kyverno.owns("v1"));
}

fn template(validation: Value) -> Value {
    let mut template = resource("templates.gatekeeper.sh/v1", "ConstraintTemplate");
    template["spec"] = json!({"crd": {"spec": {"names": {"kind": "A"}, "validation": validation}}});
    template
}

fn crd_of(template: &Value, stored: Option<&Value>) -> Option<Value> {
    ConstraintCrd::of(template).unwrap().update(stored.cloned())
}

#[test]
fn a_legacy_schema_keeps_every_parameter() {
    let parameters = |validation| {
        let crd = crd_of(&template(validation), None).unwrap();
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["properties"]["spec"]["properties"]["parameters"].clone()
    };
    let any = json!({"x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"properties": {"list": {"type": "array"}, "most": {"type": "integer"}}});
    let kept = json!({
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {"list": {"type": "array", "items": any}, "most": {"type": "integer"}},
    });
    assert_eq!(parameters(json!({"legacySchema": true, "openAPIV3Schema": schema})), kept);
    assert_eq!(parameters(json!({"legacySchema": false, "openAPIV3Schema": schema})), schema);
    assert_eq!(parameters(json!({"legacySchema": true})), any);
    assert_eq!(parameters(json!({"legacySchema": false})), Value::Null);
}

#[test]
fn a_constraint_crd_is_written_only_when_its_template_asks_for_another() {
    let first = template(json!({"openAPIV3Schema": {"type": "object"}}));
    let mut stored = crd_of(&first, None).unwrap();
    stored["metadata"]["resourceVersion"] = "7".into();
    stored["spec"]["conversion"] = json!({"strategy": "None"});
    assert_eq!(crd_of(&first, Some(&stored)), None);

    let edited = template(json!({"openAPIV3Schema": {"type": "string"}}));
    assert_eq!(crd_of(&edited, Some(&stored)).unwrap()["metadata"]["resourceVersion"], "7");
    let mut remade = first.clone();
    remade["metadata"]["uid"] = "2".into();
    let adopted = crd_of(&remade, Some(&stored)).unwrap();
    assert_eq!(adopted["metadata"]["ownerReferences"][0]["uid"], "2");
}

#[test]
fn a_template_cannot_ask_for_anothers_crd() {
    let mut template = template(Value::Null);
    template["metadata"]["name"] = "b".into();
    let error = ConstraintCrd::of(&template).err().unwrap().to_string();
    assert_eq!(error, r#"its name must be its kind, "A", in lower case"#);
}

#[test]
fn a_template_that_is_not_in_force_adds_parameters_and_drops_none() {
    let with = |names: &[&str]| {
        let properties: Value = names.iter().map(|it| (*it, json!({"type": "string"}))).collect();
        let list = json!({"type": "array", "items": {"type": "object", "properties": properties}});
        template(json!({"openAPIV3Schema": {"type": "object", "properties": {"list": list}}}))
    };
    let stored = crd_of(&with(&["old"]), None).unwrap();
    let update = |template: Value| {
        let mut crd = ConstraintCrd::of(&template).unwrap();
        crd.keep_parameters_of(&stored);
        crd.update(Some(stored.clone()))
    };
    assert_eq!(update(with(&["new"])), crd_of(&with(&["new", "old"]), None));
    assert_eq!(update(template(Value::Null)), None);
}

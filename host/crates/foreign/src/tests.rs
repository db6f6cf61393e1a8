//! The decisions of the translations, each held to a table of cases.

use serde_json::{Value, json};
use tollgate_kinds::Model;

use crate::{Input, Options, Part, Purpose, Translator};

fn document(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "p"}, "spec": spec})
}

/// The spec of the first Policy that the last document becomes, or why it is refused.
fn translated(documents: &[Value]) -> Result<Value, String> {
    let file: String = documents.iter().map(|document| format!("---\n{document}\n")).collect();
    let inputs: Vec<Input> = crate::read(file.as_bytes()).unwrap();
    let options = Options {
        has_capability: |name| name != "ftp/*",
        purpose: Purpose::Load,
        model: Model::default(),
        namespace: None,
        trusted_exceptions: Vec::new(),
    };
    match Translator::new(&inputs, options).translate(inputs.last().unwrap()) {
        Ok(Part::Policies(mut policies)) => Ok(policies[0].spec.take()),
        Ok(_) => panic!("it becomes no Policy"),
        Err(reason) => Err(reason.to_string()),
    }
}

/// `expected` is the value at the pointer, or a part of the refusal.
#[track_caller]
fn assert_gives(documents: &[Value], pointer: &str, expected: Result<Value, &str>) {
    match (translated(documents), expected) {
        (Ok(spec), Ok(expected)) => {
            assert_eq!(spec.pointer(pointer).unwrap_or(&Value::Null), &expected, "{spec}");
        }
        (Err(why), Err(expected)) => assert!(why.contains(expected), "{why}"),
        (found, expected) => panic!("expected {expected:?}, found {found:?}"),
    }
}

fn pods() -> Value {
    json!([{"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}])
}

fn kubewardens(kind: &str, mut spec: Value) -> Value {
    json_patch::merge(&mut spec, &json!({"module": "registry.example.com/p:v1", "rules": pods()}));
    let mut policy = document("policies.kubewarden.io/v1", kind, spec);
    policy["metadata"]["namespace"] = json!((kind == "AdmissionPolicy").then_some("shop"));
    policy
}

#[test]
fn a_kubewarden_policy_gets_what_it_names_and_a_tenants_only_what_its_server_grants() {
    let detected = || Ok(json!({"detected": true}));
    for (kind, named, of_server, expected) in [
        ("ClusterAdmissionPolicy", json!(null), json!(null), detected()),
        ("ClusterAdmissionPolicy", json!(["*"]), json!([]), detected()),
        ("ClusterAdmissionPolicy", json!([]), json!(null), Ok(json!(null))),
        ("ClusterAdmissionPolicy", json!(["net/*"]), json!(null), Ok(json!({"dns": true}))),
        ("ClusterAdmissionPolicy", json!(["ftp/*"]), json!(null), Err("lacks")),
        ("AdmissionPolicy", json!(null), json!(null), Ok(json!(null))),
        ("AdmissionPolicy", json!(["tracing/log"]), json!(null), Ok(json!(null))),
        ("AdmissionPolicy", json!(null), json!(["oci/*"]), Ok(json!({"registries": ["*"]}))),
        ("AdmissionPolicy", json!(["kubernetes/can_i"]), json!(["oci/*"]), Err("can_i only if")),
        ("AdmissionPolicy", json!(["*"]), json!(null), Err("namespacedPoliciesCapabilities")),
    ] {
        let spec = json!({"namespacedPoliciesCapabilities": of_server});
        let mut server = document("policies.kubewarden.io/v1", "PolicyServer", spec);
        server["metadata"]["name"] = "default".into();
        let policy = kubewardens(kind, json!({"hostCapabilities": named}));
        assert_gives(&[server, policy], "/capabilities", expected);
    }
}

#[test]
fn a_namespaced_kubewarden_policy_is_a_tenants() {
    assert_gives(&[kubewardens("AdmissionPolicy", json!({}))], "/tenant", Ok(json!("shop")));
    assert_gives(&[kubewardens("ClusterAdmissionPolicy", json!({}))], "/tenant", Ok(json!(null)));
    let secrets = json!({"contextAwareResources": [{"apiVersion": "v1", "kind": "Secret"}]});
    assert_gives(&[kubewardens("AdmissionPolicy", secrets)], "", Err("contextAwareResources"));
    let origin = json!({"Namespace": "shop", "Name": "p"});
    let entry =
        json!({"p": {"module": "a.example/p:v1", "rules": pods(), "namespacedName": origin}});
    assert_gives(&[entry], "/tenant", Ok(json!("shop")));
}

#[test]
fn a_kubewarden_mutator_runs_once_unless_its_webhook_says_otherwise() {
    let mutator = kubewardens("ClusterAdmissionPolicy", json!({"mutating": true}));
    assert_gives(&[mutator], "/reinvocationPolicy", Ok(json!("Never")));
    let webhook = json!({
        "clientConfig": {"url": "https://a.example/validate/p"},
        "rules": pods(), "reinvocationPolicy": "IfNeeded",
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "webhooks": [webhook],
    });
    let entry = json!({"p": {"module": "a.example/p:v1", "allowedToMutate": true}});
    assert_gives(&[configuration, entry], "/reinvocationPolicy", Ok(json!("IfNeeded")));
}

#[test]
fn a_mutator_that_an_earlier_import_wrote_runs_once() {
    let all = json!({"authorizer": true, "dns": true, "registries": ["*"]});
    let limits = json!({"timeout": "2s"});
    for (mut spec, expected) in [
        (json!({"module": "std:kyverno"}), true),
        (json!({"module": "oci://a.example/p:v1", "limits": limits, "capabilities": all}), true),
        (json!({"module": "oci://a.example/p:v1", "limits": limits}), false),
        (json!({"module": "std:assign"}), false),
    ] {
        spec["phase"] = "mutate".into();
        assert_eq!(crate::runs_once(&serde_json::from_value(spec).unwrap()), expected);
    }
}

fn template(expression: &str, operations: Value) -> Value {
    let source = json!({"validations": [{"expression": expression}]});
    let code = json!([{"engine": "K8sNativeValidation", "source": source}]);
    let spec = json!({
        "crd": {"spec": {"names": {"kind": "Rule"}}},
        "targets": [{"code": code, "operations": operations}],
    });
    document("templates.gatekeeper.sh/v1", "ConstraintTemplate", spec)
}

fn constraint(spec: Value) -> Value {
    document("constraints.gatekeeper.sh/v1beta1", "Rule", spec)
}

#[test]
fn a_constraint_is_sent_the_operations_that_its_template_is_for() {
    for (expression, listed, expected) in [
        ("true", json!(null), json!(["CREATE", "UPDATE"])),
        ("true", json!(["CREATE"]), json!(["CREATE"])),
        ("true", json!(["*"]), json!(["CREATE", "UPDATE", "DELETE", "CONNECT"])),
        ("request.operation != \"DELETE\"", json!([]), json!(["CREATE", "UPDATE", "DELETE"])),
    ] {
        let documents = [template(expression, listed), constraint(json!({}))];
        assert_gives(&documents, "/rules/0/operations", Ok(expected));
    }
}

#[test]
fn a_scoped_constraint_takes_its_strongest_action_at_admission() {
    let at = |action: &str, point: &str| json!({"action": action, "enforcementPoints": [{"name": point}]});
    for (actions, expected) in [
        (json!([at("warn", "*"), at("deny", "vap.k8s.io")]), Ok(json!(null))),
        (json!([at("warn", "*"), at("deny", "audit.gatekeeper.sh")]), Ok(json!("warn"))),
        (json!([at("deny", "gator.gatekeeper.sh")]), Ok(json!("audit"))),
        (json!([at("deny", "validation.gatekeeper.io")]), Err("validation.gatekeeper.io")),
        (json!([]), Err("scopedEnforcementActions")),
    ] {
        let spec = json!({"enforcementAction": "scoped", "scopedEnforcementActions": actions});
        assert_gives(&[template("true", json!(null)), constraint(spec)], "/mode", expected);
    }
}

#[test]
fn the_cluster_is_asked_for_parameters_unless_the_source_has_the_one_that_is_named() {
    let api_version = "admissionregistration.k8s.io/v1";
    let spec = json!({
        "matchConstraints": {"resourceRules": pods()},
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
    });
    let policy = document(api_version, "ValidatingAdmissionPolicy", spec);
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "limit"}});
    for (reference, is_given, with_cluster) in [
        (json!({"name": "limit", "namespace": "default"}), true, false),
        (json!({"name": "limit"}), true, true),
        (json!({"selector": {}}), true, true),
        (json!({"name": "limit", "namespace": "shop"}), false, false),
        (json!({"selector": {"matchLabels": {"a": "b"}}}), false, false),
    ] {
        let spec = json!({"policyName": "p", "validationActions": ["Deny"], "paramRef": reference});
        let binding = document(api_version, "ValidatingAdmissionPolicyBinding", spec);
        let settings =
            translated(&[policy.clone(), map.clone(), binding]).unwrap()["settings"].take();
        assert_eq!(settings["paramObjects"].is_array(), is_given, "{reference}");
        assert_eq!(settings["withClusterParams"] == true, with_cluster, "{reference}");
    }
}

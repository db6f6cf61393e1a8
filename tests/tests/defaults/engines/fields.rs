//! Every field of these engines' documents is honoured or refused by name.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tollgate_tests::fields::Sample;

use super::document;

fn selector() -> Value {
    let requirement = json!({"key": "tier", "operator": "In", "values": ["web"]});
    json!({"matchLabels": {"app": "shop"}, "matchExpressions": [requirement]})
}

fn rule() -> Value {
    json!({
        "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"],
        "scope": "Namespaced",
    })
}

fn gatekeepers_match() -> Value {
    json!({
        "kinds": [{"apiGroups": [""], "kinds": ["Pod"]}], "scope": "Namespaced", "name": "web*",
        "namespaces": ["shop"], "excludedNamespaces": ["lab"], "source": "Original",
        "labelSelector": selector(), "namespaceSelector": selector(),
    })
}

fn template(id: &str, target: Value) -> Value {
    let most = json!({"type": "integer", "default": 3, "description": "The most containers"});
    let names = json!({"type": "array", "items": {"type": "string"}});
    let schema = json!({"type": "object", "properties": {"most": most, "names": names}});
    let crd =
        json!({"names": {"kind": format!("K{id}")}, "validation": {"openAPIV3Schema": schema}});
    let spec = json!({"crd": {"spec": crd}, "targets": [target]});
    document("templates.gatekeeper.sh/v1", "ConstraintTemplate", id, spec)
}

fn constraint(id: &str, spec: Value) -> Value {
    document("constraints.gatekeeper.sh/v1beta1", &format!("K{id}"), id, spec)
}

/// What a schema says beyond its defaults only refuses other Constraints than the sample's.
const SCHEMA: &str = "0/spec/crd/spec/validation/openAPIV3Schema";

#[test]
fn of_a_template_with_cel_and_its_constraint() {
    let documents = |id: &str| {
        let source = json!({
            "matchConditions": [{"name": "named", "expression": "has(object.metadata.name)"}],
            "variables": [{"name": "count", "expression": "size(object.spec.containers)"}],
            "validations": [{"expression": "variables.count <= variables.params.most", "message": "too many"}],
            "failurePolicy": "Ignore", "generateVAP": true,
        });
        let target = json!({
            "target": "admission.k8s.gatekeeper.sh", "operations": ["CREATE"],
            "code": [{"engine": "K8sNativeValidation", "source": source}],
        });
        let scoped =
            json!({"action": "warn", "enforcementPoints": [{"name": "validation.gatekeeper.sh"}]});
        let spec = json!({
            "match": gatekeepers_match(), "parameters": {"names": ["a"]},
            "enforcementAction": "scoped", "scopedEnforcementActions": [scoped],
        });
        vec![template(id, target), constraint(id, spec)]
    };
    Sample {
        documents: &documents,
        open: &["1/spec/match/*/matchLabels"],
        inert: &[
            SCHEMA,
            // There is only one target, and only Gatekeeper generates admission policies.
            "0/spec/targets/0/target",
            "0/spec/targets/0/code/0/source/generateVAP",
            // With no ExpansionTemplate, every object is an original.
            "1/spec/match/source",
        ],
        is_global: false,
    }
    .check();
}

#[test]
fn of_a_template_with_rego() {
    let documents = |id: &str| {
        let source = json!({
            "version": "v1", "libs": ["package lib.words\nno := \"no\""],
            "rego": "package p\nviolation contains {\"msg\": data.lib.words.no} if true",
        });
        let target = json!({"code": [{"engine": "Rego", "source": source}]});
        vec![template(id, target), constraint(id, json!({"parameters": {"names": ["a"]}}))]
    };
    Sample { documents: &documents, open: &[], inert: &[SCHEMA], is_global: false }.check();
}

#[test]
fn of_gatekeepers_mutators() {
    let documents = |id: &str| {
        let mutator = |kind: &str, location: &str, parameters: Value| {
            let pods = json!({"groups": [""], "versions": ["v1"], "kinds": ["Pod"], "operations": ["CREATE"]});
            let spec = json!({"applyTo": [pods], "location": location, "parameters": parameters});
            document("mutations.gatekeeper.sh/v1", kind, id, spec)
        };
        let tests = json!([{"subPath": "spec.hostname", "condition": "MustNotExist"}]);
        let from_name = json!({"fromMetadata": {"field": "name"}});
        let image = json!({"assignDomain": "a.example", "assignPath": "app", "assignTag": ":1"});
        let set = json!({"operation": "prune", "values": {"fromList": ["--debug"]}});
        let label = json!({
            "match": gatekeepers_match(), "location": "metadata.labels.owner",
            "parameters": {"assign": {"value": "shop"}},
        });
        vec![
            document("mutations.gatekeeper.sh/v1", "AssignMetadata", id, label),
            mutator("Assign", "spec.hostname", json!({"assign": from_name, "pathTests": tests})),
            mutator("AssignImage", "spec.containers[name: *].image", image),
            mutator("ModifySet", "spec.containers[name: *].args", set),
        ]
    };
    let open = &["0/spec/match/*/matchLabels"];
    Sample { documents: &documents, open, inert: &["0/spec/match/source"], is_global: false }
        .check();
}

#[test]
fn of_an_expansion_template_and_a_provider() {
    let documents = |id: &str| {
        let expansion = json!({
            "applyTo": [{"groups": ["apps"], "versions": ["v1"], "kinds": ["Deployment"]}],
            "templateSource": "spec.template", "enforcementAction": "warn",
            "generatedGVK": {"group": "batch", "version": "v1", "kind": "Job"},
        });
        let ca_bundle = BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----\n");
        let provider = json!({"url": "https://a.example/", "timeout": 3, "caBundle": ca_bundle});
        let data = json!({
            "provider": id, "dataSource": "Username", "failurePolicy": "UseDefault", "default": "a",
        });
        let label = json!({
            "match": {"source": "Generated"}, "location": "metadata.labels.a",
            "parameters": {"assign": {"externalData": data}},
        });
        let rego = "package p\nviolation[{\"msg\": \"no\"}] { true }";
        vec![
            template(id, json!({"rego": rego})),
            constraint(id, json!({"match": {"source": "Generated"}})),
            document("expansion.gatekeeper.sh/v1beta1", "ExpansionTemplate", id, expansion),
            document("externaldata.gatekeeper.sh/v1beta1", "Provider", id, provider),
            document("mutations.gatekeeper.sh/v1", "AssignMetadata", id, label),
        ]
    };
    Sample { documents: &documents, open: &[], inert: &[SCHEMA], is_global: true }.check();
}

#[test]
fn of_gatekeepers_config() {
    let documents = |id: &str| {
        let leaving = json!({"excludedNamespaces": ["lab"], "processes": ["mutation-webhook"]});
        let config = json!({"match": [leaving], "readiness": {"statsEnabled": true}});
        let label =
            json!({"location": "metadata.labels.a", "parameters": {"assign": {"value": "b"}}});
        vec![
            document("config.gatekeeper.sh/v1alpha1", "Config", "config", config),
            document("mutations.gatekeeper.sh/v1", "AssignMetadata", id, label),
        ]
    };
    Sample { documents: &documents, open: &[], inert: &["0/spec/readiness"], is_global: true }
        .check();
}

#[test]
fn of_kubewardens_policies_and_groups() {
    let documents = |id: &str| {
        let running = json!({
            "module": "registry://registry.example.com/p:v1", "settings": {"most": 3},
            "timeoutEvalSeconds": 5, "hostCapabilities": ["kubernetes/*"],
            "contextAwareResources": [{"apiVersion": "v1", "kind": "Service"}],
        });
        let mut policy = json!({
            "rules": [rule()], "matchPolicy": "Exact", "mode": "monitor", "failurePolicy": "Ignore",
            "objectSelector": selector(), "namespaceSelector": selector(), "message": "ask the team",
            "matchConditions": [{"name": "named", "expression": "has(object.metadata.name)"}],
            "backgroundAudit": false, "mutating": true, "sideEffects": "None", "timeoutSeconds": 10,
        });
        json_patch::merge(&mut policy, &running);
        let group = json!({
            "rules": [rule()], "policies": {"a": running}, "expression": "a()", "message": "no",
        });
        let api_version = "policies.kubewarden.io/v1";
        vec![
            document(api_version, "ClusterAdmissionPolicy", id, policy),
            document(api_version, "ClusterAdmissionPolicyGroup", &format!("g{id}"), group),
        ]
    };
    Sample {
        documents: &documents,
        open: &["0/spec/settings", "0/spec/*/matchLabels", "1/spec/policies/a/settings"],
        // These are about the call to Kubewarden's own server.
        inert: &["0/spec/sideEffects", "0/spec/timeoutSeconds"],
        is_global: false,
    }
    .check();
}

fn admission_policy(id: &str, kind: &str, policy: Value, mut binding: Value) -> Vec<Value> {
    let api_version = "admissionregistration.k8s.io/v1";
    binding["policyName"] = id.into();
    vec![
        document(api_version, kind, id, policy),
        document(api_version, &format!("{kind}Binding"), id, binding),
    ]
}

#[test]
fn of_a_validating_admission_policy_and_its_binding() {
    let documents = |id: &str| {
        let mut named = rule();
        named["resourceNames"] = json!(["web"]);
        let matching = json!({
            "resourceRules": [rule()], "excludeResourceRules": [named], "matchPolicy": "Exact",
            "objectSelector": selector(), "namespaceSelector": selector(),
        });
        let policy = json!({
            "matchConstraints": matching, "failurePolicy": "Ignore",
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
            "matchConditions": [{"name": "named", "expression": "has(object.metadata.name)"}],
            "variables": [{"name": "count", "expression": "size(object.spec.containers)"}],
            "validations": [{
                "expression": "variables.count < 3", "reason": "Forbidden",
                "message": "too many", "messageExpression": "'far too many'",
            }],
            "auditAnnotations": [{"key": "count", "valueExpression": "string(variables.count)"}],
        });
        // The two selectors are joined, so a label in both could be dropped from either.
        let mut narrower = matching.clone();
        narrower["namespaceSelector"]["matchLabels"] = json!({"stage": "live"});
        let binding = json!({
            "validationActions": ["Deny"], "matchResources": narrower,
            "paramRef": {"namespace": "shop", "selector": selector(), "parameterNotFoundAction": "Allow"},
        });
        admission_policy(id, "ValidatingAdmissionPolicy", policy, binding)
    };
    let open = &["*/spec/*/*/matchLabels"];
    Sample { documents: &documents, open, inert: &[], is_global: false }.check();
}

#[test]
fn of_a_mutating_admission_policy() {
    let documents = |id: &str| {
        let patch = "[JSONPatch{op: 'add', path: '/spec/hostname', value: 'a'}]";
        let policy = json!({
            "matchConstraints": {"resourceRules": [rule()]}, "reinvocationPolicy": "Never",
            "mutations": [
                {"patchType": "JSONPatch", "jsonPatch": {"expression": patch}},
                {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": "Object{}"}},
            ],
        });
        admission_policy(id, "MutatingAdmissionPolicy", policy, json!({}))
    };
    Sample { documents: &documents, open: &[], inert: &[], is_global: false }.check();
}

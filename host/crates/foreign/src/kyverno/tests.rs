//! The decisions that the host makes of Kyverno's documents.

use std::sync::Arc;

use serde_json::{Value, json};
use tollgate_kinds::Model;

use super::Library;
use crate::engine::Context;
use crate::resources::Resources;
use crate::{Input, Part, Translated};

fn document(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "p"}, "spec": spec})
}

fn cluster_policy(rules: &[Value]) -> Value {
    document("kyverno.io/v1", "ClusterPolicy", json!({"rules": rules}))
}

fn rule(resources: Value, field: &str, body: Value) -> Value {
    json!({"name": "r", "match": {"any": [{"resources": resources}]}, field: body})
}

fn denying(resources: Value) -> Value {
    rule(resources, "validate", json!({"failureAction": "Enforce", "deny": {}}))
}

fn pods() -> Value {
    json!({"kinds": ["Pod"]})
}

fn exception(namespace: Option<&str>, resources: Value) -> Value {
    let rules = json!([{"policyName": "p", "ruleNames": ["r"]}]);
    let spec = json!({"exceptions": rules, "match": {"resources": resources}});
    let mut exception = document("kyverno.io/v2", "PolicyException", spec);
    exception["metadata"]["namespace"] = json!(namespace);
    exception
}

/// The Policies of all the documents, or the first refusal.
fn translate(documents: &[Value], trusted: &[&str]) -> Result<Vec<Translated>, String> {
    thread_local! {
        static RESOURCES: Arc<Resources> = Resources::new(Model::default(), false).into();
    }
    let inputs: Vec<_> = documents.iter().map(|it| Input::new(1, it.clone())).collect();
    let library = Library::of(&Context {
        inputs: &inputs,
        resources: RESOURCES.with(Arc::clone),
        namespace: None,
        trusted_exceptions: trusted.iter().map(|it| it.to_string()).collect(),
        has_capability: |_| false,
    });
    let mut policies = Vec::new();
    for input in &inputs {
        match library.translate(input) {
            Ok(Part::Policies(own)) => policies.extend(own),
            Ok(Part::Partly(_, reason)) | Err(reason) => return Err(reason.to_string()),
            Ok(_) => {}
        }
    }
    Ok(policies)
}

fn spec(document: Value) -> Value {
    translate(&[document], &[]).unwrap().remove(0).spec
}

#[test]
fn each_phase_and_action_gets_a_policy_with_its_rules_as_they_were_written() {
    let rules = [
        denying(pods()),
        rule(pods(), "validate", json!({"message": "{{ request.object.spec }}", "deny": {}})),
        rule(pods(), "mutate", json!({"patchStrategicMerge": {}})),
        rule(pods(), "verifyImages", json!([{"image": "*", "failureAction": "Enforce"}])),
    ];
    let policies = translate(&[cluster_policy(&rules)], &[]).unwrap();
    let summary = |Translated { name, spec, .. }: &Translated| {
        json!([name, spec["mode"], spec["reinvocationPolicy"], spec["settings"]["rules"]])
    };
    assert_eq!(
        Vec::from_iter(policies.iter().map(summary)),
        [
            json!(["p", null, null, [rules[0], rules[3]]]),
            json!(["p-audit", "audit", null, [rules[1]]]),
            json!(["p-mutate", null, "Never", [rules[2]]]),
            json!(["p-pin", null, "Never", [rules[3]]]),
        ]
    );
}

#[test]
fn workloads_are_registered_only_where_autogen_makes_copies() {
    let patching = rule(pods(), "mutate", json!({"patchesJson6902": "[]"}));
    for (rules, annotation, expected) in [
        (vec![denying(pods())], "Job,CronJob", json!(["pods", "jobs", "cronjobs"])),
        (vec![denying(pods())], "none", json!(["pods"])),
        (vec![denying(pods()), patching], "all", json!(["pods"])),
        (vec![denying(json!({"kinds": ["Pod"], "names": ["a"]}))], "all", json!(["pods"])),
        (vec![denying(json!({"kinds": ["Pod", "Job"]}))], "all", json!(["pods", "jobs"])),
        (vec![denying(json!({"kinds": ["Service"]}))], "all", json!(["services"])),
    ] {
        let mut policy = cluster_policy(&rules);
        policy["metadata"]["annotations"] =
            json!({"pod-policies.kyverno.io/autogen-controllers": annotation});
        let spec = spec(policy);
        let registered = spec["rules"].as_array().unwrap().iter();
        let registered: Value = registered.map(|rule| rule["resources"][0].clone()).collect();
        assert_eq!(registered, expected, "{spec}");
        assert_eq!(spec["settings"]["autogen"].is_array(), annotation == "Job,CronJob");
    }
}

#[test]
fn only_the_operations_that_a_rule_can_judge_are_registered() {
    let services = json!({"kinds": ["Service"]});
    for (rule, expected) in [
        (denying(services.clone()), json!(["CREATE", "UPDATE", "DELETE"])),
        (rule(services, "validate", json!({"pattern": {}})), json!(["CREATE", "UPDATE"])),
        (denying(json!({"kinds": ["Service"], "operations": ["DELETE"]})), json!(["DELETE"])),
        (denying(json!({"kinds": ["Pod/exec"]})), json!(["CREATE", "UPDATE", "DELETE", "CONNECT"])),
    ] {
        assert_eq!(spec(cluster_policy(&[rule]))["rules"][0]["operations"], expected);
    }
}

#[test]
fn namespaces_bound_a_policy_only_if_they_bound_every_rule() {
    let within = |namespaces: Value| denying(json!({"kinds": ["Pod"], "namespaces": namespaces}));
    for (rules, expected) in [
        (vec![within(json!(["a"])), within(json!(["b-*"]))], json!(["a", "b-*"])),
        (vec![within(json!(["a"])), denying(pods())], json!(null)),
        (vec![within(json!(["*"]))], json!(null)),
    ] {
        assert_eq!(spec(cluster_policy(&rules))["namespaces"], expected);
    }
}

#[test]
fn the_author_of_a_namespaced_policy_is_a_tenant() {
    for mut document in samples().into_iter().filter(|it| it["kind"] != "PolicyException") {
        assert_eq!(spec(document.clone())["tenant"], json!(null));
        document["kind"] = match document["kind"].as_str().unwrap() {
            "ClusterPolicy" => "Policy".into(),
            kind => format!("Namespaced{kind}").into(),
        };
        document["metadata"]["namespace"] = "shop".into();
        let spec = spec(document);
        assert_eq!([&spec["tenant"], &spec["settings"]["namespace"]], ["shop", "shop"]);
        assert_eq!(spec["namespaces"], json!(["shop"]));
    }
}

#[test]
fn an_exception_counts_in_its_own_namespace_unless_that_is_trusted() {
    let in_bank = json!({"kinds": ["Pod"], "namespaces": ["bank"]});
    for (namespace, trusted, confined_to, findings) in [
        (Some("shop"), &[][..], Some("shop"), 1),
        (Some("shop"), &["bank"], Some("shop"), 1),
        (Some("bank"), &[], Some("bank"), 0),
        (Some("shop"), &["shop"], None, 0),
        (Some("shop"), &["*"], None, 0),
        (None, &[], None, 0),
    ] {
        let documents = [cluster_policy(&[denying(pods())]), exception(namespace, in_bank.clone())];
        let policy = translate(&documents, trusted).unwrap().remove(0);
        let setting = &policy.spec["settings"]["exceptions"][0];
        assert_eq!(setting["ruleNames"], json!(["r"]));
        assert_eq!(setting["namespace"].as_str(), confined_to);
        assert_eq!(policy.findings.len(), findings);
    }
}

/// A policy of one of the CEL kinds for new Pods, with these changes to its spec.
fn for_pods(kind: &str, changes: Value) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
    let mut spec = json!({"matchConstraints": {"resourceRules": [rule]}});
    json_patch::merge(&mut spec, &changes);
    document("policies.kyverno.io/v1", kind, spec)
}

#[test]
fn images_are_pinned_under_every_action_and_only_a_denying_policy_blocks_for_that() {
    for (changes, expected) in [
        (json!({}), json!([["p", null, null], ["p-pin", null, null]])),
        (
            json!({"validationActions": ["Audit"]}),
            json!([["p", "audit", null], ["p-pin", null, "Ignore"]]),
        ),
        (json!({"validationConfigurations": {"mutateDigest": false}}), json!([["p", null, null]])),
    ] {
        let policies = translate(&[for_pods("ImageValidatingPolicy", changes)], &[]).unwrap();
        let summary = |it: &Translated| json!([it.name, it.spec["mode"], it.spec["failurePolicy"]]);
        assert_eq!(Value::from_iter(policies.iter().map(summary)), expected);
    }
}

#[test]
fn a_custom_workload_is_registered_before_its_crd_arrives_and_a_slip_is_a_finding() {
    let names = ["jobsets.v1.sets.example", "replicationcontrollers", "Deployment", "none"];
    let changes = json!({"autogen": {"podControllers": {"controllers": names}}});
    let policy = translate(&[for_pods("ValidatingPolicy", changes)], &[]).unwrap().remove(0);
    let rules = policy.spec["rules"].as_array().unwrap().iter();
    let registered = Vec::from_iter(rules.map(|rule| &rule["resources"][0]));
    assert_eq!(registered, ["pods", "jobsets", "replicationcontrollers"]);
    assert_eq!(policy.awaited, ["jobsets.sets.example"]);
    let [finding] = &policy.findings[..] else { panic!("{:?}", policy.findings) };
    assert!(finding.message.ends_with("did you mean deployments?"), "{finding}");
}

#[test]
fn a_policy_gets_only_the_entries_that_it_may_name_and_a_tenants_gets_none() {
    let entry = |name: &str| {
        let spec = json!({"kubernetesResource": {"version": "v1", "resource": name}});
        let mut entry = document("kyverno.io/v2", "GlobalContextEntry", spec);
        entry["metadata"]["name"] = name.into();
        entry
    };
    let reading = json!({"validations": [{"expression": "globalContext.Get('nodes') != null"}]});
    for (kind, expected) in [
        ("ValidatingPolicy", json!({"nodes": entry("nodes")["spec"]})),
        ("NamespacedValidatingPolicy", Value::Null),
    ] {
        let documents = [for_pods(kind, reading.clone()), entry("nodes"), entry("secrets")];
        let policies = translate(&documents, &[]).unwrap();
        assert_eq!(policies[0].spec["settings"]["globalContext"], expected);
    }
}

#[test]
fn a_policy_for_something_other_than_admission_says_what_it_is() {
    let in_mode = |mode| ("ValidatingPolicy", json!({"evaluation": {"mode": mode}}));
    for ((kind, spec), cause) in [
        (in_mode("Envoy"), "it is an Envoy policy"),
        (in_mode("HTTP"), "it is an HTTP policy"),
        (in_mode("JSON"), "it is a JSON policy"),
        (("NamespacedGeneratingPolicy", json!({})), "it generates objects"),
        (("DeletingPolicy", json!({})), "it deletes objects"),
    ] {
        let refusal = translate(&[document("policies.kyverno.io/v1", kind, spec)], &[]).err();
        assert!(refusal.unwrap().starts_with(cause), "{cause}");
    }
}

#[test]
fn a_field_that_would_be_passed_over_is_refused_by_name() {
    let with = |field: &str, value: Value| {
        let mut rule = denying(pods());
        rule[field] = value;
        rule
    };
    let keys = |keys: Value| {
        let entry = json!({"image": "*", "attestors": [{"entries": [{"keys": keys}]}]});
        rule(pods(), "verifyImages", json!([entry]))
    };
    let cel = json!({"expressions": [{"expression": "false"}]});
    let labels = json!({"spec": {"template": {"metadata": {"labels": {"a": true}}}}});
    let filter = json!({"resources": pods()});
    for (rule, cause) in [
        (
            with("validate", json!({"failureActon": "Enforce", "cel": cel})),
            "validate.failureActon is not a field that Tollgate knows here; did you mean failureAction?",
        ),
        (with("failureAction", json!("Enforce")), "failureAction belongs under validate"),
        (with("match", json!({"any": [filter], "all": [filter]})), "match may have only one of"),
        (with("exclude", json!({"any": [{"all": [filter]}]})), "exclude.any[0].all cannot"),
        (with("exclude", json!({"resources": []})), "exclude.resources must be a map"),
        (
            with("celPreconditions", json!([{"name": "a", "expression": "false"}])),
            "needs validate.cel",
        ),
        (keys(json!({"rekor": {"pubkey": "KEY"}})), "keys.rekor.pubkey is not supported"),
        (keys(json!({"signatureAlgorithm": "sha512"})), "keys.signatureAlgorithm must be"),
        (
            rule(pods(), "mutate", json!({"patchStrategicMerge": labels})),
            "labels.a must be a string",
        ),
    ] {
        let refusal = translate(&[cluster_policy(&[rule])], &[]).err().expect(cause);
        assert!(refusal.starts_with("rule r: ") && refusal.contains(cause), "{refusal}");
    }
}

/// One document of each kind, in which every field of the envelope makes a difference.
fn samples() -> Vec<Value> {
    let documents = tollgate_api::document::values(include_bytes!("samples.yaml")).unwrap();
    documents.into_iter().map(|(_, document)| document).collect()
}

/// The pointer of each field, down to those that hold the user's own keys. The library's tests go
/// on from a rule's `validate`.
fn fields(value: &Value, at: &str) -> Vec<String> {
    let mut found = Vec::new();
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        found.extend(fields(item, &format!("{at}/{index}")));
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        found.push(format!("{at}/{key}"));
        if !["matchLabels", "metadata"].contains(&key.as_str()) {
            found.extend(fields(member, &format!("{at}/{key}")));
        }
    }
    found
}

fn outcome(documents: &Value) -> Result<Vec<Value>, String> {
    let policies = translate(documents.as_array().unwrap(), &[])?;
    Ok(policies.into_iter().map(|policy| policy.spec).collect())
}

#[test]
fn an_invented_key_is_refused_by_name_at_every_level_of_every_kind() {
    let samples = json!(samples());
    let mut maps: Vec<_> = fields(&samples, "");
    maps.iter_mut().for_each(|field| field.truncate(field.rfind('/').unwrap()));
    maps.sort();
    maps.dedup();
    assert!(maps.len() > 50, "{maps:?}");
    for pointer in maps {
        let mut edited = samples.clone();
        edited.pointer_mut(&pointer).unwrap()["invented"] = true.into();
        let refusal = outcome(&edited).expect_err(&pointer);
        assert!(refusal.contains("invented"), "{pointer}: {refusal}");
    }
}

#[test]
fn dropping_or_changing_a_field_changes_the_translation() {
    // These cannot change a verdict. docs/switch/kyverno.md lists them.
    let inert = [
        "imeoutSeconds",
        "/1/spec/webhookConfiguration",
        "/schemaValidation",
        "/generateExisting",
        "OnPolicyUpdate",
        "/useServerSideApply",
        "AdmissionPolicy",
        "/reinvocationPolicy",
        "/3/spec/background",
        "/reportResult",
    ];
    let samples = json!(samples());
    let original = outcome(&samples);
    assert!(original.is_ok(), "{original:?}");
    let mut ignored = Vec::new();
    for pointer in fields(&samples, "").into_iter().filter(|it| it.contains("/spec/")) {
        let changed = match samples.pointer(&pointer).unwrap() {
            Value::Bool(value) => json!(!value),
            Value::String(text) => json!(format!("x{text}")),
            _ => json!("x"),
        };
        for edit in [Value::Null, changed] {
            let mut edited = samples.clone();
            *edited.pointer_mut(&pointer).unwrap() = edit.clone();
            if outcome(&edited) == original && !inert.iter().any(|it| pointer.contains(it)) {
                ignored.push(format!("{pointer} as {edit}"));
            }
        }
    }
    assert!(ignored.is_empty(), "these edits made no difference:\n{}", ignored.join("\n"));
}

//! Tests of what followed resources become.

use serde_json::{Value, json};
use tollgate_api::config::{Mode, PolicyDocument};
use tollgate_kinds::Model;

use super::{Follow, FollowedTranslator, Stage, StageError, Translation, followable};
use crate::{Input, Options, Purpose};

type Served = (Vec<PolicyDocument>, Vec<String>);

/// What the last resource becomes, and what is left to the engine.
fn served(engine: &str, stage: Stage, resources: &[Value]) -> Result<Served, String> {
    let translation = translation(engine, stage, resources)?;
    Ok((translation.policies.into_iter().map(|it| it.document).collect(), translation.left))
}

fn translation(engine: &str, stage: Stage, resources: &[Value]) -> Result<Translation, String> {
    let follow = Follow { stages: [(engine.to_owned(), stage)].into(), ..Follow::default() };
    let inputs: Vec<_> = resources.iter().map(|it| Input::new(0, it.clone())).collect();
    let options = Options {
        has_capability: |_| true,
        purpose: Purpose::Load,
        model: Model::default(),
        namespace: None,
        trusted_exceptions: vec!["platform".into()],
    };
    let engine = followable(engine).unwrap();
    let mut translator = FollowedTranslator::new(engine, &inputs, &follow, options);
    translator.translate(inputs.last().unwrap()).map_err(|it| it.to_string())
}

fn rule(name: &str, mut body: Value) -> Value {
    body["name"] = name.into();
    body["match"] = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
    body
}

fn validating() -> Value {
    rule("check", json!({"validate": {"failureAction": "Enforce", "pattern": {"spec": {}}}}))
}

fn cluster_policy(rules: Value) -> Value {
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": {"rules": rules}})
}

fn config_map(data: Value) -> Value {
    let metadata = json!({"namespace": "kyverno", "name": "kyverno"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

#[test]
fn a_stage_decides_the_mode_of_validators_and_of_mutators() {
    let mutating = rule("label", json!({"mutate": {"patchStrategicMerge": {"metadata": {}}}}));
    let policy = [cluster_policy(json!([validating(), mutating]))];
    for (stage, modes) in [
        (Stage::Observe, [Mode::Audit, Mode::Audit]),
        (Stage::Enforce, [Mode::Enforce, Mode::Audit]),
        (Stage::Replace, [Mode::Enforce, Mode::Enforce]),
    ] {
        let (policies, _) = served("kyverno", stage, &policy).unwrap();
        let names = Vec::from_iter(policies.iter().map(|it| &*it.name));
        assert_eq!(names, ["clusterpolicy.p", "clusterpolicy.p_mutate"]);
        assert_eq!(Vec::from_iter(policies.iter().map(|it| it.spec.mode)), modes, "{stage}");
    }
}

#[test]
fn only_a_rule_that_is_not_admission_is_left_to_the_engine() {
    let with =
        |other| served("kyverno", Stage::Enforce, &[cluster_policy(json!([validating(), other]))]);
    let (policies, left) = with(rule("copy", json!({"generate": {}}))).unwrap();
    assert_eq!(policies.len(), 1);
    assert!(left.len() == 1 && left[0].starts_with("rule copy: "), "{left:?}");
    let refusal = with(rule("signed", json!({"validate": {"manifests": {}}}))).unwrap_err();
    assert!(refusal.starts_with("rule signed: "), "{refusal}");
}

#[test]
fn a_policy_can_do_without_the_largest_tenants_exceptions_or_all_and_keep_the_trusted_ones() {
    let exception = |namespace: &str| {
        json!({
            "apiVersion": "kyverno.io/v2", "kind": "PolicyException",
            "metadata": {"name": "e", "namespace": namespace},
            "spec": {
                "exceptions": [{"policyName": "p", "ruleNames": ["*"]}],
                "match": {"any": [{"resources": {"kinds": ["Pod"]}}]},
            },
        })
    };
    let large = |namespace| {
        let mut large = exception(namespace);
        large["spec"]["match"]["any"][0]["resources"]["names"] = json!(vec!["name"; 1000]);
        large
    };
    let policy = cluster_policy(json!([validating()]));
    let resources = [exception("shop"), large("lab"), large("platform"), policy];
    let whole = translation("kyverno", Stage::Enforce, &resources).unwrap();
    for (bytes, expected) in [(1000, &["platform/e", "shop/e"][..]), (0, &["platform/e"])] {
        let without = whole.without_tenants_exceptions_over(bytes).unwrap();
        let kept = without.policies[0].document.spec.settings["exceptions"].as_array().unwrap();
        let mut names = Vec::from_iter(kept.iter().map(|it| it["name"].as_str().unwrap()));
        names.sort();
        assert_eq!(names, expected);
        assert!(without.without_tenants_exceptions_over(bytes).is_none());
    }
}

#[test]
fn a_long_name_is_shortened_and_stays_distinct() {
    let names = ["a", "b"].map(|end| {
        let mut policy = cluster_policy(json!([validating()]));
        policy["metadata"]["name"] = format!("{}{end}", "x".repeat(240)).into();
        let document = served("kyverno", Stage::Enforce, &[policy]).unwrap().0.remove(0);
        document.validate().unwrap();
        document.name
    });
    assert_ne!(names[0], names[1]);
}

#[test]
fn kyvernos_config_map_narrows_each_policy_and_gives_a_tenant_no_roles() {
    let selector =
        json!({"matchExpressions": [{"key": "a", "operator": "Exists"}], "matchLabels": null});
    let config = config_map(json!({
        "resourceFilters": "[*/*,kyverno,*] [Pod,kyverno,a] [Node/?*,*,*]\n[Event] [,a,b] [a,b,c,d] [open",
        "excludeGroups": "system:nodes, !admins,",
        "excludeClusterRoles": "cluster-admin",
        "webhooks": json!([{"namespaceSelector": selector}]).to_string(),
    }));
    let mut policy = cluster_policy(json!([validating()]));
    let spec = |policy: &Value| {
        let (policies, _) =
            served("kyverno", Stage::Enforce, &[config.clone(), policy.clone()]).unwrap();
        json!(policies[0].spec)
    };
    let of_cluster = spec(&policy);
    assert_eq!(of_cluster["excludeNamespaces"], json!(["kyverno"]));
    assert_eq!(of_cluster["namespaceSelector"]["matchExpressions"][0]["key"], "a");
    let resources = json!([
        {"kind": "*/*/Node/?*", "namespace": "*", "name": "*"},
        {"kind": "*/*/Event/", "namespace": "", "name": ""},
    ]);
    let mut skip = json!({"resources": resources, "groups": ["system:nodes", "!admins"]});

    policy["kind"] = "Policy".into();
    policy["metadata"]["namespace"] = "shop".into();
    let of_tenant = spec(&policy);
    assert_eq!(of_tenant["settings"]["skip"], skip);
    assert_eq!(
        of_tenant["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"],
        "shop"
    );
    skip["clusterRoles"] = json!(["cluster-admin"]);
    assert_eq!(of_cluster["settings"]["skip"], skip);
}

#[test]
fn a_config_map_that_cannot_be_honoured_is_refused_by_its_key() {
    let odd = r#"{"objectSelector": {"matchLabels": {"not a key": "x"}}}"#;
    for (key, text) in [("webhooks", "{"), ("webhooks", odd), ("matchConditions", "[1]")] {
        let refusal =
            served("kyverno", Stage::Enforce, &[config_map(json!({key: text}))]).unwrap_err();
        assert!(refusal.starts_with(&format!("data.{key}: ")), "{refusal}");
    }
}

#[test]
fn no_config_map_panics_its_reader() {
    let pieces = ["[", "]", ",", "*", "/", ".", "Pod", "v1", "!", " ", "é", "{", "}", "null"];
    for number in 0..pieces.len().pow(3) {
        let piece = |place: u32| pieces[number / pieces.len().pow(place) % pieces.len()];
        let text = format!("[{}{}{}]", piece(0), piece(1), piece(2));
        for key in ["resourceFilters", "excludeGroups", "webhooks", "matchConditions"] {
            let object = Input::new(0, config_map(json!({key: text})));
            let is_read = followable("kyverno").unwrap().check_setup(&object).is_ok();
            assert!(is_read || ["webhooks", "matchConditions"].contains(&key), "{text}");
        }
    }
}

#[test]
fn a_tenants_group_is_one_chain_of_its_team_and_no_resource_names_a_file() {
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}]);
    let group = |module: &str| {
        json!({
            "apiVersion": "policies.kubewarden.io/v1", "kind": "AdmissionPolicyGroup",
            "metadata": {"name": "g", "namespace": "shop"},
            "spec": {"rules": rules, "expression": "a()", "message": "no", "policies": {"a": {"module": module}}},
        })
    };
    let (policies, _) = served("kubewarden", Stage::Enforce, &[group("example.com/a:1")]).unwrap();
    let names = Vec::from_iter(policies.iter().map(|it| &*it.name));
    assert_eq!(names, ["shop/admissionpolicygroup.g", "shop/admissionpolicygroup.g_a"]);
    assert_eq!(policies[0].path(), policies[1].path());
    assert_eq!(policies[1].spec.member.as_deref(), Some("a"));
    let refusal = served("kubewarden", Stage::Enforce, &[group("file:///etc/a.wasm")]).unwrap_err();
    assert!(refusal.contains("cannot name a file"), "{refusal}");
}

#[test]
fn the_ignore_label_is_guarded_unless_gatekeeper_is_there_to_do_it() {
    let webhooks = json!([{"name": "check-ignore-label.gatekeeper.sh"}]);
    let own = Input::new(
        0,
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "webhooks": webhooks}),
    );
    for (stage, live, mode) in [
        (Stage::Observe, vec![], Some(Mode::Audit)),
        (Stage::Enforce, vec![], Some(Mode::Enforce)),
        (Stage::Enforce, vec![&own], None),
        (Stage::Replace, vec![&own], Some(Mode::Enforce)),
    ] {
        let follow = Follow { stages: [("gatekeeper".into(), stage)].into(), ..Follow::default() };
        let guard = followable("gatekeeper").unwrap().guard(&live, &follow);
        assert_eq!(guard.map(|(_, spec)| spec.mode), mode, "{stage}");
    }
}

#[test]
fn a_flag_names_an_engine_and_a_stage() {
    assert_eq!(Follow::parse_stage("kyverno=observe"), Ok(("kyverno".into(), Stage::Observe)));
    assert_eq!(Follow::parse_stage("kyverno"), Err(StageError::Form));
    assert_eq!(Follow::parse_stage("opa=observe"), Err(StageError::Engine));
    assert_eq!(Follow::parse_stage("kyverno=audit"), Err(StageError::Stage));
}

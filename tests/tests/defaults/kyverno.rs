//! Kyverno's policies get Kyverno's verdicts, and a tenant's stay in its namespace.

mod outside;

use serde_json::{Value, json};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::folder::Folder;
use tollgate_tests::kyverno::{no_privileged, policy, stream};
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, paths};

tollgate_tests::cases! {
    "tests/tests/defaults/kyverno/cases":
    apicall_limit,
    autogen_namespace_selector,
    cel_paramkind,
    digest_rule_needs_no_registry,
    kyverno_cel_functions,
    kyverno_mutates_twice,
    mutating_audit_annotations,
    mutatingpolicy_twice,
    non_string_annotation_loads,
    octal_in_kyverno_yaml,
    pss_exclusion_unset,
    pss_exclusion_volume_values,
    pss_host_path_two_controls,
    registry_underscore,
    use_server_side_apply,
    verify_required_no_attestors,
    verifyimages_old_fields,
}

fn merged(mut base: Value, changes: Value) -> Value {
    json_patch::merge(&mut base, &changes);
    base
}

fn pod_in(namespace: &str) -> Value {
    merged(pod_manifest("web", true), json!({"metadata": {"namespace": namespace}}))
}

fn check(documents: &[Value], objects: &[Value]) -> Tollgate {
    let check = Tollgate::new("check").flag("-o", "json").arg("-p");
    check.file("policies.yaml", stream(documents)).file("objects.yaml", stream(objects))
}

fn allowed(check: Tollgate) -> Vec<bool> {
    let report = check.run().json();
    report["results"].as_array().unwrap().iter().map(|it| it["allowed"] == true).collect()
}

/// A Policy in `shop` whose denial shows the data of what it reads.
fn tenants(url: &str) -> Value {
    let fields = json!({
        "context": [{"name": "found", "apiCall": {"urlPath": url}}],
        "validate": {"deny": {"conditions": [{"key": "{{ found }}", "operator": "NotEquals", "value": ""}]}, "message": "{{ found }}"},
    });
    merged(policy("p", fields), json!({"kind": "Policy", "metadata": {"namespace": "shop"}}))
}

#[test]
fn a_tenants_policy_reads_only_what_a_team_may() {
    let object = |kind: &str, namespace: &str| {
        let metadata = json!({"name": "a", "namespace": namespace, "labels": {"of": format!("{namespace}-{kind}")}});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
    };
    let context = stream(&[
        object("ConfigMap", "shop"),
        object("ConfigMap", "bank"),
        object("Secret", "shop"),
        object("Secret", "bank"),
    ]);
    for (url, shown) in [
        ("/api/v1/namespaces/{{ request.namespace }}/configmaps/a", "shop-ConfigMap"),
        ("/api/v1/configmaps", "shop-ConfigMap"),
        ("/api/v1/namespaces/bank/configmaps/a", "can read only its own"),
        ("/api/v1/namespaces/{{ 'bank' }}/configmaps/a", "\"fault\""),
        ("/api/v1/namespaces/{{ 'bank' }}/secrets/a", "--team-"),
        ("/api/v1/namespaces/shop/secrets/a", "--team-"),
    ] {
        let check = check(&[tenants(url)], &[pod_in("shop")]).arg("--context");
        let output = check.file("context.yaml", &context).run();
        let text = output.stdout + &output.stderr;
        assert_contains!(text, shown);
        assert!(!text.contains("bank-") && !text.contains("-Secret"), "{url}: {text}");
    }
    let mut asking = tenants("/apis/authorization.k8s.io/v1/subjectaccessreviews");
    asking["spec"]["rules"][0]["context"][0]["apiCall"]["method"] = "POST".into();
    assert_contains!(check(&[asking], &[pod_in("shop")]).run().exits(2).stderr, "access");
}

#[test]
fn a_tenants_exception_frees_only_its_namespace_unless_that_is_trusted() {
    let spec = json!({
        "exceptions": [{"policyName": "p", "ruleNames": ["*"]}],
        "match": {"any": [{"resources": {"kinds": ["Pod"]}}]},
    });
    let metadata = json!({"name": "all", "namespace": "shop"});
    let exception = json!({"apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": metadata, "spec": spec});
    let documents = [no_privileged("p"), exception];
    let check = || check(&documents, &[pod_in("shop"), pod_in("bank")]);
    assert_eq!(allowed(check()), [true, false]);
    assert_eq!(allowed(check().flag("--trusted-exceptions", "bank")), [true, false]);
    assert_eq!(allowed(check().flag("--trusted-exceptions", "shop")), [true, true]);
}

#[test]
fn import_writes_the_grants_that_the_parsed_rules_need() {
    let signed = json!([{"entries": [{"keys": {"publicKeys": "KEY"}}]}]);
    let images = json!([{"imageReferences": ["*.corp.example.com/*"], "attestors": signed}]);
    let wordy = json!([{"expression": "'authorizer' != ''", "message": "ask the authorizer"}]);
    let hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    let context = json!([
        {"name": "a", "apiCall": {"urlPath": "/apis/networking.k8s.io/v1/ingresses"}},
        {"name": "b", "apiCall": {"urlPath": hooks}},
    ]);
    let documents = stream(&[
        policy("images", json!({"verifyImages": images})),
        policy("wordy", json!({"validate": {"cel": {"expressions": wordy}}})),
        policy("reading", json!({"context": context, "validate": {"deny": {}}})),
    ]);
    let out = Folder::default();
    Tollgate::new("import").file("p.yaml", documents).flag("-o", out.path()).run().exits(0);
    let written = |name: &str| std::fs::read_to_string(out.join(name)).unwrap();
    assert_contains!(written("images.yaml"), "registries:", "**.corp.example.com");
    assert!(!written("wordy.yaml").contains("capabilities"), "{}", written("wordy.yaml"));
    assert_contains!(
        written("reading.yaml"),
        "kind: Ingress",
        "kind: ValidatingWebhookConfiguration"
    );
}

#[test]
fn random_runs_in_the_sandbox_with_variables_within_it() {
    let name = "{{ random('{{ request.namespace }}-[a-z]{12}') }}";
    let mutate = json!({"patchStrategicMerge": {"spec": {"hostname": name}}});
    let pods = [pod_in("shop"), pod_in("shop")];
    let report = check(&[policy("p", json!({"mutate": mutate}))], &pods).run().exits(0).json();
    let [first, second] = [0, 1].map(|at| &report["results"][at]["object"]["spec"]["hostname"]);
    assert!(first.as_str().is_some_and(|it| it.starts_with("shop-") && it.len() == 17), "{first}");
    assert_ne!(first, second);
}

/// The last release gave these verdicts too, but prefixed each image twice.
#[test]
fn what_the_last_release_imported_keeps_its_verdicts_and_mutates_once() {
    let container = |name| json!({"name": name, "image": "app:1"});
    let pod = |changes: Value| {
        let metadata = json!({"name": "web", "namespace": "default", "labels": {"team": "a"}});
        let spec = json!({"containers": [container("a")]});
        merged(
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
            changes,
        )
    };
    let deployment = |pod: Value| {
        let spec = json!({"template": {"metadata": pod["metadata"], "spec": pod["spec"]}});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": pod["metadata"], "spec": spec})
    };
    let unlabelled =
        |field: &str, value: &str| pod(json!({"metadata": {"labels": null, field: value}}));
    let cases = [
        (pod(json!({})), ""),
        (deployment(pod(json!({}))), ""),
        (unlabelled("name", "web"), "rule team: a needs a team"),
        (deployment(unlabelled("name", "web")), "rule autogen-team: a needs a team"),
        (unlabelled("name", "excepted"), ""),
        (unlabelled("namespace", "free"), ""),
        (unlabelled("namespace", "lax"), ""),
        (pod(json!({"spec": {"containers": [container("a"), container("b")]}})), "too many"),
        (deployment(pod(json!({"spec": {"hostPID": true}}))), "no host PID"),
        (deployment(pod(json!({"spec": {"hostIPC": true}}))), "no host IPC"),
        (pod(json!({"metadata": {"name": "excepted"}, "spec": {"hostIPC": true}})), ""),
    ];
    let metadata = json!({"name": "limits", "namespace": "default"});
    let limits = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"most": "1"}});
    let objects: Vec<_> = cases.iter().map(|(object, _)| object.clone()).collect();
    let check = Tollgate::new("check").flag("-o", "json").file("objects.yaml", stream(&objects));
    let check = check.flag("-p", paths::root("tests/stored/kyverno-import-v1.yaml"));
    let report =
        check.arg("--context").file("context.json", limits.to_string()).run().exits(1).json();
    for (index, (_, refusal)) in cases.iter().enumerate() {
        let result = &report["results"][index];
        assert_eq!(result["allowed"], refusal.is_empty(), "{result}");
        assert_contains!(result["verdicts"].to_string(), *refusal);
    }
    for pointer in ["/results/0/object/spec", "/results/1/object/spec/template/spec"] {
        let spec = report.pointer(pointer).unwrap();
        assert_eq!(spec["containers"][0]["image"], "cache.example.com/app:1");
        assert_eq!([&spec["hostname"], &spec["subdomain"]], ["h", "s"]);
    }
}

//! What Kyverno's CLI cannot show: actions, updates, look-ups, exceptions and refusals.

mod server;

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::documents::rule;
use tollgate_tests::kyverno::{deny, no_privileged, policy};
use tollgate_tests::review::Review;

use crate::import::{file_of, import, names, serve_as_they_are, written};

fn with(mut document: Value, spec: Value) -> Value {
    json_patch::merge(&mut document, &json!({"spec": spec}));
    document
}

fn check(documents: &[Value], review: &Review) -> Tollgate {
    Tollgate::new("check")
        .arg("-p")
        .file("p.yaml", file_of(documents))
        .file("review.json", review.0.to_string())
}

#[test]
fn only_enforce_blocks_and_an_old_violation_may_stay() {
    let overrides = json!([{"action": "Enforce", "namespaces": ["prod-*"]}]);
    let mut strict = no_privileged("strict");
    strict["spec"]["rules"][0]["validate"]["allowExistingViolations"] = false.into();
    let server = serve_as_they_are(&[
        no_privileged("enforce"),
        strict,
        with(no_privileged("default"), json!({"validationFailureAction": null})),
        with(
            no_privileged("mixed"),
            json!({"validationFailureAction": "audit", "validationFailureActionOverrides": overrides}),
        ),
    ]);
    let good = Review::pod();
    let bad = Review::privileged_pod();
    let update = |old: &Review| {
        bad.clone().with("operation", "UPDATE").with("oldObject", old.request()["object"].clone())
    };
    for (review, allowed) in [
        (good.clone(), [true, true, true, true]),
        (bad.clone(), [false, false, true, true]),
        (bad.clone().in_namespace("prod-eu"), [false, false, true, false]),
        (update(&bad), [true, false, true, true]),
        (update(&good), [false, false, true, true]),
    ] {
        assert_eq!(
            ["enforce", "strict", "default", "mixed"]
                .map(|it| server.admit(&format!("/validate/{it}"), &review).allowed),
            allowed
        );
    }
    assert_eq!(server.policy("mixed-audit")["mode"], "audit");
}

#[test]
fn an_error_is_a_fault_and_what_a_user_writes_stays_text() {
    let missing = json!({"validate": deny("{{ request.object.nothing }}", "Equals", 1)});
    let echo =
        json!({"validate": {"message": "got {{ request.object.metadata.labels.a }}", "deny": {}}});
    let server = serve_as_they_are(&[
        policy("fail", missing.clone()),
        with(policy("ignore", missing), json!({"failurePolicy": "Ignore"})),
        policy("echo", echo),
    ]);
    server.admit("/validate/fail", &Review::pod()).assert_fault("fail", "Unknown key \"nothing\"");
    server.admit("/validate/ignore", &Review::pod()).assert_warned(&["Unknown key"]);
    let review = Review::pod()
        .with("object/metadata/labels/a", "{{ request.uid }}")
        .with("kyvernoTest", json!({}));
    server.admit("/validate/echo", &review).assert_denied("rule r: got {{ request.uid }}");
}

#[test]
fn config_maps_api_calls_namespaces_and_roles_are_looked_up() {
    let object = |version, kind, name, more: Value| {
        let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "demo", "labels": {"app": name}}});
        json_patch::merge(&mut object, &more);
        object
    };
    let cluster_wide = json!({"namespace": null});
    let binding = json!({"subjects": [{"kind": "User", "name": "alice@example.com"}], "roleRef": {"kind": "ClusterRole", "name": "admin"}});
    let context = [
        object("v1", "Namespace", "demo", json!({"metadata": cluster_wide})),
        object("v1", "ConfigMap", "limits", json!({"data": {"most": "3"}})),
        object("v1", "Service", "web", json!({})),
        object("v1", "Service", "db", json!({})),
        object("rbac.authorization.k8s.io/v1", "RoleBinding", "admins", binding),
    ];
    let reading = policy(
        "p",
        json!({
            "match": {"all": [{"resources": {"kinds": ["Pod"], "namespaceSelector": {"matchLabels": {"app": "d*"}}}, "clusterRoles": ["admin"]}]},
            "context": [
                {"name": "limits", "configMap": {"name": "limits", "namespace": "{{ request.namespace }}"}},
                {"name": "found", "apiCall": {"urlPath": "/api/v1/namespaces/demo/services?labelSelector=app%3Dweb", "jmesPath": "items[].metadata.name"}},
                {"name": "absent", "apiCall": {"urlPath": "/api/v1/namespaces/demo/services/none", "default": "none"}},
            ],
            "validate": {"message": "{{ limits.data.most }} {{ found }} {{ absent }}", "deny": {}},
        }),
    );
    let run = |review: Review| {
        check(std::slice::from_ref(&reading), &review)
            .arg("--context")
            .file("context.yaml", file_of(&context))
            .run()
    };
    assert_contains!(run(Review::pod()).exits(1).stdout, r#"3 ["web"] none"#);
    run(Review::pod().with("userInfo/username", "someone")).exits(0);
}

#[test]
fn policies_in_cel_reach_workloads_and_exceptions_hold_in_both_forms() {
    let document = |group: &str, kind: &str, name: &str, spec: Value| json!({"apiVersion": group, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let modern = |kind, name, spec| {
        with(
            document("policies.kyverno.io/v1", kind, name, spec),
            json!({"matchConstraints": {"resourceRules": [rule("CREATE", "", "pods")]}}),
        )
    };
    let versioned = |mut policy: Value| {
        policy["spec"]["matchConstraints"]["resourceRules"][0]["apiVersions"] = json!(["v1"]);
        policy
    };
    let validation = json!({"expression": "cel.bind(i, image(object.spec.containers[0].image), i.registry() == 'nowhere.example')", "message": "wrong registry"});
    let patch = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": "[JSONPatch{op: 'add', path: '/spec/hostname', value: 'h'}]"}});
    let merge = json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": "Object{spec: Object.spec{subdomain: 's'}}"}});
    let conditions = json!([{"name": "c", "expression": "object.metadata.name == 'free'"}]);
    let server = serve_as_they_are(&[
        versioned(modern("ValidatingPolicy", "registry", json!({"validations": [validation]}))),
        versioned(modern("MutatingPolicy", "hostname", json!({"mutations": [patch, merge]}))),
        no_privileged("classic"),
        document(
            "policies.kyverno.io/v1",
            "PolicyException",
            "a",
            json!({"policyRefs": [{"name": "registry", "kind": "ValidatingPolicy"}], "matchConditions": conditions}),
        ),
        document(
            "kyverno.io/v2",
            "PolicyException",
            "b",
            json!({"exceptions": [{"policyName": "classic", "ruleNames": ["*"]}], "match": {"any": [{"resources": {"names": ["fr*"]}}]}}),
        ),
    ]);
    let bad = Review::privileged_pod();
    let deployment = Review::captured("deployment-create");
    for path in ["/validate/registry", "/validate/classic"] {
        assert!(!server.admit(path, &bad).allowed);
        server.admit(path, &bad.clone().named("free")).assert_passed();
    }
    server.admit("/validate/registry", &deployment).assert_denied("wrong registry");
    let spec = &server.admit("/mutate/hostname", &deployment).patched(&deployment)["spec"]["template"]
        ["spec"];
    assert_eq!([&spec["hostname"], &spec["subdomain"]], ["h", "s"]);
}

#[test]
fn what_is_not_admission_is_refused_by_rule_name_and_import_writes_the_rest() {
    let mut mixed = no_privileged("mixed");
    let refused = [
        ("makes", json!({"generate": {"kind": "Secret"}})),
        ("changes", json!({"mutate": {"targets": [{"kind": "Secret"}]}})),
        (
            "calls",
            json!({"context": [{"name": "a", "apiCall": {"service": {"url": "http://{{ request.name }}/a"}}}], "validate": {"deny": {}}}),
        ),
    ];
    for (name, fields) in refused {
        let mut rule = policy("", fields)["spec"]["rules"][0].take();
        rule["name"] = name.into();
        mixed["spec"]["rules"].as_array_mut().unwrap().push(rule);
    }
    assert_contains!(check(&[mixed.clone()], &Review::pod()).run().exits(2).stderr, "rule makes");
    let geese = json!([{"name": "a", "apiCall": {"urlPath": "/apis/a.example/v1/geese"}}]);
    let mut guessing = policy("guessing", json!({"context": geese, "validate": {"deny": {}}}));
    guessing["spec"]["rules"][0]["name"] = "guesses".into();
    let (output, out) = import(&[mixed, guessing]);
    assert_contains!(
        output.exits(1).stderr,
        "rule makes: it generates",
        "rule changes",
        "rule calls",
        "rule guesses",
        "CRD"
    );
    assert_eq!(names(&out), ["mixed.yaml"]);
    assert_contains!(written(&out, "mixed"), "std:kyverno", "=(privileged)");
}

#[test]
fn a_slip_in_a_rule_is_refused_at_load() {
    for (fields, cause) in [
        (json!({"validate": {"patern": {"a": 1}}}), "patern"),
        (json!({"validate": {"message": "no body"}}), "exactly one of"),
        (json!({"validate": deny("a", "Equalz", "a")}), "Equalz"),
        (json!({"validate": deny("{{ a[ }}", "Equals", "a")}), "syntax error"),
        (json!({"validate": deny("{{ shuffle('a') }}", "Equals", "a")}), "no function shuffle"),
        (
            json!({"validate": {"deny": {}}, "exclude": {"resources": {"namespaces": "a"}}}),
            "must be a list",
        ),
        (
            json!({"validate": {"deny": {}}, "match": {"resources": {"kinds": "Pod"}}}),
            "kinds must be a list",
        ),
        (json!({"validate": {"cel": {"expressions": [{"expression": "objekt"}]}}}), "objekt"),
        (
            json!({"verifyImages": [{"imageReferences": ["*"], "attestors": [{"entries": [{"keys": {"kms": "a"}}]}]}]}),
            "kms",
        ),
    ] {
        assert_contains!(
            check(&[policy("p", fields)], &Review::pod()).run().exits(2).stderr,
            cause
        );
    }
}

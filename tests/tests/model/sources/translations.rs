//! Other engines' documents across sources, and held against the API model.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    documents::{Policy, rule},
    folder::Folder,
    kyverno::stream,
    paths,
    review::Review,
    server::Server,
};

use super::{
    admission_policy, check, constraint, definition, folder, object, pod, refusing, template,
    with_spec,
};

fn of(documents: &[Value]) -> Folder {
    folder(&[("documents.yaml", documents)])
}

/// Refuses a pod whose name is longer than the parameter's `spec.most`.
fn short_names() -> [Value; 2] {
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule("CREATE", "", "pods")]},
        "paramKind": {"apiVersion": "limits.x.k8s.io/v1", "kind": "Limit"},
        "validations": [{"expression": "size(object.metadata.name) <= params.spec.most", "message": "too long"}],
    });
    admission_policy(
        "short",
        policy,
        json!({"paramRef": {"name": "names", "parameterNotFoundAction": "Allow"}}),
    )
}

fn limit() -> Value {
    with_spec("limits.x.k8s.io/v1", "Limit", "names", json!({"most": 2}))
}

fn limits() -> Value {
    definition("limits.x.k8s.io", "Limit", "limits", "Cluster")
}

fn import(source: &Folder, output: &Folder) -> Tollgate {
    Tollgate::new("import").arg(source.path()).flag("-o", output.path())
}

#[test]
fn documents_in_different_sources_find_each_other() {
    let constrained = of(&[constraint("pods", &[""], &["Pod"])]);
    let denied = check(&[&of(&[template()]), &constrained], &pod()).run().exits(1);
    assert_contains!(denied.stdout, "the template refuses");
    assert_contains!(check(&[&constrained], &pod()).run().exits(2).stderr, "ConstraintTemplate");
    assert_contains!(check(&[&of(&[template()])], &pod()).run().exits(2).stderr, "no Policy");

    let [policy, binding] = short_names();
    let apart = [policy, binding, limit(), limits()].map(|document| of(&[document]));
    assert_contains!(check(&apart.each_ref(), &pod()).run().exits(1).stdout, "too long");

    let matched = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
    let spec = json!({"exceptions": [{"policyName": "p", "ruleNames": ["r"]}], "match": matched});
    let exception = of(&[with_spec("kyverno.io/v2", "PolicyException", "all", spec)]);
    let policy = of(&[refusing("p", json!({"kinds": ["Pod"]}))]);
    check(&[&policy], &pod()).run().exits(1);
    check(&[&policy, &exception], &pod()).run().exits(0);
    assert_contains!(
        check(&[&policy, &policy], &pod()).run().exits(2).stderr,
        "two policies are named p"
    );
}

#[test]
fn a_policy_outlasts_the_source_of_its_parameters_breaking() {
    let [policies, parameters] = [of(&short_names()), of(&[limit(), limits()])];
    let server = Server::start(cli::serve().arg(policies.path()).arg(parameters.path()));
    parameters.write("documents.yaml", "{");
    server.wait_for_error("short", "may hold its parameters");
    assert_contains!(server.admit("/validate/short", &Review::pod()).message, "too long");
}

#[test]
fn a_policy_keeps_its_exceptions_through_a_slip_in_their_file() {
    let matched = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
    let spec = json!({"exceptions": [{"policyName": "p", "ruleNames": ["r"]}], "match": matched});
    let whole = with_spec("kyverno.io/v2", "PolicyException", "all", spec).to_string();
    let policies = of(&[refusing("p", json!({"kinds": ["Pod"]}))]);
    let exceptions = Folder::default();
    exceptions.write("all.json", &whole);
    let server = Server::start(cli::serve().arg(policies.path()).arg(exceptions.path()));
    for slip in [
        whole[..whole.len() - 1].to_owned(),
        String::new(),
        whole.replace("PolicyException", "PolicyExeption"),
        whole.replace("kyverno.io", "kyvreno.io"),
        whole.replace("\"match\"", "\"macth\""),
        whole.replace("ruleNames", "ruleName"),
    ] {
        exceptions.write("all.json", &slip);
        server.wait_for_health(503);
        assert!(server.admit("/validate/p", &Review::pod()).allowed, "{slip}");
        exceptions.write("all.json", &whole);
        server.wait_for_health(200);
    }
}

#[test]
fn the_model_gives_a_parameters_scope_and_defaults() {
    let plain = with_spec("limits.x.k8s.io/v1", "Limit", "names", json!({}));
    let source = of(&[&short_names()[..], std::slice::from_ref(&plain)].concat());
    let imported = Folder::default();
    import(&source, &imported).run().exits(0);
    // As the last release wrote it, taking a kind of any `.k8s.io` group to be namespaced.
    let mut stored = plain.clone();
    stored["metadata"]["namespace"] = "default".into();
    let [policy, binding] = short_names().map(|document| document["spec"].clone());
    let mut settings = json!({
        "policyName": "short", "bindingName": "short", "validations": policy["validations"],
        "paramKind": policy["paramKind"], "paramRef": binding["paramRef"], "paramObjects": [stored],
    });
    settings["paramKind"]["scope"] = "Namespaced".into();
    let older = Policy::new("short", "std:cel").with("settings", settings);
    let older = of(&[older.with("rules", json!([rule("CREATE", "", "pods")])).0]);

    let mut elsewhere = pod();
    elsewhere["metadata"]["namespace"] = "shop".into();
    for source in [&source, &imported, &older] {
        let check =
            || check(&[source], &elsewhere).arg("--context").file("crd.json", limits().to_string());
        assert_contains!(check().run().exits(1).stdout, "too long");
    }
    let in_context = stream(&[limits(), plain]);
    let looked_up = of(&short_names());
    let denied = check(&[&looked_up], &elsewhere).arg("--context").file("context.yaml", in_context);
    assert_contains!(denied.run().exits(1).stdout, "too long");
}

#[test]
fn a_kyverno_policy_with_no_namespace_is_in_that_of_the_command() {
    let mut policy = refusing("p", json!({"kinds": ["Pod"]}));
    policy["kind"] = "Policy".into();
    let source = of(&[policy]);
    let mut pod = pod();
    pod["metadata"] = json!({"name": "web"});
    check(&[&source], &pod).flag("-n", "shop").run().exits(1);
    check(&[&source], &pod).run().exits(1);
    pod["metadata"]["namespace"] = "default".into();
    check(&[&source], &pod).flag("-n", "shop").run().exits(0);
}

#[test]
fn a_kind_that_cannot_exist_is_a_finding_and_the_document_still_loads() {
    let kyverno = |kind: &str| vec![refusing("p", json!({"kinds": ["Pod", kind]}))];
    let gatekeeper = |groups, kind| vec![template(), constraint("p", groups, &["Pod", kind])];
    for (documents, field, hint) in [
        (
            kyverno("Deploymnet"),
            "spec.rules[0].match.any[0].resources.kinds[1]",
            "did you mean Deployment?",
        ),
        (kyverno("apps/v1/Pod"), "kinds[1]", r#"it is in """#),
        (kyverno("Pod/exce"), "kinds[1]", "did you mean exec?"),
        (
            gatekeeper(&["", "apps"], "Deploymnet"),
            "spec.match.kinds[0].kinds[1]",
            "did you mean Deployment?",
        ),
        (gatekeeper(&["*"], "Ingresses"), "kinds[1]", "did you mean Ingress?"),
    ] {
        let source = of(&documents);
        assert_contains!(check(&[&source], &pod()).run().exits(1).stderr, field, hint);
        assert_contains!(check(&[&source], &pod()).arg("--strict").run().exits(2).stderr, hint);
        let imported = Folder::default();
        assert_contains!(import(&source, &imported).arg("--strict").run().exits(1).stderr, hint);
        assert!(!imported.join("p.yaml").exists());
        assert_contains!(import(&source, &imported).run().exits(0).stderr, hint);
        check(&[&imported], &pod()).run().exits(1);
    }
    let sound = [
        template(),
        constraint("c", &["", "apps", "extensions"], &["Pod", "Deployment"]),
        refusing("k", json!({"kinds": ["Pod", "Route"]})),
    ];
    check(&[&of(&sound)], &pod()).arg("--strict").run().exits(1);
}

#[test]
fn what_import_writes_for_any_engine_loads_with_a_finding() {
    let rules = json!([rule("CREATE", "", "pods"), rule("CREATE", "", "deployments")]);
    let mut rego = template();
    rego["spec"]["targets"][0] =
        json!({"rego": "package p\nviolation[{\"msg\": \"no\"}] { true }"});
    let module = format!("file://{}", paths::guest("kubewarden/kubewarden-wapc").display());
    let kubewarden = json!({"module": module, "settings": {"forbid": "web"}, "rules": rules});
    let native = json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "false"}]});
    for documents in [
        vec![rego, constraint("p", &[""], &["Pod", "Deployment"])],
        vec![with_spec("policies.kubewarden.io/v1", "ClusterAdmissionPolicy", "p", kubewarden)],
        admission_policy("p", native, json!({})).into(),
    ] {
        let imported = Folder::default();
        assert_contains!(import(&of(&documents), &imported).run().exits(0).stderr, "has a finding");
        assert_contains!(check(&[&imported], &pod()).run().exits(1).stderr, "has a finding");
    }
    let own = of(&[Policy::cel("p", "false").with("rules", rules).0]);
    assert_contains!(check(&[&own], &pod()).run().exits(2).stderr, "deployments");
}

#[test]
fn a_kind_with_no_crd_is_judged_and_widens_no_entry() {
    let certificate = object("cert-manager.io/v1", "Certificate", "web");
    for documents in [
        vec![refusing("p", json!({"kinds": ["Certificate"]}))],
        vec![template(), constraint("p", &["*"], &["Certificate"])],
    ] {
        let source = of(&documents);
        check(&[&source], &certificate).arg("--allow-guesses").run().exits(1);
        let manifests =
            Tollgate::new("manifests").flag("-p", source.path()).flag("--service", "a/b");
        let written = manifests.flag("-o", "json").run().exits(0).json();
        let rules = written["items"][0]["webhooks"][0]["rules"].as_array().unwrap();
        assert!(rules.iter().all(|rule| rule["resources"] == json!(["certificates"])), "{rules:?}");
    }
}

#[test]
fn explain_names_the_label_that_a_selector_misses() {
    let selecting = |name, field, selector| {
        Policy::cel(name, "false")
            .with("rules", json!([rule("CREATE", "", "pods")]))
            .with(field, selector)
            .0
    };
    let not_in =
        json!({"matchExpressions": [{"key": "stage", "operator": "NotIn", "values": ["test"]}]});
    let source = of(&[
        selecting("a", "objectSelector", json!({"matchLabels": {"app": "web", "tier": "front"}})),
        selecting("b", "namespaceSelector", not_in),
    ]);
    let mut pod = pod();
    pod["metadata"]["labels"] = json!({"app": "web"});
    let mut namespace = object("v1", "Namespace", "default");
    namespace["metadata"]["labels"] = json!({"stage": "test"});
    let explain = check(&[&source], &pod)
        .arg("--explain")
        .arg("--context")
        .file("ns.json", namespace.to_string());
    assert_contains!(
        explain.run().exits(0).stdout,
        r#"tier is absent, and must be "front""#,
        r#"stage is "test", and must not be "test""#
    );
}

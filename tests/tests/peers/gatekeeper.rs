//! Importing ConstraintTemplates and Constraints.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    review::Review,
    server::Server,
};

use crate::import::{file_of, import, names, serve_as_they_are, written};

pub fn template(kind: &str, target: Value) -> Value {
    let word = json!({"type": "string", "default": "no"});
    let schema = json!({"type": "object", "properties": {"word": word}});
    json!({
        "apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate",
        "metadata": {"name": kind.to_lowercase()},
        "spec": {
            "crd": {"spec": {"names": {"kind": kind}, "validation": {"openAPIV3Schema": schema}}},
            "targets": [target],
        },
    })
}

/// Refuses everything, in the Rego of before 1.0 and with a library.
pub fn refusing() -> Value {
    let rego = "package refuse\nimport data.lib.words\nviolation[{\"msg\": msg}] {\n  input.review.oldObject != 0\n  msg := words.say(input.parameters.word)\n}";
    template(
        "Refuse",
        json!({"rego": rego, "libs": ["package lib.words\nsay(word) = sprintf(\"says %v\", [word])"]}),
    )
}

pub fn constraint(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn of_kind(group: &str, kind: &str, resource: &str) -> Review {
    Review::pod()
        .with("kind", json!({"group": group, "version": "v1", "kind": kind}))
        .with("resource", json!({"group": group, "version": "v1", "resource": resource}))
}

#[test]
fn a_constraint_matches_what_it_matched_in_gatekeeper() {
    let kinds = |group, kind| json!({"kinds": [{"apiGroups": [group], "kinds": [kind]}]});
    let pod = Review::pod;
    let captured = Review::captured;
    let cases = [
        ("all", json!(null), captured("clusterrole-create"), captured("pod-delete")),
        (
            "pods",
            kinds("", "Pod"),
            captured("pod-ephemeralcontainers-update"),
            captured("deployment-create"),
        ),
        ("any-group", kinds("*", "Deployment"), captured("deployment-update"), pod()),
        (
            "scale",
            kinds("autoscaling", "Scale"),
            captured("deployment-scale-update"),
            captured("deployment-update"),
        ),
        ("exec", kinds("", "PodExecOptions"), captured("pod-exec-connect"), pod()),
        (
            "irregular",
            kinds("zoo.example", "Goose"),
            of_kind("zoo.example", "Goose", "geese"),
            of_kind("zoo.example", "Ox", "oxen"),
        ),
        ("cluster", json!({"scope": "Cluster"}), captured("namespace-create"), pod()),
        ("named", json!({"name": "hel*"}), pod(), pod().named("other")),
        ("inside", json!({"namespaces": ["de*"]}), pod(), pod().in_namespace("other")),
        (
            "outside",
            json!({"excludedNamespaces": ["*-system"]}),
            pod(),
            pod().in_namespace("kube-system"),
        ),
        (
            "labelled",
            json!({"labelSelector": {"matchLabels": {"a": "b"}}}),
            pod().with("object/metadata/labels/a", "b"),
            pod(),
        ),
    ];
    let constraints = cases
        .iter()
        .map(|(name, matching, ..)| constraint("Refuse", name, json!({"match": matching})));
    let (output, out) = import(&constraints.chain([refusing()]).collect::<Vec<_>>());
    output.exits(0);
    let server = Server::start(cli::serve().arg(out.path()));
    for (name, _, matched, unmatched) in &cases {
        let path = format!("/validate/{name}");
        server.admit(&path, matched).assert_denied("says no");
        server.admit(&path, unmatched).assert_passed();
    }
    Tollgate::new("manifests").flag("-p", out.path()).flag("--service", "a/b").run().exits(0);
}

#[test]
fn parameters_and_enforcement_actions_are_carried_over() {
    let rego = "package newer\nviolation contains {\"msg\": \"from v1\"} if true";
    let code = json!([{"engine": "Rego", "source": {"version": "v1", "rego": rego}}]);
    let scoped = |action, point| json!({"action": action, "enforcementPoints": [{"name": point}]});
    let actions =
        [scoped("deny", "audit.gatekeeper.sh"), scoped("warn", "validation.gatekeeper.sh")];
    let config = json!({
        "apiVersion": "config.gatekeeper.sh/v1alpha1", "kind": "Config", "metadata": {"name": "config"},
        "spec": {"match": [{"excludedNamespaces": ["infra"], "processes": ["*"]}, {"excludedNamespaces": ["demo"], "processes": ["audit"]}]},
    });
    let (output, out) = import(&[
        refusing(),
        template("Newer", json!({"code": code})),
        config,
        constraint("Refuse", "deny", json!({"parameters": {"word": "never"}})),
        constraint("Newer", "deny", json!(null)),
        constraint("Refuse", "warn", json!({"enforcementAction": "warn"})),
        constraint("Refuse", "dry", json!({"enforcementAction": "dryrun"})),
        constraint(
            "Refuse",
            "scoped",
            json!({"enforcementAction": "scoped", "scopedEnforcementActions": actions}),
        ),
    ]);
    output.exits(0);
    let server = Server::start(cli::serve().arg(out.path()));
    let pod = Review::pod();
    server.admit("/validate/deny", &pod).assert_denied("says never");
    server.admit("/validate/deny", &Review::pod().in_namespace("infra")).assert_passed();
    server.admit("/validate/newer-deny", &pod).assert_denied("from v1");
    server.admit("/validate/warn", &pod).assert_warned(&["says no"]);
    server.admit("/validate/scoped", &pod).assert_warned(&["says no"]);
    server.admit("/validate/dry", &pod).assert_passed();
    assert_eq!(server.policy("dry")["mode"], "audit");
}

#[test]
fn the_kinds_that_a_template_reads_become_lookups() {
    let reading = |kind, path| {
        template(
            kind,
            json!({"rego": format!("package p\nviolation[{{\"msg\": \"x\"}}] {{ data.inventory.{path} }}")}),
        )
    };
    let mut annotated = reading("Annotated", "namespace[_][_][_][_]");
    let alternatives = json!([[
        {"groups": ["extensions"], "versions": ["v1beta1"], "kinds": ["Ingress"]},
        {"groups": ["networking.k8s.io"], "versions": ["v1beta1", "v1"], "kinds": ["Ingress"]},
    ]]);
    annotated["metadata"]["annotations"]["metadata.gatekeeper.sh/requires-sync-data"] =
        format!("\"{alternatives}\"\n").into();
    let mut documents = vec![
        annotated,
        reading("Literal", r#"cluster["v1"].Namespace[_]"#),
        reading("Vague", "cluster[_]"),
        reading("Versionless", r#"namespace[_][_]["HorizontalPodAutoscaler"][_]"#),
    ];
    documents.extend(
        ["Annotated", "Literal", "Vague", "Versionless"]
            .map(|kind| constraint(kind, &kind.to_lowercase(), json!({}))),
    );
    let (output, out) = import(&documents);
    assert_contains!(output.exits(1).stderr, "Vague vague is not imported", "data.inventory");
    assert_contains!(written(&out, "literal"), "kind: Namespace");
    assert_contains!(written(&out, "annotated"), "apiVersion: networking.k8s.io/v1\n");
    assert!(!written(&out, "annotated").contains("v1beta1"));
    assert_contains!(written(&out, "versionless"), "apiVersion: autoscaling/v2\n");
    assert!(!written(&out, "versionless").contains("autoscaling/v1"));

    let synced = json!({"gvks": [{"group": "", "version": "v1", "kind": "Node"}]});
    documents.push(
        json!({"apiVersion": "syncset.gatekeeper.sh/v1alpha1", "kind": "SyncSet", "spec": synced}),
    );
    let (output, out) = import(&documents);
    output.exits(0);
    assert_contains!(written(&out, "vague"), "kind: Node");
}

#[test]
fn what_cannot_be_carried_over_is_named_and_not_written() {
    let (output, out) = import(&[
        refusing(),
        template(
            "Cel",
            json!({"code": [{"engine": "K8sNativeValidation", "source": {"novelty": 1}}]}),
        ),
        template("Broken", json!({"rego": "package p\nviolation[x] { nonsense(x) }"})),
        template(
            "Calling",
            json!({"rego": "package p\nviolation[{\"msg\": m}] { m := http.send(input.a) }"}),
        ),
        constraint("Cel", "cel", json!({})),
        constraint("Broken", "broken", json!({})),
        constraint("Calling", "calling", json!({})),
        constraint("Refuse", "mistyped", json!({"parameters": {"word": 7}})),
        constraint("Absent", "orphan", json!({})),
        constraint("Refuse", "generated", json!({"match": {"source": "Generated"}})),
        constraint("Refuse", "misspelt", json!({"match": {"namespace": ["a"]}})),
        json!({"apiVersion": "mutations.gatekeeper.sh/v1", "kind": "Assign", "metadata": {"name": "assign"}}),
    ]);
    let said = output.exits(1).stderr;
    assert_contains!(
        said,
        "novelty",
        "nonsense",
        "http.send",
        "must be of type",
        "orphan is not",
        "generated is not imported",
        "`namespace`",
        "Assign assign"
    );
    assert!(names(&out).is_empty());
}

/// Refuses with the value of an expression.
fn telling(expression: &str) -> Value {
    let rego = format!("package p\nviolation[{{\"msg\": {expression}}}] {{ true }}");
    template("Tell", json!({"rego": rego, "operations": ["*"]}))
}

#[test]
fn a_template_is_given_the_namespace() {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "demo", "labels": {"tier": "gold"}}});
    let documents = [
        telling("input.review.namespaceObject.metadata.labels.tier"),
        constraint("Tell", "p", json!({})),
    ];
    let check = || {
        Tollgate::new("check")
            .arg("-p")
            .file("in.yaml", file_of(&documents))
            .file("pod.json", Review::pod().0.to_string())
    };
    assert_contains!(
        check().arg("--context").file("context.json", namespace.to_string()).run().exits(1).stdout,
        "gold"
    );
}

#[test]
fn on_a_delete_the_object_is_the_one_that_is_deleted() {
    let deletion = Review::captured("pod-delete");
    let name = deletion.request()["oldObject"]["metadata"]["name"].as_str().unwrap();
    let server = serve_as_they_are(&[
        telling("input.review.object.metadata.name"),
        constraint("Tell", "named", json!({"match": {"name": name}})),
        constraint("Tell", "other", json!({"match": {"name": "other"}})),
    ]);
    server.admit("/validate/named", &deletion).assert_denied(name);
    server.admit("/validate/other", &deletion).assert_passed();
}

#[test]
fn a_namespace_is_left_out_only_by_the_process_that_the_config_names() {
    let leaving = |process: &str| json!({"excludedNamespaces": [format!("no-{process}*")], "processes": [process]});
    let config = json!({
        "apiVersion": "config.gatekeeper.sh/v1alpha1", "kind": "Config", "metadata": {"name": "config"},
        "spec": {"match": [leaving("audit"), leaving("webhook")]},
    });
    let server = serve_as_they_are(&[config, refusing(), constraint("Refuse", "p", json!({}))]);
    for (namespace, allowed) in
        [("no-audit", [false, true]), ("no-webhook", [true, false]), ("demo", [false, false])]
    {
        let is_allowed = |user: &str| {
            server
                .admit(
                    "/validate/p",
                    &Review::pod().in_namespace(namespace).with("userInfo/username", user),
                )
                .allowed
        };
        assert_eq!(["someone", "system:tollgate:audit"].map(is_allowed), allowed, "{namespace}");
    }
}

#[test]
fn cel_wins_over_rego() {
    let validations = json!([
        {"expression": "variables.anyObject.metadata.name != variables.params.word", "message": "first"},
        {"expression": "variables.name == 'fine'", "messageExpression": "'not ' + variables.name"},
    ]);
    let source = json!({"variables": [{"name": "name", "expression": "object.metadata.name"}], "validations": validations});
    let code = json!([{"engine": "Rego", "source": {"rego": "not Rego"}}, {"engine": "K8sNativeValidation", "source": source}]);
    let documents = [
        template("Both", json!({"code": code})),
        constraint("Both", "p", json!({"parameters": {"word": "hello"}})),
    ];
    let server = Server::start(cli::serve().file("in.yaml", file_of(&documents)).env("PATH", ""));
    let denied = server.admit("/validate/p", &Review::pod());
    assert_eq!(denied.code, Some(403));
    assert_contains!(denied.message, "first", "not hello");
    server.admit("/validate/p", &Review::pod().named("fine")).assert_passed();
}

//! The two conventions of a policy, what it says it needs, and how it reads the cluster.

use serde_json::{Value as Json, json};
use tollgate_rego::Error;
use tollgate_rego::admission::{self, Prepared, Verdict};

use crate::support::{Cluster, judge};

const WITH_LOOKUPS: &str = r#"{"phase": "validate", "lookups": [{}]}"#;

/// Settings with one violation, whose body sets `msg` or leaves it to be a constant.
fn violation(body: &str) -> Json {
    let msg = if body.contains("msg") { "msg" } else { "\"no\"" };
    json!({"source": format!("package t\nviolation contains {{\"msg\": {msg}}} if {{ {body} }}")})
}

fn prepare(settings: &Json) -> Prepared {
    admission::prepare(&settings.to_string(), WITH_LOOKUPS).unwrap_or_else(|why| panic!("{why}"))
}

fn needs(settings: &Json) -> Json {
    serde_json::from_str(&prepare(settings).needs).unwrap()
}

fn object(kind: &str, namespace: &str, name: &str) -> Json {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

fn cluster() -> Cluster {
    let services = ["a", "b", "c", "d", "e"].map(|name| object("Service", "shop", name));
    let others = [
        object("Service", "mail", "m"),
        object("Namespace", "", "shop"),
        object("Namespace", "", "mail"),
    ];
    Cluster::new(services.iter().chain(&others))
}

/// The messages for a request with no object.
fn messages(settings: &Json, cluster: &Cluster) -> Vec<String> {
    judge(&prepare(settings), &json!({}), cluster).unwrap().violations
}

#[test]
fn it_states_what_it_reads() {
    for (body, reads) in [
        ("input.review.operation", json!([])),
        ("o.spec.hostPID", json!(["/spec/hostPID"])),
        ("o.spec; o.spec.a == 1", json!(["/spec/a"])),
        ("count(o.spec) > 1; o.spec.a", json!(["/spec"])),
        (r#"o.metadata.labels["a/b~"]"#, json!(["/metadata/labels/a~1b~0"])),
        ("o.metadata.labels[input.parameters.key]", json!([])),
        ("o.metadata.labels[input.review.name]", json!(["/metadata/labels"])),
        ("o.spec.list[_].name", json!(["/spec/list/name", "/spec/list/~"])),
        ("o.spec.list[0][1].name", json!(["/spec/list"])),
        (r#"some key in ["a", "b"]; o[key].c"#, json!(["/a/c", "/b/c"])),
        (r#"object.get(object.get(o, "a", {}), "b", 0) > 1"#, json!(["/a/b"])),
        (r#"object.get(o.a, ["b", "c"], 0) > 1"#, json!(["/a"])),
        // A set's size and order depend on all of each member.
        ("s := {c | c := o.list[_]}; s[_].name", json!(["/list/name", "/list/~"])),
        ("s := {c | c := o.list[_]}; count([c.name | some c in s]) > 1", json!(["/list"])),
        ("o[_].name", Json::Null),
        ("msg := sprintf(\"%v\", [input])", Json::Null),
        ("o.spec.a with input.review.operation as 1", Json::Null),
    ] {
        let settings = violation(&format!("o := input.review.object; {body}"));
        assert_eq!(needs(&settings)["reads"], reads, "{body}");
    }
}

#[test]
fn a_path_by_name_is_one_get() {
    for body in [
        r#"msg := data.inventory.namespace["shop"].v1.Service["b"].metadata.name"#,
        r#"all := data.inventory.namespace.shop; msg := all.v1.Service.b.metadata.name"#,
        r#"msg := object.get(data.inventory, ["namespace", "shop", "v1", "Service", "b"], 0).metadata.name"#,
    ] {
        let cluster = cluster();
        assert_eq!(messages(&violation(body), &cluster), ["b"]);
        let calls = cluster.calls.take();
        // Assigning a namespace must first find out whether it has any object.
        let probes = if body.starts_with("all") { 2 } else { 0 };
        assert_eq!(calls[probes..], ["get"], "{body}: {calls:?}");
    }
}

#[test]
fn the_inventory_is_the_document_that_gatekeeper_holds() {
    let cluster = cluster();
    let [whole] = &messages(&violation("msg := json.marshal(data.inventory)"), &cluster)[..] else {
        panic!()
    };
    assert_eq!(serde_json::from_str::<Json>(whole).unwrap(), cluster.inventory());
    let walk =
        violation("data.inventory.namespace[n][_][_][name]; msg := concat(\"/\", [n, name])");
    assert_eq!(
        messages(&walk, &cluster),
        ["mail/m", "shop/a", "shop/b", "shop/c", "shop/d", "shop/e"]
    );
    for absent in [
        "namespace.none",
        "namespace.shop.v2",
        "namespace.shop.v1.Namespace",
        "cluster.v1.Service",
        "namespace[\"\"]",
    ] {
        assert_eq!(
            messages(&violation(&format!("not data.inventory.{absent}")), &cluster),
            ["no"],
            "{absent}"
        );
    }
}

#[test]
fn namespaces_that_are_not_synced_are_left_out() {
    let mut settings = violation("walk(data.inventory, [path, value]); msg := value.name");
    settings["unsyncedNamespaces"] = json!(["sh*"]);
    assert_eq!(messages(&settings, &cluster()), ["m", "mail"]);
    for path in ["namespace.shop.v1.Service.a", "cluster.v1.Namespace.shop"] {
        settings["source"] = violation(&format!("data.inventory.{path}"))["source"].take();
        assert_eq!(messages(&settings, &cluster()), [""; 0]);
    }
}

#[test]
fn it_states_the_kinds_that_it_may_read() {
    let kind = |version: &str, kind: &str| json!({"apiVersion": version, "kind": kind});
    let synced = json!([kind("a/v1", "A"), kind("v1", "B")]);
    for (path, lookups) in [
        ("cluster.v1.Node[_]", json!([kind("v1", "Node")])),
        (
            "namespace[_][\"x/v1\"][{\"C\", \"D\"}[_]][_]",
            json!([kind("x/v1", "C"), kind("x/v1", "D")]),
        ),
        ("namespace[_][_].A[_]", json!([kind("a/v1", "A")])),
        ("cluster", synced.clone()),
    ] {
        let mut settings = violation(&format!("data.inventory.{path}"));
        settings["syncedKinds"] = synced.clone();
        assert_eq!(needs(&settings)["lookups"], lookups, "{path}");
    }
    assert_eq!(needs(&violation("true"))["lookups"], json!([]));
}

#[test]
fn wrong_settings_and_what_gatekeeper_refuses_are_refused() {
    let source = |text: &str| json!({"source": format!("package t\n{text}\nviolation contains 1")});
    let with = |key: &str, value: Json| {
        let mut settings = violation("true");
        settings[key] = value;
        settings
    };
    for (settings, wanted) in [
        (json!({}), "`source` must hold"),
        (with("sorce", json!(1)), "unknown field \"sorce\""),
        (with("version", json!("v2")), "v0 or v1"),
        (with("data", json!({})), "takes `parameters`"),
        (with("entrypoint", json!("deny")), "no rule data.t.deny"),
        (with("libs", json!(["package util"])), "libs[0]:1:1: under Gatekeeper's rules"),
        (
            source("import data.kubernetes.quotas"),
            "source:2:1: Gatekeeper's rules refuse the import",
        ),
        (source("import rego.v1"), "set `version: v1`"),
        (source("unused := data.t.other"), "refuse data.t.other"),
        (violation("data[_]"), "refuse data;"),
        (violation("http.send({})"), "a policy has no network"),
        (with("providers", json!([{"name": "a", "uri": "b"}])), "each of `providers`"),
        (violation("data.inventory.cluster[_][_][_]"), "does not say which kinds"),
    ] {
        let error =
            admission::prepare(&settings.to_string(), "{}").err().expect(wanted).to_string();
        assert!(error.contains(wanted), "{error}");
    }
}

fn with_providers(body: &str) -> Json {
    let mut settings = violation(body);
    settings["parameters"] = json!({"provider": "b"});
    settings["providers"] = json!([{"name": "a", "url": "A"}, {"name": "b", "url": "B"}]);
    settings
}

#[test]
fn only_the_providers_that_the_code_can_ask_are_granted() {
    let asking = |provider: &str| {
        format!(r#"external_data({{"provider": {provider}, "keys": [input.review.name]}})"#)
    };
    for (body, urls, findings) in [
        ("true".into(), json!([]), 0),
        (asking(r#""a""#), json!(["A"]), 0),
        (r#"external_data({"provider": "b", "keys": ["k"]})"#.into(), json!(["B"]), 0),
        (asking("input.parameters.provider"), json!(["B"]), 0),
        (asking("input.review.namespace"), json!(["A", "B"]), 0),
        (asking(r#""c""#), json!([]), 1),
    ] {
        let needs = needs(&with_providers(&body));
        assert_eq!(needs["grants"]["urls"], urls, "{body}");
        assert_eq!(needs["findings"].as_array().unwrap().len(), findings, "{body}");
    }
}

#[test]
fn external_data_has_gatekeepers_result_and_asks_once() {
    let result = |responses, errors, status, error| json!({"responses": responses, "errors": errors, "status_code": status, "system_error": error});
    let missing = "key is not found in provider cache";
    for (provider, keys, expected, calls) in [
        ("a", r#"{"bad", "k"}"#, result(json!([["k", "K"]]), json!([["bad", "no"]]), 200, ""), 1),
        ("a", "[]", result(json!([]), json!([]), 0, ""), 0),
        ("a", r#"["down"]"#, result(json!(null), json!(null), 500, "down"), 1),
        ("c", r#"["k"]"#, result(json!(null), json!(null), 400, missing), 0),
        ("a", "[1]", json!(null), 0),
    ] {
        let call = format!(r#"external_data({{"provider": "{provider}", "keys": {keys}}})"#);
        let body = format!("r := {call}; r == {call}; msg := json.marshal(r)");
        let cluster = cluster();
        let message = messages(&with_providers(&body), &cluster).pop();
        let found = message.map_or(Json::Null, |it| serde_json::from_str(&it).unwrap());
        assert_eq!((found, cluster.asked.borrow().len()), (expected, calls), "{call}");
    }
}

#[test]
fn a_kind_in_any_version_is_left_to_the_host_unless_kinds_are_listed() {
    let mut settings = violation(r#"data.inventory.namespace[_][_]["Ingress"][_]"#);
    let needs = |settings: &Json| -> Json {
        serde_json::from_str(&admission::prepare(&settings.to_string(), "{}").unwrap().needs)
            .unwrap()
    };
    assert_eq!(needs(&settings)["lookupsInAnyVersion"], json!(["Ingress"]));
    settings["syncedKinds"] = json!([{"apiVersion": "a/v1", "kind": "Ingress"}]);
    assert_eq!(needs(&settings)["lookupsInAnyVersion"], json!([]));
    assert_eq!(needs(&settings)["lookups"], settings["syncedKinds"]);
}

#[test]
fn violations_may_be_the_keys_of_an_object() {
    let settings = json!({"source": "package t\nviolation[{\"msg\": \"no\"}] if true"});
    assert_eq!(messages(&settings, &cluster()), ["no"]);
}

#[test]
fn gatekeepers_review_has_the_deleted_object_and_the_namespace() {
    let body = "r := input.review; msg := concat(\" \", [r.object.metadata.name, r.namespaceObject.kind, r._unstable.namespace.metadata.name])";
    assert_eq!(needs(&violation(body))["namespace"], true);
    let mut request = json!({"operation": "DELETE", "namespace": "shop", "oldObject": object("Pod", "shop", "web")});
    let judged = |request: &Json| judge(&prepare(&violation(body)), request, &cluster());
    assert_eq!(judged(&request).unwrap().message.unwrap(), "web Namespace shop");
    request["namespace"] = "gone".into();
    assert_eq!(judged(&request), Err(Error::NoNamespace("gone".into())));
}

#[test]
fn an_admission_review_is_read_whole_and_any_other_result_is_an_error() {
    let judged = |main: &str| {
        let settings =
            json!({"source": format!("package t\nmain := {main}"), "data": {"code": 422}});
        judge(&prepare(&settings), &json!({"name": "web"}), &cluster())
    };
    let full = r#"{"response": {"allowed": false, "status": {"code": data.code, "message": input.request.name},
        "warnings": object.keys(data.kubernetes.services), "auditAnnotations": {"a": data.kubernetes.namespaces.shop.kind}}}"#;
    let wanted = Verdict {
        message: Some("web".into()),
        code: Some(422),
        warnings: vec!["mail".into(), "shop".into()],
        audit_annotations: vec![("a".into(), "Namespace".into())],
        ..Verdict::default()
    };
    assert_eq!(judged(full), Ok(wanted));
    for main in [
        "input.missing",
        "true",
        r#"{"response": {"allowed": "true"}}"#,
        r#"{"response": {"allowed": true, "patch": "!"}}"#,
    ] {
        assert!(matches!(judged(main), Err(Error::Result(_))), "{main}");
    }
    let not_a_message = judge(&prepare(&violation("msg := 1")), &json!({}), &cluster());
    assert!(matches!(not_a_message, Err(Error::Result(_))));
}

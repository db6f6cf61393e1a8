//! The calls that Kubewarden's modules make to their host. Those about images are in `images`.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains, cli::Tollgate, documents::Policy, pki::Authority, review::Review,
};

use crate::import::file_of;
use crate::{both, check, denial, guest, lookups, policy, with_context};

/// What the host answers to a call, for a policy with these capabilities and this `--context`.
fn answer(call: &Value, capabilities: Value, context: &Value) -> String {
    let policy =
        policy("p", json!({"call": call})).for_everything().with("capabilities", capabilities);
    let check = check(
        &guest("kubewarden-wapc"),
        policy.with("lookups", lookups(&["Service"])),
        &Review::pod(),
    );
    denial(check.arg("--context").file("context.json", context.to_string()))
}

fn reply(message: &str) -> Value {
    serde_json::from_str(message.split_once("reply ").expect(message).1).unwrap()
}

fn service() -> Value {
    let ports = json!([{"port": 80, "name": "http"}, {"port": 443, "name": "https"}]);
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "shop", "name": "web"}, "spec": {"type": "NodePort", "ports": ports}})
}

#[test]
fn host_calls_read_what_is_granted_and_nothing_else() {
    for wasm in both() {
        let call = |namespace: &str, operation: &str, payload: Value| {
            let settings = json!({"call": [namespace, operation, payload]});
            let policy =
                policy("p", settings).for_everything().with("lookups", lookups(&["Service"]));
            denial(with_context(check(&wasm, policy, &Review::pod())))
        };
        let ask = |operation, mut query: Value| {
            json_patch::merge(&mut query, &json!({"api_version": "v1", "kind": "Service"}));
            call("kubernetes", operation, query)
        };
        let listed = |operation, query| {
            let message = ask(operation, query);
            let list: Value =
                serde_json::from_str(message.split_once("reply ").unwrap().1).unwrap();
            assert_eq!(list["kind"], "ServiceList");
            let name = |item: &Value| item["metadata"]["name"].as_str().unwrap().to_owned();
            list["items"].as_array().unwrap().iter().map(name).collect::<Vec<_>>()
        };
        assert_contains!(
            ask("get_resource", json!({"namespace": "shop", "name": "db"})),
            "reply {"
        );
        assert_contains!(ask("get_resource", json!({"name": "none"})), "error ", "Cannot find");
        assert_eq!(
            listed("list_resources_all", json!({"label_selector": "app=web"})),
            ["web", "web"]
        );
        assert_eq!(
            listed("list_resources_by_namespace", json!({"namespace": "shop"})),
            ["db", "web"]
        );
        assert_eq!(
            listed("list_resources_all", json!({"field_selector": "metadata.name=db"})),
            ["db"]
        );

        let ungranted = json!({"api_version": "v1", "kind": "Namespace", "name": "shop"});
        assert_contains!(call("kubernetes", "get_resource", ungranted), "failed", "not granted");
        assert_contains!(call("net", "v2/ping", json!("localhost")), "error ", "net/v2/ping");
    }
}

#[test]
fn field_masks_pass_through_lists_with_and_without_the_cache() {
    let query = |disable_cache| {
        json!({
            "api_version": "v1", "kind": "Service", "namespace": "shop", "name": "web",
            "disable_cache": disable_cache, "field_masks": ["metadata.name", "spec.ports.port"],
        })
    };
    let ask = |operation, query| {
        reply(&answer(&json!(["kubernetes", operation, query]), json!({}), &service()))
    };
    let masked = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}, {"port": 443}]}});
    assert_eq!(ask("get_resource", query(false)), masked);
    assert_eq!(ask("get_resource", query(true)), masked);
    assert_eq!(ask("list_resources_by_namespace", query(false))["items"], json!([masked]));
}

#[test]
fn access_and_addresses_are_answered_only_under_their_grants() {
    let attributes = json!({"verb": "get", "resource": "secrets"});
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
        "spec": {"user": "robot", "resourceAttributes": attributes}, "status": {"allowed": true},
    });
    let can_i = json!(["kubernetes", "can_i", {"subject_access_review": {"user": "robot", "resource_attributes": attributes}}]);
    assert_eq!(reply(&answer(&can_i, json!({"authorizer": true}), &review))["allowed"], true);
    assert_contains!(answer(&can_i, json!({"dns": true}), &review), "failed", "authorizer");

    // An address needs no resolver, so nothing leaves the machine.
    let lookup = json!(["net", "v1/dns_lookup_host", "127.0.0.1"]);
    assert_eq!(
        reply(&answer(&lookup, json!({"dns": true}), &review)),
        json!({"ips": ["127.0.0.1"]})
    );
    assert_contains!(answer(&lookup, json!({"authorizer": true}), &review), "failed", "dns");

    let host = json!({"apiVersion": "tollgate.dev/v1", "kind": "HostFixture", "host": "127.0.0.1", "addresses": ["192.0.2.7"]});
    let case = json!({"name": "c", "object": Review::pod().request()["object"], "expect": {"allowed": false, "message": "192.0.2.7"}});
    let spec = json!({"policies": ["p"], "context": [host], "cases": [case]});
    let test = json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"}, "spec": spec});
    let asking =
        Policy::guest("p", "kubewarden/kubewarden-wapc").with("settings", json!({"call": lookup}));
    let documents =
        file_of(&[asking.for_everything().with("capabilities", json!({"dns": true})).0, test]);
    assert_contains!(
        Tollgate::new("test").file("t.yaml", documents).run().exits(0).stdout,
        "1 passed"
    );
}

#[test]
fn a_certificate_is_trusted_under_its_own_root_while_it_is_valid() {
    let root = Authority::default();
    let other = Authority::default();
    let pem = |text: String| json!({"encoding": "Pem", "data": text.into_bytes()});
    let leaf = pem(root.issue(&["a.example"]).certificate);
    let is_trusted = |chain: Value, time: &str| {
        let query = json!({"cert": leaf, "cert_chain": chain, "not_after": time});
        let found = reply(&answer(
            &json!(["crypto", "v1/is_certificate_trusted", query]),
            json!({}),
            &service(),
        ));
        assert_eq!(found["reason"] == "", found["trusted"] == true);
        found["trusted"] == true
    };
    assert!(is_trusted(json!([pem(root.pem())]), ""));
    assert!(!is_trusted(json!([pem(root.pem())]), "9000-01-01T00:00:00Z"));
    assert!(!is_trusted(json!([pem(other.pem())]), ""));
    assert!(!is_trusted(json!(null), ""));
}

//! The `urls` capability, against services on loopback that these tests start.

use std::net::TcpListener;

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    documents::Policy,
    front::{Front, Reply},
    kyverno,
    port::Port,
    review::Review,
    server::Server,
};

use crate::import::{file_of, serve_as_they_are};

/// It answers every call itself, so its backend is never reached.
fn service(nowhere: &Port) -> Front {
    Front::start(nowhere.address(), |call| {
        Some(match call.path.as_str() {
            "/inside/moved" => Reply::status(302).with("location", "/outside"),
            "/inside/large" => Reply::ok(vec![b'x'; (4 << 20) + 1]),
            path => Reply::ok(path),
        })
    })
}

fn calling(urls: &[String]) -> Policy {
    Policy::guest("p", "calling").with("capabilities", json!({"urls": urls}))
}

fn of(url: &str) -> Review {
    Review::pod().with("object/url", url)
}

#[test]
fn a_call_stays_within_its_grant() {
    let nowhere = Port::reserve();
    let service = service(&nowhere);
    let host = service.address;
    let server = Server::with(&[calling(&[format!("http://{host}/inside/*")])]);
    let admit = |review: Review| server.admit("/validate/p", &review);
    let inside = format!("http://{host}/inside");
    let authorized = json!([["Authorization", "Bearer a"]]);
    admit(of(&format!("{inside}/a?b=c")).with("object/headers", authorized))
        .assert_denied("got 200 /inside/a?b=c");
    admit(of(&format!("{inside}/moved")).with("dryRun", true)).assert_denied("got 302");
    for (url, cause) in [
        (format!("http://{host}/outside?token=hunter2"), "is not granted"),
        (format!("{inside}/../outside"), "`..` segment"),
        (format!("{inside}/%2e%2e%2foutside"), "`..` segment"),
        (format!("http://user:hunter2@{host}/inside/a"), "a user or a password"),
    ] {
        let answer = admit(of(&url));
        answer.assert_fault("p", cause);
        assert!(!answer.message.contains("hunter2"), "{}", answer.message);
    }
    admit(of(&format!("{inside}/a")).with("object/headers", json!([["Host", "other"]])))
        .assert_fault("p", "cannot set the header host");
    let calls: Vec<_> = service.calls().into_iter().map(|it| (it.path, it.authorization)).collect();
    let first = ("/inside/a?b=c".to_owned(), Some("Bearer a".to_owned()));
    assert_eq!(calls, [first, ("/inside/moved".into(), None)]);
}

#[test]
fn a_failure_is_bounded_and_only_the_log_has_its_cause() {
    let closed = Port::reserve();
    let service = service(&closed);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = [service.address, closed.address(), silent.local_addr().unwrap()];
    let mut server = Server::with(&[calling(&hosts.map(|host| format!("http://{host}/*")))]);
    let message = |review: Review| server.admit("/validate/p", &review).message;
    assert_contains!(message(of(&format!("http://{}/inside/large", hosts[0]))), "over 4 MiB");
    let refused = message(of(&format!("http://{}/?token=hunter2", hosts[1])));
    assert_eq!(refused, "p: got nothing: the service does not answer, and Tollgate's log says why");
    assert_eq!(message(of(&format!("http://{}/", hosts[2])).with("object/timeoutMs", 50)), refused);
    let log = server.stop();
    assert_contains!(log, "Connection refused", "no answer came in 50ms");
    assert!(!log.contains("hunter2"));
}

#[test]
fn offline_a_fixture_answers_and_a_silent_service_is_no_verdict() {
    let closed = Port::reserve();
    let url = format!("http://{}/a", closed.address());
    let check = || {
        cli::check(&[calling(std::slice::from_ref(&url))]).file("in.json", of(&url).0.to_string())
    };
    assert_contains!(check().run().stdout, "policy p failed", "give an HttpFixture in --context");
    for (mut spec, expected) in [
        (json!({"status": 404, "body": {"a": 1}}), r#"got 404 {"a":1}"#),
        (json!({"unreachable": true}), "got nothing"),
    ] {
        spec["url"] = url.as_str().into();
        let fixture = json!({"apiVersion": "tollgate.dev/v1", "kind": "HttpFixture", "spec": spec});
        let checked = check().arg("--context").file("context.json", fixture.to_string()).run();
        assert_contains!(checked.exits(1).stdout, expected);
    }
}

#[test]
fn only_the_cluster_grants_a_url_and_never_with_an_open_host() {
    let refusal = |policy: Policy| {
        let check: Tollgate = cli::check(&[policy]).file("in.json", Review::pod().0.to_string());
        check.run().exits(2).stderr
    };
    let urls = ["https://a.example/".to_owned()];
    assert_contains!(refusal(Policy::guest("p", "calling")), "capabilities: {urls: [URL]}");
    assert_contains!(refusal(calling(&["https://*.example/".into()])), "capabilities.urls[0]");
    assert_contains!(refusal(calling(&urls).of_team("shop")), "capabilities");
    assert_contains!(refusal(calling(&urls).with("tenant", "shop")), "make it cluster-wide");
    let source =
        "package p\nviolation contains {\"msg\": \"x\"} if external_data({\"provider\": \"a\"})";
    let settings = json!({"source": source, "providers": [{"name": "a", "url": urls[0]}]});
    let rego = Policy::new("p", "std:rego").with("settings", settings).for_everything();
    let pods = json!([tollgate_tests::documents::rule("CREATE", "", "pods")]);
    assert_contains!(refusal(rego.with("rules", pods).of_team("shop")), "make it cluster-wide");
}

/// A ClusterPolicy that refuses a pod if the service at `base` has no stock of its name.
fn asking_for_stock(base: &str) -> Value {
    let call = json!({
        "method": "POST",
        "data": [{"key": "in", "value": "{{ request.namespace }}"}],
        "service": {"url": format!("{base}/{{{{ request.name }}}}")},
    });
    let rule = json!({
        "context": [{"name": "stock", "apiCall": call}],
        "validate": kyverno::deny("{{ stock.left }}", "Equals", 0),
    });
    kyverno::policy("classic", rule)
}

#[test]
fn kyvernos_service_calls_reach_only_what_the_policy_names() {
    let nowhere = Port::reserve();
    let service = Front::start(nowhere.address(), |call| {
        Some(Reply::ok(json!({"left": u8::from(call.path == "/stock/web")}).to_string()))
    });
    let base = format!("http://{}/stock", service.address);
    let expression = format!("http.Get('{base}/' + request.name).left > 0");
    let validations = json!({"validations": [{"expression": expression}]});
    let modern = kyverno::cel_policy("ValidatingPolicy", "modern", "pods", validations);
    let server = serve_as_they_are(&[asking_for_stock(&base), modern]);
    for policy in ["classic", "modern"] {
        let path = format!("/validate/{policy}");
        let admit = |name: &str| server.admit(&path, &Review::pod().with("name", name));
        admit("web").assert_passed();
        admit("gpu").assert_denied(policy);
        admit("../other").assert_fault(policy, "`..` segment");
    }
    let calls = service.calls();
    let seen = Vec::from_iter(calls.iter().map(|it| format!("{} {}", it.method, it.path)));
    assert_eq!(seen, ["POST /stock/web", "POST /stock/gpu", "GET /stock/web", "GET /stock/gpu"]);
    assert_eq!(serde_json::from_slice::<Value>(&calls[0].body).unwrap(), json!({"in": "demo"}));
    assert!(calls.iter().all(|call| call.authorization.is_none()));
}

#[test]
fn a_tenants_kyverno_policy_gains_no_url() {
    let closed = Port::reserve();
    let mut policy = asking_for_stock(&format!("http://{}", closed.address()));
    policy["kind"] = "Policy".into();
    policy["metadata"]["namespace"] = "demo".into();
    let check = Tollgate::new("check").arg("-p").file("in.yaml", file_of(&[policy]));
    let refused = check.file("in.json", Review::pod().0.to_string()).run();
    assert_contains!(refused.exits(2).stderr, "a namespaced policy cannot call a service");
}

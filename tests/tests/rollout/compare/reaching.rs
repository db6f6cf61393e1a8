//! How the peer is reached, and which of its webhooks is sent what.

use base64::prelude::*;
use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::folder::{Folder, Update};
use tollgate_tests::kyverno::stream;
use tollgate_tests::pki::Authority;
use tollgate_tests::port::Port;
use tollgate_tests::server::Server;

use super::*;

const SERVICE: &str = "hook.system.svc";

fn webhook(path: &str, resource: &str) -> Value {
    json!({
        "name": "hook.example.com",
        "clientConfig": {"service": {"namespace": "system", "name": "hook", "path": path}},
        "rules": [rule("CREATE", "", resource)],
    })
}

fn configuration(kind: &str, webhooks: &[Value]) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": format!("{kind}WebhookConfiguration"),
        "metadata": {"name": "hook"},
        "webhooks": webhooks,
    })
}

fn at(url: &str) -> Tollgate {
    let compare = Tollgate::new("compare").arg("-p").policies(&[Policy::no_privileged()]);
    with_pods(compare.flag("--with", url))
}

#[test]
fn a_peer_behind_a_port_forward_is_verified_by_its_services_name() {
    let authority = Authority::default();
    let folder = Folder::default();
    let pair = authority.issue(&[SERVICE, "localhost"]);
    let serve = cli::serve().arg("std:no-privileged").tls(pair.install(&folder, Update::Rename));
    let serve = serve.arg("--client-ca").file("clients.crt", authority.pem());
    let server = Server::start_trusting(serve, &authority.pem());
    let origin = format!("https://{}", server.endpoint.address);
    let url = format!("{origin}/validate/no-privileged");
    let client = authority.issue(&["kube-apiserver"]);
    let identified = |compare: Tollgate| {
        let compare = compare.arg("--client-cert").file("client.crt", &client.certificate);
        compare.arg("--client-key").file("client.key", &client.key)
    };
    let trusting = |compare: Tollgate| compare.arg("--peer-ca").file("ca.crt", authority.pem());
    let named = |compare: Tollgate| compare.flag("--server-name", SERVICE);

    report(named(trusting(identified(at(&url)))), 0);
    report(identified(at(&url)).arg("--insecure-skip-tls-verify"), 0);
    assert_contains!(trusting(identified(at(&url))).run().exits(2).stderr, "--server-name");
    let stranger =
        named(identified(at(&url))).arg("--peer-ca").file("ca.crt", Authority::default().pem());
    assert_contains!(stranger.run().exits(2).stderr, "--peer-ca");
    report(named(trusting(at(&url))), 2);

    let mut entry = webhook("/validate/no-privileged", "pods");
    entry["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(authority.pem()).into();
    let registered = configuration("Validating", &[entry]).to_string();
    report(identified(at(&origin)).arg("--webhooks").file("hooks.json", registered), 0);
}

#[test]
fn a_peer_that_is_not_there_stops_the_run() {
    let port = Port::reserve();
    let output = at(&format!("http://{}/v", port.address())).run().exits(2);
    assert_contains!(output.stderr, "has stopped", "/v: it gave no answer");
    assert_contains!(output.stdout, "0 of 2 inputs agree");
}

#[test]
fn each_registered_webhook_is_sent_what_the_api_server_would_send_it() {
    let peer = peer(|path, request| match path {
        "/services" | "/labelled" => deny("it cannot decode this"),
        "/bad-ones" => deny("no"),
        "/first" if request["object"]["metadata"]["labels"].is_object() => {
            patch(json!([{"op": "add", "path": "/metadata/labels/second", "value": "seen"}]))
        }
        "/second" => patch(json!([{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}])),
        _ => allow(),
    });
    let with = |mut webhook: Value, field: &str, value: Value| {
        webhook[field] = value;
        webhook
    };
    let condition = json!([{"name": "bad", "expression": "object.metadata.name == 'bad'"}]);
    let validators = [
        webhook("/services", "services"),
        with(webhook("/labelled", "pods"), "objectSelector", json!({"matchLabels": {"c": "d"}})),
        with(webhook("/bad-ones", "pods"), "matchConditions", condition),
    ];
    let mutators = [
        with(webhook("/first", "pods"), "reinvocationPolicy", "IfNeeded".into()),
        webhook("/second", "pods"),
    ];
    let hooks =
        stream(&[configuration("Validating", &validators), configuration("Mutating", &mutators)]);
    let labels =
        for_pods(Policy::inject("labels", json!({"labels": {"a": "b", "second": "seen"}})));
    let comparing = with_pods(compare(&[labels, Policy::no_privileged()], &peer, &[""]));
    report(comparing.arg("--webhooks").file("hooks.yaml", hooks), 0);
    let paths_for = |name: &str| {
        let own = sent(&peer).into_iter().filter(|(_, request)| request["name"] == name);
        own.map(|(path, _)| path).collect::<Vec<_>>()
    };
    assert_eq!(paths_for("good"), ["/first", "/second", "/first"]);
    assert_eq!(paths_for("bad"), ["/first", "/second", "/first", "/bad-ones"]);
}

#[test]
fn a_peer_that_is_never_called_agrees_with_nothing() {
    let peer = peer(|_, _| allow());
    let hooks = configuration("Validating", &[webhook("/services", "services")]).to_string();
    let comparing = with_pods(compare(&[for_pods(Policy::cel("any", "true"))], &peer, &[""]));
    let output = comparing.arg("--webhooks").file("hooks.json", hooks).run().exits(2);
    assert_contains!(output.stderr, "never called");
}
